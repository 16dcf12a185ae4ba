"""Ask the person at the terminal."""

import sys

from sayso.cli.commands import Output
from sayso.cli.exits import AnsweredNo
from sayso.cli.screen import Screen
from sayso.values.errors import InvalidInput


def screen_for(out: Output, yes: bool, instead: str) -> Screen:
    """Where to show what is about to be decided: beside the question, if there will be one."""
    if not (yes or all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))):
        raise InvalidInput(f"There is no terminal to ask on. {instead} --yes.", code="no_terminal")
    return out if yes and not out.as_json else out.warnings


def ask(question: str, yes: bool) -> None:
    """Returns only on a yes."""
    if not yes:
        _drop_typeahead()
        print(f"\n{question} [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise AnsweredNo("Nothing was changed.")
    print(file=sys.stderr)


def _drop_typeahead() -> None:
    """What was typed or pasted before the question appeared is no answer to it."""
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
