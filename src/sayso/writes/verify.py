"""Read the source system, and settle a claimed operation by what it shows."""

import time
from dataclasses import dataclass, replace
from typing import Any

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.kernel import outcomes, resending, restoring
from sayso.kernel.evidence import Effect, Finding
from sayso.kernel.lifecycle import HOLDS_TARGET, State, may_move
from sayso.kernel.operations import Observation, Operation, Send
from sayso.node.runtime import LEASE_SECONDS, Engine
from sayso.runs import origins
from sayso.tools.declaration import Declaration
from sayso.values.provenance import Memory
from sayso.values.reasons import CALLER, reason
from sayso.writes import closing, readback, trail_sql
from sayso.writes.evaluate import SOURCE_RETRY_SECONDS
from sayso.writes.moves import backoff, move

_LONGEST_SECONDS = 900.0
_DAY_SECONDS = 86_400.0
_USUAL_WATCH_SECONDS = 60 * _DAY_SECONDS
_MOST_SHOWN = 20


@dataclass(frozen=True, slots=True)
class Look:
    """One reading of the source, and how things stood before it began."""

    state: State
    sends: list[Send]
    began_at: float
    finding: Finding | None  # None: there is nothing to read back
    fence_is_down: bool = False


async def conclude(
    engine: Engine, op: Operation, sends: list[Send], now: float, result: Any, learnt: list[Memory]
) -> Operation:
    """For the node that has just sent it."""
    seen = await look(engine, op, sends, now)

    def record(tx: Tx, op: Operation) -> Operation:
        origins.remember(tx, op, learnt)  # with the result, so the agent never sees one without it
        return settle(tx, engine, op, seen, result, True)

    return await engine.change(op, record)


async def look(engine: Engine, op: Operation, sends: list[Send], now: float) -> Look:
    tool, content = engine.tools.get(op.tool), op.content
    if tool is None or content is None:
        cause = "the tool is gone" if content else "the stored proposal was altered"
        return Look(op.state, sends, now, Finding("unreadable", cause) if op.is_write else None)
    if tool.readback is None:
        return Look(op.state, sends, now, None)
    began = time.monotonic()
    finding = await readback.find(engine, tool, content, sends, op.evidence)
    could_land = not all(send.closed_at for send in sends)
    was_taken = op.evidence or any(send.outcome in ("acknowledged", "accepted") for send in sends)
    closable = could_land and not was_taken and op.state in (State.RUNNING, State.UNKNOWN)
    is_unsettled = finding.shows_nothing or outcomes.could_undo_the_next(finding, sends)
    if not (is_unsettled and closable):
        return Look(op.state, sends, now, finding)
    closed = await closing.close(engine, tool, op, content, sends)
    if closed == "closed" or (closed == "applied" and finding.basis == "unchanged"):
        now += time.monotonic() - began
        sends = [replace(send, closed_at=send.closed_at or now) for send in sends]
    if closed in ("closed", "applied"):  # it may have landed since that reading
        finding = await readback.find(engine, tool, content, sends)
    if closed == "applied" and finding.verdict == "absent":
        # That is no proof of success. But a readback that lags or forgets must not pass for "no".
        finding = Finding("unreadable", "it shows nothing, and the fence says it was applied")
    elif closed == "silent" and finding.verdict == "absent":
        finding = Finding("absent", "the fence does not say whether it came in time")
    return Look(op.state, sends, now, finding, closed == "down")


def settle_unsent(tx: Tx, engine: Engine, op: Operation, sends: list[Send]) -> Operation:
    """The record that it would remove is gone already. No receiver must ever get this attempt."""
    sends[-1].outcome, sends[-1].closed_at = "not_sent", tx.now
    finding = Finding("present", "", [Effect({})], "unchanged")
    return settle(tx, engine, op, Look(op.state, sends, tx.now, finding), is_sender=True)


def settle(
    tx: Tx, engine: Engine, op: Operation, seen: Look, result: Any = None, is_sender: bool = False
) -> Operation:
    stored = op.sends
    if is_sender:
        seen.sends[-1].ended_at = tx.now  # by the database's clock, which later readings go by
    sends = [_merge(mine, theirs) for mine, theirs in zip(seen.sends, stored, strict=False)]
    op.sends = [*map(_with_new_facts, stored, sends), *stored[len(sends) :]]
    if result is not None:
        op.result = result
    is_latest = len(stored) == len(sends)
    if is_latest and (is_sender or (op.lease_until or 0.0) <= tx.now):
        op.lease_until = None
    overtaken = not is_latest or op.state not in (seen.state, State.UNKNOWN) or op.lease_until
    # An answer that came during the reading cannot be held against what the reading missed.
    overtaken = overtaken or any(
        theirs.outcome and not mine.outcome
        for mine, theirs in zip(seen.sends, stored, strict=False)
    )
    state, why = (op.state, op.reason) if overtaken else _verdict(engine, op, seen, sends)
    shown = {}
    if seen.finding and state is not State.RUNNING:
        shown = observe(tx, op, seen.finding, sends[-1].authority["reader"])
    if seen.finding and not overtaken:
        _keep_evidence(engine, op, state, seen, sends)
    due_in = _next_look(engine, op, state, seen, tx.now)
    move(tx, engine, op, state, why, due_in=due_in, **shown)
    return op


def _with_new_facts(stored: Send, mine: Send) -> Send:
    """Each fact is written once: a slow node must not undo what another has recorded."""
    facts = ("outcome", "refusal", "redeemed_at", "closed_at", "ended_at", "retry_at")
    return replace(stored, **{name: getattr(stored, name) or getattr(mine, name) for name in facts})


def _merge(mine: Send, stored: Send) -> Send:
    """Add what the gate recorded meanwhile. A closing since the reading began does not count."""
    if stored.redeemable and not (stored.outcome or stored.refusal or stored.redeemed_at):
        return mine
    merged = replace(
        mine,
        outcome=stored.outcome or mine.outcome,
        refusal=stored.refusal or mine.refusal,
        redeemed_at=stored.redeemed_at,
        redeemable=stored.redeemable,
        ended_at=stored.ended_at or mine.ended_at,
        retry_at=stored.retry_at or mine.retry_at,
    )
    if mine.outcome == "not_sent" and stored.redeemed_at:
        return replace(merged, outcome="lost", closed_at=None)  # it reached the receiver after all
    return merged


def _verdict(engine: Engine, op: Operation, seen: Look, sends: list[Send]) -> outcomes.Verdict:
    owner, finding, tool = engine.owner_of(op), seen.finding, engine.tools.get(op.tool)
    as_it_is = state, why = op.state, op.reason
    if not op.is_write:
        if sends[-1].outcome == "acknowledged":
            return State.SUCCEEDED, None
        stopped = reason("not_applied", "The gate stopped before it had the answer.", CALLER)
        state, why = State.FAILED, sends[-1].refusal or stopped
    elif finding is None:
        state, why = outcomes.conclude_blind(sends, owner)
    elif _was_confirmed(op):
        # A watch that nobody declared must not raise an alarm over a list that keeps only so much.
        may_forget = not (tool and tool.readback and tool.readback.watch_seconds)
        return outcomes.reconsider(finding, owner, may_forget=may_forget) or as_it_is
    elif (
        op.is_settling
        and finding.verdict == "unreadable"
        and (op.evidence or _patience(engine, op, seen, sends).lasts(sends))
    ):
        return as_it_is  # the source has taken it, and an outage changes nothing about that
    elif finding.verdict == "present" and _skipped_its_guard(tool, op, sends, finding):
        message = "The receiver applied it without asking the gate, so it is not guarded."
        step = "{Who} puts the guard on the receiver's route, and records a finding."
        state, why = State.MISMATCH, reason("not_redeemed", message, owner, next_step=step)
    else:
        state, why = outcomes.conclude(finding, sends, owner, _patience(engine, op, seen, sends))
        again_at = next_send(tool, op, sends, seen.began_at) if tool else None
        # Turned away for now, it gets its next send. If the checks stop that, it has failed.
        is_awaited = again_at and seen.began_at < (sends[-1].retry_at or 0.0) + LEASE_SECONDS
        if state is State.FAILED and is_awaited and finding.verdict != "reversed":
            return as_it_is
    return (state, why) if may_move(op.state, state) else as_it_is


def _was_confirmed(op: Operation) -> bool:
    return op.state is State.SUCCEEDED or any("status" not in each for each in op.evidence or ())


def _patience(engine: Engine, op: Operation, seen: Look, sends: list[Send]) -> outcomes.Patience:
    tool, last = engine.tools.get(op.tool), sends[-1]
    waited = max(seen.began_at - (last.ended_at or last.claimed_at), 0.0)
    if not (tool and tool.readback):
        return outcomes.Patience(waited, 0.0)
    usual = max(outcomes.USUAL_LAG_SECONDS, 2 * engine.lags.get(op.tool, 0.0))
    if tool.guarded_by and not any(send.redeemed_at for send in sends):
        usual = 0.0  # a guarded receiver that has not asked the gate has nothing to show
    is_deduplicated = bool(tool.guarded_by or tool.keyed_seconds)
    return outcomes.Patience(waited, tool.readback.lag_seconds or usual, is_deduplicated)


def next_send(tool: Declaration, op: Operation, sends: list[Send], now: float) -> float | None:
    """When the same bytes may go out again under the same id. None if they never may."""
    is_same_build = op.content is not None and op.content.build == tool.build
    # A fence settles it without sending anything, and so does a source that has shown it.
    if not (tool.keyed_seconds and is_same_build) or tool.fence or op.evidence:
        return None
    at = resending.next_at(sends, now)
    # It must also arrive before the receiver forgets the id.
    forgotten_at = sends[0].claimed_at + tool.keyed_seconds
    return at if at and at + tool.timeout_seconds < forgotten_at else None


def _skipped_its_guard(
    tool: Declaration | None, op: Operation, sends: list[Send], finding: Finding
) -> bool:
    is_guarded = tool and tool.guarded_by and op.content and op.content.build == tool.build
    is_redeemed = any(send.redeemed_at for send in sends) or restoring.may_have_been_redeemed(op)
    # A state that was so already, or that came about despite a no, is not the receiver's doing.
    is_its_doing = finding.basis in ("operation_id", "new_item") or (
        finding.basis == "state" and not all(send.never_ran for send in sends)
    )
    return bool(is_guarded) and is_its_doing and not is_redeemed


def observe(tx: Tx, op: Operation, finding: Finding, reader: str) -> dict[str, Any]:
    """Returns what binds this observation to an audit entry."""
    effects = [
        {"id": effect.id, "status": effect.status, "values": effect.values}
        for effect in finding.effects[:_MOST_SHOWN]
    ]
    seen = Observation(tx.now, reader, finding.verdict, finding.detail, effects)
    shown = {"observation": audit_sql.observation(*seen[1:])}
    last = None if op.state is State.RUNNING else op.observation
    if not last or last[1:] != seen[1:]:
        trail_sql.add_observation(tx, op, seen)
        if op.state is not State.RUNNING:  # else the move that follows is its audit entry
            audit_sql.record(
                tx, op.tenant, reader, "observed", op.id, verdict=finding.verdict, **shown
            )
    return shown


def _keep_evidence(
    engine: Engine, op: Operation, state: State, seen: Look, sends: list[Send]
) -> None:
    """Call it before the move. Later readings look for these same items."""
    assert seen.finding
    has_succeeded = state is State.SUCCEEDED and op.state is not state
    if has_succeeded or (state is State.UNKNOWN and seen.finding.verdict == "pending"):
        if op.evidence is None and sends[-1].outcome == "acknowledged" and op.is_in_doubt:
            # The alarm was only this source's lag, so the next write is given that long.
            lag = min(seen.began_at - (sends[-1].ended_at or seen.began_at), _LONGEST_SECONDS)
            engine.lags[op.tool] = max(lag, engine.lags.get(op.tool, 0.0))
        op.evidence = _confirmed(engine.tools[op.tool], seen.finding)
    elif state is State.FAILED:
        op.evidence = None


def _confirmed(tool: Declaration, finding: Finding) -> list[dict[str, Any]]:
    """The caller sees only what was compared: the rest may be for the verifier's eyes."""
    assert tool.readback
    names = (*tool.readback.confirms, *tool.readback.shows)
    basis = "unchanged" if finding.basis == "respelt" else finding.basis
    return [
        {"id": effect.id, "values": {name: effect.values.get(name) for name in names}}
        | ({"basis": basis} if basis != "operation_id" else {})
        | ({"status": "pending"} if effect.status == "pending" else {})
        for effect in finding.effects
        if effect.status != "failed"
    ]


def _next_look(engine: Engine, op: Operation, state: State, seen: Look, now: float) -> float | None:
    """Call it before the move."""
    tool, last = engine.tools.get(op.tool), seen.sends[-1]
    if seen.finding is None:
        return None
    if state is State.SUCCEEDED:
        return _next_watch(tool, op, seen.finding, now) if tool else None
    if state not in HOLDS_TARGET:
        return None
    if (at := tool and next_send(tool, op, seen.sends, now)) and at > now:
        return min(at - now, _LONGEST_SECONDS)  # a receiver that asks for a pause is left alone
    if state is State.RUNNING:
        return backoff(now - (last.ended_at or now), 1.0)
    is_unreachable = seen.fence_is_down or (
        seen.finding.verdict == "unreadable" and not seen.finding.effects
    )
    age = now - (op.claimed_at or now)
    return backoff(age, SOURCE_RETRY_SECONDS if is_unreachable else _LONGEST_SECONDS)


def _next_watch(tool: Declaration, op: Operation, finding: Finding, now: float) -> float | None:
    """Time is counted from the success, which can come weeks after the send."""
    is_watched = op.state is State.SUCCEEDED
    age = now - op.changed_at if is_watched else 0.0
    if tool.readback and tool.readback.watch_seconds:
        left, pause = tool.readback.watch_seconds - age, backoff(age, 4 * _LONGEST_SECONDS)
    elif is_watched or (tool.irreversible and any(each.has_status for each in finding.effects)):
        # A source that gives a payment a status can take it back. That is about 15 readings.
        left, pause = _USUAL_WATCH_SECONDS - age, min(max(3 * age, 60.0), 7 * _DAY_SECONDS)
    else:
        return None
    return min(pause, left) if left > 0 else None
