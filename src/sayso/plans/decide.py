"""One decision on a whole plan. It is recorded on each step, exactly as a single one would be."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from sayso.approvals import close, queue_sql, signing
from sayso.approvals import decide as single
from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import token_uses_sql, visibility
from sayso.identity.sign_in import challenges
from sayso.kernel.lifecycle import UNSENT, State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity, Principal
from sayso.kernel.model.signatures import Signature
from sayso.kernel.model.steps import Step
from sayso.kernel.planning import plans
from sayso.kernel.planning.plans import OnFailure, Plan
from sayso.node import cluster
from sayso.node.runtime import Engine, new_id
from sayso.plans import plans_sql, propose, reading, sharing, totals, turns
from sayso.plans.reading import Loaded
from sayso.values.documents import Document
from sayso.values.errors import Conflict, Forbidden, InvalidInput
from sayso.wire import replies, requests
from sayso.writes import facts, waiting
from sayso.writes.sql import operations_sql


async def decide(
    engine: Engine,
    identity: Identity,
    request: requests.PlanDecision,
    answer: str | None = None,
    *,
    via: str | None = None,
) -> replies.Plan:
    """`answer` is a passkey's, to the challenge that `challenge` posed."""
    if request.without and request.verdict != "approve":
        raise InvalidInput("is for an approval. A rejection covers every step.", field="without")
    try:
        plan_id = await _change(engine, identity, request.id, partial(_vote, request, answer, via))
    except Conflict as error:
        if error.code == "stale_digest":
            await _follow_new_builds(engine, identity, request.id)
        raise
    return await reading.as_asked(engine, identity, plan_id, request.wait)


async def challenge(engine: Engine, identity: Identity, request: requests.PlanDecision) -> Document:
    """What a passkey must sign in order to approve it without those steps."""

    def body(tx: Tx) -> Document:
        loaded = reading.load(tx, engine, identity, request.id)
        unsent = _unsent(tx, engine, identity, loaded)
        _check_digest(request, loaded)
        subject = _subject(request, unsent, _left_out(request, loaded))
        return signing.ask(tx, engine, identity, subject)

    return await engine.store.write(body, challenges.LOCKS)


def _subject(
    request: requests.PlanDecision, unsent: list[Operation], left_out: list[Operation]
) -> signing.Subject:
    ids = {op.id for op in left_out}
    kept = [op for op in unsent if op.id not in ids]
    return signing.Subject(request.id, request.digest, kept, left_out)


def _check_digest(request: requests.PlanDecision, loaded: Loaded) -> None:
    if request.digest != plans.digest_of(loaded.plan, loaded.steps):
        message = "is not this plan's current digest. Look at it again."
        raise Conflict(message, code="stale_digest", field="digest")


async def _follow_new_builds(engine: Engine, identity: Identity, plan_id: str) -> None:
    """The reviewer is told to look again, and must then find a plan that can be approved."""
    loaded = await engine.store.read(lambda tx: reading.load(tx, engine, identity, plan_id))
    for op in loaded.seen:
        if op.state in UNSENT and waiting.has_new_build(engine, op):
            await single.on_this_build(engine, identity, op.id)


async def withdraw(engine: Engine, identity: Identity, request: requests.One) -> replies.Plan:
    """Take back one's approval of every step that has not been claimed."""
    plan_id = await _change(engine, identity, _of_a_plan(request.id), _take_back)
    return await reading.as_asked(engine, identity, plan_id, 0)


async def cancel(engine: Engine, identity: Identity, request: requests.Closure) -> replies.Plan:
    """No further step is sent, and nothing is undone."""
    body = partial(_cancel, request.comment)
    plan_id = await _change(engine, identity, _of_a_plan(request.id), body)
    return await reading.as_asked(engine, identity, plan_id, None)


def _of_a_plan(plan_id: str) -> str:
    if reading.is_run(plan_id):
        raise InvalidInput("names a run, whose writes are no plan yet.", field="id")
    return plan_id


async def _change(
    engine: Engine,
    identity: Identity,
    plan_id: str,
    body: Callable[[Tx, Engine, Identity, Loaded], str],
) -> str:
    def locked(tx: Tx) -> str:
        cluster.require_current(tx, engine)
        return body(tx, engine, identity, reading.load(tx, engine, identity, plan_id))

    locks = await engine.store.read_briefly(partial(plans_sql.locks, plan_id=plan_id))
    return await engine.store.write_at_length(locked, locks)


def _unsent(tx: Tx, engine: Engine, identity: Identity, loaded: Loaded) -> list[Operation]:
    unsent = [op for op in loaded.seen if op.state in UNSENT]
    if any(op.has_expired(tx.now) or op.content is None for op in unsent):
        raise Conflict("The plan has waited too long, or was altered.", code="not_pending")
    if not unsent or plans.must_stop(loaded.plan):
        summary = reading.view(engine, identity, loaded).summary
        raise Conflict(f"No step of it can be changed now. {summary}", code="not_pending")
    return unsent


def _vote(
    request: requests.PlanDecision,
    answer: str | None,
    via: str | None,
    tx: Tx,
    engine: Engine,
    identity: Identity,
    loaded: Loaded,
) -> str:
    plan, person = loaded.plan, visibility.person_acting(tx, engine, identity, loaded.seen[0])
    unsent = _unsent(tx, engine, identity, loaded)
    _check_digest(request, loaded)
    if request.verdict == "approve" and "asks" not in plan.first and not reading.is_run(plan.id):
        raise Conflict("No step of it waits for approval.", code="not_pending")
    rejected = _left_out(request, loaded) if request.verdict == "approve" else unsent
    subject = _subject(request, unsent, rejected)
    is_signed = answer and subject.approved
    signed = signing.take(tx, engine, identity, subject, str(answer)) if is_signed else {}
    if reading.is_run(plan.id):
        plan = gather(tx, unsent, person.name, plan.title, "stop")

    detail = {"plan": plan.id, "plan_digest": request.digest} | single.on_record(identity, via)
    with turns.together(tx, engine, plan.id):
        for op in rejected:
            single.reject(tx, engine, op, person, request.comment, detail)
        if kept := [op for op in unsent if op.state in UNSENT]:
            _approve(tx, engine, identity, person, kept, request, detail, signed)
    counts = {"approved": len(kept), "rejected": len(rejected)}
    audit_sql.record(tx, plan.tenant, person.name, "plan_decided", **detail, **counts)
    return plan.id


def _left_out(request: requests.PlanDecision, loaded: Loaded) -> list[Operation]:
    steps = {op.id: op for op in loaded.seen}
    for name in request.without:
        if name not in steps:
            raise InvalidInput(f"{name} is not a step of this plan.", field="without")
        if steps[name].claimed_at:
            message = f"{name} has been sent, and can no longer be left out."
            raise Conflict(message, code="not_pending", field="without")
    return [steps[name] for name in dict.fromkeys(request.without) if steps[name].state in UNSENT]


def _approve(
    tx: Tx,
    engine: Engine,
    identity: Identity,
    person: Principal,
    steps: list[Operation],
    request: requests.PlanDecision,
    detail: Document,
    signed: Mapping[str, Signature],
) -> None:
    """Steps that only wait for their turn get it too, or each would ask when its own ran out."""
    if lost := next((op.tool for op in steps if op.tool not in engine.tools), None):
        raise Conflict(f"The gate has no tool named {lost} any more.", code="not_pending")
    if not (steps[0].step and steps[0].step.was_gathered):
        totals.recount(engine, steps)
    has_counted, problem = False, None
    for op in steps:
        was_pending = op.state is State.PENDING
        if not (was_pending or _takes_approval_in_line(tx, engine, op)):
            continue
        try:
            single.approve(tx, engine, op, person, request.comment, detail, signed.get(op.id))
        except (Conflict, Forbidden) as error:
            if error.code in ("stale_digest", "restored"):
                raise
            if error.code == "signature_required" and was_pending:
                raise signing.required(engine, f"plans/{request.id}") from None
            problem = problem or (error if was_pending else None)
        else:
            token_uses_sql.note(tx, identity.token_id, op.id)
            has_counted |= was_pending
    if problem and not has_counted:
        raise problem


def _takes_approval_in_line(tx: Tx, engine: Engine, op: Operation) -> bool:
    """Not with a doubt that nobody has answered: a step in line does not show it."""
    if op.state is State.HELD or (op.concern and not facts.votes_on(tx, op).approvals):
        return False
    if waiting.has_new_build(engine, op):  # it is proposed afresh once its source has been searched
        return False
    return bool(op.requirement or waiting.reconsider(tx, engine, op).requirement)


def gather(
    tx: Tx, writes: Sequence[Operation], actor: str, title: str, on_failure: OnFailure
) -> Plan:
    """Make a plan of writes that wait, so that they are sent in this order and may share records.

    The transaction holds their locks, and goes on to decide them inside `turns.together`.
    """
    plan = Plan(new_id("plan", tx.now), writes[0].tenant, title, on_failure, tx.now, tx.now)
    for position, op in enumerate(writes, 1):
        op.step = Step(plan.id, position, was_gathered=True)
    sharing.mark_shared(writes)
    propose.add(tx, plan, writes, actor)
    for op in writes:
        queue_sql.drop(tx, op.id)
        operations_sql.update(tx, op)
    return plan


def _take_back(tx: Tx, engine: Engine, identity: Identity, loaded: Loaded) -> str:
    person = visibility.person_acting(tx, engine, identity, loaded.seen[0])
    unsent = _unsent(tx, engine, identity, loaded)
    approved = [op for op in unsent if single.has_approved(tx, op, person)]
    with turns.together(tx, engine, loaded.plan.id):
        for op in approved or unsent[:1]:  # with no approval, this raises the usual error
            single.take_back(engine, tx, op, person)
    return loaded.plan.id


def _cancel(comment: str | None, tx: Tx, engine: Engine, identity: Identity, loaded: Loaded) -> str:
    with turns.together(tx, engine, loaded.plan.id):
        for op in _unsent(tx, engine, identity, loaded):
            close.cancel_unsent(engine, identity, comment, tx, op)
    return loaded.plan.id
