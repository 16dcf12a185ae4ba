"""Send a claimed operation, once. Nothing else calls a tool."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import replace
from typing import Any

from sayso.audit import audit_sql
from sayso.db.base import Ahead, Tx
from sayso.kernel import resending
from sayso.kernel.checks import first_stop
from sayso.kernel.lifecycle import UNSENT, State
from sayso.kernel.operations import Operation, Outcome, Reading, Send
from sayso.node import cluster
from sayso.node.runtime import Engine, log
from sayso.runs import origins
from sayso.tools.context import Accepted, Declined, NotSent, RateLimited, RecordChanged
from sayso.tools.declaration import Declaration
from sayso.tools.functions import to_json
from sayso.tools.upstream import ErrorResult
from sayso.values.errors import InvalidInput
from sayso.values.reasons import CALLER, INITIATOR, Reason, reason
from sayso.writes import (
    cases,
    evaluate,
    operations_sql,
    overdue,
    readback,
    sources,
    verify,
)
from sayso.writes.evaluate import Claim
from sayso.writes.moves import move

Decider = Callable[[Tx], tuple[Operation, Claim | None]]
Sending = asyncio.Task[Operation] | None


def commit(
    engine: Engine, decide: Decider, locks: Iterable[str], ahead: Ahead = None
) -> Coroutine[Any, Any, tuple[Operation, Sending]]:
    """Run the deciding transaction. A claim is sent only once it is durable."""
    policy = engine.policy

    def checked(tx: Tx) -> tuple[Operation, Claim | None]:
        cluster.require_running(engine)
        cluster.require_current(tx, engine)
        op, claim = decide(tx)
        if claim and claim.sends[-1].authority.get("nothing_to_remove"):
            return verify.settle_unsent(tx, engine, op, claim.sends), None
        return op, claim

    async def run() -> tuple[Operation, Sending]:
        # After a reload, the locks may be those of other limits. Running alone needs none.
        decided = await engine.store.write_briefly(
            lambda tx: checked(tx) if engine.policy is policy else None, locks, ahead
        )
        op, claim = decided or await engine.store.write(checked, alone=True)
        if claim is None:
            return op, None
        engine.sending.add(op.id)
        task = engine.spawn(_send(engine, claim))
        task.add_done_callback(lambda _: engine.sending.discard(op.id))
        return op, task

    return run()


async def _send(engine: Engine, claim: Claim) -> Operation:
    op, content, send = claim.operation, claim.content, claim.sends[-1]
    tool, began = engine.tools[op.tool], time.monotonic()
    context = sources.attempt_of(content, send.authority["reader"], claim.grants)
    result, learnt, asked_to_wait = None, [], None
    try:
        values = tool.arguments.values(content.arguments, content.currency)
        returned = await sources.invoke(engine, tool, tool.function, context, values)
        result = _receipt(returned) if op.is_write else to_json(returned)
        send.outcome = "acknowledged"
        if op.run_id and result is not None:
            learnt = origins.learnt(engine, content, returned)
    except sources.FAULTS as error:
        send.outcome, send.refusal = _classify(error, tool)
        asked_to_wait = _retry_after(error)
        if isinstance(error, ErrorResult) and (result := _receipt(error.result)) and op.run_id:
            learnt = origins.learnt(engine, content, result)
    finally:
        if (thread := engine.in_threads.pop(op.id, None)) and not thread.done():
            overdue.watch(engine, op, send.number, thread)
    if thread and not thread.done():
        await overdue.renew(engine)  # before any node can see it as unknown
    now = send.ended_at = send.claimed_at + time.monotonic() - began
    send.retry_at = resending.earliest(claim.sends, asked_to_wait)
    # A guarded attempt is open to whoever redeems it, so one "no" does not close it.
    if send.outcome == "not_sent" or (send.never_ran and not tool.guarded_by):
        send.closed_at = now
    return await verify.conclude(engine, op, claim.sends, now, result, learnt)


def _receipt(returned: object) -> Any:
    try:
        return to_json(returned)
    except Exception:
        return None  # a receipt proves nothing, so one that cannot be stored changes nothing


def _retry_after(error: BaseException) -> float | None:
    seconds = error.retry_after if isinstance(error, RateLimited) else None
    return min(seconds, 86_400.0) if isinstance(seconds, int | float) and seconds > 0 else None


def _classify(error: BaseException, tool: Declaration) -> tuple[Outcome, Reason | None]:
    cause = sources.describe(error)
    if isinstance(error, RecordChanged):
        message = f"The receiver declined it, because the record changed: {cause}."
        return "declined", reason("record_changed", message, INITIATOR)
    if isinstance(error, Declined):
        return "declined", reason("declined", f"The receiver declined it: {cause}.", CALLER)
    if not tool.is_write:
        message = f"The source system could not be read ({cause})."
        return "lost", reason("source_unavailable", message, tool.owner, retry=True)
    if isinstance(error, Accepted):
        return "accepted", None
    if isinstance(error, RateLimited):
        wait = (
            f" It asks for a pause of {seconds:.0f} s." if (seconds := _retry_after(error)) else ""
        )
        message = f"The receiver turned it away for now: {cause}.{wait}"
        return "rate_limited", reason("not_applied", message, CALLER)
    if isinstance(error, NotSent):
        return "not_sent", reason("not_applied", f"It was not sent: {cause}.", CALLER)
    log.warning("%s gave no answer (%s). The gate reads the source instead.", tool.name, cause)
    return "lost", None


async def advance(
    engine: Engine,
    op: Operation,
    now: float,
    *,
    failure: str | None = None,
    already_there: bool = False,
) -> Sending:
    """Take an unsent operation as far as it can go. The options are from a look just taken."""
    tool, content = engine.tools.get(op.tool), op.content
    unfit = misfit(tool, op) if tool and content else None
    expired = op.has_expired(now)
    awaits_people = op.state is State.PENDING and tool and content and content.build == tool.build
    if content is None or tool is None or unfit or expired or awaits_people:
        await engine.change(op, lambda tx, op: _without_reading(tx, engine, op, unfit))
        return None
    reading = Reading(now, failure=failure)
    if failure is None:
        reading = await readback.before(engine, tool, content, now)
        reading = replace(reading, already_there=reading.already_there or already_there)

    def decide(tx: Tx) -> tuple[Operation, Claim | None]:
        current = operations_sql.get(tx, op.id)
        if (current.state, current.digest) != (op.state, op.digest):
            return current, None  # whoever moved it meanwhile knew more than this reading does
        return current, evaluate.evaluate(tx, engine, current, reading)

    def ahead(tx: Tx) -> None:
        operations_sql.find(tx, op.id)
        cases.look_ahead(tx, engine, op, reading)

    return (await commit(engine, decide, cases.locks(engine, op), ahead))[1]


def misfit(tool: Declaration, op: Operation) -> InvalidInput | None:
    """Why a new build cannot take the stored arguments as they are."""
    assert op.content
    arguments = op.content.arguments
    if op.content.build == tool.build:
        return None
    try:
        tool.arguments.normalise(arguments)
        tool.arguments.values(arguments, op.content.currency)
    except InvalidInput as error:
        return error
    if not tool.is_write or op.target != (tool.loader and tool.loader.target(arguments)):
        return InvalidInput("it acts on something else now.", field="tool")
    return None


def _without_reading(tx: Tx, engine: Engine, op: Operation, unfit: InvalidInput | None) -> None:
    cluster.require_current(tx, engine)
    if op.state not in UNSENT or evaluate.closed(tx, engine, op):
        return
    if unfit:
        move(tx, engine, op, *evaluate.no_longer_fits(unfit))
    elif op.tool not in engine.tools:
        message = f"The gate has no tool named {op.tool} any more."
        step = "{Who} restores the tool, or cancels the operation."
        gone = reason("build_not_accepted", message, engine.owner_of(op), next_step=step)
        move(tx, engine, op, State.HELD, gone)
    elif op.state is State.PENDING:
        evaluate.count_votes(tx, engine, op)


async def resend(engine: Engine, op: Operation, sends: list[Send], now: float) -> Sending:
    """The same bytes under the same id, to a receiver that enforces it, after the full check."""
    tool, content = engine.tools.get(op.tool), op.content
    if not (tool and content and _may_resend(tool, op, sends, now)):
        return None
    reading = await readback.before(engine, tool, content, now)

    def decide(tx: Tx) -> tuple[Operation, Claim | None]:
        current = operations_sql.get(tx, op.id)
        stored = current.sends
        untouched = len(stored) == len(sends) and not current.lease_until
        if not (untouched and _may_resend(tool, current, stored, tx.now)):
            return current, None
        _, recent = cases.twins(tx, current, tool, reading)
        case = cases.gather(tx, engine, current, content, reading, recent)
        if first_stop(case):
            return current, None
        audit_sql.record(tx, op.tenant, None, "resent", op.id, number=len(stored) + 1)
        return current, evaluate.claim(tx, engine, case, stored)

    return (await commit(engine, decide, cases.locks(engine, op)))[1]


def _may_resend(tool: Declaration, op: Operation, sends: list[Send], now: float) -> bool:
    at = verify.next_send(tool, op, sends, now)
    return op.state in (State.RUNNING, State.UNKNOWN) and at is not None and at <= now
