"""What happened to an operation. An approval is no permission, and neither is evidence."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from sayso.presentation import wording
from sayso.presentation.wording import Line
from sayso.values.reasons import ADVICE
from sayso.values.sentences import label
from sayso.wire.replies import AuditEntry, Observation, Review

Lane = Literal["Proposal", "Approval", "Permission check", "Source evidence", "Outcome"]

_EVENTS: dict[str, tuple[Lane, str]] = {
    "pending": ("Approval", "It began to wait for approval."),
    "approved": ("Approval", "{actor} approved it."),
    "withdrawn": ("Approval", "{actor} withdrew their approval."),
    "token_revoked": ("Approval", "A token behind it was revoked. No earlier approval counts."),
    "held": ("Permission check", "The gate put it on hold."),
    "refused": ("Permission check", "The gate refused it."),
    "running": ("Permission check", "The gate checked that it was allowed just then, and sent it."),
    "resent": ("Permission check", "The gate checked again, and sent the same change again."),
    "redeemed": ("Permission check", "{actor} asked the gate before acting, and was told yes."),
    "redemption_refused": ("Permission check", "{actor} asked the gate, and was told no."),
    "found_sent": ("Source evidence", "It had been sent after all, unknown to the gate."),
    "succeeded": ("Outcome", "Done."),
    "failed": ("Outcome", "The change was not made."),
    "unknown": ("Outcome", "The outcome is not known."),
    "mismatch": ("Outcome", "It does not match."),
    "unverified": ("Outcome", "Sent, and not confirmed."),
    "resolved": ("Outcome", "{actor} recorded a finding, which the gate has not verified."),
}
_ENDINGS: dict[str, tuple[Lane, str]] = {
    "rejected": ("Approval", "{actor} rejected it."),
    "superseded": ("Proposal", "{actor} replaced it with an edit."),
    "cancelled": ("Outcome", "{actor} cancelled it."),
    "done_by_hand": ("Outcome", "{actor} took it over, to do by hand."),
}
_VERDICTS = {
    "present": "The source system shows this change, once.",
    "absent": "The source system shows no such change.",
    "pending": "The source system has taken it and not finished.",
    "reversed": "The source system shows it as failed.",
    "differs": "The source system shows something else.",
    "unreadable": "The source system gave no usable answer.",
}


class Moment(NamedTuple):
    time: datetime
    lane: Lane
    text: str
    details: Sequence[Line] = ()


def of(review: Review) -> list[Moment]:
    seen = [_observed(each) for each in review.observations]
    moments = [each for entry in review.history for each in _moments(review, entry)]
    # Evidence is stored at the same instant as the outcome that rests on it.
    return sorted([*seen, *moments], key=lambda moment: moment.time)


def _moments(review: Review, entry: AuditEntry) -> Iterator[Moment]:
    time, actor, code = entry.recorded_at, entry.actor, entry.detail.get("code", "")
    if entry.event == "proposed":
        yield Moment(time, "Proposal", _proposed(review, actor))
    if entry.event == "running":
        for rule in entry.detail.get("rules") or ():
            yield Moment(time, "Approval", f"The rule {rule} let it go without a person.")
        if entry.detail.get("grant"):
            yield Moment(time, "Approval", "A grant for this run stood in for an approval.")
    if entry.event not in _EVENTS:
        return
    lane, text = _EVENTS[entry.event]
    if actor and code in _ENDINGS:
        lane, text = _ENDINGS[code]
    elif code == "effect_pending":
        text = ADVICE[code].meaning
    elif code in ADVICE and code not in ("review_required", "finding"):
        text += f" {ADVICE[code].meaning}"
    details = [
        Line("Comment", [wording.value(each.comment)])
        for each in review.approvals
        if entry.event == "approved" and (each.approver, each.given_at) == (actor, time)
        if each.comment
    ]
    if via := entry.detail.get("via"):
        details.append(Line("Through", [wording.words(label(via))]))
    yield Moment(time, lane, text.replace("{actor}", actor or "The gate"), details)


def _proposed(review: Review, actor: str | None) -> str:
    op = review.operation
    if actor is None:
        return "The tool or the record changed, so the gate proposed it afresh."
    if op.supersedes:
        return f"{actor} proposed it, as an edit."
    return f"{actor} proposed it" + (f" for {op.initiator}." if op.initiator != actor else ".")


def _observed(seen: Observation) -> Moment:
    details = [Line("Detail", [wording.words(seen.detail)])] if seen.detail else []
    details += [
        Line(label(name), [wording.value(each)])
        for effect in seen.effects
        for name, each in effect.get("values", {}).items()
    ]
    text = _VERDICTS.get(seen.verdict, seen.verdict)
    return Moment(seen.observed_at, "Source evidence", text, details)
