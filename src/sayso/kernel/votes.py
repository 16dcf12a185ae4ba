"""The approvals that count for an operation now, and what it still waits for."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sayso.kernel.operations import Concern, Operation
from sayso.kernel.principals import Principal
from sayso.kernel.review import Approval, Requesters, Requirement, describe, open_seats
from sayso.values.reasons import Reason, reason


class Votes(NamedTuple):
    approvals: Sequence[Approval]
    people: Mapping[str, Principal]  # the approvers and the requesters, with their present roles
    requesters: Requesters

    def live(self, need: Requirement, now: float) -> list[Principal]:
        return [self.people[each.approver] for each in self.approvals if each.is_live(need, now)]

    def missing(self, need: Requirement, now: float) -> list[str]:
        """The role of each seat that is still open."""
        return open_seats(need.seats, self.live(need, now), self.requesters)

    def is_eligible(self, name: str, need: Requirement) -> bool:
        return any(self.requesters.may_fill(self.people[name], role) for role in need.seats)

    def seat_for(self, person: Principal, need: Requirement, now: float) -> str | None:
        """The role in which this person's approval would count. None if it would add nothing."""
        missing = self.missing(need, now)
        left = open_seats(need.seats, [*self.live(need, now), person], self.requesters)
        roles = (r for r in (*missing, *need.seats) if self.requesters.may_fill(person, r))
        return next(roles) if len(left) < len(missing) else None


def count(
    op: Operation,
    concern: Concern | None,
    approvals: Sequence[Approval],
    people: Mapping[str, Principal],
) -> Votes:
    """An approval is for one digest, and says nothing of a concern that was raised after it."""
    since = concern.raised_at if concern else 0.0
    counted = [
        each
        for each in approvals
        if each.kind == "person" and each.digest == op.digest and each.given_at > since
        if each.approver in people
    ]
    # Whoever answers for the agent, or edited the call, is no second pair of eyes either.
    owners = [people[name].owner for name in (*op.agents, op.initiator) if name in people]
    others = frozenset(filter(None, (op.caller, *owners, *op.editors)))
    return Votes(counted, people, Requesters(op.tenant, op.initiator, others))


def still_waiting(need: Requirement, op: Operation, votes: Votes, now: float) -> Reason | None:
    """None once every seat is filled. Otherwise it also says why an earlier yes is not enough."""
    missing = votes.missing(need, now)
    if not missing:
        return None
    live = votes.live(need, now)
    everyone = [votes.people[approval.approver] for approval in votes.approvals]
    # Only the first look still has the old requirement, so later ones go by what was said then.
    was_met = op.requirement and not votes.missing(op.requirement, now)
    is_tightened = was_met or (op.reason and op.reason.code == "policy_tightened")
    code, cause = need.code, ""
    if len(open_seats(need.seats, everyone, votes.requesters)) < len(missing):
        code, cause = "approval_expired", "An approval expired before the write. "
    elif live and is_tightened:
        code, cause = "policy_tightened", "Policy asks for more than when this was approved. "
    elif not all(votes.is_eligible(person.name, need) for person in live):
        code, cause = "approver_ineligible", "An approver may no longer decide this. "
    message = f"{cause}{need.message} Approval is needed: {describe(missing)}."
    return reason(code, message, missing[0])
