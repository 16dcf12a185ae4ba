import pytest

from sayso.kernel.checks import grants
from sayso.kernel.lifecycle import State
from sayso.kernel.model.runs import Grant
from tests.kernel.support import NOW, stored, yes

GRANT = Grant(
    *("grant", "run", "refund", "b1", {}, {}, {}, "USD"),
    uses=1,
    used=0,
    maker_kind="person",
    maker="fay",
    created_at=NOW - 5,
    expires_at=NOW + 100,
)


@pytest.mark.parametrize(
    ("state", "approval", "expected"),
    [
        (State.PENDING, yes("fay"), "waits"),
        (State.PENDING, yes("fay", expires_at=NOW), "fallen"),
        (State.PENDING, yes("fay", given_at=NOW - 1), "fallen"),
        (State.UNKNOWN, yes("fay", spent=True), "waits"),
        (State.SUCCEEDED, yes("fay", spent=True), "stands"),
        (State.SUCCEEDED, yes("fay"), "fallen"),
        (State.SUCCEEDED, yes("olga", spent=True), "fallen"),
        (State.FAILED, yes("fay", spent=True), "fallen"),
    ],
)
def test_a_grant_counts_once_the_approval_that_came_with_it_had_its_effect(
    state, approval, expected
):
    assert grants.footing(GRANT, stored(state), [approval], NOW) == expected
