"""When the gate looks in the source for a write that its own records say was not made.

Those records may be wrong in two ways. The database may be an older copy, in which a write that
was sent still waits. Or a person found a write not applied, and it lands after all.
"""

from collections.abc import Sequence

from sayso.kernel.checks import concerns
from sayso.kernel.evidence import Comparison
from sayso.kernel.judge import USUAL_LAG_SECONDS
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation, Send
from sayso.kernel.model.traits import Traits
from sayso.kernel.timing import SOURCE_RETRY_SECONDS, backoff

_LOOKING_SECONDS = 86_400  # for a write that has ended. Until then retention keeps it.
_LONGEST_PAUSE_SECONDS = 300
_PATIENCE_SECONDS = 60  # how long an approved write waits for the search before it is held


def is_unsure(op: Operation, shown: Comparison, was_absent: bool) -> bool:
    """A restart is no cause for suspicion, so one good reading since then is enough."""
    return shown.verdict == "unreadable" and (concerns.is_restored(op) or not was_absent)


def is_too_soon(op: Operation, tool: Traits, is_unsure: bool, since: float, now: float) -> bool:
    """Whether a write that was stored before the node started, at `since`, waits a little.

    The source may be slow to show a write that was sent just before, or be starting up too.
    """
    if op.state is State.PENDING or concerns.is_restored(op):
        return False  # it waits for people anyway
    lag = tool.lag_seconds or (USUAL_LAG_SECONDS if tool.irreversible else 0.0)
    if now < since + min(lag, _PATIENCE_SECONDS):
        return True
    # A hold can cost it its approval, because staff may make a held change by hand.
    waited = now - max(op.changed_at, since)
    return is_unsure and op.state is State.READY and waited < _PATIENCE_SECONDS


def while_unsure(since: float, now: float) -> float:
    """Seconds until the next search for a write that is held because the last one failed."""
    return max(backoff(now - since, _LONGEST_PAUSE_SECONDS), SOURCE_RETRY_SECONDS)


def has_turned_up(op: Operation, shown: Comparison) -> bool:
    """For one that has ended. Whoever recorded a finding has weighed any effect that differs."""
    differs = shown.verdict == "differs" and op.state is State.REFUSED
    return differs or shown.verdict in ("present", "pending")


def after_its_end(age_seconds: float, was_read: bool) -> float | None:
    """Seconds until the next search for one that has ended. None: the gate stops looking."""
    if age_seconds >= _LOOKING_SECONDS:
        return None
    return max(age_seconds, 1.0) if was_read else backoff(age_seconds, _LONGEST_PAUSE_SECONDS)


def before_a_finding(sends: Sequence[Send], now: float) -> float:
    """How long the source may still need to show a write that has only just been given up."""
    ended_at = max((each.ended_at or 0.0 for each in sends if not each.closed_at), default=0.0)
    return min(max(ended_at + USUAL_LAG_SECONDS - now, 0.0), USUAL_LAG_SECONDS)
