"""Answer only once the gate has done all that it can, so that no test and no lab races it."""

import asyncio
from typing import cast

from sayso.db.base import Tx
from sayso.kernel.lifecycle import SETTLED, State
from sayso.node.runtime import Engine
from sayso.project.gate import _Direct
from sayso.wire import routes
from sayso.wire.replies import Operation, Plan
from sayso.wire.routes import In, Out, Route
from sayso.writes.sql import operations_sql, schedule_sql

PATIENCE_SECONDS = 120
_POLL_SECONDS = 0.005


class Patient(_Direct):
    """A client's way to an embedded gate. With `wait=0`, a request is answered at once."""

    async def send(self, route: Route[In, Out], request: In) -> Out:
        reply = await super().send(route, request)
        may_move = isinstance(reply, Plan) or (
            isinstance(reply, Operation) and reply.state not in SETTLED
        )
        if getattr(request, "wait", None) == 0 or (route.method == "GET" and not may_move):
            return reply
        self._gate._block(until_idle)
        return cast(Out, await self._again(cast(Operation | Plan, reply))) if may_move else reply

    async def _again(self, earlier: Operation | Plan) -> Operation | Plan:
        fields = {"id": earlier.id, "wait": 0}
        latest: Operation | Plan
        if isinstance(earlier, Plan):
            latest = await super().send(routes.PLAN, routes.PLAN.parse(fields))
        else:
            latest = await super().send(routes.OPERATION, routes.OPERATION.parse(fields))
        return latest.model_copy(update={"replayed": earlier.replayed})


async def until_idle(engine: Engine) -> None:
    """Until no write is running, and whatever is left waits for a person or for a later time."""
    deadline = asyncio.get_running_loop().time() + PATIENCE_SECONDS
    quiet_looks = 0
    # Work leaves the schedule a moment before it becomes a task, so one look is not enough.
    while quiet_looks < 2:
        was_busy = bool(engine.tasks)
        has_work = await engine.store.write(_has_work, alone=True)
        quiet_looks = 0 if was_busy or has_work or engine.tasks else quiet_looks + 1
        if asyncio.get_running_loop().time() > deadline:
            raise TimeoutError(
                f"The gate is still at work after {PATIENCE_SECONDS} seconds. Does a tool hang?"
            )
        if has_work:
            engine.work_is_due.set()
        await asyncio.sleep(0 if quiet_looks else _POLL_SECONDS)


def _has_work(tx: Tx) -> bool:
    due_in = schedule_sql.next_due(tx)
    return (due_in is not None and due_in <= 0) or bool(operations_sql.in_state(tx, State.RUNNING))
