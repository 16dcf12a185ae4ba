"""The state that a write's sends and a reading of the source support.

`failed` invites a retry, so it needs proof that the write never landed and never can: it was not
sent, it was declined, it was closed before its redemption, a fence came in time, or the source
shows it as failed. Such a send has a `closed_at`. That a list does not show a write proves
nothing, because lists lag, page and forget. Nor does a moved version, which the write itself
may have moved.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sayso.kernel.evidence import Finding
from sayso.kernel.lifecycle import State
from sayso.kernel.operations import Send
from sayso.values.reasons import CALLER, Reason, reason

# How long any source may take to show a change. A caller's usual wait is a little longer.
USUAL_LAG_SECONDS = 8.0
# How long a receiver may keep a write in its queue before its owner hears of it.
QUEUE_SECONDS = 3_600.0
# How long a request that changes nothing is given to arrive, before the next write may follow it.
_UNDER_WAY_SECONDS = 60.0

Verdict = tuple[State, Reason | None]


class Patience(NamedTuple):
    """All in seconds. `waited` is from the end of the last send to the start of the reading."""

    waited: float
    lag: float  # declared, or else what this source is known to need
    is_deduplicated: bool = False  # the receiver applies an operation id at most once

    @property
    def is_on_its_way(self) -> bool:
        return self.waited < max(self.lag, _UNDER_WAY_SECONDS)

    def lasts(self, sends: Sequence[Send]) -> bool:
        """Whether the write could be there, and simply not show yet."""
        outcomes = {send.outcome for send in sends}
        if "accepted" in outcomes:
            return self.waited < max(self.lag, QUEUE_SECONDS)
        may_be_there = not outcomes.isdisjoint({"acknowledged", "rate_limited"})
        may_be_doubled = _met_a_moved_record(sends) and not self.is_deduplicated
        return self.waited < self.lag and (may_be_there or may_be_doubled)


def _met_a_moved_record(sends: Sequence[Send]) -> bool:
    """What moved it may be a copy of this very request, which a proxy doubled."""
    return any(send.refusal and send.refusal.code == "record_changed" for send in sends)


def conclude(finding: Finding, sends: Sequence[Send], owner: str, patience: Patience) -> Verdict:
    """`sends` are as they stood before the source was read. `running` means: read again soon."""
    outcomes = {send.outcome for send in sends}
    is_lagging = patience.lasts(sends)
    # A source that keeps its own spelling has nothing to change. But it must have said yes first.
    if finding.basis == "respelt" and (is_lagging or "acknowledged" not in outcomes):
        finding = Finding("absent")
    is_explained = finding.basis in ("state", "unchanged") or (
        finding.basis == "operation_id" and _met_a_moved_record(sends)
    )
    match finding.verdict:
        case "present" | "pending" if outcomes <= {"declined", "not_sent"} and not is_explained:
            message = "The receiver declined it, yet the source shows the effect."
            return State.MISMATCH, reason("effect_differs", message, owner)
        case "present" if could_undo_the_next(finding, sends) and patience.is_on_its_way:
            message = "The record had these values already. The request may still be on its way,"
            message += " so the next write to the record waits a minute."
            return State.UNKNOWN, reason("effect_pending", message, owner)
        case "present":
            return State.SUCCEEDED, None
        case "pending":
            message = "The source shows it as pending."
            return State.UNKNOWN, reason("effect_pending", message, owner)
        case "differs":
            message = f"The source contradicts the proposal: {finding.detail}."
            return State.MISMATCH, reason("effect_differs", message, owner)
        case "reversed":
            return State.FAILED, reason("declined", "The source shows it as failed.", CALLER)
    if finding.shows_nothing and is_lagging:
        return _not_yet(sends, owner, patience)
    if finding.verdict == "absent" and "acknowledged" in outcomes:
        message = "The receiver acknowledged it, and the source shows no such change"
        message += f" ({finding.detail})." if finding.detail else "."
        return State.MISMATCH, reason("effect_missing", message, owner)
    is_closed = all(send.closed_at for send in sends) and "acknowledged" not in outcomes
    if is_closed and (finding.shows_nothing or outcomes <= {"not_sent", "rate_limited"}):
        return State.FAILED, _why_not(sends)
    if finding.verdict != "absent":
        message = f"It may have been applied; the readback failed: {finding.detail}."
    elif "accepted" in outcomes:
        message = "The receiver accepted it, and the source has long failed to show it."
    else:
        message = "No clear answer came. The source does not show it, but it may yet turn up"
        message += f" ({finding.detail})." if finding.detail else "."
    return State.UNKNOWN, reason("outcome_unknown", message, owner)


def could_undo_the_next(finding: Finding, sends: Sequence[Send]) -> bool:
    """A record that had the values before the send does not show that the request has arrived."""
    has_arrived = any(send.outcome == "acknowledged" for send in sends)
    is_closed = all(send.closed_at or send.never_ran for send in sends)
    return finding.basis == "unchanged" and not (has_arrived or is_closed)


def _not_yet(sends: Sequence[Send], owner: str, patience: Patience) -> Verdict:
    outcomes = {send.outcome for send in sends}
    if "accepted" not in outcomes and patience.waited < USUAL_LAG_SECONDS:
        return State.RUNNING, None
    if outcomes.isdisjoint({"accepted", "acknowledged"}):
        return State.UNKNOWN, reason("outcome_unknown", "The source does not show it yet.", owner)
    message = "The receiver said yes, and the source does not show it yet."
    return State.UNKNOWN, reason("effect_pending", message, owner)


def reconsider(finding: Finding, owner: str, *, may_forget: bool) -> Verdict | None:
    """For a later reading of an effect that the source has shown. None if it tells nothing."""
    if finding.verdict == "present":
        return State.SUCCEEDED, None
    if finding.verdict == "unreadable" or (finding.verdict == "absent" and may_forget):
        return None
    changes = {
        "pending": "it shows it as not finished",
        "reversed": "it shows it as failed",
        "absent": "it no longer shows it",
    }
    change = changes.get(finding.verdict, finding.detail)
    code = "effect_reopened" if finding.verdict == "pending" else "effect_differs"
    message = f"The source showed it as applied, and now {change}."
    return State.MISMATCH, reason(code, message, owner)


def conclude_blind(sends: Sequence[Send], owner: str) -> Verdict:
    """Without a readback the receiver's answer is all there is, and it never proves success."""
    if sends[-1].outcome in ("acknowledged", "accepted"):
        message = "It was sent once and acknowledged. Nothing confirms that it was applied."
        return State.UNVERIFIED, reason("no_readback", message, owner)
    if all(send.never_ran for send in sends):
        return State.FAILED, _why_not(sends)
    message = "No answer came, and the tool has no readback."
    step = "Do not repeat it. {Who} looks in the source system and records a finding."
    return State.UNKNOWN, reason("outcome_unknown", message, owner, next_step=step)


def _why_not(sends: Sequence[Send]) -> Reason:
    message = "The source does not show it, and it can no longer land."
    return sends[-1].refusal or reason("not_applied", message, CALLER)
