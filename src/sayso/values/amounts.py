"""Money as exact decimals. No amount is rounded, and nothing passes through a float."""

import re
from collections.abc import Iterable
from decimal import ROUND_CEILING, Context, Decimal
from functools import lru_cache, reduce
from typing import Any, Self

from sayso.values import currencies
from sayso.values.documents import Scientific
from sayso.values.text import typed

# Cedar's decimal has four places in a signed 64-bit integer.
PLACES = 4
LARGEST = Decimal("922337203685477.5807")

_PLAIN = re.compile(r"-?[0-9]{1,40}(\.[0-9]{1,40})?")
_STEPS = [Decimal((0, (1,), -places)) for places in range(PLACES + 1)]
_WIDE = Context(prec=100)  # the application may have narrowed the thread's own context


class Amount(Decimal):
    """An exact sum of money. As a tool's argument it is positive and knows its currency."""

    currency: str | None = None

    @classmethod
    def from_minor(cls, minor: int, currency: str) -> Self:
        """`Amount.from_minor(4000, "USD")` is 40.00."""
        code = currency_code(currency)
        amount = cls(Decimal(minor).scaleb(-currencies.PLACES[code], _WIDE))
        amount.currency = code
        return amount

    @property
    def minor(self) -> int:
        """The amount in the currency's smallest unit. ISO 4217 defines that: 40.00 USD is 4000."""
        if self.currency is None:
            raise ValueError("this amount has no currency, so its smallest unit is not known")
        return int(self.scaleb(currencies.PLACES[self.currency], _WIDE))

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(
            lambda value: value if isinstance(value, cls) else cls(parse(value)),
            serialization=core_schema.plain_serializer_function_ser_schema(
                lambda value: f"{value:f}", when_used="json"
            ),
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        return {"type": "string", "format": "amount", "examples": ["40.00"]}


def currency_code(text: object) -> str:
    code = text.upper() if isinstance(text, str) and text.isascii() else None
    if code not in currencies.PLACES:
        raise ValueError("must be a currency's three-letter code, such as USD")
    return str(code)


def is_code(text: object) -> bool:
    """Whether it is a currency's code as the gate spells it."""
    return isinstance(text, str) and text in currencies.PLACES


def parse(value: object) -> Decimal:
    """Any amount that Cedar can compare, zero and negative ones included."""
    return _parse_text(value) if type(value) is str else _parse(value)


@lru_cache(maxsize=256)  # policy, limits, keys and the tool all read one write's amount
def _parse_text(text: str) -> Decimal:
    return _parse(text)


def _parse(value: object) -> Decimal:
    if isinstance(value, bool) or not isinstance(value, (str, int, float, Decimal)):
        raise ValueError('must be an amount, such as "40.00"')
    if isinstance(value, Scientific) or (isinstance(value, str) and not _PLAIN.fullmatch(value)):
        readings = typed.number(str(value).strip()).readings.values()
        meant = " or ".join(dict.fromkeys(f'"{each:f}"' for each in readings if each > 0))
        example = f"so perhaps {meant}" if meant else 'such as "1040.50"'
        raise ValueError(f"must be a plain number with a point for decimals, {example}")
    number = Decimal(repr(value) if isinstance(value, float) else value)
    if not number.is_finite() or number.copy_abs() > LARGEST:
        raise ValueError(f"must be at most {LARGEST}")
    if _fixed(number, PLACES) != number:
        raise ValueError("has more decimal places than any currency")
    return number


def normalise(value: object, currency: str | None) -> str:
    """The one spelling of a positive amount: in its currency's precision, else the shortest."""
    number = parse(value)
    if number <= 0:
        raise ValueError("must be greater than zero")
    if currency is None:
        return f"{number.normalize(_WIDE):f}"
    places = currencies.PLACES[currency]
    fixed = _fixed(number, places)
    if fixed != number:
        raise ValueError(f"has more than the {places} decimal places of {currency}")
    return f"{fixed:f}"


def rounded_up(total: Decimal, currency: str) -> str:
    """A sum, for people. A price times a fraction can have more places than its currency."""
    return f"{total.quantize(_STEPS[currencies.PLACES[currency]], ROUND_CEILING, _WIDE):f}"


def by_currency(parts: Iterable[tuple[str, Decimal]]) -> dict[str, str]:
    """The sum of each currency's parts, for people."""
    sums: dict[str, Decimal] = {}
    for currency, amount in parts:
        sums[currency] = _WIDE.add(sums.get(currency, 0), amount)
    return {currency: rounded_up(total, currency) for currency, total in sums.items()}


def shown(amount: Decimal | str, currency: str | None) -> str:
    """The one way in which people are shown money, such as "1,040.50 USD". Nothing is rounded."""
    number = Decimal(amount)
    if currency in currencies.PLACES:
        fixed = _fixed(number, currencies.PLACES[currency])
        number = fixed if fixed == number else number.normalize(_WIDE)
    return f"{number:,f} {currency or ''}".strip()


def add(parts: Iterable[Decimal]) -> Decimal:
    return reduce(_WIDE.add, parts, Decimal(0))


def for_cedar(value: object) -> str:
    return f"{_fixed(parse(value), PLACES):f}"


def units(value: object) -> int:
    """Ten-thousandths: an integer that both databases add exactly."""
    return int(parse(value).scaleb(PLACES, _WIDE))


def of_units(count: int) -> Decimal:
    return Decimal(count).scaleb(-PLACES, _WIDE)


def _fixed(number: Decimal, places: int) -> Decimal:
    return number.quantize(_STEPS[places], None, _WIDE)
