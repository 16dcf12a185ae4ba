"""Send a claimed operation, once. Nothing else calls a tool's write."""

import time
from typing import Any, NamedTuple

from sayso.kernel import judge
from sayso.kernel.model.operations import Operation, Send, SendOutcome
from sayso.kernel.model.proposals import Content, Snapshot
from sayso.node.runtime import Engine, log
from sayso.runs import origins
from sayso.tools.context import Accepted, Declined, Grant, NotSent, RateLimited, RecordChanged
from sayso.tools.declaration import Declaration
from sayso.tools.functions import to_json
from sayso.tools.readbacks import item_id_in
from sayso.tools.upstream import ErrorResult
from sayso.values.provenance import Memory
from sayso.values.reasons import CALLER, INITIATOR, Reason, reason
from sayso.writes import overdue, tool_code


class Claim(NamedTuple):
    """The committed right to send these bytes once. The operation's last send is this one."""

    operation: Operation
    content: Content
    grants: tuple[Grant, ...]


class Sent(NamedTuple):
    sends: list[Send]  # the operation's, with what came of the last
    ended_at: float
    result: Any
    learnt: list[Memory]  # what the result adds to the run's memory
    left: Snapshot | None = None  # the record just afterwards, where a plan needs it


async def send(engine: Engine, claim: Claim) -> Sent:
    op, content, attempt = claim.operation, claim.content, claim.operation.sends[-1]
    tool, began = engine.tools[op.tool], time.monotonic()
    context = tool_code.attempt_of(content, attempt.authority["reader"], claim.grants)
    outcome: SendOutcome = "acknowledged"
    result, learnt, refusal, asked_to_wait = None, [], None, None
    try:
        values = tool.arguments.values(content.arguments, content.currency)
        returned = await tool_code.invoke(engine, tool, tool.function, context, values)
        result = _receipt(returned) if op.is_write else to_json(returned)
        if op.run_id and result is not None:
            learnt = origins.learnt(engine, content, returned)
    except tool_code.FAULTS as error:
        (outcome, refusal), asked_to_wait = _classify(error, tool), _retry_after(error)
        if isinstance(error, ErrorResult) and (result := _receipt(error.result)) and op.run_id:
            learnt = origins.learnt(engine, content, result)
        if isinstance(error, Accepted):
            result = _receipt(error.result)
    finally:
        is_overdue = overdue.watch(engine, op, attempt.number)
    if is_overdue:
        await overdue.renew(engine)  # before any node can see it as unknown
    now = attempt.claimed_at + time.monotonic() - began  # by the database's clock
    ended = judge.ended(attempt, engine.traits[op.tool], outcome, refusal, asked_to_wait, now)
    if tool.readback and tool.readback.by_id:
        ended.item_id = item_id_in(result)
    return Sent([*op.sends[:-1], ended], now, result, learnt)


def _receipt(returned: object) -> Any:
    try:
        return to_json(returned)
    except Exception:
        return None  # a receipt proves nothing, so one that cannot be stored changes nothing


def _retry_after(error: BaseException) -> float | None:
    """A 503 may ask for a pause too, although it does not say that the write never ran."""
    seconds = getattr(error, "retry_after", None)
    return min(seconds, 86_400.0) if isinstance(seconds, int | float) and seconds > 0 else None


def _classify(error: BaseException, tool: Declaration) -> tuple[SendOutcome, Reason | None]:
    cause = tool_code.describe(error)
    if isinstance(error, RecordChanged):
        message = f"The other system declined it, because the record changed: {cause}."
        return "declined", reason("record_changed", message, INITIATOR)
    if isinstance(error, Declined):
        return "declined", reason("declined", f"The other system declined it: {cause}.", CALLER)
    if not tool.is_write:
        message = f"The other system could not be read ({cause})."
        return "lost", reason("source_unavailable", message, tool.owner, retry=True)
    if isinstance(error, Accepted):
        return "accepted", None
    if isinstance(error, RateLimited):
        wait = (
            f" It asks for a pause of {seconds:.0f} seconds."
            if (seconds := _retry_after(error))
            else ""
        )
        message = f"The other system turned it away for now: {cause}.{wait}"
        return "rate_limited", reason("not_applied", message, CALLER)
    if isinstance(error, NotSent):
        return "not_sent", reason("not_applied", f"It was not sent: {cause}.", CALLER)
    if isinstance(error, ErrorResult):  # its words are in the result
        message = "The other system answered with an error, which may have come after the change."
        return "lost", reason("outcome_unknown", message, tool.owner)
    log.warning(
        "%s gave no answer (%s). The gate reads the other system instead.", tool.name, cause
    )
    return "lost", None
