"""The `sayso` command."""

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True)


@app.callback()
def sayso() -> None:
    """A gate between AI agents and the systems they can change."""


def main() -> None:
    app(prog_name="sayso")
