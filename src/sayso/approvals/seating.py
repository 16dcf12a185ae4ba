"""The seat from which a person decides, or else why they have none."""

from sayso.kernel.checks.votes import Seat, Votes
from sayso.kernel.model.principals import Principal
from sayso.kernel.model.review import Requirement, Seats, describe
from sayso.values import durations
from sayso.values.documents import Document
from sayso.values.errors import Conflict, Forbidden
from sayso.values.reasons import INITIATOR


def to_approve(person: Principal, need: Requirement, votes: Votes, now: float) -> Seat:
    if seat := votes.seat_for(person, need, now):
        return seat
    theirs, tally = to_reject(person, need, votes, now), votes.tally(need, now)
    present = [seat for seat, _ in votes.capacities(person, need, tally.stage, now)]
    if not tally.missing:
        # It has enough approvals already, as when someone has got a lost role back. Keep this one
        # as well, because its giver will be told that it counts.
        return present[0] if present else theirs
    names = {person.name, *(seat.cover.reviewer.name for seat in present if seat.cover)}
    given = [each for each in tally.counted if each.names & names]
    if theirs.stage > tally.stage and not given:
        message = f"It is not your turn yet. It first needs approval: {describe(tally.asked)}."
        raise Conflict(message, code="not_your_turn")
    why = "Your approval is already counted, or its seat is taken."
    others = [votes.people[each.approver] for each in tally.counted if each.approver != person.name]
    for other in others:
        if (person.inviters | {person.name}) & (other.inviters | {other.name}):
            why = f"{other.name} has approved it. {_as_one(person if person.inviters else other)}"
    if given and given[0].approver != person.name:
        why = f"{given[0].approver} has approved it, and a reviewer and their deputy count as one."
    elif given and given[0].stage < tally.stage and present:
        why = "You approved it at an earlier stage, and nobody decides two."
    raise Conflict(f"{why} It waits for {tally.describe()}.", code="already_approved")


def to_reject(person: Principal, need: Requirement, votes: Votes, now: float) -> Seat:
    """A no need not wait for its turn."""
    if seat := votes.any_seat(person, need, now):
        return seat
    roles = {*need.seats, *(each.to for each in need.escalations)}
    covered = [it.reviewer for it in person.covers if any(map(it.reviewer.holds, roles))]
    asking = {votes.requesters.initiator, *votes.requesters.others}
    if covered or person.roles & roles:
        if person.name != votes.requesters.initiator:
            _check_not_invited(person, votes)
        if person.name in asking:
            raise _own_request()
    if absent := [each.name for each in covered if each.name in asking]:
        message = f"{absent[0]} had a hand in asking for this, so their deputy cannot decide it."
        raise Forbidden(message, code="own_request")
    turn = votes.tally(need, now).stage
    for each in need.escalations:
        if any(it.holds(each.to) for it in (person, *covered)):
            if each.stage < turn:
                message = f"The stage that could come to {each.to} has been approved."
                raise Conflict(message, code="already_approved")
            wait = durations.describe(each.after_seconds)
            message = f"It comes to {each.to} only once it has waited {wait} for {each.role}."
            raise Conflict(f"It is not your turn yet. {message}", code="not_your_turn")
    raise _not_a_reviewer(need.seats)


def _check_not_invited(person: Principal, votes: Votes) -> None:
    asking = {votes.requesters.initiator, *votes.requesters.others}
    invited = [
        it for it in votes.people.values() if it.name in asking and person.name in it.inviters
    ]
    if person.inviters & asking:
        invited.append(person)
    if invited:
        raise Forbidden(f"Someone else must decide this. {_as_one(invited[0])}", code="own_request")


def _as_one(invited: Principal) -> str:
    inviters = " and ".join(sorted(invited.inviters))
    return (
        f"{inviters} invited {invited.name}, so they count as one person until someone else has"
        f" confirmed that account. An administrator can ask for that on the page of {invited.name}."
    )


def check_own_right(person: Principal, seats: Seats, votes: Votes) -> None:
    """For what neither a deputy nor an escalation may do, such as an edit."""
    if not any(votes.requesters.may_fill(person, role) for role in seats):
        raise _own_request() if person.roles & set(seats) else _not_a_reviewer(seats)


def on_record(seat: Seat, need: Requirement) -> Document:
    """What the audit log says of a decision, beyond who made it."""
    detail: Document = {"stage": seat.stage} if len(need.order) > 1 else {}
    if seat.cover:
        detail |= {"on_behalf_of": seat.cover.reviewer.name, "appointment": seat.cover.appointment}
    if seat.escalated:
        detail["escalated"] = True
    return detail


def _own_request() -> Forbidden:
    message = "You had a hand in asking for this, so someone else must decide it."
    return Forbidden(message, code="own_request")


def _not_a_reviewer(seats: Seats) -> Forbidden:
    who = " or ".join(
        "the person it is for" if r == INITIATOR else f"someone in {r}" for r in seats
    )
    return Forbidden(f"Only {who} may decide this.", code="not_a_reviewer")
