from dataclasses import replace

import pytest

from sayso.kernel import searches
from sayso.kernel.checks import concerns
from sayso.kernel.evidence import Comparison
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Send
from tests.kernel.support import NOW, TOOL, stored

pytestmark = pytest.mark.lagging

RESTORED = stored(concern=concerns.with_restore(None, NOW))
SETTER = replace(TOOL, irreversible=False)


@pytest.mark.parametrize(
    ("op", "verdict", "was_absent", "expected"),
    [
        (stored(), "absent", False, False),
        (stored(), "unreadable", False, True),
        (stored(), "unreadable", True, False),
        (RESTORED, "unreadable", True, True),
    ],
)
def test_one_good_reading_is_enough_unless_there_was_a_restore(op, verdict, was_absent, expected):
    assert searches.is_unsure(op, Comparison(verdict), was_absent) == expected


@pytest.mark.parametrize(
    ("op", "tool", "is_unsure", "after", "waits"),
    [
        (stored(), TOOL, False, 7, True),
        (stored(), TOOL, False, 8, False),
        (stored(), SETTER, False, 0, False),
        (stored(), replace(SETTER, lag_seconds=3_600), False, 59, True),
        (stored(), replace(SETTER, lag_seconds=3_600), False, 60, False),
        (stored(), TOOL, True, 59, True),
        (stored(), TOOL, True, 60, False),
        (stored(State.HELD), TOOL, True, 30, False),
        (stored(State.PENDING), TOOL, True, 0, False),
        (RESTORED, TOOL, True, 0, False),
    ],
)
def test_what_waits_a_little_after_a_start(op, tool, is_unsure, after, waits):
    assert searches.is_too_soon(op, tool, is_unsure, NOW, NOW + after) == waits


@pytest.mark.parametrize(
    ("state", "verdict", "expected"),
    [
        (State.RESOLVED, "present", True),
        (State.RESOLVED, "pending", True),
        (State.RESOLVED, "differs", False),
        (State.REFUSED, "differs", True),
        (State.REFUSED, "reversed", False),
        (State.REFUSED, "unreadable", False),
    ],
)
def test_what_reopens_a_write_that_has_ended(state, verdict, expected):
    assert searches.has_turned_up(stored(state), Comparison(verdict)) == expected


@pytest.mark.parametrize(
    ("age", "was_read", "pause"),
    [(0, True, 1), (4_000, True, 4_000), (4_000, False, 300), (86_400, True, None)],
)
def test_the_search_slows_down_and_ends_after_a_day(age, was_read, pause):
    assert searches.after_its_end(age, was_read) == pause


@pytest.mark.parametrize(
    ("send", "seconds"),
    [
        ({"ended_at": NOW - 3}, 5),
        ({"ended_at": NOW - 9}, 0),
        ({"ended_at": NOW, "closed_at": NOW}, 0),
    ],
)
def test_a_finding_waits_for_a_write_that_may_yet_show(send, seconds):
    assert searches.before_a_finding([Send(1, "", {}, NOW - 10, **send)], NOW) == seconds
