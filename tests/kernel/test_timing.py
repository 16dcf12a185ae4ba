from dataclasses import replace

import pytest

from sayso.kernel import timing
from sayso.kernel.evidence import Comparison
from sayso.kernel.lifecycle import State, Stop
from sayso.kernel.model.operations import Neighbour, Reading, Send
from sayso.values.reasons import reason
from tests.kernel.support import NOW, TOOL, stored

KEYED = replace(TOOL, keyed_seconds=86_400)
LOST = Send(1, "", {}, NOW, outcome="lost")


@pytest.mark.parametrize(
    ("outcome", "verdict", "expected"),
    [
        ("lost", "absent", True),
        ("lost", "unreadable", False),
        ("lost", "pending", False),
        (None, "absent", True),
        ("rate_limited", "unreadable", True),
    ],
)
def test_only_a_write_that_is_known_to_be_missing_is_resent(outcome, verdict, expected):
    assert timing.is_missing(replace(LOST, outcome=outcome), Comparison(verdict)) == expected


@pytest.mark.parametrize(
    ("state", "retry_at", "is_due"),
    [
        (State.UNKNOWN, None, True),
        (State.RUNNING, NOW, True),
        (State.UNKNOWN, NOW + 1, False),
        (State.MISMATCH, None, False),
        (State.RESOLVED, None, False),
    ],
)
def test_a_resend_is_due_only_while_the_outcome_is_open(state, retry_at, is_due):
    sends = [replace(LOST, retry_at=retry_at)]
    assert timing.is_resend_due(stored(state), KEYED, sends, NOW) == is_due


@pytest.mark.parametrize(
    ("state", "code", "is_still_held", "seconds"),
    [
        (State.READY, "target_busy", True, timing.LEASE_SECONDS),
        (State.READY, "target_busy", False, 0),
        (State.READY, "in_line", False, None),
        (State.HELD, "source_unavailable", False, 2.5),
        (State.HELD, "halted", False, None),
        (State.PENDING, "review_required", False, None),
    ],
)
def test_when_a_stopped_write_is_checked_again(state, code, is_still_held, seconds):
    stop, other = Stop(state, reason(code, "", "")), Neighbour("op_1", state, is_still_held, False)
    assert timing.after_stop(stored(), stop, Reading(NOW), [other], NOW) == seconds
