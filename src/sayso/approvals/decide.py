"""People approve, reject, and take an approval back."""

from collections.abc import Callable
from functools import partial

from sayso.approvals import approvals_sql, seating, signing
from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import token_uses_sql, visibility
from sayso.identity.sign_in import challenges
from sayso.kernel.checks import concerns
from sayso.kernel.checks.votes import count
from sayso.kernel.lifecycle import IN_WORDS, UNSENT, State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Credential, Identity, Principal
from sayso.kernel.model.review import Approval, Requirement
from sayso.kernel.model.signatures import Signature
from sayso.node import cluster, follow
from sayso.node.runtime import Engine, outcome_of
from sayso.queries import views
from sayso.restore import forgotten
from sayso.values import documents
from sayso.values.documents import Document
from sayso.values.errors import Conflict
from sayso.values.reasons import CALLER, reason
from sayso.wire import replies, requests
from sayso.writes import facts, waiting
from sayso.writes.moves import move
from sayso.writes.sql import operations_sql

_Act = Callable[[Tx, Operation, Principal], None]


async def decide(
    engine: Engine,
    identity: Identity,
    request: requests.Decision,
    grounds: str | None = None,
    answer: str | None = None,
    *,
    via: str | None = None,
) -> replies.Operation:
    """With `grounds`, it must also still wait for the reasons that were on screen.

    `answer` is a passkey's, to the challenge that `challenge` posed.
    """

    def vote(tx: Tx, op: Operation, person: Principal) -> None:
        check_digest(op, request.digest)
        if grounds not in (None, grounds_of(op)):
            raise Conflict("It waits for another reason now. Look again.", code="stale_digest")
        channel = on_record(identity, via)
        if request.verdict != "approve":
            reject(tx, engine, op, person, request.comment, channel)
        else:
            require_single(op, "approve that, leaving out any step that should not be made")
            subject = signing.Subject(op.id, op.digest, [op])
            signed = signing.take(tx, engine, identity, subject, answer) if answer else {}
            approve(tx, engine, op, person, request.comment, channel, signed.get(op.id))
            token_uses_sql.note(tx, identity.token_id, op.id)

    op = await on_this_build(engine, identity, request.id)
    op = await _while_unsent(engine, identity, op, vote)
    sending = engine.taken_up.get(op.id) if op.state is State.READY else None
    return views.operation(await follow.as_asked(engine, op, request.wait, sending))


def on_record(identity: Identity, via: str | None) -> Document:
    """What a decision was made with. `via` names a channel that relayed it."""
    assert identity.credential
    return {"credential": identity.credential.on_record} | ({"via": via} if via else {})


async def challenge(engine: Engine, identity: Identity, request: requests.Decision) -> Document:
    """What a passkey must sign in order to approve it."""
    await engine.find(request.id)
    return await engine.store.write(partial(_pose, engine, identity, request), challenges.LOCKS)


def _pose(engine: Engine, identity: Identity, request: requests.Decision, tx: Tx) -> Document:
    op = operations_sql.get(tx, request.id)
    visibility.person_acting(tx, engine, identity, op)
    if op.state is not State.PENDING:
        raise too_late(op)
    check_digest(op, request.digest)
    return signing.ask(tx, engine, identity, signing.Subject(op.id, op.digest, [op]))


async def _while_unsent(engine: Engine, identity: Identity, op: Operation, act: _Act) -> Operation:
    """Commit a person's act, unless the operation has been sent, has ended or has expired."""
    op, is_in_time = await engine.change(op, partial(_act_if_unsent, engine, identity, act))
    if not is_in_time:
        raise too_late(op)  # outside the transaction, so that an expiry stays recorded
    return op


def _act_if_unsent(
    engine: Engine, identity: Identity, act: _Act, tx: Tx, op: Operation
) -> tuple[Operation, bool]:
    person = visibility.person_acting(tx, engine, identity, op)
    if is_in_time := op.state in UNSENT and not waiting.end_if_void(tx, engine, op):
        act(tx, op, person)
    return op, is_in_time


def grounds_of(op: Operation) -> str:
    """A digest of why it waits. Its own digest stays the same when that changes."""
    said = [each and each.message for each in (op.requirement, op.concern)]
    return documents.digest(repr([op.changed_at, *said]).encode())


async def withdraw(engine: Engine, identity: Identity, request: requests.One) -> replies.Operation:
    """It holds the claim's locks, so the approval is either withdrawn or spent, and never both."""
    op = await engine.find(request.id)
    return views.operation(await _while_unsent(engine, identity, op, partial(take_back, engine)))


def take_back(engine: Engine, tx: Tx, op: Operation, person: Principal) -> None:
    if not has_approved(tx, op, person):
        raise Conflict("You have no approval of it to withdraw.", code="not_approved")
    approvals_sql.withdraw_approvals(tx, op.id, person.name)
    audit_sql.record(tx, op.tenant, person.name, "withdrawn", op.id, digest=op.digest)
    # Held work is evaluated afresh when its cause clears, and finds the approval gone.
    if not op.is_stuck and (op.is_change or op.tool in engine.tools):
        waiting.count_votes(tx, engine, op)
        forgotten.keep_looking(tx, engine, op)


def has_approved(tx: Tx, op: Operation, person: Principal) -> bool:
    given = facts.votes_on(tx, op).approvals
    return any(person.name in each.names and tx.now < each.expires_at for each in given)


async def on_this_build(engine: Engine, identity: Identity, operation_id: str) -> Operation:
    """Propose it afresh if a node with an older build stored it after this one started."""
    op = await engine.find(operation_id)
    is_stale = waiting.has_new_build(engine, op)
    may_be_approved = op.state is State.PENDING or (op.step and op.state is State.READY)
    if is_stale and may_be_approved and visibility.may_see(engine, identity, op):
        await outcome_of(engine.spawn(forgotten.advance(engine, op, identity.checked_at)))
        await engine.change(op, lambda tx, op: forgotten.keep_looking(tx, engine, op))
    return op


def too_late(op: Operation) -> Conflict:
    why = f" {op.reason.message}" if op.reason else ""
    return Conflict(f"Too late: {IN_WORDS[op.state]}.{why}", code="not_pending")


def check_digest(op: Operation, digest: str) -> None:
    if digest != op.digest:
        message = "is not that of the request as it is now. Look at it again."
        raise Conflict(message, code="stale_digest", field="digest")


def require_declared(op: Operation, act: str) -> None:
    if op.is_change:
        message = f"A change to the gate itself cannot be {act}. Approve, reject or cancel it."
        raise Conflict(message, code="is_change")


def require_single(op: Operation, instead: str) -> None:
    if op.step and not op.step.was_gathered:
        message = f"It is step {op.step.position} of the plan {op.step.plan}. Please {instead}."
        raise Conflict(message, code="in_a_plan")


def approve(
    tx: Tx,
    engine: Engine,
    op: Operation,
    person: Principal,
    comment: str | None,
    via: Document,
    signature: Signature | None = None,
) -> None:
    cluster.require_current(tx, engine)
    is_in_line = op.state is State.READY and op.step and "plan" in via
    is_known = op.is_change or op.tool in engine.tools
    if not (is_known and (op.state is State.PENDING or is_in_line)):
        raise too_late(op)
    if "via" in via and concerns.is_restored(op):
        message = "The gate was restored. Approve it in the inbox, beside what the source has."
        raise Conflict(message, code="restored")
    if waiting.has_new_build(engine, op):
        raise Conflict("The action has a new version. Look at it again.", code="stale_digest")
    decision = waiting.reconsider(tx, engine, op)
    need, votes = decision.requirement, decision.votes
    assert need
    seat = seating.to_approve(person, need, votes, tx.now)
    if seat.stage in need.signed and signature is None:
        raise signing.required(engine, f"operations/{op.id}")
    until = tx.now + need.lasts(seat.stage)
    approval = Approval(
        *("person", person.name, seat.role, op.digest, comment, tx.now, until),
        stage=seat.stage,
        escalated=seat.escalated,
        credential=Credential(**via["credential"]),
        on_behalf_of=seat.cover.reviewer.name if seat.cover else None,
        appointment=seat.cover.appointment if seat.cover else None,
        signature=signature,
    )
    approval = facts.with_passkey(tx, op, approval, engine)
    people = {**votes.people, person.name: person}
    people |= {each.reviewer.name: each.reviewer for each in person.covers}
    votes = count(op, op.concern, [*votes.approvals, approval], people)
    if signature and any(it.signature == signature and not it.is_signed for it in votes.approvals):
        raise Conflict("Something happened after you signed. Look again.", code="stale_digest")
    approvals_sql.add_approval(tx, op.id, approval)
    detail = {"digest": op.digest, "role": seat.role, **audit_sql.naming(statement=comment)}
    detail |= seating.on_record(seat, need) | ({"signature": signature} if signature else {})
    audit_sql.record(tx, op.tenant, person.name, "approved", op.id, **detail, **via)
    # Who a change needs can depend on who has approved it, so that is worked out again.
    waiting.count_votes(tx, engine, op, None if op.is_change else decision._replace(votes=votes))
    forgotten.keep_looking(tx, engine, op)


def reject(
    tx: Tx, engine: Engine, op: Operation, person: Principal, comment: str | None, via: Document
) -> None:
    need = need_of(engine, op)
    seat = seating.to_reject(person, need, facts.votes_on(tx, op), tx.now)
    who = f"{person.name} for {seat.cover.reviewer.name}" if seat.cover else person.name
    why = reason("rejected", with_comment(f"{who} rejected it", comment), CALLER)
    detail = {"digest": op.digest, **seating.on_record(seat, need), **via}
    move(tx, engine, op, State.REFUSED, why, actor=person.name, standing="rejected", **detail)


def with_comment(start: str, comment: str | None) -> str:
    return f"{start}: {comment}" if comment else f"{start}."


def need_of(engine: Engine, op: Operation) -> Requirement:
    """Who may reject or edit it. If nobody was asked, that is the tool's usual reviewers."""
    return op.requirement or Requirement("", "", {visibility.usual_reviewers(engine, op): 1}, 0)
