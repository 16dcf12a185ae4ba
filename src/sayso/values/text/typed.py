"""Read a number as people type it: "1,200.50", "$ 40", "40 USD", "1 200,50" or "499,00"."""

import re
from decimal import Decimal
from typing import Literal, NamedTuple

from sayso.values import currencies

Mark = Literal["point", "comma"]

LONGEST = 60
_MARKS: dict[Mark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
_DRESSED = re.compile(r"(-?)([^0-9-]*?)\s*(-?)([.,]?[0-9](?:.*[0-9])?)\s*([^0-9]*)")


class Number(NamedTuple):
    readings: dict[Mark, Decimal]  # by decimal mark, since 1,200 has two. Empty if it is no number.
    currency: str | None = None  # a code or a sign


def number(text: str) -> Number:
    dressed = _DRESSED.fullmatch(text) if len(text) <= LONGEST else None
    if dressed is None:
        return Number({})
    minus, before, other_minus, digits, after = dressed.groups()
    sign = before or after
    if (before and after) or (minus and other_minus) or (sign and not currencies.is_sign(sign)):
        return Number({})
    readings = {}
    for name, (point, comma) in _MARKS.items():
        thousands = rf"[1-9][0-9]{{0,2}}(?:[{comma}'\u2019\s][0-9]{{3}})+"
        lakhs = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if name == "point" else thousands
        if parts := re.fullmatch(rf"([0-9]*|{thousands}|{lakhs})(?:[{point}]([0-9]+))?", digits):
            plain = re.sub("[^0-9]", "", parts[1]) + (f".{parts[2]}" if parts[2] else "")
            readings[name] = Decimal(minus + other_minus + plain)
    return Number(readings, sign or None)


def amount(text: str, currency: str | None) -> str:
    """In plain digits, for a form whose currency is known. A ValueError names any doubt."""
    text = text.strip()
    readings, sign = number(text)
    if not readings:
        raise ValueError("must be an amount, such as 1,040.50")
    if sign and currency and currency not in currencies.meanings(sign):
        raise ValueError(f"is in {sign}, but this request is in {currency}")
    low, high = min(readings.values()), max(readings.values())
    places = currencies.PLACES.get(currency or "")
    if low == high or places == 0:  # without decimals, 1,200 and 1.200 are both twelve hundred
        return f"{high:f}"
    if places == 3 and readings["point"] == low:  # 1.200 is how pages show such a currency
        return f"{low:f}"
    raise ValueError(f"{text} could be {high:f} or {low.normalize():f}. Type the one that you mean")
