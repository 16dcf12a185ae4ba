from decimal import Decimal

from sayso.kernel.model.limits import Limit, Usage
from sayso.kernel.model.proposals import Content

LIMIT = Limit("cap", ("pay",), "tenant", 3600, None, {"USD": "100.00"}, True, None)
IN_USD = Content("op_1", "shop", "ann", "bot", "pay", "b", "order:5072", {}, "USD", None)


def test_what_a_limit_cannot_count_is_past_it():
    one = Decimal(1)
    assert LIMIT.passed_by(Usage(0, 0), one, IN_USD) is None
    assert "sets no amount in EUR" in LIMIT.passed_by(
        Usage(0, 0), one, IN_USD._replace(currency="EUR")
    )
    assert "names no amount" in LIMIT.passed_by(Usage(0, 0), None, IN_USD)
