"""What the text of a cell stands for. Where it could mean two things, a ValueError says which."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Literal

from sayso.values.text import typed

Order = Literal["dmy", "mdy"]

_EXPONENT = re.compile(r"-?[0-9]+([.,][0-9]+)?[Ee][+-][0-9]+")
_ERROR = re.compile(r"#(N/A|(NAME|DIV/0|REF|VALUE|NUM|NULL|SPILL|CALC)[!?]|#{2,})|Err:5[0-9]{2}")
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|'([0-9]+)""", re.DOTALL)
_DATE = re.compile(r"(\w{1,9})[-/., ]+(\w{1,9})[-/., ]+([0-9]{1,4})(?:[ T]0?0:00(?::00)?)?")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def shown(cell: str) -> str:
    return f'"{cell[: typed.LONGEST]}"'


def text(cell: str) -> str:
    """`="007"` is how exports stop a spreadsheet from reading text as a number."""
    if kept := _KEPT_AS_TEXT.fullmatch(cell):
        return kept[2] or kept[1].replace('""', '"')
    if _ERROR.fullmatch(cell):
        raise ValueError(f"{shown(cell)} is a spreadsheet's error. Correct the formula")
    if _EXPONENT.fullmatch(cell):
        raise ValueError(
            f"{shown(cell)} is a long number that a spreadsheet has shortened, so digits are lost."
            " Format the column as text, and enter it again"
        )
    return cell


def truth(cell: str) -> bool:
    if cell.casefold() not in _TRUTHS:
        raise ValueError(f"{shown(cell)} must be true or false")
    return _TRUTHS[cell.casefold()]


class Notation:
    """How one file writes numbers and dates: as the user says, or as its clear cells prove."""

    def __init__(self, mark: typed.Mark | None, order: Order | None) -> None:
        self._is_told = mark is not None
        # Each with the grounds for it, which an error quotes.
        self._mark = (mark, f"--decimal is {mark}") if mark else None
        self._order = (order, f"--dates is {order}") if order else None

    def learn(self, row: int, numbers: Iterable[str], dates: Iterable[str]) -> None:
        for cell in numbers:
            if not self._mark and len(readings := typed.number(cell).readings) == 1:
                self._mark = next(iter(readings)), f"row {row} has {shown(cell)}"
        for cell in dates:
            if not self._order and len(days := _days(cell)) == 1:
                self._order = next(iter(days)), f"row {row} has {shown(cell)}"

    def number(self, cell: str, *, is_money: bool) -> Decimal:
        readings = typed.number(text(cell)).readings
        if not readings:
            what = "an amount, such as 1040.50" if is_money else "a number"
            raise ValueError(f"{shown(cell)} is not {what}")
        mark, grounds = self._mark or (None, "")
        if mark and mark not in readings:
            raise ValueError(f"{shown(cell)} does not have a decimal {mark}, but {grounds}")
        low, high = min(readings.values()), max(readings.values())
        # Money seldom has three decimals, so beside 45.50, 1.200 may still be someone's 1200.
        if mark and (self._is_told or not is_money or readings[mark] == high):
            return readings[mark]
        if low != high:
            raise ValueError(
                f"{shown(cell)} could be {low.normalize():f} or {high:f}."
                " Say how the file writes decimals, with --decimal point or --decimal comma"
            )
        return low

    def date(self, cell: str) -> str:
        days = _days(text(cell))
        if not days:
            raise ValueError(f"{shown(cell)} is not a date with its whole year, such as 2031-01-31")
        order, grounds = self._order or (None, "")
        if order and order not in days:
            raise ValueError(f"{shown(cell)} has its day and month the other way, but {grounds}")
        if not order and len(set(days.values())) > 1:
            raise ValueError(
                f"{shown(cell)} could be {days['dmy']} or {days['mdy']}."
                " Say how the file writes dates, with --dates dmy or --dates mdy"
            )
        return days[order or "dmy"].isoformat()


def _days(cell: str) -> dict[Order, date]:
    """The day that it is in each order. A month in words, or a leading year, fits both."""
    parts = _DATE.fullmatch(cell)
    if parts is None:
        return {}
    first, second, third = parts.groups()
    orders: dict[Order, tuple[str, str, str]]
    if len(first) == 4 and first.isdigit():
        orders = dict.fromkeys(("dmy", "mdy"), (first, second, third))
    elif first.isalpha() or second.isalpha():
        month, day = (first, second) if first.isalpha() else (second, first)
        orders = dict.fromkeys(("dmy", "mdy"), (third, month, day))
    else:
        orders = {"dmy": (third, second, first), "mdy": (third, first, second)}
    found = {}
    for order, (year, month, day) in orders.items():
        with suppress(ValueError):
            if len(year) == 4:
                found[order] = date(int(year), _month(month), int(day))
    return found


def _month(name: str) -> int:
    fitting = [at for at, each in enumerate(_MONTHS, 1) if each.startswith(name.casefold())]
    return fitting[0] if len(fitting) == 1 else int(name)
