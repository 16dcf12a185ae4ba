"""A change of rules, as the person who is asked to accept it reads it."""

from typing import Literal, NamedTuple

from sayso.kernel.model.operations import RELEASE
from sayso.presentation.spans import Span, words
from sayso.values.documents import Document
from sayso.wire.replies import Operation

TOOL = "sayso.accept_rules"

Kind = Literal["removed", "added", "same", "gap"]

_KINDS: dict[str, Kind] = {"-": "removed", "+": "added", " ": "same", "@": "gap"}
_MARKS = {"removed": "- ", "added": "+ ", "same": "  ", "gap": "  ..."}
_TITLES = {
    "access.cedar": "Who may do what (access.cedar)",
    "review.cedar": "What needs approval (review.cedar)",
    "sayso.toml": "Settings (sayso.toml)",
}
_DEEPEST = 8  # so that an indent cannot push text out of sight


class Row(NamedTuple):
    kind: Kind
    start: str  # its mark and its indent
    text: Span


class Effect(NamedTuple):
    sentence: str
    examples: list[str]  # ids of operations
    is_looser: bool


class RulesChange(NamedTuple):
    parts: dict[str, list[Row]]  # by title
    tried: str
    effects: list[Effect]


def change_in(op: Operation) -> RulesChange | None:
    """None unless the operation changes the rules, and once retention has erased it."""
    if op.tool not in (TOOL, RELEASE) or not op.arguments.get("difference"):
        return None
    difference, replay = op.arguments["difference"], op.arguments["replay"]
    # Stored arguments are sorted by name, and the policy should come before the lists.
    names = sorted(difference, key=lambda name: name not in _TITLES)
    parts = {_TITLES.get(name, name): list(map(_row, difference[name])) for name in names}
    effects = [
        Effect(f"{_calls(it['calls'])}: {it['what']}.", it["examples"], it["is_looser"])
        for it in replay.get("changes", ())
    ]
    return RulesChange(parts, _tried(replay), effects)


def _row(stored: str) -> Row:
    kind, text = _KINDS[stored[0]], stored[1:].lstrip(" \t")
    indent = min(len(stored[1:]) - len(text), _DEEPEST)
    return Row(kind, _MARKS[kind] + " " * indent, words(text))


def _tried(replay: Document) -> str:
    if not replay:
        return "The new rules could not be tried on past requests. The gate's log says why."
    compared, skipped = replay["compared"], replay["not_compared"]
    rest = f" {_calls(skipped)} could not be compared." if skipped else ""
    if not compared:
        return f"There is no past request to try the new rules on.{rest}"
    same = "" if replay["changes"] else " None would have gone differently."
    return f"The new rules were tried on {_calls(compared)}, the latest on record.{same}{rest}"


def _calls(count: int) -> str:
    return "1 request" if count == 1 else f"{count:,} requests"
