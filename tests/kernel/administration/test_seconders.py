import pytest

from sayso.kernel.administration.seconders import Asking, choose
from sayso.kernel.model.principals import Principal

ANN = frozenset({"shop/ann"})
GIVING_GUS_FINANCE = Asking(ANN | {"shop/gus"}, ANN, ["finance"])


def person(name, role, **more):
    return Principal("shop", name, "person", frozenset({role}), **more)


ADMIN, HOLDER = person("bob", "admin"), person("fay", "finance")
MADE_BY_ANN = person("pat", "admin", sponsors=ANN)


@pytest.mark.parametrize(
    ("others", "removed", "expected"),
    [
        ([ADMIN, HOLDER], [], "admin"),
        ([HOLDER], [], "finance"),
        ([MADE_BY_ANN, HOLDER], [], "finance"),
        ([MADE_BY_ANN], [], "admin"),
        ([MADE_BY_ANN], [ADMIN], "stuck"),
        ([], [HOLDER], "stuck"),
        ([person("gus", "admin")], [], None),
        ([], [], None),
    ],
)
def test_who_is_the_second_person(others, removed, expected):
    found = choose(GIVING_GUS_FINANCE, [person("ann", "admin"), *others], removed)
    assert (found and ("stuck" if found.is_stuck else " ".join(found.seats))) == expected
