from decimal import Decimal

from sayso.kernel.limits import Limit, Usage

LIMIT = Limit("cap", ("pay",), "tenant", 3600, None, {"USD": "100.00"}, True, None)


def test_what_a_limit_cannot_count_is_past_it():
    one = Decimal(1)
    assert LIMIT.passed_by(Usage(0, 0), one, "USD") is None
    assert "sets no amount in EUR" in LIMIT.passed_by(Usage(0, 0), one, "EUR")
    assert "names no amount" in LIMIT.passed_by(Usage(0, 0), None, "USD")
