from dataclasses import replace

import pytest

from sayso.kernel import timing
from sayso.kernel.checks import concerns
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import FOREVER, Send
from sayso.kernel.transitions import enter
from sayso.values.reasons import reason
from tests.kernel.support import NOW, TOOL, stored

KEYED = replace(TOOL, keyed_seconds=100, timeout_seconds=30)


def moved(op, state, code=None, tool=TOOL, **options):
    why = code and reason(code, "Why.", "payments")
    return enter(op, State(state), why, tool, NOW, request_seconds=60, **options)


@pytest.mark.parametrize(
    ("state", "code", "tool", "standing", "holds_target", "frees_limits", "wakes"),
    [
        ("succeeded", None, TOOL, "applied", False, False, "next"),
        ("failed", "declined", TOOL, None, False, True, "next"),
        ("unknown", "outcome_unknown", TOOL, "open", True, False, "all"),
        ("unknown", "effect_pending", TOOL, "open", False, False, "next"),
        ("unknown", "effect_pending", replace(TOOL, reads_before=True), "open", True, False, None),
    ],
)
def test_what_an_outcome_means_for_other_writes(
    state, code, tool, standing, holds_target, frees_limits, wakes
):
    op = stored(State.RUNNING, claimed_at=NOW - 1, holds_target_until=FOREVER)
    change = moved(op, state, code, tool)
    assert (op.standing, op.holds_target_until == FOREVER) == (standing, holds_target)
    assert (change.frees_limits, change.wakes) == (frees_limits, wakes)


def test_cancelling_sheds_no_doubt():
    pending, held, restored = stored(State.PENDING), stored(State.HELD), stored(State.PENDING)
    for op in (pending, held, restored):
        moved(op, "refused", "cancelled", may_be_made=op is restored)
    assert [op.standing for op in (pending, held, restored)] == [None, "lapsed", "lapsed"]
    assert (restored.reason.next_step, restored.reason.retry) == (concerns.LOOK_FIRST, False)


def test_a_claim_is_final():
    with pytest.raises(AssertionError, match="cannot move"):
        moved(stored(State.RUNNING), "pending")


@pytest.mark.parametrize(
    ("answers", "tool", "after", "is_sent_again"),
    [
        (["lost"], KEYED, 0, True),
        (["rate_limited"], KEYED, 0, True),
        (["lost"], TOOL, 0, False),
        (["lost"], KEYED, 70, False),  # it could arrive after the receiver has forgotten the id
        (["lost"], replace(KEYED, has_fence=True), 0, False),
        (["lost"], replace(KEYED, build="b2"), 0, False),
        (["lost", "accepted"], KEYED, 0, False),
        (["lost"] * 3, KEYED, 0, False),
        (["not_sent"], KEYED, 0, False),
    ],
)
def test_only_a_receiver_that_remembers_the_id_gets_a_write_again(
    answers, tool, after, is_sent_again
):
    sends = [Send(1, "", {}, NOW, outcome=each) for each in answers]
    assert bool(timing.next_send(stored(State.UNKNOWN), tool, sends, NOW + after)) == is_sent_again
