from dataclasses import replace

import pytest

from sayso.kernel import duplicates, replays
from sayso.kernel.checks import concerns
from sayso.kernel.evidence import Comparison, Effect
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Concern, Reading
from sayso.values.errors import Conflict
from tests.kernel.support import NOW, RECORD, TOOL, operation, stored, twin

SETTER = replace(TOOL, irreversible=False)
READ = Reading(NOW, RECORD)
OLD = {"changed_at": NOW - 100}


def answer(earlier, tool=TOOL, reading=READ):
    twins = duplicates.relevant([earlier], tool, reading, NOW)
    if duplicates.retried(twins):
        return "replayed"
    concern = concerns.before_the_claim(operation(), tool, reading, twins, NOW)
    return concern.code if concern else "new work"


@pytest.mark.parametrize(
    ("earlier", "tool", "reading", "expected"),
    [
        (twin("applied"), TOOL, READ, "replayed"),
        (twin("open", **OLD), TOOL, READ, "replayed"),
        (twin("rejected"), TOOL, READ, "replayed"),
        (twin("applied", is_same_call=False), TOOL, READ, "possible_duplicate"),
        (twin("applied", may_be_undone="it may be undone"), TOOL, READ, "possible_duplicate"),
        (twin("applied", **OLD), TOOL, READ, "possible_duplicate"),
        (twin("applied", **OLD), SETTER, READ, "new work"),
        (twin("applied"), SETTER, replace(READ, undone=True), "new work"),
        (twin("applied", changed_at=NOW), SETTER, replace(READ, undone=True), "replayed"),
        (
            twin("applied", state=State.RESOLVED),
            SETTER,
            replace(READ, undone=True),
            "possibly_done",
        ),
        (twin("applied"), replace(SETTER, is_fetch=True), READ, "new work"),
        (twin("lapsed"), TOOL, READ, "possibly_done"),
    ],
)
def test_what_a_second_call_gets(earlier, tool, reading, expected):
    assert answer(earlier, tool, reading) == expected


LATER = {"created_at": NOW - 8, "changed_at": NOW - 5}
PAID = twin("applied", claimed_at=NOW - 6, **LATER)
TAKEN_OVER = twin("applied", state=State.REFUSED, claimed_at=None, changed_at=NOW - 5)


@pytest.mark.parametrize(
    ("other", "told", "is_asked_again"),
    [
        (PAID, None, True),
        (replace(PAID, is_recent=False), None, True),
        (PAID, "Its record has changed.", True),
        (PAID, PAID.story, False),
        (PAID, replace(PAID, state=State.RUNNING).story, False),
        (twin("open", **LATER), None, False),
        (twin("applied"), None, False),
        (TAKEN_OVER, twin("open").story, True),
        (TAKEN_OVER, TAKEN_OVER.story, False),
        (replace(TAKEN_OVER, **OLD), None, False),
    ],
)
def test_reviewers_hear_once_of_what_a_copy_did_while_it_waited(other, told, is_asked_again):
    op = stored(concern=told and Concern("change_unclear", told, NOW - 1))
    assert bool(duplicates.concern(op, [other], True, NOW)) == is_asked_again


@pytest.mark.parametrize(
    ("call", "has_call_id", "expected"),
    [
        (operation(), False, True),
        (operation(client_key="mine"), False, False),
        (operation(client_key=" a model's"), True, True),
        (operation(supersedes="op_1"), False, False),
        (operation(undoes="op_1"), False, False),
    ],
)
def test_which_calls_may_be_taken_for_a_retry(call, has_call_id, expected):
    assert duplicates.may_be_a_retry(call, has_call_id) == expected


def test_a_key_answers_only_for_its_own_call():
    duplicates.check_key(operation(), stored(State.FAILED))
    with pytest.raises(Conflict, match="another call"):
        duplicates.check_key(operation(call_key="other"), stored())


@pytest.mark.parametrize(
    ("edited", "tool", "may_be_forgotten", "code"),
    [
        (stored(State.PENDING), TOOL, False, None),
        (stored(State.PENDING), TOOL, True, "possibly_done"),
        (stored(State.HELD), TOOL, False, None),
        (stored(State.HELD), replace(TOOL, has_record=False), False, "possibly_done"),
        (stored(concern=Concern("possibly_done", "", 0)), TOOL, False, "possibly_done"),
        (stored(concern=Concern("repeat", concerns.BY_HAND, 0)), TOOL, False, "possibly_done"),
        (stored(concern=concerns.with_restore(None, 0)), TOOL, False, "restored"),
    ],
)
def test_an_edit_keeps_the_doubts_about_what_it_replaces(edited, tool, may_be_forgotten, code):
    concern = concerns.after_an_edit(edited, tool, READ, may_be_forgotten, NOW)
    assert (concern and concern.code) == code


@pytest.mark.parametrize(
    ("tool", "record", "is_doubted"),
    [
        (TOOL, RECORD, False),
        (TOOL, replace(RECORD, version=2), True),
        (replace(TOOL, has_record=False), None, True),
        (replace(TOOL, has_record=False, shape="sets"), None, False),
    ],
)
def test_a_held_write_may_have_been_made_by_hand(tool, record, is_doubted):
    concern = concerns.before_the_claim(stored(State.HELD), tool, Reading(NOW, record), [], NOW)
    assert (concern is not None) == is_doubted


@pytest.mark.parametrize(
    ("tool", "reading", "was_followed", "stands"),
    [
        (TOOL, READ, True, True),
        (SETTER, READ, False, True),
        (SETTER, READ, True, False),
        (SETTER, Reading(NOW, failure="it timed out"), False, False),
        (SETTER, Reading(NOW, replace(RECORD, version=3)), False, False),
        (replace(SETTER, has_readback=False, is_repeatable=True), READ, False, False),
    ],
)
def test_an_earlier_answer_stands_until_something_speaks_against_it(
    tool, reading, was_followed, stands
):
    earlier = stored(State.SUCCEEDED, standing="applied")
    assert (replays.doubt(tool, earlier, reading, was_followed) is None) == stands


@pytest.mark.parametrize(
    ("tool", "shown", "could_be_voided", "stands"),
    [
        (TOOL, Comparison("absent"), False, True),
        (TOOL, Comparison("absent"), True, False),
        (TOOL, Comparison("unreadable"), False, True),
        (TOOL, Comparison("reversed"), False, False),
        (SETTER, Comparison("unreadable"), False, False),
        (SETTER, Comparison("present", "", [Effect({}, is_current=False)]), False, False),
    ],
)
def test_a_list_may_forget_a_payment_but_not_a_setting(tool, shown, could_be_voided, stands):
    assert (replays.doubt_from_source(tool, shown, could_be_voided) is None) == stands
