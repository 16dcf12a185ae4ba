from decimal import Decimal

import pytest

from sayso.kernel.evidence import Effect, Expected, compare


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
    assert (
        compare(effects, "op", Expected({"amount": Decimal(40)}, "USD"), before).verdict == verdict
    )
