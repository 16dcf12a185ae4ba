"""What came of a claimed write, given its sends and one reading of the source.

`succeeded` needs the source to show exactly the proposed effect, once. The receiver's "yes" is not
enough.

`failed` invites a retry, so it needs proof that the write never landed and never can: it was not
sent, it was declined, it was closed before its redemption, a fence came in time, or the source
shows it as failed. Such a send has a `closed_at`. That a list does not show a write proves
nothing, because lists lag, page and forget. Nor does a moved version, which the write itself
may have moved.

Without a readback the best is `unverified`. Anything else is `unknown` or `mismatch`, and is read
again. `transitions` says when it holds its target meanwhile.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from sayso.kernel import timing
from sayso.kernel.checks import concerns
from sayso.kernel.evidence import Comparison
from sayso.kernel.lifecycle import HOLDS_TARGET, State, may_move
from sayso.kernel.model.operations import Operation, Send, SendOutcome
from sayso.kernel.model.traits import Traits
from sayso.values.documents import Document
from sayso.values.reasons import CALLER, Reason, reason

# How long any source may take to show a change. A caller's usual wait is a little longer.
USUAL_LAG_SECONDS = 8.0
# How long a receiver may keep a write in its queue before its owner hears of it.
QUEUE_SECONDS = 3_600.0
# How long a request that changes nothing is given to arrive, before the next write may follow it.
_UNDER_WAY_SECONDS = 60.0

Verdict = tuple[State, Reason | None]
# What came of the attempt to stop a write for good. "applied": the fence came too late.
# "silent": it does not say whether it came in time. "down": it could not be asked.
Closing = Literal["closed", "applied", "silent", "down", "open"]


class Look(NamedTuple):
    """One reading of the source, and how the operation stood before it began."""

    state: State
    sends: list[Send]
    began_at: float
    shown: Comparison | None  # None: there is nothing to read back
    closing: Closing = "open"


class Outcome(NamedTuple):
    state: State
    reason: Reason | None
    sends: list[Send]
    evidence: list[Document] | None  # the items that later readings look for
    lease_until: float | None
    due_in: float | None  # seconds until the next reading


def ended(
    send: Send,
    tool: Traits,
    outcome: SendOutcome,
    refusal: Reason | None,
    asked_to_wait: float | None,
    now: float,
) -> Send:
    """The send with its tool's answer."""
    send = send.copy()
    send.outcome, send.refusal, send.ended_at = outcome, refusal, now
    send.retry_at = timing.pause_until(send, asked_to_wait)
    # A guarded attempt is open to whoever redeems it, so one "no" does not close it.
    if outcome == "not_sent" or (send.never_ran and not tool.guarded_by):
        send.closed_at = now
    return send


def judge(
    op: Operation,
    look: Look,
    tool: Traits,
    now: float,
    known_lag: float,
    *,
    is_sender: bool = False,
) -> Outcome:
    """`op` is as it is stored now. Other nodes may have moved it while the source was read.

    `known_lag` is the longest that this tool's source has been seen to take. `is_sender`:
    the look was taken by the node that has just made the last send, which now gives up its lease.
    """
    stored, shown = op.sends, look.shown
    pairs = list(zip(look.sends, stored, strict=False))
    sends = [_as_the_reading_knew_it(mine, theirs) for mine, theirs in pairs]
    is_latest, lease = len(stored) == len(sends), op.lease_until
    if is_latest and (is_sender or (lease or 0.0) <= now):
        lease = None
    # A reading says nothing about a send, an answer or a move that came after it began.
    was_answered = any(theirs.outcome and not mine.outcome for mine, theirs in pairs)
    has_moved = op.state not in (look.state, State.UNKNOWN)
    state, why, evidence = op.state, op.reason, op.evidence
    if is_latest and not (lease or was_answered or has_moved):
        verdict = _verdict(op, look, tool, sends, known_lag)
        state, why = verdict if verdict and may_move(op.state, verdict[0]) else (state, why)
        evidence = _evidence(op, state, shown, tool) if shown else evidence

    due_in = None
    if shown and state is State.SUCCEEDED:
        due_in = timing.after_success(op, tool, shown, now)
    elif shown and state in HOLDS_TARGET:
        is_down = look.closing == "down" or (shown.verdict == "unreadable" and not shown.effects)
        due_in = timing.while_unsettled(
            replace(op, evidence=evidence), tool, state, look.sends, is_down, now
        )
    elif state is State.RESOLVED and op.due_at is not None:
        # A person found it not applied during this reading. The search that follows must go on.
        due_in = max(op.due_at - now, 0.0)
    kept = [theirs.completed_by(mine) for mine, theirs in zip(sends, stored, strict=False)]
    return Outcome(state, why, kept + stored[len(kept) :], evidence, lease, due_in)


def _as_the_reading_knew_it(mine: Send, stored: Send) -> Send:
    """With what the gate has recorded since, except a closing: the write may have landed first."""
    if mine.outcome == "not_sent" and stored.redeemed_at:  # it reached the receiver after all
        return replace(stored.completed_by(mine), outcome="lost", closed_at=None)
    both = stored.completed_by(mine)
    return both if both.closed_at == mine.closed_at else replace(both, closed_at=mine.closed_at)


def _verdict(
    op: Operation, look: Look, tool: Traits, sends: list[Send], known_lag: float
) -> Verdict | None:
    """None if the reading changes nothing."""
    shown, last = look.shown, sends[-1]
    if not op.is_write:
        if last.outcome == "acknowledged":
            return State.SUCCEEDED, None
        stopped = reason("not_applied", "The gate stopped before it had the answer.", CALLER)
        return State.FAILED, last.refusal or stopped
    if shown is None:
        return _without_readback(sends, tool.owner)
    if op.state is State.SUCCEEDED and op.undo_id:
        return None  # the source is meant to show it no longer
    if op.state is State.SUCCEEDED or any("status" not in each for each in op.evidence or ()):
        return _after_success(shown, tool)
    waited = max(look.began_at - (last.ended_at or last.claimed_at), 0.0)
    is_lagging = _could_be_lagging(tool, sends, waited, known_lag)
    if op.is_settling and shown.verdict == "unreadable" and (op.evidence or is_lagging):
        return None  # the source has taken it, and an outage changes nothing about that
    if shown.verdict == "present" and _skipped_its_guard(op, tool, sends, shown):
        message = "The other system applied it without asking the gate, so it is not guarded."
        step = "{Who} puts the guard on that system, and records a finding."
        return State.MISMATCH, reason("not_redeemed", message, tool.owner, next_step=step)
    # A source that keeps its own spelling has nothing to change. But it must have said yes first.
    if shown.basis == "respelt" and (is_lagging or not _was(sends, "acknowledged")):
        shown = Comparison("absent")
    if shown.verdict == "reversed":
        return State.FAILED, reason("declined", "The other system shows it as failed.", CALLER)
    if shown.verdict in ("present", "pending", "differs"):
        is_on_its_way = waited < max(_lag(tool, sends, known_lag), _UNDER_WAY_SECONDS)
        return _when_shown(shown, sends, tool.owner, is_on_its_way)
    if shown.shows_nothing and is_lagging:
        return _not_yet(sends, tool.owner, waited)
    state, why = _when_not_shown(shown, sends, tool.owner)
    # Turned away for now, it gets its next send. If the checks stop that one, it has failed.
    is_next_send_due = look.began_at < (last.retry_at or 0.0) + timing.LEASE_SECONDS
    if (
        state is State.FAILED
        and is_next_send_due
        and timing.next_send(op, tool, sends, look.began_at)
    ):
        return None
    return state, why


def _when_shown(
    shown: Comparison, sends: Sequence[Send], owner: str, is_on_its_way: bool
) -> Verdict:
    if shown.verdict == "differs":
        message = f"The other system contradicts the request: {shown.detail}."
        return State.MISMATCH, reason("effect_differs", message, owner)
    # Anyone may have set a value. And a proxy may double a request, whose copy is then declined.
    is_explained = shown.basis in ("state", "unchanged") or (
        shown.basis == "operation_id" and _met_a_moved_record(sends)
    )
    if all(send.outcome in ("declined", "not_sent") for send in sends) and not is_explained:
        message = "The other system declined it, yet shows the effect."
        return State.MISMATCH, reason("effect_differs", message, owner)
    if shown.verdict == "pending":
        return State.UNKNOWN, reason(
            "effect_pending", "The other system shows it as pending.", owner
        )
    if is_on_its_way and _could_undo_the_next(shown, sends):
        message = "The record had these values already. The request may still be on its way,"
        message += " so the next change to the record waits a minute."
        return State.UNKNOWN, reason("effect_pending", message, owner)
    return State.SUCCEEDED, None


def _not_yet(sends: Sequence[Send], owner: str, waited: float) -> Verdict:
    if waited < USUAL_LAG_SECONDS and not _was(sends, "accepted"):
        return State.RUNNING, None  # read again soon
    if not _was(sends, "accepted", "acknowledged"):
        return State.UNKNOWN, reason(
            "outcome_unknown", "The other system does not show it yet.", owner
        )
    message = "The other system said yes, and does not show it yet."
    return State.UNKNOWN, reason("effect_pending", message, owner)


def _when_not_shown(shown: Comparison, sends: Sequence[Send], owner: str) -> Verdict:
    detail = f" ({shown.detail})." if shown.detail else "."
    if shown.verdict == "absent" and _was(sends, "acknowledged"):
        message = f"The other system acknowledged it, and shows no such change{detail}"
        return State.MISMATCH, reason("effect_missing", message, owner)
    is_closed = all(send.closed_at for send in sends) and not _was(sends, "acknowledged")
    never_arrived = all(send.outcome in ("not_sent", "rate_limited") for send in sends)
    if is_closed and (shown.shows_nothing or never_arrived):
        return _failed(sends)
    if shown.verdict != "absent":
        message = f"It may have been applied; the check for it failed: {shown.detail}."
    elif _was(sends, "accepted"):
        message = "The other system accepted it, and has long failed to show it."
    else:
        message = f"{_heard(sends)} It is not there so far, but may yet turn up{detail}"
    return State.UNKNOWN, reason("outcome_unknown", message, owner)


def _after_success(shown: Comparison, tool: Traits) -> Verdict | None:
    if shown.verdict == "present":
        return State.SUCCEEDED, None
    # A watch that nobody declared must not raise an alarm over a list that keeps only so much.
    if shown.verdict == "unreadable" or (shown.verdict == "absent" and not tool.watch_seconds):
        return None
    changes = {
        "pending": "it shows it as not finished",
        "reversed": "it shows it as failed",
        "absent": "it no longer shows it",
    }
    code = "effect_reopened" if shown.verdict == "pending" else "effect_differs"
    change = changes.get(shown.verdict, shown.detail)
    message = f"The other system showed it as applied, and now {change}."
    return State.MISMATCH, reason(code, message, tool.owner)


def _without_readback(sends: Sequence[Send], owner: str) -> Verdict:
    """The receiver's answer is all there is, and it never proves success."""
    if sends[-1].outcome in ("acknowledged", "accepted"):
        message = "It was sent once and acknowledged. Nothing confirms that it was applied."
        return State.UNVERIFIED, reason("no_readback", message, owner)
    if all(send.never_ran for send in sends):
        return _failed(sends)
    message = f"{_heard(sends)} This action has no way to check its result."
    step = "Do not repeat it. {Who} looks in the other system and records a finding."
    return State.UNKNOWN, reason("outcome_unknown", message, owner, next_step=step)


def _heard(sends: Sequence[Send]) -> str:
    said = sends[-1].refusal
    is_an_error = said and said.code == "outcome_unknown"
    return said.message if said and is_an_error else "No clear answer came from the other system."


def _failed(sends: Sequence[Send]) -> Verdict:
    message = "The other system does not show it, and it can no longer land."
    said = sends[-1].refusal
    is_a_no = said and said.code != "outcome_unknown"
    return State.FAILED, said if is_a_no else reason("not_applied", message, CALLER)


def _evidence(
    op: Operation, state: State, shown: Comparison, tool: Traits
) -> list[Document] | None:
    """The caller sees only what was compared: the rest may be for the verifier's eyes."""
    has_succeeded = state is State.SUCCEEDED and op.state is not state
    if not (has_succeeded or (state is State.UNKNOWN and shown.verdict == "pending")):
        return None if state is State.FAILED else op.evidence
    basis = "unchanged" if shown.basis == "respelt" else shown.basis
    return [
        {"id": effect.id, "values": {name: effect.values.get(name) for name in tool.confirms}}
        | ({"basis": basis} if basis != "operation_id" else {})
        | ({"status": "pending"} if effect.status == "pending" else {})
        for effect in shown.effects
        if effect.status != "failed"
    ]


# What the sends allow.


def _was(sends: Sequence[Send], *outcomes: str) -> bool:
    return any(send.outcome in outcomes for send in sends)


def _lag(tool: Traits, sends: Sequence[Send], known_lag: float) -> float:
    is_unredeemed = tool.guarded_by and not any(send.redeemed_at for send in sends)
    # A guarded receiver that has not asked the gate has nothing to show.
    usual = 0.0 if is_unredeemed or not tool.has_readback else max(USUAL_LAG_SECONDS, 2 * known_lag)
    return tool.lag_seconds or usual


def _could_be_lagging(tool: Traits, sends: Sequence[Send], waited: float, known_lag: float) -> bool:
    """Whether the write could be there, and simply not show yet."""
    lag = _lag(tool, sends, known_lag)
    if _was(sends, "accepted"):
        return waited < max(lag, QUEUE_SECONDS)
    if waited >= lag:
        return False
    is_deduplicated = tool.guarded_by or tool.keyed_seconds
    return _was(sends, "acknowledged", "rate_limited") or (
        _met_a_moved_record(sends) and not is_deduplicated
    )


def _met_a_moved_record(sends: Sequence[Send]) -> bool:
    """What moved it may be a copy of this very request, which a proxy doubled."""
    return any(send.refusal and send.refusal.code == "record_changed" for send in sends)


def _could_undo_the_next(shown: Comparison, sends: Sequence[Send]) -> bool:
    """A record that had the values before the send does not show that the request has arrived."""
    if shown.basis != "unchanged" or _was(sends, "acknowledged"):
        return False
    return not all(send.closed_at or send.never_ran for send in sends)


def _skipped_its_guard(
    op: Operation, tool: Traits, sends: Sequence[Send], shown: Comparison
) -> bool:
    if not (tool.guarded_by and op.content and op.content.build == tool.build):
        return False
    is_redeemed = any(send.redeemed_at for send in sends) or concerns.may_have_been_redeemed(op)
    # A state that was so already, or that came about despite a no, is not the receiver's doing.
    is_its_doing = shown.basis in ("operation_id", "new_item") or (
        shown.basis == "state" and not all(send.never_ran for send in sends)
    )
    return is_its_doing and not is_redeemed


# Closing a write that the source does not show, so that it can be said to have failed.


def should_close(op: Operation, tool: Traits, sends: Sequence[Send], shown: Comparison) -> bool:
    if not (shown.shows_nothing or _could_undo_the_next(shown, sends)):
        return False
    was_taken = op.evidence or _was(sends, "acknowledged", "accepted")
    if was_taken or op.state not in (State.RUNNING, State.UNKNOWN):
        return False
    # What a newer build declares says nothing of a request that an older one sent, unless both
    # go to the same guarded receiver: its guard and its fence know only the operation id.
    is_same_guard = {send.authority.get("guarded_by") for send in sends} == {tool.guarded_by}
    is_same_receiver = (op.content and op.content.build == tool.build) or (
        tool.guarded_by and is_same_guard
    )
    return bool(is_same_receiver) and not all(send.closed_at for send in sends)


def closing(fence: Closing, is_unredeemed: bool, sends: Sequence[Send]) -> Closing:
    """A fence stops what is still on its way. Unless it says so, it does not show that nothing had
    landed before. The receiver's own no does, and so does a redemption that never came."""
    was_declined = fence == "silent" and all(send.never_ran for send in sends)
    return "closed" if fence != "applied" and (is_unredeemed or was_declined) else fence


def beside_the_fence(shown: Comparison, closed: Closing) -> Comparison:
    if shown.verdict == "absent" and closed == "applied":
        # That is no proof of success. But a readback that lags or forgets must not pass for "no".
        return Comparison("unreadable", "it shows nothing, yet says that it was applied")
    if shown.verdict == "absent" and closed == "silent":
        return Comparison("absent", "it does not say whether it came in time")
    return shown
