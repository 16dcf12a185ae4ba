"""May the gate make this change to itself now? No rule, grant or halt has a say in that."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from sayso.kernel.authorize import Decision
from sayso.kernel.checks import votes
from sayso.kernel.checks.votes import Votes
from sayso.kernel.lifecycle import State, Stop
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.review import Requirement, Seats
from sayso.values.reasons import INITIATOR, reason

_APPROVAL_SECONDS = 86_400


class Deciders(NamedTuple):
    seats: Seats
    why: str  # what its reviewers are told
    barred: frozenset[str] = frozenset()  # who else may not approve it, besides the asker
    is_stuck: bool = False  # nobody can fill the seats as things are
    signed: bool = False  # those seats count only signed approvals
    then: Seats | None = None  # a second stage
    may_overlap: bool = False  # someone who holds several of these roles answers for them all


def authorize_change(
    op: Operation, deciders: Deciders | None, obstacle: str | None, counted: Votes, now: float
) -> Decision:
    """Only if it can still be made as it was shown, and enough live approvals say yes."""
    need = op.requirement  # what was once put to people stays with people
    if deciders:
        need = Requirement("review_required", deciders.why, deciders.seats, _APPROVAL_SECONDS)
        stages = [each for each in (deciders.seats, deciders.then) if each]
        seats = dict(sum(map(Counter, stages), Counter[str]()))
        need = replace(need, seats=seats, stages=stages, signed=[1] if deciders.signed else [])
        if deciders.may_overlap:
            need = _without_covered_seats(need, counted, now)
        need = counted.with_turn(need, now)
    if need and op.concern and op.concern.message not in need.message:
        need = replace(need, code=op.concern.code, message=f"{op.concern.message} {need.message}")
    stop = None
    if obstacle:
        stop = Stop(State.REFUSED, reason("record_changed", obstacle, INITIATOR))
    elif need and (waiting := votes.still_waiting(need, op, counted, now)):
        stop = Stop(State.PENDING, waiting)
    return Decision(stop, counted, op.concern, need)


def _without_covered_seats(need: Requirement, counted: Votes, now: float) -> Requirement:
    """Drop each open seat whose role is also held by someone whose approval counts."""
    tally = counted.tally(need, now)
    approvers = [counted.people[each.approver] for each in tally.counted]
    may_fill = counted.requesters.may_fill
    covered = [role for role in tally.asked if any(may_fill(it, role) for it in approvers)]
    seats = {role: count for role, count in need.seats.items() if role not in covered}
    return replace(need, seats=seats, stages=[seats])
