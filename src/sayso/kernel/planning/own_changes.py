"""Tell a plan's own change to a record from anyone else's.

Two refunds of one order are approved together. The first moves the order, and that must not void
the approval of the second. A clerk's edit must. The gate has the record as the first step found
it, usually as it was just after that write, and as it is now.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from sayso.kernel.checks import differences
from sayso.kernel.model.operations import Concern, Operation
from sayso.kernel.model.proposals import Snapshot, readable
from sayso.values import spelling
from sayso.values.documents import Document
from sayso.values.text.sentences import action, capitalised

Author = Literal["plan", "other", "unclear"]

_LARGEST_COUNTER = 10**9  # a larger version is a time, which says nothing of how many writes came


class Footprint(NamedTuple):
    """What one write is known to do to its record."""

    fields: Collection[str] | None  # those that its tool declares. None: any of them.
    predicted: Document  # the values that the tool says it leaves
    values: Sequence[str]  # the texts and numbers in its arguments
    total: Decimal | None  # the money that it moves
    enforces_version: bool


def author(before: Snapshot, left: Snapshot | None, now: Snapshot, write: Footprint) -> Author:
    """`left` is None if the gate could not read the record straight after the write."""
    if not now.changes_since(before) and not (left and now.changes_since(left)):
        return "plan"
    if left and now.changes_since(left):
        # A record that showed nothing of the write at first may only have been slow to.
        return "other" if left.changes_since(before) else "unclear"

    changed = [name for name in now.fields if now.fields[name] != before.fields.get(name)]
    trusted = [name for name in changed if name in now.trusted]
    if write.fields is not None and not set(trusted) <= {*write.fields, *write.predicted}:
        return "other"
    if any(not _is_as_predicted(name, now, write) for name in trusted if name in write.predicted):
        return "unclear"

    writes = _writes_between(before, now)
    fits = all(_follows(name, before, now, write) for name in trusted)
    if writes == 1:  # it was this one, unless this one does not move the version
        is_own = left or write.enforces_version or (fits if write.fields is None else trusted)
    elif writes:
        is_own = False
    elif left:  # it was read straight after the write, so others had only a moment to change it
        is_own = write.fields is not None or fits
    else:
        is_own = changed and all(_follows(name, before, now, write) for name in changed)
    return "plan" if is_own else "unclear"


class Write(NamedTuple):
    """A write, with its record as its own tool read that before and after."""

    before: Snapshot
    left: Snapshot | None
    footprint: Footprint


def author_of_several(before: Snapshot, now: Snapshot, writes: Sequence[Write]) -> Author:
    """For writes whose readings may not be comparable with these two.

    A Python tool and a connector's tool can each have their own fields and version for one record.
    """
    if not now.changes_since(before):
        return "plan"
    together = _together([each.footprint for each in writes])
    changed = [name for name in now.fields if now.fields[name] != before.fields.get(name)]
    unexplained = {name for name in changed if not _follows(name, before, now, together)}
    if _versions_join(before, now, writes):
        is_own = unexplained.isdisjoint(now.trusted)
    else:
        is_own = bool(changed) and not unexplained
    return "plan" if is_own and (_writes_between(before, now) or 0) <= len(writes) else "unclear"


def author_in_a_run(before: Snapshot, now: Snapshot, writes: Sequence[Write]) -> Author:
    """For what the same run wrote while a write waited.

    Its reviewers were not shown that, so at best they look again, and it is never the plan's own.
    """
    together = _together([each.footprint for each in writes])
    trusted = [name for name in now.trusted if now.fields.get(name) != before.fields.get(name)]
    fits = all(_follows(name, before, now, together) for name in trusted)
    return "unclear" if fits and not writes[0].before.changes_since(before) else "other"


def _together(writes: Sequence[Footprint]) -> Footprint:
    predicted = {name: value for each in writes for name, value in each.predicted.items()}
    values = [value for each in writes for value in each.values]
    totals = [each.total for each in writes if each.total]
    return Footprint(None, predicted, values, sum(totals, Decimal()) or None, False)


def _versions_join(before: Snapshot, now: Snapshot, writes: Sequence[Write]) -> bool:
    """Each write found the version that the one before it left, so nobody came between."""
    left = [before, *(each.left for each in writes)]
    found = [*(each.before for each in writes), now]
    return all(
        one and one.version is not None and one.version == other.version
        for one, other in zip(left, found, strict=True)
    )


def _writes_between(before: Snapshot, now: Snapshot) -> int | None:
    if isinstance(before.version, int) and isinstance(now.version, int):
        return now.version - before.version if now.version < _LARGEST_COUNTER else None
    return None


def _is_as_predicted(name: str, now: Snapshot, write: Footprint) -> bool:
    return _same(write.predicted[name], now.fields[name])


def _follows(name: str, before: Snapshot, now: Snapshot, write: Footprint) -> bool:
    """The field has taken one of the write's values, or has moved by exactly its sum."""
    if name in write.predicted:
        return _is_as_predicted(name, now, write)
    old, new = (spelling.as_number(each.fields.get(name)) for each in (before, now))
    if old is not None and new is not None and abs(new - old) == write.total:
        return True
    value = now.fields[name]
    return not isinstance(value, bool) and any(_same(each, value) for each in write.values)


def _same(expected: Any, seen: Any) -> bool:
    numbers = spelling.as_number(expected), spelling.as_number(seen)
    return spelling.same(expected, seen, loosely=False) or (
        numbers[0] is not None and numbers[0] == numbers[1]
    )


class Change(NamedTuple):
    """What has happened to a step's record since an earlier step met it."""

    earlier: Operation
    before: Snapshot
    author: Author
    left: Snapshot | None = None


def set_basis(op: Operation, change: Change | None, now: Snapshot) -> bool:
    """Say which record the step was approved for. Returns whether a person must say instead.

    After someone else's change the basis is an older record, so the dispatch checks refuse it.
    """
    assert op.step
    if change is None:
        op.step = replace(op.step, basis=None)  # whatever was expected of earlier steps is moot
        return False
    earlier, left = change.earlier, change.left
    if op.step.follows == earlier.id:
        return False  # that was settled on an earlier reading, and any change since is another's
    stale = left if left and now.changes_since(left) else change.before
    op.step = replace(op.step, basis=now if change.author == "plan" else stale, follows=earlier.id)
    return change.author == "unclear"


def concern(earlier: Operation, before: Snapshot, now: Snapshot, at: float) -> Concern:
    subject = (
        f"step {earlier.step.position}" if earlier.step else f"its task's {action(earlier.tool)}"
    )
    message = (
        f"{capitalised(readable(earlier.target))} has changed"
        f"{differences.fields(before, now) if now.changes_since(before) else ' (and back)'}, and"
        f" the gate cannot tell whether {subject} alone did that."
    )
    return Concern("change_unclear", message, at)


def overwritten(
    original: Operation, put_back: Sequence[str], now: Snapshot, write: Footprint, at: float
) -> Concern | None:
    """To put back an old value would also wipe out whatever was set after the original."""
    before, left = original.record_at_claim, original.step and original.step.left
    assert before
    names = [
        name
        for name in put_back
        if name in now.fields and not _follows(name, before, now, write)
        if not any(it and it.fields.get(name) == now.fields[name] for it in (before, left))
    ]
    record = capitalised(readable(original.target))
    message = f"{record} has changed since request {original.id} ({', '.join(names)})."
    return (
        Concern("change_unclear", f"{message} The undo replaces that too.", at) if names else None
    )


def passed_on(step: Operation, at: float) -> Concern:
    """For the later steps on a record, once this one has taken in somebody else's change."""
    assert step.step
    record = capitalised(readable(step.target))
    message = f"{record} changed after approval, before step {step.step.position}."
    return Concern("change_unclear", message, at)
