"""The gate's own work on a plan: a step that is out of turn, the rest after a failure, undos."""

from dataclasses import replace
from functools import partial

from sayso.approvals import approvals_sql
from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import token_uses_sql
from sayso.kernel.checks import concerns
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.steps import Step
from sayso.kernel.planning import plans
from sayso.node import cluster
from sayso.node.runtime import Engine, log
from sayso.plans import plans_sql, propose, sharing, totals, turns, undos_sql
from sayso.restore import forgotten
from sayso.tools import undos
from sayso.values.documents import Document
from sayso.values.errors import Conflict, InvalidInput
from sayso.writes import drafting, facts, waiting
from sayso.writes.drafting import Draft
from sayso.writes.moves import move
from sayso.writes.sql import schedule_sql


async def is_in_line(engine: Engine, op: Operation) -> bool:
    """For a step that was woken. If it is not its turn, it goes back to sleep unread."""
    if op.step is None or op.state is not State.READY:
        return False
    if waiting.has_new_build(engine, op):  # all are proposed afresh now, for one decision
        return False
    plan = await engine.store.read_briefly(partial(plans_sql.get, plan_id=op.step.plan))
    if not plans.in_turn(op, plan):
        return False
    await forgotten.look_before_stop(engine, op)  # its plan may stop before its turn comes
    await engine.change(op, partial(_sleep, engine))
    return True


def _sleep(engine: Engine, tx: Tx, op: Operation) -> None:
    if op.step and op.state is State.READY:
        schedule_sql.set_due(tx, op.id, None)
        if op.concern:  # a restore or a revocation raises one on every step, for one decision
            waiting.ask_now(tx, engine, op)
        turns.go_on(tx, engine, op.step.plan, op)  # its turn may have come meanwhile


async def attend(engine: Engine, plan_id: str) -> None:
    """For a plan that has fallen due."""
    locks = await engine.store.read_briefly(partial(plans_sql.locks, plan_id=plan_id))
    made, now = await engine.store.write(partial(_stop_the_rest, engine, plan_id), locks)
    if made is not None:
        drafts = [(op, new) for op in reversed(made) if (new := await _draft(engine, op, now))]
        await engine.store.write(partial(_add_undos, engine, plan_id, drafts), alone=True)


def _stop_the_rest(engine: Engine, plan_id: str, tx: Tx) -> tuple[list[Operation] | None, float]:
    """Returns the steps that were made, if they are now to be undone."""
    cluster.require_current(tx, engine)
    plan = plans_sql.get(tx, plan_id)
    if plans.must_undo(plan):
        return plans_sql.steps(tx, plan_id, ["made"]), tx.now
    with turns.together(tx, engine, plan_id):
        if plans.must_stop(plan):
            stop = plans.stopped_by(plan.first.get("failed") or plan.first["stopped"])
            for op in plans_sql.steps(tx, plan_id, plans.UNSENT):
                move(tx, engine, op, *stop)
    return None, tx.now


async def _draft(engine: Engine, op: Operation, now: float) -> Draft | None:
    """None for a step that cannot be undone, which the plan's ending then lists as made."""
    if not (op.step and op.step.undo):
        return None
    try:
        call = undos.call(engine.tools, op)
        parties = (op.tenant, op.initiator, op.caller)
        new = await drafting.draft(
            engine, engine.tools[call.tool], parties, call.arguments, None, now
        )
    except (Conflict, InvalidInput) as error:
        log.warning("%s cannot be undone (%s).", op.id, error.code)
        return None
    undo = new.operation
    undo.undoes, undo.token_id = op.id, op.token_id
    undo.credential, undo.barred = op.credential, op.barred
    undo.run_id, undo.root_id, undo.delegators = op.run_id, op.root_id, op.delegators
    return None if new.reading.misfit else new


def _add_undos(engine: Engine, plan_id: str, drafts: list[tuple[Operation, Draft]], tx: Tx) -> None:
    """Each is one more step, and is checked at its turn like any other."""
    cluster.require_current(tx, engine)
    plan = plans_sql.get(tx, plan_id)
    with turns.together(tx, engine, plan_id):
        if not plans.must_undo(plan):
            return
        steps = {op.id: op for op in plans_sql.steps(tx, plan_id)}
        drafts = [(steps[op.id], new) for op, new in drafts if not undos_sql.of(tx, op.id)]
        added = [new.operation for _, new in drafts]
        for position, undo in enumerate(added, len(steps) + 1):
            undo.step = Step(plan_id, position)
        sharing.mark_shared(added)
        totals.measure(engine, added)
        plan.is_undoing = True
        plans_sql.update(tx, plan)
        concern = concerns.revocations_among(list(steps.values()), tx.now)
        if any(map(concerns.is_restored, steps.values())):  # it may have forgotten its undos too
            concern = concerns.with_restore(concern, tx.now)
        # By record: the last step that was put again, as it is after someone else's change.
        restated = {op.target: op.id for op in steps.values() if op.target and _was_restated(op)}
        for original, new in drafts:
            new.operation.concern = concern
            is_outdated = restated.get(original.target or "", "") > original.id
            _add_undo(tx, engine, original, new, is_outdated)


def _was_restated(op: Operation) -> bool:
    return op.proposal.number > 1 or bool(op.concern and op.concern.code == "change_unclear")


def _add_undo(tx: Tx, engine: Engine, original: Operation, new: Draft, is_outdated: bool) -> None:
    """`is_outdated`: the original's reviewers saw its record before someone else changed that."""
    undo = new.operation
    decision = propose.assess(tx, engine, new)
    if decision.stop and decision.stop.reason.code == "not_permitted":
        # Even a refused call shows its arguments to its caller.
        if not undos.shows_the_record(engine.tools[original.tool]):
            move(tx, engine, undo, *decision.stop)
        return
    undo.requirement = decision.requirement
    move(tx, engine, undo, State.READY, plans.in_line(undo))
    # The plan's reviewers have approved this call too, provided that it is the one they saw.
    assert original.step
    as_shown = original.step.undo == undos.foreseen(
        engine.tools, original, original.record_at_claim
    )
    if undo.concern:
        waiting.ask_now(tx, engine, undo)
    elif undo.requirement and as_shown and not (is_outdated or new.reading.failure):
        _carry_approvals(tx, original, undo)


def _carry_approvals(tx: Tx, original: Operation, undo: Operation) -> None:
    """They keep their times, so they run out when the original's would have."""
    assert undo.step
    for approval in facts.votes_on(tx, original).approvals:
        approvals_sql.add_approval(tx, undo.id, replace(approval, digest=undo.digest, spent=False))
        detail: Document = {
            "digest": undo.digest,
            "plan": undo.step.plan,
            "approver": approval.approver,
        }
        if approval.signature:
            detail["signature"] = approval.signature
        audit_sql.record(tx, undo.tenant, None, "approved_with_plan", undo.id, **detail)
    token_uses_sql.note_likewise(tx, original.id, undo.id)
