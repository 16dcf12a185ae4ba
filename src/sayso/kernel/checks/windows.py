"""The hours in which a tool's writes may be sent, and what waits for them.

A window goes by the clock on the wall in its zone. So when the clocks change, an hour that is
skipped is never open, and one that comes twice is open both times.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, tzinfo

from sayso.kernel.lifecycle import State, Stop
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.review import Approval, Requirement
from sayso.values import moments
from sayso.values.reasons import reason

# Spelt out, because Python's own names follow the machine's language.
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
DAY_MINUTES = 24 * 60

LONGEST_WAIT_SECONDS = 31 * 86_400  # from an approval to the opening for which it is kept
_GRACE_SECONDS = 300.0  # after its claim, in which a write may be sent again whatever the hour


@dataclass(frozen=True, slots=True)
class Window:
    name: str
    zone: tzinfo
    minutes: frozenset[int]  # those in which it is open, counted from the start of Monday
    closed_dates: frozenset[date]

    def is_open(self, at: float) -> bool:
        local = datetime.fromtimestamp(at, self.zone)
        minute = local.weekday() * DAY_MINUTES + local.hour * 60 + local.minute
        return minute in self.minutes and local.date() not in self.closed_dates

    def opens_at(self, now: float) -> float:
        """`now`, if it is open. Every week has an opening, but for the closed dates."""
        at = now
        while not self.is_open(at):
            at = self._next_candidate(at)
        return at

    def _next_candidate(self, at: float) -> float:
        """The next opening of that day, or else midnight. It never steps over a change of clock."""
        local = datetime.fromtimestamp(at, self.zone)
        monday, minute = local.weekday() * DAY_MINUTES, local.hour * 60 + local.minute
        later = () if local.date() in self.closed_dates else range(minute + 1, DAY_MINUTES)
        wait = next((it for it in later if monday + it in self.minutes), DAY_MINUTES) - minute
        start = at // 60 * 60
        while wait > 1 and self._offset(start + wait * 60) != local.utcoffset():
            wait //= 2
        return start + wait * 60

    def _offset(self, at: float) -> object:
        return datetime.fromtimestamp(at, self.zone).utcoffset()


def time_of_sending(op: Operation, at: float) -> float:
    """The time that windows and rules go by. A prompt resend is part of the first send."""
    return op.claimed_at if op.claimed_at and at - op.claimed_at < _GRACE_SECONDS else at


def closed(window: Window | None, at: float, owner: str) -> Stop | None:
    if window is None or window.is_open(at):
        return None
    opens = datetime.fromtimestamp(window.opens_at(at), window.zone)
    when = f"{WEEKDAYS[opens.weekday()]} {moments.when(opens, window.zone)}"
    message = f"The window {window.name} is closed. It opens on {when}."
    return Stop(State.HELD, reason("window_closed", message, owner))


def kept_for(
    opening: float, approvals: Sequence[Approval], need: Requirement, now: float
) -> list[Approval]:
    """Those whose validity starts afresh at this opening. One that has lapsed stays lapsed."""
    return [
        each
        for each in approvals
        if each.is_live(need, now) and opening - each.given_at <= LONGEST_WAIT_SECONDS
    ]
