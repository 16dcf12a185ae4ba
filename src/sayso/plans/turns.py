"""Keep a plan in step with its operations: wake the next one, ask people once, tell who waits."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial

from sayso.approvals import queue_sql
from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.kernel.model.operations import Operation
from sayso.kernel.planning import plans
from sayso.kernel.planning.plans import Plan
from sayso.node.runtime import Engine
from sayso.outbox import notices
from sayso.plans import plans_sql, undos_sql
from sayso.writes.sql import operations_sql

_is_together = ContextVar("several steps are being moved", default=False)


def after_move(tx: Tx, engine: Engine, op: Operation, has_moved: bool) -> None:
    """For a step or an undo, in the transaction that has saved it."""
    if op.undoes and op.claimed_at and has_moved:
        _link(tx, op)
    if op.step and op.is_stuck:
        _hold_up_the_rest(tx, op.step.plan)
    if op.step and not _is_together.get():
        go_on(tx, engine, op.step.plan, op)


def _hold_up_the_rest(tx: Tx, plan_id: str) -> None:
    first = plans_sql.first(tx, plans_sql.get(tx, plan_id), "asks", "waits")
    if first and first.step and not first.step.was_held_up:  # or an earlier hold has marked all
        for op in plans_sql.steps(tx, plan_id, ["asks", "waits"]):
            op.step = op.step and replace(op.step, was_held_up=True)
            operations_sql.update(tx, op)


def _link(tx: Tx, undo: Operation) -> None:
    is_made = undo.is_made
    undos_sql.link(tx, undo, is_sent=undo.standing in ("open", "applied"), is_made=is_made)
    if is_made:
        audit_sql.record(tx, undo.tenant, None, "undone", undo.undoes, by=undo.id)


@contextmanager
def together(tx: Tx, engine: Engine, plan_id: str) -> Iterator[None]:
    """Move several steps in this block, and the plan follows once at its end."""
    token = _is_together.set(True)
    try:
        yield
    finally:
        _is_together.reset(token)
    go_on(tx, engine, plan_id)


def go_on(tx: Tx, engine: Engine, plan_id: str, moved: Operation | None = None) -> None:
    """The transaction holds the plan's id, as one that changes any of its steps does."""
    plan = plans_sql.get(tx, plan_id)
    stored, phase, turn = replace(plan), plans.phase_of(plan), plans.turn(plan)
    plan.is_due, plan.keeps_its_work = plans.has_work(plan), plans.keeps_its_work(plan)
    if plan.is_due or (turn and plans_sql.wake(tx, plan.id, turn)):
        engine.announce_work(tx)
    if plan.asking or "asks" in plan.first:
        _ask(tx, engine, plan, moved)
    if stored.asking and not plan.asking:
        _keep_new_approvals(tx, engine, plan)
    if phase != plan.phase:
        plan.phase, plan.changed_at = phase, tx.now
        tx.broadcast(plan.id)
        tx.after_commit.append(partial(engine.waiters.wake, plan.id))
        is_news = phase == "ended" and plan.created_at != tx.now  # or its caller has the answer
        if is_news and (failed := plans_sql.first(tx, plan, "failed")):
            notices.note_for_plan(tx, engine, failed)
    if plan != stored or plan.is_due:
        plans_sql.update(tx, plan)


def _keep_new_approvals(tx: Tx, engine: Engine, plan: Plan) -> None:
    """Approvals are kept for a window's opening only when the step that waits for it is checked."""
    if (held := plans_sql.first(tx, plan, "held")) and held.awaits_window:
        engine.wake(tx, held.id)


def _ask(tx: Tx, engine: Engine, plan: Plan, moved: Operation | None) -> None:
    """The first step that waits for people stands for all of them, in the queue and in notices."""
    lead = None if plans.must_stop(plan) else plans_sql.first(tx, plan, "asks")
    asked, plan.asking = plan.asking, None
    if lead and (why := lead.reason):
        plan.asking = f"{lead.id} {lead.changed_at!r} {why.code} {why.responsible}"
    if plan.asking == asked and lead and moved and moved.id != lead.id:
        return
    if asked:
        queue_sql.drop(tx, asked.split()[0])
    if lead:
        queue_sql.add(tx, lead)
    if lead and plan.asking != asked:
        notices.note_for_plan(tx, engine, lead)
