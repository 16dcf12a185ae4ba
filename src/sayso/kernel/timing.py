"""When the gate sends a write again, and when it next reads the source."""

from collections.abc import Sequence

from sayso.kernel.evidence import Comparison
from sayso.kernel.lifecycle import State, Stop
from sayso.kernel.model.operations import Neighbour, Operation, Reading, Send
from sayso.kernel.model.review import Requirement
from sayso.kernel.model.traits import Traits

# How long a node may be silent before another takes over its sends. Renewed while it lives.
LEASE_SECONDS = 6.0
SOURCE_RETRY_SECONDS = 8.0  # the longest between two tries at a source that cannot be reached
LONGEST_GAP_SECONDS = 900.0  # between two readings of a write that is not settled
LONGEST_PAUSE_SECONDS = 60.0  # for a write that never ran. Beyond it, `failed` serves better.

_RECOUNT_SECONDS = 900.0
_MOST_SENDS = 3
_MOST_WITH_THOSE_TURNED_AWAY = 10
_PAUSE_AFTER_SECOND_LOSS_SECONDS = 5.0  # or one short outage would use up every send
_DAY_SECONDS = 86_400.0
_USUAL_WATCH_SECONDS = 60 * _DAY_SECONDS


def backoff(age_seconds: float, longest_seconds: float) -> float:
    return min(max(age_seconds / 4, 0.25), longest_seconds)


def after_stop(
    op: Operation, stop: Stop, reading: Reading, neighbours: Sequence[Neighbour], now: float
) -> float | None:
    """Seconds until the checks run again. None: whatever clears the cause will wake it."""
    if stop.state is State.READY and stop.reason.code != "in_line":
        # Behind a write that has just ended, it needs only a fresh reading.
        return LEASE_SECONDS if any(each.holds_it_now for each in neighbours) else 0.0
    if stop.state is State.HELD and (stop.reason.code == "source_unavailable" or reading.drifted):
        return backoff(now - op.created_at, SOURCE_RETRY_SECONDS)
    return while_pending(op.requirement) if stop.state is State.PENDING else None


def while_pending(need: Requirement | None) -> float | None:
    """Seconds until the votes are counted again.

    If an earlier stage's approval runs out, nothing else would hand the turn back to that stage.
    """
    return _RECOUNT_SECONDS if need and need.turn > min(need.order) else None


def pause_until(send: Send, asked_to_wait: float | None) -> float | None:
    """Before when a send that has just ended must not be repeated."""
    assert send.ended_at is not None
    if send.outcome == "rate_limited":
        return send.ended_at + max(asked_to_wait or 0.0, 2.0 ** (send.number - 1))
    is_lost_again = send.outcome in ("lost", "not_sent") and send.number > 1
    pause = max(asked_to_wait or 0.0, _PAUSE_AFTER_SECOND_LOSS_SECONDS * is_lost_again)
    return send.ended_at + pause if pause else None


def next_send(op: Operation, tool: Traits, sends: Sequence[Send], now: float) -> float | None:
    """When the same bytes may go out again under the same id. None if they never may.

    That is safe only with a receiver that applies an operation id at most once.
    """
    if not (tool.keyed_seconds and op.content and op.content.build == tool.build):
        return None
    # A fence settles it without sending anything, and so does any clear answer.
    is_answered = any(send.outcome in ("acknowledged", "accepted", "declined") for send in sends)
    if tool.has_fence or op.evidence or is_answered or not _has_sends_left(sends):
        return None
    at = max(sends[-1].retry_at or now, now)
    # It must also arrive before the receiver forgets the id.
    return at if at + tool.timeout_seconds < sends[0].claimed_at + tool.keyed_seconds else None


def is_resend_due(op: Operation, tool: Traits, sends: Sequence[Send], now: float) -> bool:
    at = next_send(op, tool, sends, now)
    return op.state in (State.RUNNING, State.UNKNOWN) and at is not None and at <= now


def is_missing(last: Send, shown: Comparison | None) -> bool:
    """Only such a write is sent again. One that the source may have is read again instead."""
    return last.never_ran or (shown is not None and shown.verdict == "absent")


def _has_sends_left(sends: Sequence[Send]) -> bool:
    if all(send.never_ran for send in sends):
        last = sends[-1]
        pause = (last.retry_at or 0.0) - (last.ended_at or 0.0)
        is_worth_it = last.outcome == "rate_limited" and pause <= LONGEST_PAUSE_SECONDS
        return is_worth_it and len(sends) < _MOST_SENDS
    # An earlier send may have landed, and only an answer to a later one can settle that.
    counted = sum(send.outcome != "rate_limited" for send in sends)
    return counted < _MOST_SENDS and len(sends) < _MOST_WITH_THOSE_TURNED_AWAY


def while_unsettled(
    op: Operation, tool: Traits, state: State, sends: Sequence[Send], is_down: bool, now: float
) -> float:
    """Seconds until the next reading. `is_down`: the source or its fence could not be reached."""
    if (at := next_send(op, tool, sends, now)) and at > now:
        return min(at - now, LONGEST_GAP_SECONDS)  # a receiver that asks for a pause is left alone
    if state is State.RUNNING:
        return backoff(now - (sends[-1].ended_at or now), 1.0)
    age = now - (op.claimed_at or now)
    return backoff(age, SOURCE_RETRY_SECONDS if is_down else LONGEST_GAP_SECONDS)


def after_success(op: Operation, tool: Traits, shown: Comparison, now: float) -> float | None:
    """Seconds until the next reading. The watch runs from the success, not from the send."""
    if op.undone_at:
        return None
    is_watched = op.state is State.SUCCEEDED and tool.has_readback
    age = now - op.changed_at if is_watched else 0.0
    if tool.watch_seconds:
        left, pause = tool.watch_seconds - age, backoff(age, 4 * LONGEST_GAP_SECONDS)
    elif is_watched or (tool.irreversible and any(each.has_status for each in shown.effects)):
        # A source that gives a payment a status can take it back. This is about 15 readings.
        left, pause = _USUAL_WATCH_SECONDS - age, min(max(3 * age, 60.0), 7 * _DAY_SECONDS)
    else:
        return None
    return min(pause, left) if left > 0 else None
