from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.kernel.evidence import Comparison, Effect
from sayso.kernel.judge import Look, closing, ended, judge
from sayso.kernel.lifecycle import HOLDS_TARGET, State, may_move
from sayso.kernel.model.operations import Send
from tests.kernel.support import NOW, TOOL, stored

CLAIMED = Send(1, "digest", {"reader": "agent"}, NOW)
ITEM = [Effect({"amount": "40.00", "secret": "for the verifier"}, id="r1")]
PRESENT, ABSENT = Comparison("present", "", ITEM), Comparison("absent")
UNREADABLE = Comparison("unreadable", "it timed out")
GUARDED, KEYED = replace(TOOL, guarded_by="shop"), replace(TOOL, keyed_seconds=86_400)
DAY = 86_400


def answered(outcome, tool=TOOL, **changes):
    send = ended(CLAIMED, tool, outcome, None, None, NOW) if outcome else CLAIMED
    return replace(send, **changes)


def outcome_of(send, shown, after=0, tool=TOOL, **op):
    op = stored(**{"state": State.RUNNING, "sends": [CLAIMED], "claimed_at": NOW, **op})
    return judge(op, Look(op.state, [send], NOW + after, shown), tool, NOW + after, 0.0)


def ending(*given, **more):
    outcome = outcome_of(*given, **more)
    return f"{outcome.state} {outcome.reason.code}" if outcome.reason else outcome.state


@pytest.mark.parametrize(
    ("answer", "shown", "after", "expected"),
    [
        ("acknowledged", PRESENT, 0, "succeeded"),
        ("lost", PRESENT, 0, "succeeded"),
        (None, PRESENT, 0, "succeeded"),
        ("declined", PRESENT, 0, "mismatch effect_differs"),
        ("declined", PRESENT._replace(basis="state"), 0, "succeeded"),
        ("acknowledged", Comparison("differs", "twice", ITEM), 0, "mismatch effect_differs"),
        ("acknowledged", Comparison("pending", "", ITEM), 0, "unknown effect_pending"),
        ("acknowledged", Comparison("reversed", "", ITEM), 0, "failed declined"),
        ("acknowledged", ABSENT, 7, "running"),
        ("acknowledged", ABSENT, 8, "mismatch effect_missing"),
        ("acknowledged", UNREADABLE, DAY, "unknown outcome_unknown"),
        ("accepted", ABSENT, 3_599, "unknown effect_pending"),
        ("accepted", ABSENT, 3_600, "unknown outcome_unknown"),
        ("lost", ABSENT, DAY, "unknown outcome_unknown"),
        ("lost", PRESENT._replace(basis="unchanged"), 59, "unknown effect_pending"),
        ("lost", PRESENT._replace(basis="unchanged"), 60, "succeeded"),
        ("lost", PRESENT._replace(basis="respelt"), DAY, "unknown outcome_unknown"),
        ("declined", ABSENT, 0, "failed not_applied"),
        ("declined", UNREADABLE, 0, "unknown outcome_unknown"),
        ("not_sent", UNREADABLE, 0, "failed not_applied"),
        ("acknowledged", None, 0, "unverified no_readback"),
        ("declined", None, 0, "failed not_applied"),
        ("lost", None, 0, "unknown outcome_unknown"),
    ],
)
def test_what_an_answer_and_a_reading_amount_to(answer, shown, after, expected):
    assert ending(answered(answer), shown, after) == expected


def test_a_guarded_write_needs_its_redemption_and_one_no_does_not_close_it():
    assert ending(answered("acknowledged"), PRESENT, tool=GUARDED) == "mismatch not_redeemed"
    redeemed = [replace(CLAIMED, redeemed_at=NOW)]
    assert ending(answered("acknowledged"), PRESENT, tool=GUARDED, sends=redeemed) == "succeeded"
    assert ending(answered("declined", GUARDED), ABSENT, tool=GUARDED) == "unknown outcome_unknown"
    not_sent = answered("not_sent", GUARDED)
    assert ending(not_sent, ABSENT, DAY, GUARDED, sends=redeemed) == "unknown outcome_unknown"


@pytest.mark.parametrize(
    "since",
    [
        {"sends": [answered("acknowledged")]},
        {"sends": [CLAIMED, replace(CLAIMED, number=2)]},
        {"lease_until": NOW + DAY + 1},
    ],
)
def test_a_reading_says_nothing_of_what_happened_after_it_began(since):
    outcome = outcome_of(CLAIMED, ABSENT, DAY, **since)
    assert (outcome.state, outcome.sends) == ("running", since.get("sends", [CLAIMED]))


def test_a_closing_during_the_reading_is_kept_and_proves_nothing_yet():
    outcome = outcome_of(answered("lost"), ABSENT, sends=[answered("lost", closed_at=NOW)])
    assert (outcome.state, outcome.sends[0].closed_at) == ("unknown", NOW)


def test_the_evidence_has_only_what_was_compared():
    outcome = outcome_of(answered("acknowledged"), PRESENT)
    assert outcome.evidence == [{"id": "r1", "values": {"amount": "40.00"}}]


@pytest.mark.parametrize(
    ("shown", "watch_seconds", "expected"),
    [
        (ABSENT, 0, "succeeded"),
        (ABSENT, DAY, "mismatch effect_differs"),
        (UNREADABLE, DAY, "succeeded"),
        (Comparison("reversed", "", ITEM), 0, "mismatch effect_differs"),
        (Comparison("pending", "", ITEM), 0, "mismatch effect_reopened"),
    ],
)
def test_a_step_back_after_a_success(shown, watch_seconds, expected):
    tool = replace(TOOL, watch_seconds=watch_seconds)
    assert ending(answered("acknowledged"), shown, 60, tool, state=State.SUCCEEDED) == expected


@pytest.mark.parametrize(
    ("fence", "is_unredeemed", "answer", "expected"),
    [
        ("open", True, "lost", "closed"),
        ("open", False, "lost", "open"),
        ("applied", True, "lost", "applied"),
        ("silent", False, "lost", "silent"),
        ("silent", False, "declined", "closed"),
    ],
)
def test_what_closes_a_write(fence, is_unredeemed, answer, expected):
    assert closing(fence, is_unredeemed, [answered(answer)]) == expected


sends = st.builds(
    lambda outcome, closed_at: replace(CLAIMED, outcome=outcome, closed_at=closed_at),
    st.sampled_from(
        [None, "acknowledged", "accepted", "declined", "rate_limited", "not_sent", "lost"]
    ),
    st.sampled_from([None, NOW]),
)
readings = st.builds(
    Comparison,
    st.sampled_from(["present", "absent", "pending", "reversed", "differs", "unreadable"]),
    effects=st.sampled_from([(), ITEM]),
    basis=st.sampled_from(["operation_id", "new_item", "state", "unchanged", "respelt"]),
)


@settings(max_examples=600)
@given(
    st.lists(sends, min_size=1, max_size=3),
    readings,
    st.sampled_from(sorted(HOLDS_TARGET)),
    st.sampled_from([TOOL, GUARDED, KEYED]),
    st.sampled_from([0, 30, DAY]),
)
def test_both_final_states_need_proof_and_the_rest_are_read_again(sends, shown, state, tool, after):
    op = stored(state, sends=sends, claimed_at=NOW)
    outcome = judge(op, Look(state, sends, NOW + after, shown), tool, NOW + after, 0.0)
    assert may_move(state, outcome.state)
    if outcome.state == "succeeded":
        assert shown.verdict == "present"
    elif outcome.state == "failed":
        can_never_land = all(each.closed_at and each.outcome != "acknowledged" for each in sends)
        assert shown.verdict == "reversed" or can_never_land
    else:
        assert outcome.due_in > 0
