from decimal import Decimal
from itertools import product

import pytest

from sayso.kernel.evidence import Comparison, Effect, Expected, judge
from sayso.kernel.judge import Patience, conclude
from sayso.kernel.operations import Send

OUTCOMES = [None, "acknowledged", "accepted", "declined", "rate_limited", "not_sent", "lost"]


def ours(**values):
    return Effect(values, operation_id="op")


@pytest.mark.parametrize(
    ("effects", "baseline", "verdict"),
    [
        ([ours(amount="40.0", currency="usd")], None, "present"),
        ([ours(amount="40.001")], None, "differs"),
        ([ours(amount=None)], None, "differs"),
        ([ours(amount="40", currency="EUR")], None, "differs"),
        ([ours()], None, "unreadable"),
        ([Effect({"amount": "40"}, operation_id="another", id="2")], [], "absent"),
        ([Effect({"amount": "40"}, id="2")], None, "absent"),
        ([Effect({"amount": "40"}, id="2")], ["2"], "absent"),
        ([Effect({"amount": "40"}, id="2")], ["1"], "present"),
        ([Effect({"amount": "41"}, id="2")], ["1"], "unreadable"),
        ([Effect({"amount": "40"}, id=each) for each in "23"], ["1"], "differs"),
    ],
)
def test_only_the_operations_own_exact_effect_counts(effects, baseline, verdict):
    before = None if baseline is None else dict.fromkeys(baseline, "old")
    assert judge(effects, "op", Expected({"amount": Decimal(40)}, "USD"), before).verdict == verdict


def test_absence_is_final_only_when_no_send_can_land_and_none_was_acknowledged():
    kinds = product(OUTCOMES, [None, 2.0])
    sends = [Send(1, "", {}, 1.0, outcome=outcome, closed_at=at) for outcome, at in kinds]
    for pair in product(sends, repeat=2):
        state, _ = conclude(Comparison("absent"), pair, "owner", Patience(86_400, 8))
        is_final = all(send.closed_at and send.outcome != "acknowledged" for send in pair)
        assert (state == "failed") == is_final
        assert state != "succeeded"
