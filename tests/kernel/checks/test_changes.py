import pytest

from sayso.kernel.checks import changes
from sayso.kernel.checks.changes import FieldChange
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import FOREVER
from sayso.kernel.model.review import Requirement
from tests.kernel.support import NOW, stored

NEED = Requirement("review_required", "", {"finance": 1}, 60)


@pytest.mark.parametrize(
    ("op", "span"),
    [
        (stored(State.UNKNOWN, claimed_at=5), (5, FOREVER)),
        (stored(State.SUCCEEDED, standing="applied", claimed_at=5), (5, NOW - 10)),
        (stored(State.RESOLVED, standing="lapsed", claimed_at=5), (5, NOW - 10)),
        (stored(State.REFUSED, standing="applied"), (NOW - 10, NOW - 10)),
        (stored(State.FAILED, claimed_at=5), None),
        (stored(State.PENDING, standing="open"), None),
    ],
)
def test_which_writes_count_as_a_change(op, span):
    assert changes.span_of(op) == span


@pytest.mark.parametrize(
    ("op", "by", "began_at", "code"),
    [
        (stored(requirement=NEED), "op_1", NOW - 5, "field_changed"),
        (stored(requirement=NEED), "op_1", NOW - 20, None),
        (stored(requirement=NEED), None, NOW - 5, None),
        (stored(), "op_1", NOW - 5, None),
    ],
)
def test_reviewers_hear_once_of_a_change_since_the_proposal(op, by, began_at, code):
    changed = [FieldChange("payee.account", by, began_at, NOW)]
    concern = changes.with_news(op, None, changed, NOW)
    assert (concern and concern.code) == code
    assert changes.with_news(op, concern, changed, NOW + 1) == concern
