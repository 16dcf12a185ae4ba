"""When a write goes out again, to a receiver that applies its operation id at most once."""

from collections.abc import Sequence

from sayso.kernel.operations import Send

_MOST_SENDS = 3
_MOST_WITH_THOSE_TURNED_AWAY = 10
_PAUSE_AFTER_SECOND_LOSS_SECONDS = 5.0  # or one short outage would use up every send
LONGEST_PAUSE_SECONDS = 60.0  # for a write that never ran. Beyond it, `failed` serves better.


def earliest(sends: Sequence[Send], asked_to_wait: float | None) -> float | None:
    """Before when the last of these sends, which has just ended, must not be repeated."""
    last = sends[-1]
    assert last.ended_at is not None
    if last.outcome == "rate_limited":
        return last.ended_at + max(asked_to_wait or 0.0, 2.0 ** (last.number - 1))
    is_lost_again = last.outcome in ("lost", "not_sent") and last.number > 1
    return last.ended_at + _PAUSE_AFTER_SECOND_LOSS_SECONDS if is_lost_again else None


def next_at(sends: Sequence[Send], now: float) -> float | None:
    """When to send it again. None: never."""
    last = sends[-1]
    at = max(last.retry_at or now, now)
    if any(send.outcome in ("acknowledged", "accepted", "declined") for send in sends):
        return None
    if all(send.never_ran for send in sends):
        pause = (last.retry_at or 0.0) - (last.ended_at or 0.0)
        is_worth_it = last.outcome == "rate_limited" and pause <= LONGEST_PAUSE_SECONDS
        return at if is_worth_it and len(sends) < _MOST_SENDS else None
    # An earlier send may have landed, and only an answer to a later one can settle that.
    counted = sum(send.outcome != "rate_limited" for send in sends)
    return at if counted < _MOST_SENDS and len(sends) < _MOST_WITH_THOSE_TURNED_AWAY else None
