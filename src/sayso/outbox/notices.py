"""Which changes people should hear of. Every move asks, so most answers cost no SQL."""

from sayso.db.base import Tx
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.node.runtime import Engine
from sayso.outbox import outbox_sql
from sayso.outbox.outbox_sql import Notice, Stage


def note(tx: Tx, engine: Engine, op: Operation, source: State | None, actor: str | None) -> None:
    """For an operation with a new state or a new reason. `source` is None if it is new itself."""
    if engine.timing is None or not op.is_write or not _is_news(op, source, actor):
        return
    if op.step and op.state in (State.PENDING, State.FAILED, State.REFUSED):
        return  # its plan speaks once for all of its steps
    # The gate often clears these by itself within seconds.
    may_pass = op.state is State.UNKNOWN or (
        op.state is State.HELD and op.reason is not None and op.reason.code == "source_unavailable"
    )
    _put(tx, engine, op, "first", engine.timing.grace_seconds if may_pass else 0)


def note_for_plan(tx: Tx, engine: Engine, op: Operation) -> None:
    """For the step that stands for its plan: the first that waits for people, or that failed."""
    if engine.timing:
        _put(tx, engine, op, "first", 0)


def note_found(tx: Tx, engine: Engine, op: Operation) -> None:
    """The source has a write that people took for unmade. They hear of it, whatever its state."""
    if engine.timing:
        _put(tx, engine, op, "found", 0)


def _put(tx: Tx, engine: Engine, op: Operation, stage: Stage, delay_seconds: float) -> None:
    notice = Notice(op.id, op.state.value, op.changed_at, stage, tx.now)
    outbox_sql.put_notice(tx, notice, tx.now + delay_seconds)
    engine.announce_news(tx)


def _is_news(op: Operation, source: State | None, actor: str | None) -> bool:
    if op.state is State.REFUSED:
        # A caller that is refused at once has its answer, and a person who ends it knows.
        has_waited = source is State.HELD or (source is not None and op.requirement is not None)
        return has_waited and actor is None
    return op.is_in_doubt or op.is_stuck or op.state in (State.FAILED, State.PENDING)
