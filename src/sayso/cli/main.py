"""The `sayso` command: its groups, and the one place where an error becomes an exit code."""

import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module, metadata
from itertools import takewhile
from pathlib import Path
from typing import Annotated

from typer import Abort, Context, Exit, Option, Typer, TyperException
from typer.main import get_command

from sayso.cli import exits, help, mistakes
from sayso.cli.commands import HOST, Output
from sayso.cli.host.demo import demo
from sayso.cli.screen import text
from sayso.values.errors import InvalidInput, SaysoError

app = Typer(
    cls=help.Group, add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}
)
app.command(cls=help.Command, rich_help_panel=HOST)(demo)
# The modules that have `commands`, in the order in which `--help-all` lists them.
_MODULES = (
    *("host.project", "host.backups", "host.check", "host.drill", "host.release", "host.lab"),
    *("host.simulation", "host.upstream", "host.openapi"),
    *("remote.operations", "remote.proposals", "remote.decisions", "remote.runs", "remote.mcp"),
    *("remote.halts", "remote.people", "remote.deputies", "remote.tokens", "remote.tools"),
    *("remote.audit", "remote.sweeps", "remote.observed"),
)
for name in _MODULES:
    app.add_typer(import_module(f"sayso.cli.{name}").commands)


@app.callback(invoke_without_command=True)
def sayso(
    context: Context,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
    help_all: Annotated[bool, Option("--help-all", help="List every command.")] = False,
    as_json: Annotated[bool, Option("--json", hidden=True)] = False,
) -> None:
    """Sayso is a gate between AI agents and the systems they can change."""
    if help_all:
        print(help.everything(context.command))
        raise Exit
    if context.invoked_subcommand:
        if version or as_json:
            raise InvalidInput("--version stands alone, and --json goes last.", code="usage")
    elif version:
        number = metadata.version("sayso")
        Output(as_json).json({"version": number}) if as_json else print(f"sayso {number}")
    elif as_json:
        raise InvalidInput("Name a command. See: sayso --help", code="usage")
    else:
        print(context.get_help())


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # for a terminal that is not UTF-8
    gc.set_threshold(100_000)  # or a quarter of loading a large project goes on collections
    sys.exit(run(sys.argv[1:]))


def run(words: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    try:
        code = get_command(app).main(words, "sayso", standalone_mode=False) or 0
        if code != exits.Code.INTERRUPTED:  # which is how Typer reports Ctrl-C
            return int(code)
        error = _explained(KeyboardInterrupt(), words)
    except (Exception, KeyboardInterrupt) as raised:
        if os.environ.get("SAYSO_DEBUG"):
            traceback.print_exc()
        error = _explained(raised, words)
    # Read from the words themselves, because the error may be that they did not parse.
    out = Output(as_json="--json" in takewhile("--".__ne__, words))
    if out.as_json:
        out.json({"error": {"code": error.code, "message": str(error), "field": error.field}})
    else:
        label = "" if isinstance(error, exits.AnsweredNo) else text("Error: ", style="bold red")
        # Only this error has lines of its own. In any other, a line break is somebody's text.
        said = mistakes.as_typed(error, words)
        lines = said.split("\n") if error.code == "unsound_policy" else [said]
        out.warnings.say(label, lines[0])
        for line in lines[1:]:
            out.warnings.item(line.strip())
    return exits.for_error(error)


def _explained(error: BaseException, words: Sequence[str]) -> SaysoError:
    if isinstance(error, SaysoError):
        return error
    if isinstance(error, KeyboardInterrupt | Abort):
        return exits.Interrupted("Interrupted. Whatever the gate has taken goes on without you.")
    if isinstance(error, TyperException):
        return mistakes.in_usage(error, words)
    # Not its message, which may quote a secret.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return SaysoError(
        f"Unexpected {type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}."
        " Set SAYSO_DEBUG=1 to see the traceback.",
        code="internal",
    )
