import pytest

from sayso.kernel.planning import plans
from sayso.kernel.planning.plans import Plan


def plan_of(steps, on_failure="stop", **changes):
    """`steps` gives the progress of each, in order."""
    first = {kind: at for at, kind in reversed(list(enumerate(steps.split(), 1)))}
    return Plan("plan", "shop", "", on_failure, 0, 0, first=first, **changes)


@pytest.mark.parametrize(
    ("steps", "on_failure", "turn", "phase"),
    [
        ("waits waits", "stop", 1, "running"),
        ("waits asks", "stop", None, "pending"),
        ("sending waits", "continue", None, "running"),
        ("settling waits", "stop", 2, "running"),
        ("made held waits", "stop", 2, "held"),
        ("left_out waits", "stop", 2, "running"),
        ("failed waits", "stop", None, "running"),
        ("waits stopped", "stop", None, "running"),
        ("failed waits", "continue", 2, "running"),
        ("doubt waits", "continue", None, "held"),
        ("record_in_doubt waits", "stop", None, "held"),
        ("record_in_doubt waits", "continue", 2, "running"),
        ("made settling", "stop", None, "running"),
        ("made failed", "stop", None, "ended"),
    ],
)
def test_whose_turn_it_is_and_how_the_plan_stands(steps, on_failure, turn, phase):
    plan = plan_of(steps, on_failure)
    assert (plans.turn(plan), plans.phase_of(plan)) == (turn, phase)


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        (plan_of("made failed stopped", "undo"), True),
        (plan_of("made failed", "stop"), False),
        (plan_of("made stopped", "undo"), False),
        (plan_of("failed stopped", "undo"), False),
        (plan_of("made doubt failed", "undo"), False),
        (plan_of("made failed waits", "undo"), False),
        (plan_of("made failed", "undo", phase="ended"), False),
        (plan_of("made failed", "undo", is_undoing=True), False),
    ],
)
def test_only_a_failure_has_it_undo_and_only_once_nothing_moves(plan, expected):
    assert plans.must_undo(plan) == expected
