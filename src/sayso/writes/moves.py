"""The one place where an operation changes state, with all that must commit alongside."""

from functools import partial

from sayso.audit import audit_sql
from sayso.controls import held_sql
from sayso.db.base import Tx
from sayso.kernel import transitions
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation, Standing
from sayso.kernel.transitions import Change
from sayso.node.runtime import Engine
from sayso.outbox import notices
from sayso.plans import totals, turns
from sayso.policy.compiled import REQUEST_SECONDS
from sayso.restore import doubts
from sayso.runs import runs_sql
from sayso.values.reasons import Reason
from sayso.writes import history
from sayso.writes.sql import operations_sql, reservations_sql, schedule_sql


def move(
    tx: Tx,
    engine: Engine,
    op: Operation,
    state: State,
    reason: Reason | None,
    *,
    due_in: float | None = None,
    actor: str | None = None,
    standing: Standing | None = None,
    is_new_turn: bool = False,
    **detail: object,
) -> None:
    """Save the operation in this state. `due_in` is when the gate should look at it again."""
    source, since = None if op.is_new else op.state, op.changed_at
    may_be_made = state is State.REFUSED and doubts.may_be_made(engine, op)
    if may_be_made and doubts.is_worth_a_search(tx, engine, op):
        due_in = 0
    rules = engine.policy.tools.get(op.tool) or engine.changes.get(op.tool)
    change = transitions.enter(
        *(op, state, reason, engine.traits_of(op), tx.now),
        request_seconds=rules.request_seconds if rules else REQUEST_SECONDS,
        due_in=due_in,
        standing=standing,
        may_be_made=may_be_made,
        is_new_turn=is_new_turn,
    )
    # Lookups come before changes, so that PostgreSQL can have answered them already.
    if _wake_others(tx, op, change) or (due_in is not None and due_in < 1):
        engine.announce_work(tx)
    if source is None:
        operations_sql.insert(tx, op)
        audit_proposal(tx, op, op.editors[-1] if op.editors else op.caller)
    else:
        operations_sql.update(tx, op)
    if state is State.HELD:
        held_sql.put(tx, op, totals.total_of(engine, op))
    elif source is State.HELD:
        held_sql.drop(tx, op.id)
    if change.frees_limits:
        reservations_sql.release(tx, op.id)
    if change.has_moved:
        history.note(tx, engine, op)
        engine.counters.note(tx, op, source, since, actor)
    if change.is_news:
        why = {"code": op.reason.code} if op.reason else {}
        if actor and op.reason:  # it quotes what they said
            why["statement"] = audit_sql.digest_of(op.reason.message)
        audit_sql.record(tx, op.tenant, actor, state.value, op.id, **why, **detail)
        notices.note(tx, engine, op, source, actor)
    if source and change.has_moved:
        tx.broadcast(op.id)
        tx.after_commit.append(partial(engine.waiters.wake, op.id))
    if op.step or op.undoes:
        turns.after_move(tx, engine, op, change.has_moved)


def _wake_others(tx: Tx, op: Operation, change: Change) -> bool:
    woke = False
    if change.wakes == "all":
        woke = schedule_sql.wake_all_in_line(tx, op)
    elif change.wakes == "next" and (first := schedule_sql.next_in_line(tx, op)):
        schedule_sql.wake_unless_locked(tx, first)  # it wakes the second when it has had its turn
        woke = True
    is_done = change.has_moved and op.state in (State.SUCCEEDED, State.UNVERIFIED)
    if is_done and op.run_id and op.requirement and runs_sql.has_grant_on(tx, op.run_id, op.id):
        schedule_sql.wake_pending_of(tx, op.run_id)  # the grant made with its approval starts now
        return True
    return woke


def audit_proposal(tx: Tx, op: Operation, actor: str | None) -> None:
    detail = {"tool": op.tool, "initiator": op.initiator, "digest": op.digest}
    detail |= audit_sql.naming(record=op.proposal.snapshot)
    if op.step:
        detail["plan"] = op.step.plan
    if op.undoes:
        detail["undoes"] = op.undoes
    audit_sql.record(tx, op.tenant, actor, "proposed", op.id, **detail)
