"""What has happened to an operation.

Each event says what kind it is, because an approval is no permission, and neither is evidence.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from sayso.presentation.spans import Line, Span, line, pairs, value, words
from sayso.presentation.vocabulary import approver, credential, when
from sayso.values.money import Money
from sayso.values.reasons import ADVICE
from sayso.values.text import faults
from sayso.values.text.sentences import label
from sayso.wire.replies import Approval, Attempt, AuditEntry, Observation, Review

Kind = Literal["Proposal", "Approval", "Permission check", "Source evidence", "Outcome"]

_EVENTS: dict[str, tuple[Kind, str]] = {
    "pending": ("Approval", "It began to wait for approval."),
    "approved": ("Approval", "{actor} approved it."),
    "approved_with_plan": ("Approval", "{actor} had approved this undo with its plan."),
    "withdrawn": ("Approval", "{actor} withdrew their approval."),
    "token_revoked": ("Approval", "A token behind it was revoked. No earlier approval counts."),
    "held": ("Permission check", "The gate put it on hold."),
    "refused": ("Permission check", "The gate refused it."),
    "running": ("Permission check", "The gate checked that it was allowed just then, and sent it."),
    "resent": ("Permission check", "The gate checked again, and sent the same change again."),
    "resend_stopped": ("Permission check", "The gate checked again, and did not send it again."),
    "redeemed": ("Permission check", "{actor} asked the gate before acting, and was told yes."),
    "redemption_refused": ("Permission check", "{actor} asked the gate, and was told no."),
    "found_sent": ("Source evidence", "It had been sent after all, unknown to the gate."),
    "succeeded": ("Outcome", "Done."),
    "failed": ("Outcome", "The change was not made."),
    "unknown": ("Outcome", "The outcome is not known."),
    "mismatch": ("Outcome", "It does not match."),
    "unverified": ("Outcome", "Sent, and not confirmed."),
    "closed": ("Outcome", "{actor} closed it under Needs attention."),
    "undone": ("Outcome", "It was undone."),
    "resolved": ("Outcome", "{actor} recorded a finding, which the gate has not verified."),
}
_ENDINGS: dict[str, tuple[Kind, str]] = {
    "rejected": ("Approval", "{actor} rejected it."),
    "superseded": ("Proposal", "{actor} replaced it with an edit."),
    "cancelled": ("Outcome", "{actor} cancelled it."),
    "done_by_hand": ("Outcome", "{actor} took it over, to do by hand."),
}
_NAMES = {
    "pending": "Put to reviewers",
    "held": "Put on hold",
    "ready": "Cleared to be sent",
    "running": "Sent",
    "resent": "Sent again",
    "resend_stopped": "Not sent again",
    "succeeded": "Done",
    "unknown": "Outcome unknown",
    "mismatch": "Does not match",
    "unverified": "Sent, not confirmed",
    "resolved": "Settled by a person",
    "withdrawn": "Approval withdrawn",
    "observed": "Checked in the other system",
    "found_sent": "Found to have been sent",
    "redeemed": "Confirmed to the other system",
    "redemption_refused": "Denied to the other system",
    "swept": "Compared with the other system",
    "resumed": "Halt lifted",
    "build_accepted": "Version accepted",
    "build_refused": "Version turned off",
    "granted": "Standing approval given",
    "grant_refused": "Standing approval refused",
    "grant_revoked": "Standing approval revoked",
    "run_opened": "Task opened",
    "run_closed": "Task closed",
    "run_rejoined": "Task rejoined",
    "run_message_added": "Instructions added",
    "principal_added": "Person, agent or service added",
    "policy_loaded": "Rules loaded",
    "planned": "Plan made",
    "plan_decided": "Plan decided",
    "approved_with_plan": "Undo approved with its plan",
}
DECISIONS = {
    "rejected": "Rejected",
    "superseded": "Edited",
    "cancelled": "Cancelled",
    "done_by_hand": "Taken over",
}
_USUAL_WAIT = ("pending", "review_required")
_MADE = "The gate checked that it was allowed just then, and made the change."
_MADE_ALONE = "There was nobody else to ask, so the gate made the change at once."
_VERDICTS = {
    "present": "The other system shows this change, once.",
    "absent": "The other system shows no such change.",
    "pending": "The other system has taken it and not finished.",
    "reversed": "The other system shows it as failed.",
    "differs": "The other system shows something else.",
    "unreadable": "The other system gave no usable answer.",
}


class Event(NamedTuple):
    time: datetime
    kind: Kind
    text: str
    details: Sequence[Line] = ()


def name_of(event: str, code: object = None) -> str:
    """For a list of the audit log's entries. A person's decision is stored as a refusal's code."""
    decision = DECISIONS.get(str(code)) if event == "refused" else None
    return decision or _NAMES.get(event) or label(event)


def timeline(review: Review) -> list[Event]:
    seen = [_observed(review, each) for each in review.observations]
    events = [each for entry in review.history for each in _events(review, entry)]
    # Evidence is stored at the same instant as the outcome that rests on it.
    return sorted([*seen, *events], key=lambda event: event.time)


def _events(review: Review, entry: AuditEntry) -> Iterator[Event]:
    time, actor, code = entry.recorded_at, entry.actor, entry.detail.get("code", "")
    if entry.event == "proposed":
        yield Event(time, "Proposal", _proposed(review, actor))
    if entry.event == "running":
        if entry.detail.get("rules"):
            yield Event(time, "Approval", "The rules let it go without a person.")
        if entry.detail.get("grant"):
            yield Event(time, "Approval", "A standing approval for this task covered it.")
    if entry.event == "running" and review.operation.is_change:
        is_alone = entry.detail.get("alone")
        yield Event(time, "Permission check", _MADE_ALONE if is_alone else _MADE)
        return
    if entry.event not in _EVENTS:
        return
    kind, text = _EVENTS[entry.event]
    if actor and code in _ENDINGS:
        kind, text = _ENDINGS[code]
    elif entry.event == "pending" and _follows_an_approval(review, entry):
        text = "It went on to the next reviewers."
    elif entry.event == "approved" and "plan" in entry.detail:
        text = "{actor} approved it, together with the other steps of its plan."
    elif entry.event == "approved_with_plan":
        actor = entry.detail.get("approver")
    elif code == "effect_pending":
        text = ADVICE[code].meaning
    elif code in ADVICE and code != "finding" and (entry.event, code) != _USUAL_WAIT:
        text += f" {ADVICE[code].meaning}"
    details = [
        line("Comment", value(each.comment))
        for each in review.approvals
        if entry.event == "approved" and (each.approver, each.given_at) == (actor, time)
        if each.comment
    ]
    if via := entry.detail.get("via"):
        details.append(line("Through", label(via)))
    if entry.event == "approved" or code == "rejected":
        details.append(line("With", credential(entry.detail.get("credential"))))
    if signature := entry.detail.get("signature"):
        details.append(line("Signed with the passkey", signature["passkey"]))
    if entry.detail.get("escalated"):
        details.append(line("Escalated", "Its own reviewers had not decided in time."))
    who = approver(actor or "The gate", entry.detail.get("on_behalf_of") if actor else None)
    yield Event(time, kind, text.replace("{actor}", who), details)


def _follows_an_approval(review: Review, entry: AuditEntry) -> bool:
    """Whether an approval at the same instant completed a stage."""
    same_time = (each for each in review.history if each.recorded_at == entry.recorded_at)
    return any(each.event == "approved" and "stage" in each.detail for each in same_time)


def _proposed(review: Review, actor: str | None) -> str:
    op = review.operation
    if actor is None:
        return "The action or the record changed, so the gate proposed it afresh."
    if op.supersedes:
        return f"{actor} proposed it, as an edit."
    return f"{actor} proposed it" + (f" for {op.initiator}." if op.initiator != actor else ".")


def _observed(review: Review, seen: Observation) -> Event:
    priced = [(name,) for name in Money(review.tool.arguments if review.tool else {}).plain]
    # A change that differs from the request may be in another currency.
    currency = review.operation.currency if seen.verdict != "differs" else None
    details = [line("Detail", faults.apart(seen.detail)[0])] if seen.detail else []
    details += [
        line(label(name), value(each, (name,), priced, currency))
        for effect in seen.effects
        for name, each in effect.get("values", {}).items()
    ]
    text = _VERDICTS.get(seen.verdict, seen.verdict)
    return Event(seen.observed_at, "Source evidence", text, details)


def approval(it: Approval, digest: str) -> list[Span]:
    """`digest` is that of the proposal as it is now."""
    who = f"The {'rule' if it.kind == 'rule' else 'standing approval'} {it.approver}"
    if it.kind == "person":
        capacity = f"by escalation from {it.role}" if it.escalated else f"as {it.role}"
        who = f"{approver(it.approver, it.on_behalf_of)} {capacity}"
    status = "spent" if it.spent else f"valid until {when(it.expires_at)}"
    if it.digest != digest:
        status = "for an earlier proposal, so it does not count"
    comment = [words(": "), value(it.comment)] if it.comment else []
    if it.kind == "person":
        status += f", with {credential(it.credential.on_record if it.credential else None)}"
    return [words(f"{who}, {when(it.given_at)}, {status}"), *comment]


def attempt(it: Attempt) -> str:
    facts = [f"{it.number}. Begun {when(it.claimed_at)}", it.outcome or "no answer"]
    deputies = it.authority.get("on_behalf_of", {})
    facts += [f"approved by {approver(*each)}" for each in deputies.items()]
    if called_with := it.authority.get("called_with"):
        facts.append(f"asked with {credential(called_with)}")
    if it.redeemed_at:
        facts.append("the other system asked the gate first")
    if it.closed_at:
        facts.append("can no longer land")
    return ", ".join(facts)


def effect(it: Mapping[str, Any]) -> list[Span]:
    """A change that the source shows: its values, and in brackets what else is known of it."""
    about = pairs(
        {name: each for name, each in it.items() if name != "values" and each is not None}
    )
    return pairs(it.get("values", {})) + ([words(" ("), *about, words(")")] if about else [])
