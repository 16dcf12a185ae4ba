"""How a function becomes a command.

    @commands.add()
    def resume(out: Output, gate: Client, halt_id: HaltId) -> object:
        lifted = gate.resume(halt_id)
        out.say("Lifted.")
        return lifted

Every command takes `--json`. With it, `out` is silent and what the command returns is printed, so
standard output is one JSON value. A command that has a parameter named `gate` is given a client
for SAYSO_URL and SAYSO_TOKEN. Its other parameters are Typer's arguments and options. An error
that it raises becomes a message and an exit code in `main`. Its docstring is its `--help`.
"""

import inspect
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stdout
from functools import wraps
from typing import Annotated, Any, TypeVar

from typer import Typer

from sayso.cli import help, mistakes
from sayso.cli.exits import Code
from sayso.cli.options import flag
from sayso.cli.screen import Screen
from sayso.client.blocking import Client
from sayso.presentation import display
from sayso.values.errors import ConfigError, SaysoError, Unauthenticated

HOST = "On the gate's host"  # the title under which `--help-all` lists such commands

_Function = TypeVar("_Function", bound=Callable[..., object])
_Json = Annotated[bool, flag("--json", "Print one JSON value, also for an error.")]


class Output(Screen):
    """Where a command says what it did, and sets its exit code."""

    def __init__(self, as_json: bool) -> None:
        self.file, self.as_json, self.code = sys.stdout, as_json, Code.OK
        super().__init__(self.file, is_silent=as_json)
        self.notes = Screen(sys.stderr, is_silent=as_json)  # for the person, and not for a pipe
        self.warnings = Screen(sys.stderr)  # said even with --json

    def raw(self, line: str) -> None:
        """Neither wrapped nor styled, for `$(...)` and `>`."""
        if not self.as_json:
            print(line, file=self.file, flush=True)

    def secret(self, token: str, note: str) -> None:
        self.notes.say(note)
        self.raw(display.visible(token))

    def more(self, cursor: str | None) -> None:
        if cursor:
            self.notes.say(f"There may be more. Add: --cursor {cursor}", style="dim")

    def json(self, it: object) -> None:
        """In ASCII, so that it is as safe on a terminal as the rest."""
        text = json.dumps(it, indent=2, default=lambda reply: reply.model_dump(mode="json"))
        print(text, file=self.file, flush=True)


class Commands(Typer):
    """Some commands, which `--help-all` lists under the title `panel`."""

    def __init__(self, panel: str | None = None) -> None:
        super().__init__(cls=help.Group)
        self._panel = panel

    def add(self, name: str | None = None) -> Callable[[_Function], _Function]:
        def register(function: _Function) -> _Function:
            self.command(name, cls=help.Command, rich_help_panel=self._panel)(as_command(function))
            return function

        return register

    def group(self, name: str, about: str, **settings: Any) -> "Commands":
        """Commands that follow a word of their own, as in `sayso tokens list`."""
        inner = Commands()
        self.add_typer(inner, name=name, help=about, rich_help_panel=self._panel, **settings)
        return inner


def as_command(function: Callable[..., object]) -> Callable[..., Code]:
    parameters = inspect.signature(function).parameters

    @wraps(function)
    def run(*, as_json: bool, **given: Any) -> Code:
        mistakes.check(given)
        out = Output(as_json)
        # A project's code may print, and standard output is for the command's answer alone.
        with redirect_stdout(sys.stderr), ExitStack() as stack:
            if "gate" in parameters:
                given["gate"] = stack.enter_context(connect())
            try:
                answer = function(out, **given)
            except SaysoError as error:
                raise mistakes.with_cause(error, given) from error.__cause__
        if as_json and answer is not None:
            out.json(answer)
        return out.code

    # Typer reads the signature, so it gets one with --json, and without what is supplied above.
    typed = [each for name, each in parameters.items() if name not in ("out", "gate")]
    typed.append(
        inspect.Parameter(
            "as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=_Json
        )
    )
    run.__signature__ = inspect.Signature(typed)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in typed}
    return run


def connect(**options: float) -> Client:
    try:
        return Client(None, None, **options)
    except Unauthenticated as error:
        raise Unauthenticated(error.message.replace("Pass one, or set", "Set")) from None
    except ConfigError as error:
        raise ConfigError(f"SAYSO_URL: {error.message}") from None


def as_page(items: Sequence[object]) -> dict[str, object]:
    """A whole list, in the shape that `--json` gives every list."""
    return {"items": items, "next": None}
