import pytest

from sayso.kernel import findings
from sayso.kernel.evidence import Comparison, Effect, Expected

SAME = Effect({"amount": "40.00"})


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (Comparison("absent"), False),
        (Comparison("present", "", [SAME]), True),
        (Comparison("differs", "", [SAME, SAME]), True),
        (Comparison("differs", "", [Effect({"amount": "7.00"})]), False),
        (Comparison("reversed", "", [Effect(SAME.values, status="failed")]), False),
        (Comparison("present", "", [SAME], "respelt"), False),
    ],
)
def test_what_contradicts_a_finding_of_not_applied(shown, expected):
    assert findings.is_contradicted(shown, Expected(SAME.values, None)) == expected


@pytest.mark.parametrize(
    ("applied", "next_by", "standing", "may_retry"),
    [
        (True, None, "applied", False),
        (False, "person", "applied", False),
        (False, "agent", None, True),
        (False, None, "lapsed", True),
    ],
)
def test_only_a_change_that_is_left_to_the_agent_is_forgotten(
    applied, next_by, standing, may_retry
):
    found, why = findings.outcome(applied, next_by, "Looked.", "payments", "By hand.")
    assert (found, why.retry) == (standing, may_retry)
