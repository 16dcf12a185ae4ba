"""Name the cause of an everyday mistake, where the command line knows more than the error does."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from typer import TyperException

from sayso.cli import help
from sayso.values.errors import InvalidInput, NotFound, SaysoError

_ID_LENGTH = 29  # after the prefix
_KINDS = {
    "op": "an operation",
    "plan": "a plan",
    "run": "a run",
    "halt": "a halt",
    "grant": "a grant",
    "deputy": "a deputy's appointment",
}
# By a command's parameter: the prefixes that its id can have, and where such ids are listed.
_IDS = {
    "operation_id": (("op", "plan", "run"), "`sayso list` shows those that you may see."),
    "halt_id": (("halt",), "`sayso halts` lists them."),
    "run_id": (("run",), "`sayso runs open` prints one."),
    "grant_id": (("grant",), "`sayso grants list RUN` lists them."),
    "appointment_id": (("deputy",), "`sayso deputies list` lists them."),
}


def in_usage(error: TyperException, words: Sequence[str]) -> InvalidInput:
    """For a command line that did not parse."""
    context = getattr(error, "ctx", None)
    problem = " ".join(error.format_message().split()).replace("Value error, ", "")
    if context is None:
        return InvalidInput(f"{problem} See: sayso --help", code="usage")
    path, command = context.command_path, context.command
    if unknown := getattr(error, "option_name", None):
        problem = f"`{path}` has no option {unknown}.{_in_place_of(unknown, context, error)}"
    elif problem.startswith("Got unexpected extra"):  # not quoted: the extra word may be a token
        usage = " ".join([path, *help.synopsis(command)])
        problem = (
            f"That is more than `{usage}` takes. Anything else needs an option before it,"
            " and a value with spaces needs quotes."
        )
    elif problem == "Missing command.":
        problem = f"`{path}` needs one of these after it: {', '.join(command.commands)}."
    elif problem.startswith("No such command") and context.parent is None:
        word = next((each for each in words if not each.startswith("-")), "")
        if meant := _under_another_word(word, command):
            problem = f"No such command {word!r}. Did you mean {' or '.join(meant)}?"
        return InvalidInput(f"{problem} See: sayso --help-all", code="usage")
    return InvalidInput(f"{problem} See: {path} --help", code="usage")


def _in_place_of(option: str, context: Any, error: TyperException) -> str:
    if context.parent is None:
        return " Options go after the command."
    if option == "--token":
        return " Put the token in SAYSO_TOKEN, where `ps` does not show it."
    if option == "--url":
        return " Put the gate's address in SAYSO_URL."
    if option == "--config":
        return " A command that talks to a running gate finds it by SAYSO_URL."
    close = " or ".join(sorted(getattr(error, "possibilities", None) or ()))
    hint = f" Did you mean {close}?" if close else ""
    if any(each.name == "pairs" for each in context.command.params):
        hint += f" A tool's argument is written {option.lstrip('-')}=VALUE."
    return hint


def _under_another_word(word: str, root: Any) -> list[str]:
    names = [name for commands in help.by_title(root).values() for name, _ in commands]
    found = [name for name in names if name.endswith(f" {word}")]
    return [
        f"`sayso {name}`"
        for name in {"help": ["--help"], "version": ["--version"]}.get(word, found)
    ]


def check(given: Mapping[str, Any]) -> None:
    """What is wrong with a command's parameters, before it has done anything."""
    # An empty value comes from a shell's variable or `$(...)` that had nothing to give. It must not
    # pass for an option that was left out, which would mean every tool, or the home tenant.
    for name in (*_IDS, "token_id", "tool", "tenant", "only"):
        if (it := given.get(name)) == "" or (isinstance(it, list) and "" in it):
            message = "is empty. If a variable or a command gave it, check that."
            raise InvalidInput(message, field="id" if name.endswith("_id") else name)
    # Some commands wait only after they have proposed or approved.
    if not 0 <= (given.get("wait") or 0) < math.inf:
        raise InvalidInput("must be a number of seconds, 0 or more.", field="wait")


def with_cause(error: SaysoError, given: Mapping[str, Any]) -> SaysoError:
    """The gate's error, with what only this side can know. `given` are the command's parameters."""
    hint = ""
    if isinstance(error, NotFound):
        hint = "".join(_about_id(name, given[name]) for name in _IDS if name in given)
        if "token_id" in given:
            hint = " `sayso tokens list NAME` shows the ids of someone's tokens."
    elif error.message.startswith("The gate at ") and not os.environ.get("SAYSO_URL"):
        hint = " SAYSO_URL is not set, so that is the default address."
    elif "gate" in given and error.code == "unknown_tool" and not error.message.endswith("?"):
        hint = " See: sayso tools list"
    elif {"gate", "tool", "pairs"} <= given.keys() and (error.field or "").startswith("arguments"):
        hint = f" See: sayso tools show {given['tool']}"
    if not hint:
        return error
    return type(error)(error.message + hint, code=error.code, field=error.field)


def _about_id(parameter: str, given: str) -> str:
    """It goes by the id's shape alone, so it tells nobody what exists."""
    prefixes, listed_by = _IDS[parameter]
    prefix, _, rest = given.partition("_")
    if prefix in prefixes:
        return " The id looks cut short: give all of it." * (len(rest) < _ID_LENGTH)
    if prefix in _KINDS and rest:
        return f" That is the id of {_KINDS[prefix]}, not of {_KINDS[prefixes[0]]}. {listed_by}"
    return f" The id of {_KINDS[prefixes[0]]} begins with {prefixes[0]}_. {listed_by}"


def as_typed(error: SaysoError, words: Sequence[str]) -> str:
    """Its text. The gate's `valid_for` becomes the `--valid-for` that was typed."""
    option = f"--{error.field}".replace("_", "-")
    was_typed = any(re.fullmatch(f"{re.escape(option)}(=.*)?", each, re.DOTALL) for each in words)
    return f"{option}: {error.message}" if error.field and was_typed else str(error)
