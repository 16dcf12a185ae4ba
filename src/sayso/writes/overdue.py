"""Writes that have timed out and still run. Blocked code cannot be stopped, so it may yet write.

The database holds a lease for each, so that no node takes a finding of "not applied" meanwhile.
"""

import asyncio
from contextlib import suppress
from functools import partial

from sayso.db.base import Tx
from sayso.kernel.judge import USUAL_LAG_SECONDS
from sayso.kernel.lifecycle import HOLDS_TARGET
from sayso.kernel.model.operations import Operation
from sayso.node.runtime import Engine
from sayso.tools.context import Accepted
from sayso.values.errors import Unavailable
from sayso.writes.sql import overdue_sql

LEASE_SECONDS = 30.0  # long enough to outlast a restart of the database
AFTER_A_STOP_SECONDS = 600.0  # the process may live on, with no gate in it to renew the lease
_CANCELLING_SECONDS = 0.25  # for async code, which ends more cleanly by itself


def watch(engine: Engine, op: Operation, number: int) -> bool:
    """After the gate has stopped waiting for attempt `number`. Says whether it still runs."""
    thread = engine.in_threads.pop(op.id, None)
    if thread is None or thread.done():
        return False
    engine.overdue[op.id, number] = thread
    thread.add_done_callback(partial(_tell, asyncio.get_running_loop(), engine, op, number))
    return True


def _tell(
    loop: asyncio.AbstractEventLoop, engine: Engine, op: Operation, number: int, _: object
) -> None:
    with suppress(RuntimeError):  # the event loop has gone
        loop.call_soon_threadsafe(_ended, engine, op, number)


def _ended(engine: Engine, op: Operation, number: int) -> None:
    if not engine.waiters.closed:
        engine.spawn(_read_again(engine, op, number))


async def interrupt(engine: Engine) -> None:
    """At a stop. A write that is stuck before its request must not go on to make it."""
    if engine.overdue:
        await asyncio.sleep(_CANCELLING_SECONDS)
    for call in engine.overdue.values():
        call.interrupt()


async def renew(engine: Engine, seconds: float = LEASE_SECONDS) -> None:
    if engine.overdue:
        with suppress(Unavailable):
            await engine.store.write(partial(_renew, engine, seconds), [_lock(engine)])


def _renew(engine: Engine, seconds: float, tx: Tx) -> None:
    for (operation_id, number), thread in list(engine.overdue.items()):
        if not thread.done():
            overdue_sql.keep_call_alive(tx, operation_id, number, tx.now + seconds)


def is_alive(tx: Tx, engine: Engine, op: Operation) -> bool:
    here = (thread for (name, _), thread in list(engine.overdue.items()) if name == op.id)
    return any(not thread.done() for thread in here) or overdue_sql.has_live_call(tx, op.id)


async def _read_again(engine: Engine, op: Operation, number: int) -> None:
    thread, readback = engine.overdue.pop((op.id, number)), engine.tools[op.tool].readback
    was_taken = not thread.cancelled() and isinstance(thread.exception(), Accepted | None)
    # The receiver has just said yes, and the source may need a while to show it.
    lag = (readback.lag_seconds or USUAL_LAG_SECONDS) if readback and was_taken else 0.0
    await engine.change(op, partial(_record_end, engine, number, lag), [_lock(engine)])


def _record_end(engine: Engine, number: int, lag: float, tx: Tx, op: Operation) -> None:
    overdue_sql.keep_call_alive(tx, op.id, number, tx.now + lag)
    if op.state in HOLDS_TARGET:
        engine.wake(tx, op.id)


def _lock(engine: Engine) -> str:
    """A renewal must not overwrite the end of the same call."""
    return f"overdue calls of {id(engine)}"
