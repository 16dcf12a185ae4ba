"""The stages of a review, as the API shows them."""

from datetime import UTC, datetime

from sayso.approvals import seating
from sayso.kernel.checks.votes import Votes
from sayso.kernel.model.principals import Principal
from sayso.kernel.model.review import Requirement, open_seats
from sayso.queries.views import shown
from sayso.values.errors import Conflict, Forbidden
from sayso.wire import replies


def of(need: Requirement, votes: Votes, now: float) -> list[replies.Stage]:
    tally, found = votes.tally(need, now), []
    for number, seats in need.order.items():
        roles, due_at = open_seats(seats, [], votes.requesters), votes.escalates_at(need, number)
        is_later = number > tally.stage
        left = roles if is_later else tally.asked if number == tally.stage else []
        stage = replies.Stage(
            seats=roles,
            open_seats=left,
            state="later" if is_later else "asked" if left else "approved",
            approvals=[shown(replies.Approval, it) for it in tally.counted if it.stage == number],
            escalates_to=sorted({each.to for each in need.escalations_of(number)}),
            escalates_at=datetime.fromtimestamp(due_at, UTC) if due_at else None,
        )
        found.append(stage)
    return found


def obstacle(
    reader: Principal, need: Requirement, votes: Votes, now: float
) -> replies.Obstacle | None:
    if reader.kind != "person":
        message = f"This is the token of the {reader.kind} {reader.name}, and only people decide."
        return replies.Obstacle(code=Forbidden.code, message=message)
    try:
        seating.to_approve(reader, need, votes, now)
    except (Forbidden, Conflict) as refusal:
        return replies.Obstacle(code=refusal.code, message=refusal.message)
    return None
