"""From the claim to the outcome. Every write that the gate makes goes through `carry_out`."""

import asyncio

from sayso.kernel.model.operations import Operation
from sayso.node.runtime import Engine
from sayso.writes import claim, confirm, readback, send
from sayso.writes.claim import Transaction


async def carry_out(
    engine: Engine, deciding: Transaction, stored: asyncio.Future[Operation] | None = None
) -> Operation:
    """Call it only in a task of the gate's own, which no caller can cancel."""
    # Load the facts, authorize, and commit the claim. Nothing is sent until that is durable.
    op, claimed = await claim.commit(engine, deciding)
    if stored and not stored.done():
        stored.set_result(op)
    if claimed is None:
        return op
    engine.sending.add(op.id)  # so that this node keeps renewing its lease
    try:
        sent = await send.send(engine, claimed)
        # Whatever the receiver said, read the source. Then judge, and commit the outcome.
        look = await confirm.read_source(engine, op, sent.sends, sent.ended_at)
        if op.step and op.step.is_followed:
            sent = sent._replace(left=await readback.record_after(engine, claimed.content, look))
        return await confirm.commit(engine, op, look, sent)
    finally:
        engine.sending.discard(op.id)


def start(
    engine: Engine, deciding: Transaction
) -> tuple[asyncio.Future[Operation], asyncio.Task[Operation]]:
    """For a request: the operation once it is stored, and the task that goes on to its outcome."""
    stored: asyncio.Future[Operation] = asyncio.get_running_loop().create_future()
    return stored, engine.spawn(_carry_out_for(stored, engine, deciding))


async def _carry_out_for(
    stored: asyncio.Future[Operation], engine: Engine, deciding: Transaction
) -> Operation:
    try:
        return await carry_out(engine, deciding, stored)
    except Exception as error:
        if not stored.done():
            stored.set_exception(error)
        raise
    finally:
        stored.cancel()  # it is still open only if the gate is stopping
