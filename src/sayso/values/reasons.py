"""Why an operation stands where it does, who must act, and what they do next."""

from dataclasses import dataclass, field
from operator import not_
from typing import NamedTuple

from sayso.values.text import faults

CALLER = "caller"
INITIATOR = "initiator"
ADMIN = "admin"
INVESTIGATOR = "investigator"
DEPLOYER = "deployer"


@dataclass(frozen=True, slots=True)
class Reason:
    """`responsible` is a role, `caller` or `initiator`. `retry`: whether calling again can help."""

    code: str
    message: str
    responsible: str
    next_step: str
    retry: bool
    # For engineers: an exception's type and place. A reply has it only where there is one.
    technical: str | None = field(default=None, metadata={"exclude_if": not_})
    # The message with the record's values, which the caller may not see. No reply carries it.
    for_staff: str | None = field(default=None, repr=False, metadata={"exclude": True})


class Advice(NamedTuple):
    meaning: str
    next_step: str
    retry: bool = False


_REVIEW = "{Who} approves or rejects it; the gate then acts by itself."
_ACCESS = "{Who} decides whether to grant access."
_INVESTIGATE = "{Who} looks in the other system and records a finding."

ADVICE = {
    # It waits for people.
    "review_required": Advice("The rules ask for a person.", _REVIEW),
    "limit_reached": Advice("It would go over a limit.", _REVIEW),
    "possible_duplicate": Advice(
        "Another request, or the other system, has the same effect or nearly so.", _REVIEW
    ),
    "repeat": Advice("The agent asks to repeat an earlier change.", _REVIEW),
    "possibly_done": Advice("It may have been done by hand, after a hold or a finding.", _REVIEW),
    "restored": Advice("The gate was restored, and may have forgotten making it.", _REVIEW),
    "token_revoked": Advice("The token that proposed it has been revoked.", _REVIEW),
    "field_changed": Advice("A field that a rule asks about was changed meanwhile.", _REVIEW),
    "change_unclear": Advice("Its record has changed, perhaps not only by its own plan.", _REVIEW),
    "approval_expired": Advice("An approval ran out before the change.", _REVIEW),
    "approver_ineligible": Advice("An approver lost the role or was disabled.", _REVIEW),
    "policy_tightened": Advice("The rules now ask for more than was given.", _REVIEW),
    # It is held, or in line.
    "halted": Advice("A halt covers it.", "{Who} lifts the halt."),
    "build_not_accepted": Advice(
        "This version of the action has not been accepted yet.", "{Who} accepts the version."
    ),
    "source_unavailable": Advice(
        "The other system could not be read.", "{Who} checks the other system."
    ),
    "target_in_doubt": Advice(
        "An earlier change to the same record is in doubt.",
        "{Who} settles the earlier request.",
    ),
    "window_closed": Advice(
        "It is outside the hours in which it may be sent.",
        "Nobody needs to act: the gate sends it when the window opens.",
    ),
    "target_busy": Advice(
        "Another change to the same record is being made.", "Wait; it goes next."
    ),
    "in_line": Advice(
        "Other steps of its plan come first.", "Wait; the gate sends it in its turn."
    ),
    # It was never sent.
    "plan_refused": Advice(
        "Another step was refused, so its plan did not begin.",
        "{Who} proposes the plan again without that step.",
        retry=True,
    ),
    "plan_stopped": Advice(
        "Another step was not made, so its plan stopped.",
        "{Who} proposes it again if it is still needed.",
        retry=True,
    ),
    "not_permitted": Advice(
        "The agent or the person it acts for lacks the permission, or there is no such record."
        " Those who may use every record are told which.",
        _ACCESS,
    ),
    "out_of_scope": Advice(
        "The action is outside the task's scope.", "{Who} starts other work if it is needed."
    ),
    "access_revoked": Advice("A permission was lost after the request was made.", _ACCESS),
    "policy_denied": Advice(
        "A rule forbids it.", "Do not work round the rule. {Who} can change the rules."
    ),
    "policy_error": Advice("A rule could not be evaluated.", "{Who} repairs the rules."),
    "cannot_verify": Advice(
        "Nobody may check the result, or the action has no way to.",
        "{Who} gives the action a `readback` that the agent or a verifier may use.",
    ),
    "record_changed": Advice(
        "The record changed after it was read or approved.",
        "{Who} checks the record again, and proposes afresh if the change is still needed.",
    ),
    "proposal_altered": Advice(
        "The request was altered in the gate's database.",
        "{Who} finds out who changed the gate's database.",
    ),
    "tool_changed": Advice(
        "The action, as it is now, cannot take the request's details.",
        "{Who} proposes it again.",
        retry=True,
    ),
    "rejected": Advice(
        "A person rejected this change.",
        "Tell the person who asked. To ask again, name the rejected request in repeat_of.",
    ),
    "superseded": Advice(
        "A person edited it into another request.", "Follow the request that replaces it."
    ),
    "request_expired": Advice(
        "It waited too long.", "{Who} proposes it again if it is still needed.", retry=True
    ),
    "cancelled": Advice(
        "It was withdrawn.", "{Who} proposes it again if it is still needed.", retry=True
    ),
    "done_by_hand": Advice(
        "A person took the manual alternative.", "{Who} finishes it by hand; the gate is out."
    ),
    # It was claimed.
    "declined": Advice(
        "The other system declined it.", "{Who} reads why, and changes the request."
    ),
    "not_applied": Advice(
        "It did not land, and no longer can.", "{Who} may propose it again.", retry=True
    ),
    "outcome_unknown": Advice(
        "It may have been applied.", "Do not repeat it. The gate keeps reading. " + _INVESTIGATE
    ),
    "effect_pending": Advice(
        "The other system has taken it and not finished.",
        "Do not repeat it. Nobody needs to act: the gate keeps reading.",
    ),
    "effect_missing": Advice("The other system said yes, and shows nothing.", _INVESTIGATE),
    "effect_differs": Advice("The other system shows something else than was sent.", _INVESTIGATE),
    "effect_reopened": Advice(
        "The other system showed it as applied, and now as not finished.",
        "Do not repeat it. {Who} looks in the other system, which may be waiting for something.",
    ),
    "not_redeemed": Advice("The other system applied it without asking the gate.", _INVESTIGATE),
    "no_readback": Advice("The action has no way to check its result.", _INVESTIGATE),
    "undone": Advice("A plan's step was made, and then undone on request.", "Nobody needs to act."),
    "finding": Advice("A person recorded what happened.", "Go by the finding."),
}


def reason(
    code: str,
    message: str,
    responsible: str,
    *,
    next_step: str | None = None,
    retry: bool | None = None,
    for_staff: str | None = None,
) -> Reason:
    advice = ADVICE[code]
    step = (next_step or advice.next_step).replace("{Who}", who(responsible))
    plain, technical = faults.apart(message)
    can_help = advice.retry if retry is None else retry
    return Reason(code, plain, responsible, step, can_help, technical, for_staff)


def who(responsible: str) -> str:
    named = {CALLER: "The agent", INITIATOR: "The person who asked"}
    return named.get(responsible, f"Someone with the role {responsible}")
