"""Commands for the gate's own host. They read the project's files, and need no token."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

import sayso
from sayso.cli.host import starter
from sayso.cli.options import DEFAULT_CONFIG, Config, Json
from sayso.cli.remote import tokens
from sayso.cli.screen import print_json
from sayso.values.reasons import ADMIN

app = Typer()

PANEL = "On the gate's host"


@app.command(rich_help_panel=PANEL)
def init(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="By default, this folder.", show_default=False)
    ] = Path(),
    as_json: Json = False,
) -> None:
    """Make a project that one developer can use alone."""
    made = starter.create(folder)
    if as_json:
        print_json(made)
    else:
        starter.print_next_steps(folder)


@app.command(rich_help_panel=PANEL)
def serve(
    config: Config = DEFAULT_CONFIG,
    host: Annotated[
        str | None, Option(metavar="ADDRESS", help="Instead of server.host, or 127.0.0.1.")
    ] = None,
    port: Annotated[
        int | None, Option(metavar="N", help="Instead of server.port, or 8700. 0 picks a free one.")
    ] = None,
    log_format: Annotated[
        Literal["text", "json"], Option(help="With json, also a line for each change of state.")
    ] = "text",
    as_json: Json = False,
) -> None:
    """Run the gate, until SIGINT or SIGTERM. SIGHUP reloads its policy."""
    from sayso.cli.host import serving

    serving.run(config, host, port, as_json, json_log=log_format == "json")


@app.command(rich_help_panel=PANEL)
def doctor(
    config: Config = DEFAULT_CONFIG,
    strict: Annotated[bool, Option("--strict", help="Fail on a warning too.")] = False,
    as_json: Json = False,
) -> None:
    """Name what is unsafe or unreachable, and how to fix it. It changes nothing."""
    from sayso.cli.host.doctor import run

    raise Exit(run(config, strict, as_json))


@app.command(rich_help_panel=PANEL)
def bootstrap(
    name: Annotated[str, Argument(metavar="NAME")],
    config: Config = DEFAULT_CONFIG,
    tenant: Annotated[str | None, Option(metavar="NAME", help="By default, the home one.")] = None,
    as_json: Json = False,
) -> None:
    """Print a token for the first administrator, or for a person who is locked out."""
    with redirect_stdout(sys.stderr):  # the project's code may print
        token = sayso.Gate(config).enrol(name, "person", roles=[ADMIN], tenant=tenant)
    note = (
        f"A token for {name}, shown once. A new person is an administrator; a known one keeps"
        " their roles and their other tokens. To choose a password, paste it at /inbox/join."
    )
    tokens.hand_over({"principal": name, "token": token}, note, as_json)


@app.command(rich_help_panel=PANEL)
def schema(config: Config = DEFAULT_CONFIG, as_json: Json = False) -> None:
    """Print the Cedar schema that policies are checked against, in its JSON form."""
    from sayso.policy.schema import generate
    from sayso.project import loading

    with redirect_stdout(sys.stderr):
        tools = loading.load(config).tools
    print_json(generate(tools.values()))
