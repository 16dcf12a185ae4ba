from dataclasses import replace

import pytest

from sayso.kernel import reproposals
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Reading
from sayso.kernel.model.steps import Step
from tests.kernel.support import NOW, RECORD, TOOL, stored, yes

UNREAD = stored(proposal=replace(stored().proposal, snapshot=None))


@pytest.mark.parametrize(("build", "is_new"), [("b1", False), ("b2", True)])
def test_a_new_build(build, is_new):
    assert reproposals.has_new_build(stored(), replace(TOOL, build=build)) == is_new


@pytest.mark.parametrize(
    ("op", "record", "is_new"),
    [
        (stored(), RECORD, False),
        (stored(), None, False),
        (stored(), replace(RECORD, version=2), True),
        (stored(), replace(RECORD, fields={"account": "b", "notes": ""}), True),
        (stored(), replace(RECORD, fields={"account": "a", "notes": "An outsider's"}), False),
        (UNREAD, RECORD, True),
    ],
)
def test_what_counts_as_a_new_record(op, record, is_new):
    assert reproposals.has_new_record(op, Reading(NOW, record)) == is_new


@pytest.mark.parametrize(
    ("op", "approvals", "follows"),
    [
        (stored(), [], True),
        (stored(State.HELD), [], True),
        (stored(State.PENDING), [], False),
        (stored(), [yes("fay")], False),
        (stored(step=Step("plan", 2), undoes="op_1"), [], False),
    ],
)
def test_only_what_nobody_was_shown_follows_its_record(op, approvals, follows):
    assert reproposals.may_follow_its_record(op, approvals) == follows
