"""Wait for an operation, without polling."""

import asyncio
from collections.abc import Set
from contextlib import suppress

from sayso.kernel.lifecycle import AWAITED, MOVING, State
from sayso.kernel.model.operations import Operation
from sayso.node.runtime import Engine
from sayso.wire.requests import MAX_WAIT_SECONDS

BRIEF_SECONDS = 10.0


async def as_asked(
    engine: Engine,
    op: Operation,
    wait: float | None,
    sending: asyncio.Task[Operation | None] | None = None,
) -> Operation:
    """With no `wait`, briefly for a write that is under way, and never for people."""
    states, seconds = (MOVING, BRIEF_SECONDS) if wait is None else (AWAITED, wait)
    if wait is None and op.step and op.state is State.READY:
        return op  # its turn may wait for people
    if sending and seconds:
        began = asyncio.get_running_loop().time()
        await asyncio.wait([sending], timeout=min(seconds, MAX_WAIT_SECONDS))
        if sending.done() and not sending.cancelled() and not sending.exception():
            op = sending.result() or op  # still `running`, if the source has yet to show it
        seconds = min(seconds, MAX_WAIT_SECONDS) - (asyncio.get_running_loop().time() - began)
    return await while_in(engine, op, states, seconds)


async def while_in(engine: Engine, op: Operation, states: Set[State], seconds: float) -> Operation:
    if op.state not in states or seconds <= 0:
        return op
    with engine.waiters.watch(op.id) as watch, engine.store.awaiting(op.id), suppress(TimeoutError):
        async with asyncio.timeout(min(seconds, MAX_WAIT_SECONDS)):
            while True:
                # Watching began before this read, so no change can fall between the two.
                watch.changed.clear()
                op = await engine.find(op.id)
                if op.state not in states or engine.waiters.closed:
                    break
                watch.seen = op.state
                await watch.changed.wait()
    return op
