"""What has happened to a record since a change to it was asked for, in a reviewer's words."""

from collections.abc import Sequence
from typing import NamedTuple

from sayso.kernel.model.proposals import readable
from sayso.kernel.planning import endings
from sayso.presentation.spans import Span, value, words
from sayso.values.text.sentences import label
from sayso.wire.replies import Operation, RecordCheck

_CHECKED_AGAIN = "It checks again before anything is sent, and a changed record stops it."


class Move(NamedTuple):
    label: str
    spans: list[Span]  # from what to what
    is_outsiders_text: bool


class RecordNews(NamedTuple):
    headline: str
    moves: list[Move]
    meaning: str
    is_outdated: bool  # an approval could only end in a refusal


def of(op: Operation, check: RecordCheck | None) -> RecordNews | None:
    """None if there is nothing to say."""
    if check is None or check.status == "same":
        return None
    record = readable(op.target)
    if check.status == "unchecked":
        headline = f"Sayso could not check just now whether {record} has changed."
        return RecordNews(headline, [], _CHECKED_AGAIN, False)
    what = "no longer exists" if check.status == "gone" else "has changed since this was asked for"
    meaning = ""
    if check.status == "changed" and not check.changes:
        meaning = "None of the fields here differs, but the other system has a newer version. "
    if check.is_outdated:
        meaning += (
            "It can no longer be approved. Once it is sent back,"
            f" {op.caller} can ask again if it is still needed."
        )
    moves = [
        Move(
            label(it.name),
            [
                words("from "),
                _shown(it.before, it.currency),
                words(" to "),
                _shown(it.now, it.currency),
            ],
            not it.is_trusted,
        )
        for it in check.changes
    ]
    headline = f"{record[:1].upper()}{record[1:]} {what}."
    return RecordNews(headline, moves, meaning.strip(), check.is_outdated)


def of_steps(steps: Sequence[tuple[Operation, RecordCheck | None]]) -> str:
    """Said once, above all the steps of a plan."""
    outdated = [op.position or 0 for op, check in steps if check and check.is_outdated]
    unchecked = sum(bool(check and check.status == "unchecked") for _, check in steps)
    said = []
    if outdated:
        said.append(
            f"The record of {endings.numbered(outdated)} has changed since it was asked for."
        )
    if unchecked:
        said.append(f"Sayso could not check {unchecked} of the records just now. {_CHECKED_AGAIN}")
    return " ".join(said)


def _shown(it: object, currency: str | None) -> Span:
    if isinstance(it, bool):
        return words("yes" if it else "no")
    return words("not set") if it is None else value(it, (), [()] if currency else [], currency)
