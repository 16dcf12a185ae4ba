"""What a call is meant to do, apart from how it is spelt and worded.

A model that retries rewrites the note, respells the id and makes up a new reference. So for money,
the intent is the sum and the place that it goes to. Whatever is not known to be either is left
out: the worst that this can do is to ask a person about two calls that were different.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Set
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Context, Decimal
from functools import reduce
from typing import Any

from sayso.values import spelling
from sayso.values.documents import Document, key
from sayso.values.text import naming

_MOST_NAMES = 20
_LIKE_AN_ID = re.compile(r"(?=.*[\d@])\S{1,200}")
_DATE = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_LEGAL_FORM = re.compile(r"[\s,]+(ltd|limited|inc|llc|plc|gmbh|corp|co)\.?\s*$", re.IGNORECASE)
_ANY_SUM = Context(prec=60, traps=[])
# How surely a value says which record is meant. Only the surest that a call has are counted.
_DOUBT = {"place": 0, "id": 1, "own_id": 2}


@dataclass(slots=True)
class _Leaf:
    path: str
    kind: naming.Kind | None
    value: Any

    @property
    def argument(self) -> str:
        return self.path.split(".")[1]


def _leaves(value: Any, path: str = "", kind: naming.Kind | None = None) -> list[_Leaf]:
    found = []
    if isinstance(value, dict):
        for name, inner in value.items():
            own = naming.kind(name)
            # All of `metadata` is prose. In `payee: {"name": ...}` the outer name says more.
            is_inherited = kind == "prose" or (kind == "place" and own in ("id", "own_id"))
            found += _leaves(inner, f"{path}.{name}", kind if is_inherited else own)
    elif isinstance(value, list):
        for each in value:
            found += _leaves(each, path, kind)
    elif value is not None and value != "" and not isinstance(value, bool):
        found.append(_Leaf(path, kind, value))
    return found


def _money_and_rest(values: Document) -> tuple[list[Decimal], list[_Leaf]]:
    """It finds money also where the tool declares no `Amount`, as with `amount: float`."""
    leaves, money, rest = _leaves(values), [], []
    has_currency = "currency" in "".join([leaf.path for leaf in leaves]).lower()
    for leaf in leaves:
        is_money = isinstance(leaf.value, Decimal) or leaf.kind == "money"
        is_value = has_currency and leaf.path.endswith("value")
        if (is_money or is_value) and (amount := spelling.as_number(leaf.value)) is not None:
            money.append(amount)
        else:
            rest.append(leaf)
    return money, rest


def has_money(values: Document) -> bool:
    money, _ = _money_and_rest(values)
    return bool(money)


def payment(values: Document, declared: Collection[str], always: Set[str]) -> tuple[Any, Any]:
    """The sum, however it is split over lines, and where it goes: first by the arguments that are
    `always` there, then by all. The `declared` ones name a place whatever they are called."""
    money, leaves = _money_and_rest(values)
    total = spelling.exact(reduce(_ANY_SUM.add, money, Decimal(0)))
    sure = _places([leaf for leaf in leaves if leaf.argument in always], declared)
    everywhere = sure if values.keys() <= always else sure | _places(leaves, declared)
    return [total, sorted(sure)], [total, sorted(everywhere)]


def _places(leaves: list[_Leaf], declared: Collection[str]) -> set[tuple[str, str]]:
    details, ranked = set(), defaultdict(set)
    for leaf in leaves:
        path, value = leaf.path, leaf.value
        kind = "place" if leaf.argument in declared else leaf.kind
        if day := kind != "prose" and _day(value):
            details.add((path, day))  # a retry may be stamped a few seconds later
        elif kind in ("detail", "money"):
            details.add((path, spelling.loose(value)))
        elif kind in _DOUBT or (kind is None and _LIKE_AN_ID.fullmatch(str(value).strip())):
            read = spelling.loose(_LEGAL_FORM.sub("", str(value)[:1000]))
            ranked[_DOUBT.get(kind or "", 2)].add((path, read))
    return details | ranked[min(ranked, default=0)]


def _day(value: Any) -> str | None:
    try:
        if time := value if isinstance(value, datetime) else spelling.as_time(value):
            return str((time.astimezone(UTC) if time.tzinfo else time).date())
        if parts := isinstance(value, str) and _DATE.fullmatch(value.strip()):
            return str(date(*map(int, parts.groups())))
    except (ValueError, OverflowError):
        pass
    return None


def change(value: Any, name: str = "", declared: Collection[str] = ()) -> Any:
    """For a call without money. Its text may be its whole point, so other words are other work."""
    if isinstance(value, dict):
        return {
            field: spelling.loose(inner) if field in declared else change(inner, field)
            for field, inner in value.items()
            if field in declared or not naming.is_nonce(field)
        }
    if isinstance(value, list):
        members = [change(each, name) for each in value]
        return spelling.in_order(members) if spelling.is_unordered(name, value) else members
    kind = naming.kind(name)
    if isinstance(value, str) and kind == "prose":
        return " ".join(value.casefold().split()).rstrip(".!")
    if isinstance(value, str) and kind is None and not spelling.as_time(value):
        # With a point it may be a version, and 1.10 is not 1.1.
        is_id = _LIKE_AN_ID.fullmatch(value.strip()) and "." not in value
        return spelling.loose(value) if is_id else value
    return spelling.loose(value)


def ids(values: Document, target_keys: Collection[str]) -> list[str]:
    """Loosely read: those that name the target, or without one, those that name any record."""
    chosen = {name: values[name] for name in target_keys if name in values}
    found = (leaf for leaf in _leaves(chosen or values) if chosen or leaf.kind in _DOUBT)
    return sorted({spelling.loose(leaf.value) for leaf in found})


def names(found: list[str]) -> str:
    """Empty if the call could concern any record: it names none, or too many to list."""
    return " ".join(key(each)[:8] for each in found) if len(found) <= _MOST_NAMES else ""
