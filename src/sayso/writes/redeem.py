"""A receiver asks whether the write in its hands is the one that the gate claimed."""

import hmac
from functools import partial

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import credentials
from sayso.kernel.authorize import altered, authorize
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation, Send
from sayso.kernel.model.principals import Identity
from sayso.kernel.model.proposals import write_digest
from sayso.node import cluster
from sayso.node.runtime import Engine
from sayso.values.errors import Forbidden, NotFound
from sayso.values.reasons import Reason, reason
from sayso.wire import replies, requests
from sayso.writes import facts
from sayso.writes.sql import operations_sql

_NONE = "no_attempt"


async def redeem(
    engine: Engine, identity: Identity, request: requests.Redemption
) -> replies.Redeemed:
    service = identity.caller
    guarded = [name for name, tool in engine.tools.items() if tool.guarded_by == service.name]
    if service.kind != "service" or service.tenant != engine.home or not guarded:
        raise Forbidden("Only the service that a tool names in guarded_by may redeem.")
    try:
        op = await engine.find(request.id)
    except NotFound:
        op = None
    if op is None or op.tool not in guarded:
        await engine.store.write(partial(_record_stray, engine, service.name))
        raise Forbidden("The gate has no such request for this service.", code=_NONE)
    answer = await engine.change(op, partial(_decide, engine, identity, request.write_digest))
    if isinstance(answer, Forbidden):
        raise answer  # outside the transaction, so that its audit entry stays
    return answer


def _record_stray(engine: Engine, service: str, tx: Tx) -> None:
    audit_sql.record(tx, engine.home, service, "redemption_refused", code=_NONE)


def _decide(
    engine: Engine, identity: Identity, digest: str, tx: Tx, op: Operation
) -> replies.Redeemed | Forbidden:
    service = credentials.current(tx, identity).caller.name
    cluster.require_current(tx, engine)  # or it would say yes by a policy that was replaced
    answer = _answer(tx, engine, op, digest)
    if isinstance(answer, Forbidden):
        audit_sql.record(tx, op.tenant, service, "redemption_refused", op.id, code=answer.code)
    else:
        audit_sql.record(tx, op.tenant, service, "redeemed", op.id)
    return answer


def _answer(tx: Tx, engine: Engine, op: Operation, digest: str) -> replies.Redeemed | Forbidden:
    sends, content = op.sends, op.content
    is_open = sends and not sends[-1].closed_at and sends[-1].redeemable
    if op.state not in (State.RUNNING, State.UNKNOWN) or not is_open:
        return Forbidden("The request has no attempt that is open.", code=_NONE)
    send = sends[-1]
    if content is None:
        return _refuse(tx, op, send, altered().reason)
    expected = write_digest(
        operation=op.id,
        tenant=content.tenant,
        tool=content.tool,
        target=content.target,
        values=content.arguments,
        expected_version=content.expected_version,
    )
    # Anyone can send a wrong request in an operation's name, so that must not close it.
    if not hmac.compare_digest(expected.encode(), digest.encode()):
        return Forbidden("This is not the write that was approved.", code="write_differs")
    loaded = facts.as_last_read(tx, engine, op, send.snapshot)
    loaded.sent_at = send.claimed_at  # what left in time may arrive after its window has closed
    if stop := authorize(loaded).stop:
        return _refuse(
            tx, op, send, stop.reason if stop.state is State.REFUSED else _again(stop.reason)
        )
    send.redeemed_at = send.redeemed_at or tx.now
    operations_sql.update_sends(tx, op)
    return replies.Redeemed(
        operation=op.id,
        write_digest=expected,
        tenant=op.tenant,
        initiator=op.initiator,
        caller=op.caller,
        approvers=send.authority["approvers"],
        rules=send.authority["rules"],
        grant=send.authority["grant"],
    )


def _again(waiting: Reason) -> Reason:
    """A claimed operation cannot go back to waiting, so the advice for that would mislead."""
    step = "The agent proposes it again, and it then waits."
    return reason(waiting.code, waiting.message, waiting.responsible, next_step=step, retry=True)


def _refuse(tx: Tx, op: Operation, send: Send, why: Reason) -> Forbidden:
    send.refusal = send.refusal or why
    op.end_redemptions()
    operations_sql.update_sends(tx, op)
    return Forbidden(why.message, code=why.code)
