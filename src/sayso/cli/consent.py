"""Ask the person at the terminal."""

import sys

from sayso.cli.exits import AnsweredNo
from sayso.cli.screen import Screen
from sayso.values.errors import InvalidInput


def screen_for(yes: bool, as_json: bool, option: str) -> Screen:
    """Where to show what is about to be decided: beside the question, if there will be one."""
    if not (yes or has_terminal()):
        raise InvalidInput(
            f"There is no terminal to ask on. Pass {option} with the one that you were shown,"
            " or --yes.",
            code="no_terminal",
        )
    return Screen(stderr=as_json or not yes)


def has_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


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
