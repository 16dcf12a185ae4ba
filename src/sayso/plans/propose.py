"""A list of calls becomes a plan, or finds the one that it already is."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import credentials
from sayso.kernel import authorize, duplicates
from sayso.kernel.authorize import Decision
from sayso.kernel.checks import concerns, votes
from sayso.kernel.lifecycle import UNSENT, State, Stop
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity
from sayso.kernel.model.review import Requirement
from sayso.kernel.model.steps import Step
from sayso.kernel.planning import plans
from sayso.kernel.planning.plans import Plan
from sayso.node import cluster
from sayso.node.runtime import Engine, new_id
from sayso.plans import plans_sql, reading, sharing, totals, turns
from sayso.tools import undos
from sayso.values import currencies
from sayso.values.documents import key
from sayso.values.errors import Conflict, InvalidInput, SaysoError, Unavailable
from sayso.wire import replies, requests
from sayso.writes import claim, drafting, facts, submit
from sayso.writes.drafting import Draft
from sayso.writes.moves import move
from sayso.writes.sql import operations_sql, retries_sql

_READS_AT_ONCE = 8
_MOST_LOCKS = 64  # PostgreSQL has room for a few thousand in all, so a longer plan runs alone


async def propose(engine: Engine, identity: Identity, request: requests.NewPlan) -> replies.Plan:
    cluster.require_running(engine)
    if request.key and request.call_id:
        raise InvalidInput("cannot be given together with a key.", field="call_id")
    tenant, now = identity.caller.tenant, identity.checked_at
    plan = Plan(new_id("plan", now), tenant, request.title, request.on_failure, now, now)
    with await engine.admission.admit(tenant, "POST /v1/plans", identity.caller.name):
        drafts = await _drafts(engine, identity, request.steps)
        steps = [each.operation for each in drafts]
        await _arrange(engine, identity, plan, steps)
        call_key = key(plan.on_failure, [op.call_key for op in steps])
        client_key = _client_key(identity, request, call_key)
        locks = {call_key, client_key or call_key, *(lock for op in steps for lock in op.locks)}
        body = partial(_store, engine, identity, request, plan, drafts, call_key, client_key)
        if len(locks) <= _MOST_LOCKS:
            stored, is_replay = await engine.store.write(body, locks)
        else:
            async with engine.large.turn():
                stored, is_replay = await engine.store.write_at_length(body, alone=True)
    return await reading.as_asked(engine, identity, stored, request.wait, replayed=is_replay)


def _client_key(identity: Identity, request: requests.NewPlan, call_key: str) -> str | None:
    parties = (identity.caller.tenant, identity.caller.name, identity.initiator)
    if request.call_id:  # models reuse ids, so the steps are part of the key
        return key(*parties, request.call_id, call_key)
    return request.key and key(*parties, request.key)


async def _drafts(
    engine: Engine, identity: Identity, calls: Sequence[requests.Step]
) -> list[Draft]:
    drafts: list[Draft] = []
    for start in range(0, len(calls), _READS_AT_ONCE):
        some = enumerate(calls[start : start + _READS_AT_ONCE], start + 1)
        tasks = (_draft(engine, identity, position, call) for position, call in some)
        for found in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(found, BaseException):
                raise found  # the first by position, and not the first to fail
            drafts.append(found)
    return drafts


async def _draft(engine: Engine, identity: Identity, position: int, step: requests.Step) -> Draft:
    call = requests.Call.model_construct(**dict(step))
    try:
        tool = drafting.tool_of(engine, identity, call)
        if not tool.is_write:
            raise InvalidInput(f"{tool.name} is a read, and a plan holds writes.", field="tool")
        new = await drafting.draft_of(engine, identity, tool, call, position)
        _require_currency(step.currency, new)
    except InvalidInput as error:
        raise _at(position, error) from None
    if failure := new.reading.failure:  # nobody could review it, so nothing is stored
        message = f"Step {position}: the other system could not be read ({failure})."
        retry = "Nothing new was stored. If you proposed these steps before, that plan goes on."
        raise Unavailable(f"{message} {retry}", code="source_unavailable")
    return new


def _require_currency(stated: str | None, new: Draft) -> None:
    """A file may say 40 euros where the record is in dollars, and only the gate can know that."""
    if stated and new.tool.currency is None:
        raise InvalidInput(f"is given as {stated}, but the tool declares none.", field="currency")
    actual = new.operation.content and new.operation.content.currency
    if stated and actual and actual not in currencies.meanings(stated):
        raise InvalidInput(f"is given as {stated}, but the call is in {actual}.", field="currency")


def _at(position: int, error: SaysoError) -> SaysoError:
    """People count steps from 1, and `field` is a path into the body, which counts from 0."""
    field = ".".join(filter(None, ("steps", str(position - 1), error.field)))
    return type(error)(f"{error.message} This is step {position}.", code=error.code, field=field)


async def _arrange(engine: Engine, identity: Identity, plan: Plan, steps: list[Operation]) -> None:
    may_undo = plan.on_failure == "undo"
    for position, op in enumerate(steps, 1):
        op.step = Step(plan.id, position)
    sharing.mark_shared(steps, every=may_undo)
    await sharing.foresee(engine, steps)
    for op in steps if may_undo else ():
        assert op.step
        undo = undos.foreseen(engine.tools, op, op.record)
        if undo and may_call(engine, identity, undo.tool):
            op.step = replace(op.step, undo=undo)


def may_call(engine: Engine, identity: Identity, tool: str) -> bool:
    """An undo, or a plan that fails on purpose, must not reach a tool closed to its caller."""
    in_scope = identity.run is None or identity.run.allows(tool)
    return in_scope and engine.policy.tools[tool].might_permit(identity.caller)


def _store(
    engine: Engine,
    identity: Identity,
    request: requests.NewPlan,
    plan: Plan,
    drafts: list[Draft],
    call_key: str,
    client_key: str | None,
    tx: Tx,
) -> tuple[str, bool]:
    """Returns the plan's id, and whether that is an earlier plan which these steps repeat."""
    cluster.require_current(tx, engine)
    credentials.recheck_token(tx, identity)
    if client_key and (earlier := _by_its_key(tx, client_key, call_key)):
        is_resumed = request.call_id and plans_sql.by_client_key(tx, client_key)
        return earlier, not is_resumed  # a call that was taken for a retry stays one
    if not request.key and (first := _retried(tx, engine, drafts, call_key)):
        assert first.step
        if client_key:  # a resume must find it, also once it no longer answers a retry
            retries_sql.add(tx, client_key, first.id)
        return first.step.plan, True

    # Copies, because the transaction may be rolled back and run again.
    drafts = [replace(each, operation=each.operation.copy()) for each in drafts]
    steps = [each.operation for each in drafts]
    plan = replace(plan, created_at=tx.now, changed_at=tx.now)
    totals.measure(engine, steps)
    stops = _stops(tx, engine, identity, drafts)
    add(tx, plan, steps, identity.caller.name, call_key, client_key)
    with turns.together(tx, engine, plan.id):
        for op, stop in zip(steps, stops, strict=True):
            move(tx, engine, op, *stop)
    if steps[0].state in UNSENT:
        engine.room.require(tx, steps)
    return plan.id, False


def add(
    tx: Tx,
    plan: Plan,
    steps: Sequence[Operation],
    actor: str,
    call_key: str = "",
    client_key: str | None = None,
) -> None:
    """Store the plan's own row."""
    plans_sql.insert(tx, plan, call_key, client_key)
    detail = {"plan": plan.id, "plan_digest": plans.digest_of(plan, steps), "steps": len(steps)}
    audit_sql.record(tx, plan.tenant, actor, "planned", **detail, on_failure=plan.on_failure)


def _by_its_key(tx: Tx, client_key: str, call_key: str) -> str | None:
    if found := plans_sql.by_client_key(tx, client_key):
        if found[1] != call_key:
            message = f"was used for another plan, {found[0].id}."
            raise Conflict(message, code="key_reused", field="Idempotency-Key")
        return found[0].id
    matched = retries_sql.operation_id(tx, client_key)
    step = operations_sql.get(tx, matched).step if matched else None
    return step.plan if step else None


def _retried(tx: Tx, engine: Engine, drafts: list[Draft], call_key: str) -> Operation | None:
    """The first step of the plan that these steps are a retry of."""
    earlier = plans_sql.latest_like(tx, call_key)
    if earlier is None:
        return None
    steps = plans_sql.steps(tx, earlier.id)
    window = min(each.tool.window_seconds for each in drafts)
    if not plans.answers_a_retry(earlier, steps, window, tx.now):
        return None
    is_stale = earlier.phase == "ended" and _may_be_undone(tx, engine, earlier, steps, drafts)
    return None if is_stale else steps[0]


def _may_be_undone(
    tx: Tx, engine: Engine, plan: Plan, steps: list[Operation], drafts: list[Draft]
) -> bool:
    """Whether a value that the plan has set may be gone again, so that "done" would be untrue."""
    made = [(op, new) for op, new in zip(steps, drafts, strict=False) if op.is_made]
    if all(engine.traits_of(op).is_lasting for op, _ in made):
        return False
    last = {op.subject: new for op, new in made}  # earlier ones, the plan itself may have undone
    if any(new.reading.undone for new in last.values()):
        return True
    written = plans_sql.names_written_since(tx, plan, steps[0].id)
    return written is None or any(
        not written.isdisjoint(op.intent.names.split() or [""])
        for op, _ in made
        if op.intent and not engine.traits_of(op).is_lasting
    )


def _stops(tx: Tx, engine: Engine, identity: Identity, drafts: list[Draft]) -> list[Stop]:
    """Where each step begins: all are refused, all wait for people, or all wait for their turn."""
    steps = [each.operation for each in drafts]
    duplicates.within_a_plan(steps, engine.traits, tx.now)
    decisions = [_assess(tx, engine, position, new) for position, new in enumerate(drafts, 1)]
    refusals = {
        position: each.stop
        for position, each in enumerate(decisions, 1)
        if each.stop and each.stop.state is State.REFUSED
    }
    for position, op in enumerate(steps, 1):
        if identity.run and not identity.run.allows(op.tool):
            refusals[position] = authorize.out_of_scope(op.tool)
    if refusals:
        # What was foreseen holds values of records that may be closed to the caller.
        for position, op in enumerate(steps, 1):
            assert op.step
            op.step = Step(op.step.plan, position)
        rest = plans.never_begun(min(refusals))
        return [refusals.get(position, rest) for position in range(1, len(steps) + 1)]

    shared = plans.shared_demands((each.demands, each.grant) for each in decisions)
    stops = []
    for op, decision in zip(steps, decisions, strict=True):
        assert op.step
        op.step, waiting = replace(op.step, demands=shared), None
        if shared:
            op.requirement = Requirement.of(plans.with_shared(decision.demands, shared))
            waiting = votes.still_waiting(op.requirement, op, decision.votes, tx.now)
        stops.append(
            Stop(State.PENDING, waiting) if waiting else Stop(State.READY, plans.in_line(op))
        )
    return stops


def _assess(tx: Tx, engine: Engine, position: int, new: Draft) -> Decision:
    try:
        submit.check_repeat(tx, new.operation)
        return assess(tx, engine, new)
    except InvalidInput as error:
        raise _at(position, error) from None


def assess(tx: Tx, engine: Engine, new: Draft) -> Decision:
    """What the dispatch checks say of a new step, on the record that it is expected to meet."""
    op = new.operation
    op.created_at = tx.now
    twins = facts.twins(tx, engine, op, new.reading)
    op.concern = concerns.before_the_claim(op, engine.traits[op.tool], new.reading, twins, tx.now)
    expected = replace(new.reading, snapshot=op.record)
    return claim.check(tx, engine, op, expected, twins, is_its_turn=False)[1]
