from dataclasses import replace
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


def test_a_call_whose_currency_is_not_known_yet_takes_turns_with_those_in_any():
    limit = replace(LIMIT, per="currency")
    calls = [IN_USD._replace(currency=each) for each in ("USD", "EUR", None)]
    assert len({limit.bucket(each) for each in calls}) == 3
    assert len({limit.lock(each) for each in calls}) == 1
    assert limit.lock(IN_USD) != limit.lock(IN_USD._replace(tenant="other"))
