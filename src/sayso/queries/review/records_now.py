"""Whether the record of a waiting write is still as it was proposed for, and what has changed.

This only informs people. The dispatch checks read the record again before anything is sent.

Pages ask all the time, so the source is spared: a recent answer is used again, one proposal has
one read under way, and a tool has only a few. Nobody waits long for a source that is slow.
"""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from sayso.identity import visibility
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Principal
from sayso.kernel.planning import own_changes
from sayso.node.record_checks import AT_ONCE, Check
from sayso.node.runtime import Engine
from sayso.plans import sharing
from sayso.queries import views
from sayso.queries.review import record_views
from sayso.wire import replies
from sayso.wire.replies import FieldMove, RecordCheck
from sayso.writes import readback

WAIT_SECONDS = 2.0
REUSE_SECONDS = 5.0
READS_FOR_LOADS = 3  # within that time. Opening a page reads afresh, unless it is done over again.
_MOST_READS_FOR_A_POLL = 200
_MANY = 100
_UNCHECKED = RecordCheck(status="unchecked")


class News(NamedTuple):
    op: replies.Operation
    check: RecordCheck | None


async def news(engine: Engine, reader: Principal, ops: Sequence[Operation]) -> list[News]:
    """For a page that is open, and asks by itself."""
    checks = await of(engine, reader, ops, is_poll=True)
    return [News(views.operation(op), checks.get(op.id)) for op in ops]


async def of(
    engine: Engine, reader: Principal, ops: Sequence[Operation], *, is_poll: bool = False
) -> dict[str, RecordCheck]:
    """By id, for those that wait and whose record this reader may see."""
    wanted = [op for op in ops if _can_be_checked(engine, reader, op)]
    checks = {op.id: engine.record_checks.of(_key(op)) for op in wanted}
    reads = 1 if is_poll or len(wanted) > _MANY else READS_FOR_LOADS
    due = [op for op in wanted if checks[op.id].reading or _may_read(checks[op.id], reads)]
    due.sort(key=lambda op: checks[op.id].started[-1:])  # those never read, then the oldest
    due = due[:_MOST_READS_FOR_A_POLL] if is_poll else due
    unanswered = set() if is_poll else {op.id for op in due}

    async def read_in_turn(queue: Iterator[Operation]) -> None:
        for op in queue:
            if reading := await _begin(engine, op, checks[op.id], reads):
                await asyncio.wait([reading])
            unanswered.discard(op.id)

    queue = iter(due)
    with suppress(TimeoutError):
        async with asyncio.timeout(WAIT_SECONDS):
            await asyncio.gather(*(read_in_turn(queue) for _ in due[:AT_ONCE]))
    return {key: _answer(check, key in unanswered) for key, check in checks.items()}


def _can_be_checked(engine: Engine, reader: Principal, op: Operation) -> bool:
    tool, content = engine.tools.get(op.tool), op.content
    if not (tool and tool.loader and content and content.build == tool.build and op.record):
        return False
    waits = op.state is State.PENDING or (op.is_stuck and not op.step)
    return waits and visibility.oversees(engine, reader, op)


def _key(op: Operation) -> tuple[object, ...]:
    return op.id, op.digest, op.changed_at, op.step and op.step.plan


def _may_read(check: Check, reads: int) -> bool:
    return sum(time.monotonic() - each < REUSE_SECONDS for each in check.started) < reads


def _answer(check: Check, is_unanswered: bool) -> RecordCheck:
    """A change that was seen stays known. "The same" holds only while the source still says so."""
    if check.found and check.found.status != "same":
        return check.found
    is_overdue = check.reading and time.monotonic() - check.started[-1] > WAIT_SECONDS
    return _UNCHECKED if is_unanswered or is_overdue else check.found or _UNCHECKED


async def _begin(
    engine: Engine, op: Operation, check: Check, reads: int
) -> asyncio.Task[None] | None:
    """The read goes on after the page has stopped waiting, and keeps its place until it ends."""
    if check.reading:
        return check.reading
    places = engine.record_checks.places[op.tool]
    await places.acquire()
    if check.reading or not _may_read(check, reads):  # another page came first
        places.release()
        return check.reading

    async def read() -> None:
        try:
            found = await _compare(engine, op)
            if found or (check.found and check.found.status == "same"):
                check.found = found
        finally:
            check.reading = None
            places.release()

    check.started = [*check.started, time.monotonic()][-READS_FOR_LOADS:]
    check.reading = engine.spawn(read())
    return check.reading


async def _compare(engine: Engine, op: Operation) -> RecordCheck | None:
    """As the dispatch checks will compare them. None if the source could not be read."""
    assert op.content
    reading = await readback.before(engine, engine.tools[op.tool], op.content, 0.0)
    is_pending, now = op.state is State.PENDING, reading.snapshot
    if reading.missing:
        return RecordCheck(status="gone", is_outdated=is_pending and reading.lacks_record)
    if now is None:
        return None
    is_asked_again = False
    if op.step:  # what its own plan has done to the record is no change
        op = op.copy()
        change = await sharing.change_before(engine, op, now)
        is_asked_again = own_changes.set_basis(op, change, now)
    before = op.record
    assert before
    earlier, later = (record_views.currencies_of(engine, op.tool, it) for it in (before, now))
    changes = [
        FieldMove(
            name=name,
            before=before.fields.get(name),
            now=each,
            is_trusted=name in now.trusted,
            currency=later.get(name) if earlier == later else None,
        )
        for name, each in now.fields.items()
        if each != before.fields.get(name)
    ]
    has_moved = bool(now.changes_since(before))
    return RecordCheck(
        status="changed" if changes or has_moved else "same",
        changes=changes,
        is_outdated=has_moved and is_pending and not is_asked_again,
    )
