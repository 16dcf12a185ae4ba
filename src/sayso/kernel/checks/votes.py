"""The approvals that count for an operation now, and what it still waits for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Concern, Operation
from sayso.kernel.model.principals import Cover, Principal
from sayso.kernel.model.review import Approval, Requesters, Requirement, describe, open_seats
from sayso.values.passkeys import CHALLENGE_SECONDS
from sayso.values.reasons import Reason, reason


class Seat(NamedTuple):
    """How a person's approval would count."""

    role: str
    stage: int
    cover: Cover | None  # if they decide as a deputy
    escalated: bool


class Tally(NamedTuple):
    counted: list[Approval]
    stage: int  # whose turn it is. The last one, once every seat is filled.
    asked: list[str]  # the role of each seat that is open in that stage
    later: list[list[str]]  # the same for each stage after it
    names: set[str]  # who has been counted, and so cannot fill another seat

    @property
    def missing(self) -> list[str]:
        return [role for roles in (self.asked, *self.later) for role in roles]

    def describe(self) -> str:
        return ", then ".join(describe(roles) for roles in (self.asked, *self.later))


class Votes(NamedTuple):
    approvals: Sequence[Approval]  # in the order in which they were given
    people: Mapping[str, Principal]  # the approvers and the requesters, with their present roles
    requesters: Requesters
    asked_since: Mapping[int, float] = {}  # for the stage that a pending operation waits for

    def live(self, need: Requirement, now: float) -> list[Approval]:
        return [each for each in self.approvals if each.is_live(need, now)]

    def tally(self, need: Requirement, now: float) -> Tally:
        return self.tally_of(self.live(need, now), need)

    def tally_of(self, approvals: Sequence[Approval], need: Requirement) -> Tally:
        """Go through the approvals in order. Each counts only if its stage had the turn by then.

        So when a stage loses an approval, the later stages, which relied on it, are asked again.
        """
        order = need.order
        stage, *later = order
        counted: list[Approval] = []
        seated: list[Principal] = []
        used: set[str] = set()
        for each in approvals:
            voter = self.voter(each, need) if each.stage == stage else None
            if voter and used.isdisjoint(each.names | voter.inviters):
                counted.append(each)
                seated.append(voter)
                used |= each.names | voter.inviters
                if later and not open_seats(order[stage], seated, self.requesters):
                    stage, seated = later.pop(0), []
        asked = open_seats(order[stage], seated, self.requesters)
        to_come = [open_seats(order[number], [], self.requesters) for number in later]
        return Tally(counted, stage, asked, to_come, used)

    def missing(self, need: Requirement, now: float) -> list[str]:
        """The role of each seat that is still open, in the order of the stages."""
        return self.tally(need, now).missing

    def with_turn(self, need: Requirement, now: float) -> Requirement:
        return replace(need, turn=self.tally(need, now).stage)

    def voter(self, approval: Approval, need: Requirement) -> Principal | None:
        """In whose name and with which roles it counts now. None if it can fill no seat.

        A deputy's approval outlasts their period, since they were in office when they gave it.
        It does not outlast a revocation, or the role of the reviewer whom they stood in for.
        """
        if approval.stage in need.signed and not approval.is_signed:
            return None
        person = self.people[approval.approver]
        if approval.on_behalf_of:
            reviewer = self.people[approval.on_behalf_of]
            if approval.is_disowned or not self.requesters.may_stand_in(person, reviewer):
                return None
            person = reviewer
        if approval.stage < max(need.order):
            # A role from a sign-in lapses within hours, and the later stages may take longer.
            person = replace(person, roles=person.roles | person.lapsed_roles)
        if approval.escalated:
            person = _with_escalated_roles(person, need, approval.stage)
        seats = need.order.get(approval.stage, {})
        return person if any(self.requesters.may_fill(person, role) for role in seats) else None

    def escalates_at(self, need: Requirement, stage: int) -> float | None:
        """None unless this stage is being asked, and policy escalates it."""
        escalations, since = need.escalations_of(stage), self.asked_since.get(stage)
        return since + escalations[0].after_seconds if escalations and since is not None else None

    def capacities(
        self, person: Principal, need: Requirement, stage: int, now: float
    ) -> Iterator[tuple[Seat, Principal]]:
        """Each seat of this stage that they could fill were it open, and as whom.

        Their own right comes first, which leaves the reviewer whom they cover free to decide too.
        """
        covers = [it for it in person.covers if self.requesters.may_stand_in(person, it.reviewer)]
        due_at = self.escalates_at(need, stage)
        for escalated in (False, True) if due_at is not None and now >= due_at else (False,):
            for cover in (None, *covers):
                voter = cover.reviewer if cover else person
                voter = _with_escalated_roles(voter, need, stage) if escalated else voter
                for role in need.order[stage]:
                    if self.requesters.may_fill(voter, role):
                        yield Seat(role, stage, cover, escalated), voter

    def any_seat(self, person: Principal, need: Requirement, now: float) -> Seat | None:
        """A seat of theirs in any stage, open or not. That is enough to reject."""
        found = (it for stage in need.order for it, _ in self.capacities(person, need, stage, now))
        return next(found, None)

    def seat_for(self, person: Principal, need: Requirement, now: float) -> Seat | None:
        """How this person's approval would count now. None if it would add nothing."""
        tally = self.tally(need, now)
        present = (self.voter(each, need) for each in tally.counted if each.stage == tally.stage)
        seated, seats, used = list(filter(None, present)), need.order[tally.stage], tally.names
        useful = [
            seat
            for seat, voter in self.capacities(person, need, tally.stage, now)
            if used.isdisjoint((person.name, voter.name, *voter.inviters))
            if len(open_seats(seats, [*seated, voter], self.requesters)) < len(tally.asked)
        ]
        # A seat that is taken is of use too, if its holder can move over to an open one.
        return min(useful, key=lambda seat: seat.role not in tally.asked, default=None)


def _with_escalated_roles(person: Principal, need: Requirement, stage: int) -> Principal:
    gained = {each.role for each in need.escalations_of(stage) if each.to in person.roles}
    return replace(person, roles=person.roles | gained)


def count(
    op: Operation,
    concern: Concern | None,
    approvals: Sequence[Approval],
    people: Mapping[str, Principal],
) -> Votes:
    """An approval is for one digest, and says nothing of a concern that was raised after it."""
    since = concern.raised_at if concern else 0.0
    counted = [
        replace(each, is_signed=_is_signed(each, op, since)) if each.signature else each
        for each in approvals
        if each.kind == "person" and each.digest == op.digest and each.given_at > since
        if each.names <= people.keys()
    ]
    # Whoever answers for the agent, or edited the call, is no second pair of eyes either.
    owners = [people[name].owner for name in (*op.agents, op.initiator) if name in people]
    others = frozenset(filter(None, (op.caller, *owners, *op.editors, *op.barred)))
    # Nor is someone who invited one of them, and may have taken up that invitation themselves.
    others = others.union(*(people[it].inviters for it in (op.initiator, *others) if it in people))
    need = op.requirement if op.state is State.PENDING else None
    asked_since = {need.turn: op.changed_at} if need else {}
    # A deputy stands in for reviews, and never for the power to hand out authority.
    requesters = Requesters(op.tenant, op.initiator, others, allows_deputies=not op.is_change)
    return Votes(counted, people, requesters, asked_since)


def _is_signed(approval: Approval, op: Operation, since: float) -> bool:
    """Anyone who can write to the database can add a row, but not this signature."""
    signature, key = approval.signature, approval.passkey
    if not (signature and key and op.content):
        return False
    # The time is signed too, so a new date on the row brings no old signature back.
    asked_at = signature.statement.issued_at
    if asked_at <= max(since, approval.last_withdrawal):
        return False
    if approval.given_at > asked_at + CHALLENGE_SECONDS:
        return False
    is_for_it = signature.is_for(op.id, op.tool, op.digest)
    is_for_it |= op.step is not None and signature.is_for_undo(op.undoes, op.tool, op.content)
    return is_for_it and signature.is_by(key, op.tenant, approval.approver)


def still_waiting(need: Requirement, op: Operation, votes: Votes, now: float) -> Reason | None:
    """None once every seat is filled. Otherwise it also says why an earlier yes is not enough."""
    tally = votes.tally(need, now)
    if not tally.missing:
        return None
    live = votes.live(need, now)
    with_expired = [it for it in votes.approvals if it in live or it.stage == tally.stage]
    # The old requirement is replaced once this has been noticed, so then the reason remembers it.
    was_met = op.requirement and not votes.missing(op.requirement, now)
    is_tightened = was_met or (op.reason and op.reason.code == "policy_tightened")
    code, cause = need.code, ""
    if len(votes.tally_of(with_expired, need).missing) < len(tally.missing):
        code, cause = "approval_expired", "An approval expired before the change was made. "
    elif live and is_tightened:
        code, cause = "policy_tightened", "The rules ask for more than when this was approved. "
    elif any(
        it.stage == tally.stage and it.stage in need.signed and not it.is_signed for it in live
    ):
        code = "approver_ineligible"
        cause = "An approval has no valid signature, or its passkey was removed. "
    elif not all(votes.voter(each, need) for each in live if each.stage == tally.stage):
        code, cause = "approver_ineligible", "An approver may no longer decide this. "
    message = f"{cause}{need.message} Approval is needed: {tally.describe()}."
    if tally.stage in need.signed:
        message += " It must be signed with a passkey, in the inbox."
    return reason(code, message, tally.asked[0])
