"""When a write that has waited is proposed afresh. That gives it a digest with no approvals."""

from collections.abc import Sequence

from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation, Reading
from sayso.kernel.model.review import Approval
from sayso.kernel.model.traits import Traits


def has_new_build(op: Operation, tool: Traits) -> bool:
    """It always follows a new build, because an approval is for the code that people saw."""
    return op.content is not None and op.content.build != tool.build


def has_new_record(op: Operation, reading: Reading) -> bool:
    """Its record has changed, or has been read for the first time."""
    before, after = op.record, reading.snapshot
    return after is not None and (before is None or bool(after.changes_since(before)))


def may_follow_its_record(op: Operation, approvals: Sequence[Approval]) -> bool:
    """Only if nobody was shown the old one. Otherwise the dispatch checks say `record_changed`.

    A plan's undo never may: it would wipe out what somebody else has changed.
    """
    is_an_undo = op.step and op.undoes and op.record
    return not (op.state is State.PENDING or is_an_undo or approvals)
