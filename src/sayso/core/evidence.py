"""What a readback proves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from sayso.core import amounts
from sayso.core.lifecycle import State
from sayso.core.operations import Send
from sayso.core.reasons import CALLER, Reason, reason


@dataclass(frozen=True, slots=True)
class Effect:
    """One change that the source system has saved.

    `values` are named as the tool's arguments. It counts for an operation if it carries that
    operation's id or, for a readback with `baseline=True`, if its `id` is new since the send.
    """

    values: Mapping[str, Any]
    operation_id: str | None = field(default=None, kw_only=True)
    id: str | None = field(default=None, kw_only=True)
    status: Literal["applied", "pending", "failed"] = field(default="applied", kw_only=True)


class AlreadyApplied(Exception):
    """A fence came too late: the receiver has the operation id on record as applied."""


class Finding(NamedTuple):
    verdict: Literal["present", "absent", "pending", "reversed", "differs", "unreadable"]
    detail: str = ""
    effects: Sequence[Effect] = ()


def judge(
    effects: Sequence[Effect],
    operation_id: str,
    expected: Mapping[str, Any],
    currency: str | None,
    baseline: Sequence[str] | None,
) -> Finding:
    """Compare what the source shows with what was proposed. Amounts are expected as Decimals."""
    own = [effect for effect in effects if effect.operation_id == operation_id]
    unclaimed = []
    if baseline is not None:
        unclaimed = [e for e in effects if e.operation_id is None and e.id not in baseline]
    for effect in own + unclaimed:
        if lacking := [name for name in expected if name not in effect.values]:
            return Finding("unreadable", f"the readback does not report {', '.join(lacking)}")
    own += [effect for effect in unclaimed if not _differences(effect, expected, currency)]
    if not own and unclaimed:
        # It may be someone else's change, or ours gone wrong. Neither is proof.
        return Finding(
            "unreadable", "the source shows a new change that is not the proposed one", unclaimed
        )
    standing = [effect for effect in own if effect.status != "failed"]
    if not own and any(effect.operation_id is None for effect in effects) and baseline is None:
        return Finding("absent", "effects that carry no operation id do not count")
    if not standing:
        return Finding("reversed" if own else "absent", effects=own)
    if len(standing) > 1:
        return Finding("differs", f"it shows the effect {len(standing)} times", own)
    if differences := _differences(standing[0], expected, currency):
        return Finding("differs", f"it shows another {', '.join(differences)}", own)
    return Finding("present" if standing[0].status == "applied" else "pending", effects=own)


def _differences(effect: Effect, expected: Mapping[str, Any], currency: str | None) -> list[str]:
    different = [name for name, value in expected.items() if not _same(value, effect.values[name])]
    if currency and str(effect.values.get("currency", currency)).upper() != currency:
        different.append("currency")
    return different


def _same(expected: object, seen: object) -> bool:
    if isinstance(expected, Decimal):
        try:
            return amounts.parse(seen) == expected
        except ValueError:
            return False
    return expected == seen


def conclude(
    finding: Finding, sends: Sequence[Send], owner: str, *, still_lagging: bool
) -> tuple[State, Reason | None]:
    """The state that a finding supports. `sends` are as they stood before the source was read."""
    declined = all(send.outcome in ("declined", "not_sent") for send in sends)
    acknowledged = any(send.outcome == "acknowledged" for send in sends)
    # What moved the record may be a copy of this very request, which the network doubled.
    moved = any(send.refusal and send.refusal.code == "record_changed" for send in sends)
    match finding.verdict:
        case "present" | "pending" if declined:
            message = "The receiver declined it, yet the source shows the effect."
            return State.MISMATCH, reason("effect_differs", message, owner)
        case "present":
            return State.SUCCEEDED, None
        case "pending":
            message = "The source has taken it, and shows it as still pending."
            return State.UNKNOWN, reason("effect_pending", message, owner)
        case "differs":
            message = f"The source contradicts the proposal: {finding.detail}."
            return State.MISMATCH, reason("effect_differs", message, owner)
        case "reversed":
            return State.FAILED, reason("declined", "The source shows it as failed.", CALLER)
        case "absent" if still_lagging and (moved or not declined):
            message = "The source does not show it yet."
        case "absent" if acknowledged:
            message = "The receiver acknowledged it, and the source shows no such change"
            message += f" ({finding.detail})." if finding.detail else "."
            return State.MISMATCH, reason("effect_missing", message, owner)
        case "absent" if all(send.closed_at for send in sends):
            return State.FAILED, _why_not(sends)
        case "absent":
            message = "No answer came. The source does not show it, but it could still land."
        case "unreadable" if finding.effects and declined and all(s.closed_at for s in sends):
            return State.FAILED, _why_not(sends)  # the new change is someone else's
        case _ if all(send.outcome == "not_sent" for send in sends):
            return State.FAILED, _why_not(sends)
        case _:
            message = f"It may have been applied; the readback failed: {finding.detail}."
    return State.UNKNOWN, reason("outcome_unknown", message, owner)


def reconsider(finding: Finding, owner: str) -> tuple[State, Reason | None]:
    """For a later reading of an effect that the source has already shown."""
    changes = {"reversed": "it shows it as failed", "absent": "it no longer shows it"}
    if change := (finding.detail if finding.verdict == "differs" else changes.get(finding.verdict)):
        message = f"The source showed it as applied, and now {change}."
        return State.MISMATCH, reason("effect_differs", message, owner)
    return State.SUCCEEDED, None


def conclude_blind(sends: Sequence[Send], owner: str) -> tuple[State, Reason]:
    """Without a readback the receiver's answer is all there is, and it never proves success."""
    if sends[-1].outcome == "acknowledged":
        message = "It was sent once and acknowledged. Nothing confirms that it was applied."
        return State.UNVERIFIED, reason("no_readback", message, owner)
    if sends[-1].outcome in ("declined", "not_sent"):
        return State.FAILED, _why_not(sends)
    message = "No answer came, and the tool has no readback."
    step = "Do not repeat it. {Who} looks in the source system and records a finding."
    return State.UNKNOWN, reason("outcome_unknown", message, owner, next_step=step)


def _why_not(sends: Sequence[Send]) -> Reason:
    message = "The source does not show it, and it can no longer land."
    return sends[-1].refusal or reason("not_applied", message, CALLER)
