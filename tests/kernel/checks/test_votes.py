"""Approvals over time, against trying every seating. test_review.py has the seating by itself."""

from itertools import permutations

from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.kernel.checks.votes import Votes
from sayso.kernel.model.principals import Principal
from sayso.kernel.model.review import Approval, Demand, Requesters, Requirement

NAMES = ["ivy", "olga", "a", "b", "c"]  # the initiator, the agent's owner, and others
NOW = 10

standings = st.tuples(
    st.frozensets(st.sampled_from(["finance", "legal"])), st.sampled_from([False, False, True])
)
people = st.fixed_dictionaries(dict.fromkeys(NAMES, standings))
yeses = st.lists(
    st.tuples(st.sampled_from(NAMES), st.integers(4, NOW), st.integers(NOW - 1, NOW + 4)),
    max_size=8,
)
seats = st.dictionaries(
    st.sampled_from(["finance", "legal", "initiator"]), st.integers(1, 2), min_size=1, max_size=2
)


def most_seated(seats, people, names):
    def fits(name, role):
        if name is None or people[name][1]:
            return False
        if role == "initiator":
            return name == "ivy"
        return name not in ("ivy", "olga") and role in people[name][0]

    roles = [role for role, count in seats.items() for _ in range(count)]
    candidates = [*names, *[None] * (len(roles) - len(names))]
    return max(sum(map(fits, each, roles)) for each in permutations(candidates, len(roles)))


@settings(max_examples=300)
@given(seats, people, yeses, st.integers(1, 8), st.sampled_from(NAMES))
def test_votes_count_as_in_a_naive_model(seats, people, yeses, valid_seconds, newcomer):
    known = {n: Principal("t", n, "person", roles, None, off) for n, (roles, off) in people.items()}
    approvals = [Approval("person", n, None, "d", None, given, until) for n, given, until in yeses]
    votes = Votes(approvals, known, Requesters("t", "ivy", frozenset({"olga"})))
    need = Requirement("review_required", "Why.", seats, valid_seconds)
    live = {name for name, given, until in yeses if until > NOW and NOW - given < valid_seconds}
    seated = most_seated(seats, people, live)
    assert len(votes.missing(need, NOW)) == sum(seats.values()) - seated
    would_help = most_seated(seats, people, live | {newcomer}) > seated
    assert (votes.seat_for(known[newcomer], need, NOW) is not None) == would_help


@settings(max_examples=300)
@given(st.lists(st.tuples(*[st.sampled_from("abcd")] * 2, st.integers(1, 2)), max_size=5))
def test_no_order_of_approvals_lets_one_person_count_twice_or_a_stage_go_early(yeses):
    known = {n: Principal("t", n, "person", frozenset({"finance"})) for n in "abcd"}
    approvals = [
        Approval(
            *("person", by, None, "d", None, 9, 99),
            stage=stage,
            on_behalf_of=None if by == to else to,
        )
        for by, to, stage in yeses
    ]
    need = Requirement.of([Demand("review_required", "", "finance", 1, 9, stage=n) for n in (1, 2)])
    votes = Votes(approvals, known, Requesters("t", "ivy", frozenset()))
    first = next((n for n, each in enumerate(approvals) if each.stage == 1), len(approvals))
    seconds = [each for each in approvals[first:] if each.stage == 2]
    is_met = any(each.names.isdisjoint(approvals[first].names) for each in seconds)
    assert (not votes.missing(need, NOW)) == is_met
