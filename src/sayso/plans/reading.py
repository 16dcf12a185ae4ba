"""Find a plan, wait for it, and show it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity
from sayso.kernel.model.steps import Step
from sayso.kernel.planning import endings, plans
from sayso.kernel.planning.plans import Phase, Plan
from sayso.node.follow import BRIEF_SECONDS
from sayso.node.runtime import Engine
from sayso.plans import plans_sql, totals
from sayso.queries import finding_sql, listings, views
from sayso.values.errors import NotFound
from sayso.wire import replies, requests
from sayso.wire.requests import MAX_WAIT_SECONDS
from sayso.writes import facts
from sayso.writes.sql import operations_sql

OF_A_RUN = "The writes that wait in one run"

_SCHEDULED = "Not done yet: the plan is scheduled."
_HEADLINES: dict[endings.PlanState, str] = {
    "pending": "Not done yet: the plan waits for a person.",
    "running": "The plan is being carried out.",
    "held": "Not done yet: the plan is held.",
    "succeeded": "Done, and every step is confirmed in the other system.",
    "unverified": "Every step was sent, and not all are confirmed.",
    "partial": "Done only in part.",
    "undone": "Not done: what was made has been undone.",
    "failed": "Not done.",
    "refused": "Not done.",
}

_ENOUGH_BYTES = 1_000_000


class Loaded(NamedTuple):
    plan: Plan
    steps: list[Operation]  # all, in order, with any undos last
    seen: list[Operation]  # those of them that the reader may see


def load(tx: Tx, engine: Engine, identity: Identity, plan_id: str) -> Loaded:
    """The id of a run stands for its writes that this reader could approve, as a plan to be."""
    if is_run(plan_id):
        return _of_run(tx, engine, identity, plan_id)
    plan = plans_sql.find(tx, plan_id)
    steps = plans_sql.steps(tx, plan_id) if plan else []
    seen = [op for op in steps if visibility.may_see(engine, identity, op)]
    if not (plan and seen):
        raise NotFound("There is no such plan, or it is not yours to see.")
    return Loaded(plan, steps, seen)


def is_run(plan_id: str) -> bool:
    return plan_id.startswith("run_")


def _of_run(tx: Tx, engine: Engine, identity: Identity, run_id: str) -> Loaded:
    """Only as many as one page can show in full. The rest have their turn after these."""
    left, steps = plans_sql.waiting_in_run(tx, run_id, plans.MOST_STEPS), list[Operation]()
    while left and sum(len(op.proposal.body) for op in steps) < _ENOUGH_BYTES:
        part = finding_sql.as_many_as_fit(tx, left)
        del left[: len(part)]
        steps += [
            op
            for op in sorted(operations_sql.many(tx, part), key=lambda op: (op.created_at, op.id))
            if visibility.may_see(engine, identity, op) and not op.has_expired(tx.now)
            if listings.can_decide(identity.caller, op, facts.votes_on(tx, op), tx.now)
        ]
    if not steps:
        raise NotFound("There is no such run, or nothing in it waits for you.")
    for position, op in enumerate(steps, 1):
        op.step = Step(run_id, position, was_gathered=True)
    times = steps[0].created_at, steps[-1].changed_at
    return Loaded(Plan(run_id, steps[0].tenant, OF_A_RUN, "stop", *times, "pending"), steps, steps)


async def get(engine: Engine, identity: Identity, request: requests.Follow) -> replies.Plan:
    shown = await _show(engine, identity, request.id)  # nobody waits for what is not theirs
    if request.wait and shown.state in ("pending", "running") and not is_run(request.id):
        return await as_asked(engine, identity, request.id, request.wait)
    return shown


async def as_asked(
    engine: Engine, identity: Identity, plan_id: str, wait: float | None, *, replayed: bool = False
) -> replies.Plan:
    """With no `wait`, briefly for a plan that is under way, and never for people."""
    if wait is None:
        await _while_in(engine, plan_id, ["running"], BRIEF_SECONDS)
    elif wait:
        await _while_in(engine, plan_id, ["pending", "running"], wait)
    return await _show(engine, identity, plan_id, replayed)


async def _while_in(engine: Engine, plan_id: str, phases: list[Phase], seconds: float) -> None:
    waiters, look = engine.waiters, partial(plans_sql.get, plan_id=plan_id)
    with waiters.watch(plan_id) as watch, engine.store.awaiting(plan_id), suppress(TimeoutError):
        async with asyncio.timeout(min(seconds, MAX_WAIT_SECONDS)):
            # Watching began before the first read, so no change can fall between the two.
            while (await engine.store.read_briefly(look)).phase in phases and not waiters.closed:
                await watch.changed.wait()
                watch.changed.clear()


async def _show(
    engine: Engine, identity: Identity, plan_id: str, replayed: bool = False
) -> replies.Plan:
    def read(tx: Tx) -> replies.Plan:
        return view(engine, identity, load(tx, engine, identity, plan_id), replayed=replayed)

    return await engine.store.read(read)


def view(
    engine: Engine, identity: Identity, loaded: Loaded, *, replayed: bool = False
) -> replies.Plan:
    plan, first = loaded.plan, loaded.seen[0]
    seen = [visibility.as_seen_by(engine, identity.caller, op) for op in loaded.seen]
    steps = [op for op in seen if not endings.is_undo(op)]
    state, why = endings.state_of(plan, loaded.steps), endings.reason_of(plan, seen)
    parts = [f"These steps are the same as {plan.id}; nothing new was done."] * replayed
    is_scheduled = state == "held" and why and why.code == "window_closed"
    parts += [_SCHEDULED if is_scheduled else _HEADLINES[state], endings.account(plan, seen)]
    parts += [why.message.rstrip(".") + ".", f"Next: {why.next_step}"] if why else []
    return replies.Plan(
        id=plan.id,
        title=plan.title,
        digest=plans.digest_of(plan, loaded.steps),
        state=state,
        reason=why,
        summary=" ".join(parts),
        replayed=replayed,
        on_failure=plan.on_failure,
        totals=totals.by_currency(engine, _counted(steps)),
        made=totals.by_currency(engine, [op for op in steps if op.is_made and not op.undone_at]),
        steps=[_step(op) for op in steps],
        undos=[_step(op) for op in seen if endings.is_undo(op)],
        tenant=plan.tenant,
        initiator=first.initiator,
        caller=first.caller,
        run=first.run_id,
        created_at=datetime.fromtimestamp(plan.created_at, UTC),
        changed_at=datetime.fromtimestamp(plan.changed_at, UTC),
    )


def _counted(steps: Sequence[Operation]) -> Sequence[Operation]:
    """A second reviewer approves only what the first has left in."""
    return [op for op in steps if plans.progress_of(op) != "left_out"] or steps


def _step(op: Operation) -> replies.Operation:
    is_in_a_plan = op.step and not is_run(op.step.plan)
    return views.operation(op if is_in_a_plan else replace(op, step=None))
