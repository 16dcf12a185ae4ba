from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from sayso.kernel.model.principals import Principal
from sayso.kernel.model.review import Demand, Requesters, Requirement, open_seats

REQUESTERS = Requesters("home", "ivy", frozenset({"olga"}))

people = st.lists(
    st.builds(
        Principal,
        tenant=st.sampled_from(["home"] * 5 + ["other"]),
        name=st.sampled_from(["ivy", "olga", "a", "b", "c", "d"]),
        kind=st.sampled_from(["person"] * 6 + ["agent", "service"]),
        roles=st.frozensets(st.sampled_from(["finance", "legal", "admin"]), min_size=1),
        disabled=st.sampled_from([False] * 5 + [True]),
    ),
    min_size=2,
    unique_by=lambda person: person.name,
)
seats = st.fixed_dictionaries(
    {"finance": st.integers(1, 2)}, optional={"legal": st.just(1), "initiator": st.just(1)}
)


def fits(person, role):
    if not person or (person.tenant, person.kind, person.disabled) != ("home", "person", False):
        return False
    if person.name == "ivy":
        return role == "initiator"
    return person.name != "olga" and role in person.roles


@given(seats, people)
def test_as_many_seats_are_filled_as_by_trying_every_seating(seats, people):
    roles = [role for role, count in seats.items() for _ in range(count)]
    seatings = permutations(people + [None] * (len(roles) - len(people)), len(roles))
    best = max(sum(map(fits, seating, roles)) for seating in seatings)
    assert len(open_seats(seats, people * 2, REQUESTERS)) == len(roles) - best


def test_someone_with_two_roles_fills_one_seat_and_moves_over():
    both = Principal("home", "a", "person", frozenset({"finance", "legal"}))
    one = Principal("home", "b", "person", frozenset({"finance"}))
    needed = {"finance": 1, "legal": 1}
    assert len(open_seats(needed, [both], REQUESTERS)) == 1
    assert open_seats(needed, [both, one], REQUESTERS) == []


def test_several_demands_are_read_as_the_strictest():
    terms = [("finance", 2, 600), ("finance", 1, 60), ("legal", 1, 3600)]
    need = Requirement.of([Demand("review_required", "Why.", *each) for each in terms])
    assert (need.seats, need.valid_seconds) == ({"finance": 2, "legal": 1}, 60)
