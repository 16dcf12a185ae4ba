"""Whether an applied write may still answer for the same call.

Freeze a card, unfreeze it, freeze it: the third call looks like a retry of the first, and "done"
would be a falsehood. So an earlier answer is given again only while nothing speaks against it.
These functions return what does, in words for a reviewer, or else None.
"""

from sayso.kernel.evidence import Comparison
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation, Reading
from sayso.kernel.model.traits import Traits

_UNSEEN = "the gate cannot see whether it still holds"


def needs_a_look(tool: Traits, earlier: Operation) -> bool:
    """A write that still waits for people needs none: they choose the order."""
    is_with_people = earlier.state is State.PENDING or earlier.is_stuck
    is_under_way = earlier.standing == "open" and not is_with_people
    return earlier.standing == "applied" or (is_under_way and not tool.is_lasting)


def doubt(tool: Traits, earlier: Operation, reading: Reading, was_followed: bool) -> str | None:
    """By the gate's own records, and the record as it was read for the new call."""
    if earlier.undo_id:
        return f"request {earlier.undo_id} was sent to undo it"
    if was_followed and not tool.is_lasting:
        return "a later change may undo it, or have done so"
    if reading.is_so_already or earlier.standing != "applied":
        return None
    if reading.failure and not tool.is_lasting:
        return _UNSEEN
    if tool.tests_record:
        return None  # the record has the value, or `duplicates.relevant` would have dropped it
    if not tool.is_lasting and _went_back(earlier, reading):
        return "the record has changed since, and is as it was before"
    return _UNSEEN if tool.is_repeatable and not needs_readback(tool, earlier, reading) else None


def needs_readback(tool: Traits, earlier: Operation, reading: Reading) -> bool:
    is_found_by_hand = earlier.state is State.RESOLVED and not tool.is_lasting
    was_made = earlier.standing == "applied" and (
        earlier.state is State.SUCCEEDED or is_found_by_hand
    )
    is_known = reading.is_so_already or tool.tests_record
    return was_made and tool.has_readback and earlier.content is not None and not is_known


def doubt_from_source(tool: Traits, shown: Comparison, could_be_voided: bool) -> str | None:
    """`could_be_voided`: another tool of its toolset has made a write since."""
    has_moved_on = not all(effect.is_current for effect in shown.effects)
    if shown.verdict == "unreadable" and not has_moved_on:
        return None if tool.is_lasting else _UNSEEN
    if shown.verdict == "absent" and tool.irreversible and tool.is_lasting and not could_be_voided:
        return None  # a payment does not vanish, but a list may forget it
    return "it is no longer there" if has_moved_on or shown.verdict != "present" else None


def _went_back(earlier: Operation, reading: Reading) -> bool:
    """The record looks as it did before the write, and its version shows a second change since."""
    before, now = earlier.record, reading.snapshot
    if not (before and now and isinstance(before.version, int) and isinstance(now.version, int)):
        return False
    return now.version > before.version + 1 and now.fields == before.fields
