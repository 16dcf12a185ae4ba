"""Find the amounts in a call's arguments, at any depth, and add them up.

It reads only the tool's JSON Schema and the arguments. No code of the tool runs, so it is safe in
a transaction, and a client that has the schema gets the same answer as the gate.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import ROUND_CEILING, Context, Decimal, localcontext
from typing import Any, NamedTuple

from sayso.core import amounts, shapes
from sayso.core.documents import Document

TOTAL = "total"  # what rules and grants call the sum

Path = tuple[str | int, ...]

# These match a declared name, in snake case. The keys of a dict are the caller's, and never match.
_A_TOTAL = re.compile(
    r"((sub|grand|line|item|order|invoice|bill|batch|refund|payment|payout|expected|amount)_?)?"
    r"(total|sum)(_(amount|price|cost|due|value))?"
)
_A_PRICE = re.compile(r"(\w+_)?(price|rate|cost|unit|each|per)(_\w+)?")
_A_QUANTITY = re.compile(r"(\w+_)?(quantity|qty)(_\w+)?")
_A_MEASURE = re.compile(
    r"(\w+_)?count|(num|number_of)_\w+"
    r"|units|items|pieces|copies|seats|rooms|shares|hours|days|nights|weeks|months"
)
_A_CURRENCY = re.compile(r"currency(_code)?")

# Wide enough to be exact for real sums. Beyond that it rounds up, and overflows to infinity.
_UPWARDS = Context(prec=100, rounding=ROUND_CEILING, traps=[])
_SMALLEST = Decimal(1).scaleb(-amounts.PLACES)


class _Part(NamedTuple):
    key: str | int
    name: str  # in snake case; empty for an item of a list or of a dict
    value: Any
    schemas: list[Document]


class Money:
    """The places at which one tool takes an `Amount`."""

    def __init__(self, schema: Document) -> None:
        self._schema = schema
        self._holding: dict[int, bool] = {}
        properties = schema.get("properties", {})
        self.holders = [name for name, each in properties.items() if self._holds([each])]
        # The arguments that are an amount, and those that have amounts inside them.
        self.plain = [name for name in self.holders if self._is_plain(properties[name])]
        self.nested = [name for name in self.holders if name not in self.plain]
        counts = any(_counts(_words(name)) for name in properties)
        self.is_multiplied = counts and any(_is_a_price(_words(name)) for name in self.plain)
        # False where the total is simply the one amount that the tool takes.
        self.is_itemised = bool(self.nested) or len(self.plain) > 1 or self.is_multiplied

    def found(self, arguments: Mapping[str, Any]) -> dict[Path, Any]:
        """Each amount that is given, as it is spelt."""
        seen: dict[Path, Any] = {}
        self.respelt(arguments, seen.setdefault)
        return seen

    def respelt(self, arguments: Mapping[str, Any], spell: Callable[[Path, Any], Any]) -> Document:
        """A copy in which each amount is what `spell` makes of it."""
        copy, properties = dict(arguments), self._schema.get("properties", {})
        for name in self.holders:
            if name in copy:
                copy[name] = self._respelt(copy[name], [properties[name]], (name,), spell)
        return copy

    def _respelt(
        self, value: Any, schemas: list[Document], path: Path, spell: Callable[[Path, Any], Any]
    ) -> Any:
        if value is None or not self._holds(schemas):
            return value
        if self._is_amount(value, schemas):
            return spell(path, value)
        if not isinstance(value, list | dict):
            return value
        inner = {
            part.key: self._respelt(part.value, part.schemas, (*path, part.key), spell)
            for part in self._parts(value, schemas)
        }
        return inner if isinstance(value, dict) else list(inner.values())

    def currencies(self, arguments: Document) -> Iterator[tuple[Path, str]]:
        """What each model that holds an amount says that its currency is."""
        unseen: list[tuple[Path, _Part]]
        unseen = [((part.key,), part) for part in self._parts(arguments, [self._schema])]
        while unseen:
            path, holder = unseen.pop()
            if isinstance(holder.value, list | dict) and self._holds(holder.schemas):
                for part in self._parts(holder.value, holder.schemas):
                    if _A_CURRENCY.fullmatch(part.name) and isinstance(part.value, str):
                        yield (*path, part.key), part.value
                    unseen.append(((*path, part.key), part))

    def total(self, arguments: Document) -> Decimal | None:
        """The most that the call can move, as far as its arguments say. None if they name none.

        It is capped at the largest amount, which no ceiling exceeds.
        """
        try:
            if not self.is_itemised:
                only = arguments.get(self.plain[0]) if self.plain else None
                return None if only is None else amounts.parse(only)
            with localcontext(_UPWARDS):
                total = self._sum(arguments, [self._schema])
                return min(total, amounts.LARGEST).quantize(_SMALLEST) if total else None
        except ValueError:  # stored for an earlier build, in which this was no amount
            return None

    def _sum(self, value: Any, schemas: list[Document]) -> Decimal:
        if value is None or not self._holds(schemas):
            return Decimal(0)
        if self._is_amount(value, schemas):
            return abs(amounts.parse(value))
        if not isinstance(value, list | dict):
            return Decimal(0)
        parts = list(self._parts(value, schemas))
        sums = [(part, self._sum(part.value, part.schemas)) for part in parts]
        is_call = schemas[0] is self._schema
        return _added([each for each in sums if each[1]], parts, is_call=is_call)

    def _holds(self, schemas: Sequence[Document]) -> bool:
        for each in schemas:
            if id(each) not in self._holding:
                inside = shapes.within(each, self._schema)
                self._holding[id(each)] = any(map(_says_amount, inside))
        return any(self._holding[id(each)] for each in schemas)

    def _is_plain(self, schema: Document) -> bool:
        others = [each for each in self._choices([schema]) if not _says_amount(each)]
        return "$ref" not in schema and not self._holds(others)

    def _is_amount(self, value: Any, schemas: Sequence[Document]) -> bool:
        """In a union such as `Amount | str`, the amount wins, so that no money goes unseen."""
        choices = self._choices(schemas)
        kind = "array" if isinstance(value, list) else "object" if isinstance(value, dict) else ""
        is_container = any(each.get("type") == kind for each in choices)
        return not is_container and any(map(_says_amount, choices))

    def _choices(self, schemas: Sequence[Document]) -> list[Document]:
        return shapes.choices(schemas, self._schema)

    def _parts(self, value: list[Any] | Document, schemas: Sequence[Document]) -> Iterator[_Part]:
        choices = self._choices(schemas)
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield _Part(index, "", item, shapes.of_item(choices, index))
            return
        models = [each for each in choices if each.get("type", "object") == "object"]
        models = [each for each in models if shapes.could_be(value, each)] or models
        for key, inner in value.items():
            is_declared = all(key in each.get("properties", ()) for each in models)
            yield _Part(key, _words(key) if is_declared else "", inner, shapes.of_key(models, key))


def _added(sums: list[tuple[_Part, Decimal]], parts: list[_Part], *, is_call: bool) -> Decimal:
    """The money in one list, dict or model. Where it can be read in two ways, the larger."""
    quantity = _product(part.value for part in parts if _A_QUANTITY.fullmatch(part.name))
    measure = _product(part.value for part in parts if _counts(part.name))
    has_price = any(_is_a_price(part.name) for part, _ in sums)
    is_priced = has_price and any(_counts(part.name) for part in parts)
    counted, lines, totals = [], [], []
    for part, money in sums:
        is_inside = isinstance(part.value, list | dict)
        if _A_TOTAL.fullmatch(part.name) or (is_priced and part.name == "amount"):
            totals.append((part, money))
            continue
        if _is_a_price(part.name):
            money *= measure
        elif is_inside or not is_call:  # the amount of a line may be for each unit
            money *= quantity
        counted.append(money)
        if is_inside or (is_priced and _is_a_price(part.name)):
            lines.append(money)
    # A subtotal comes first, because the total may include it.
    for part, money in sorted(totals, key=lambda each: not each[0].name.startswith("sub")):
        restates_all = money == sum(counted) and (lines or len(counted) > 1)
        if not (restates_all or money == sum(lines)):
            counted.append(money * quantity if part.name == "amount" and not is_call else money)
    return sum(counted, Decimal(0))


def _product(values: Iterator[Any]) -> Decimal:
    """No factor is below one: a caller must not shrink the sum with a number that means nothing."""
    numbers = (Decimal(str(each)) for each in values if isinstance(each, int | float | str))
    factors = (max(abs(each), Decimal(1)) for each in numbers if not each.is_nan())
    return math.prod(factors, start=Decimal(1))


def reads_as_the_whole(name: str) -> bool:
    """Whether someone who writes a rule would take this parameter for all of a call's money."""
    return name == "amount" or bool(_A_TOTAL.fullmatch(_words(name)))


def _counts(name: str) -> bool:
    return bool(_A_QUANTITY.fullmatch(name) or _A_MEASURE.fullmatch(name))


def _is_a_price(name: str) -> bool:
    return bool(_A_PRICE.fullmatch(name)) and not _A_TOTAL.fullmatch(name)


def _says_amount(schema: Document) -> bool:
    return schema.get("format") == "amount"


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[- ]", "_", name).lower()
