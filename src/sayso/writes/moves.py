"""The one place where an operation changes state, with all that must commit alongside."""

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.kernel import restoring
from sayso.kernel.lifecycle import HOLDS_TARGET, UNSENT, State, may_move
from sayso.kernel.operations import FOREVER, Operation, Standing
from sayso.node.runtime import Engine
from sayso.outbox import notices
from sayso.policy.compiled import REQUEST_SECONDS
from sayso.restore import restores_sql
from sayso.runs import runs_sql
from sayso.values.reasons import Reason
from sayso.writes import operations_sql, schedule_sql, trail_sql

BY_HAND = "Someone may have made the change by hand."

_STANDINGS: dict[State, Standing] = {
    **dict.fromkeys(UNSENT | HOLDS_TARGET, "open"),
    State.SUCCEEDED: "applied",
    State.UNVERIFIED: "applied",
}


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
    **detail: object,
) -> None:
    """Save the operation in this state. `due_in` is when the gate should look at it again."""
    source, is_new = op.state, op.is_new
    if not may_move(source, state):
        raise AssertionError(f"{op.id} cannot move from {source} to {state}")
    moved = is_new or state is not source
    is_news = moved or (reason and reason.code) != (op.reason and op.reason.code)
    was_held = source is State.HELD or (op.concern and op.concern.code == "possibly_done")
    was_held = was_held or (op.concern and BY_HAND in op.concern.message)  # under an earlier code
    is_doubted = not is_new and restoring.is_doubted(op)
    may_be_made = is_doubted or may_be_forgotten(engine, op)
    if state is State.REFUSED and (was_held or may_be_made):
        standing = standing or "lapsed"  # or cancelling and calling again would shed the doubt
    if state is State.REFUSED and may_be_made and reason:
        reason = restoring.with_doubt(reason) if is_doubted else reason
        reason = restoring.without_invitation(reason)
        if op.created_at <= engine.past.until or restores_sql.was_in_a_backup(tx, op):
            due_in = 0  # the gate goes on looking for it
    was_in_doubt, held_target = op.is_in_doubt, op.holds_target_until == FOREVER
    op.state, op.reason = state, reason
    if moved:
        engine.tally.note(tx, op, None if is_new else source, actor)
    if moved or op.is_in_doubt != was_in_doubt:
        _enter(tx, engine, op, standing)
    if _holds_target(engine, op):
        op.holds_target_until = FOREVER
    elif held_target:
        op.holds_target_until = tx.now
    times = [op.expires_at, op.lease_until, None if due_in is None else tx.now + due_in]
    op.due_at = min((time for time in times if time is not None), default=None)
    if is_new:
        operations_sql.insert(tx, op)
        record_proposal(tx, op, op.editors[-1] if op.editors else op.caller)
    else:
        operations_sql.update(tx, op)
    if is_news:
        why = {"code": reason.code} if reason else {}
        if actor and reason:  # it quotes what they said
            why["statement"] = audit_sql.digest_of(reason.message)
        audit_sql.record(tx, op.tenant, actor, state.value, op.id, **why, **detail)
        notices.note(tx, engine, op, None if is_new else source, actor)
    woke_others = False
    if op.is_write and not is_new and op.is_in_doubt != was_in_doubt:
        woke_others = schedule_sql.wake_all_in_line(tx, op)  # their reason for waiting has changed
    elif op.is_write and not is_new and op.holds_target_until != FOREVER:
        had_the_turn = held_target or (moved and source is State.READY)
        woke_others = had_the_turn and schedule_sql.wake_next_in_line(tx, op)
    if woke_others or (due_in is not None and due_in < 1):
        engine.announce_work(tx)
    if moved and not is_new:
        tx.broadcast(op.id)
        tx.after_commit.append(lambda: engine.waiters.wake(op.id))
    is_done = moved and state in (State.SUCCEEDED, State.UNVERIFIED)
    if is_done and op.run_id and op.requirement and runs_sql.has_grant_on(tx, op.run_id, op.id):
        schedule_sql.wake_pending_of(tx, op.run_id)  # the grant made with its approval starts now
        engine.announce_work(tx)


def may_be_forgotten(engine: Engine, op: Operation) -> bool:
    """An unsent write is older than this node, and the source has yet to show that it lacks it."""
    is_old = not op.is_new and op.created_at <= engine.past.until
    tool = engine.tools.get(op.tool)
    return bool(is_old and tool and tool.readback) and op.id not in engine.past.cleared


def record_proposal(tx: Tx, op: Operation, actor: str | None) -> None:
    detail = {"tool": op.tool, "initiator": op.initiator, "digest": op.digest}
    detail |= audit_sql.naming(record=op.proposal.snapshot)
    audit_sql.record(tx, op.tenant, actor, "proposed", op.id, **detail)


def _enter(tx: Tx, engine: Engine, op: Operation, standing: Standing | None) -> None:
    op.changed_at = tx.now
    op.standing = (standing or _STANDINGS.get(op.state)) if op.is_write else None
    op.expires_at = None
    if op.state in (State.PENDING, State.HELD):
        policy = engine.policy.tools.get(op.tool)
        op.expires_at = tx.now + (policy.request_seconds if policy else REQUEST_SECONDS)
    if op.claimed_at and op.is_write and op.standing in (None, "lapsed"):
        trail_sql.release(tx, op.id)  # it was not applied, so it counts against no limit


def _holds_target(engine: Engine, op: Operation) -> bool:
    if not op.is_settling:
        return op.is_write and op.state in HOLDS_TARGET
    # Until the source shows it, a later write could overtake it, or be taken for it. Neither can
    # happen to a payment that carries its operation id.
    tool = engine.tools.get(op.tool)
    is_labelled = tool and tool.irreversible and tool.readback and not tool.readback.reads_before
    return not (op.evidence or is_labelled)


def backoff(age_seconds: float, longest_seconds: float) -> float:
    return min(max(age_seconds / 4, 0.25), longest_seconds)
