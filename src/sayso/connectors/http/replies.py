"""Internal. A reply that arrived whole, and the values in it."""

import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Any

import httpx2
import jiter

from sayso.connectors.http import icalendar
from sayso.connectors.http.settings import Typed
from sayso.values import amounts

MISSING: Any = object()

_HEADER = "header:"
_WHOLE = re.compile(r"-?[0-9]{1,18}(\.0+)?")
_MIDNIGHT = re.compile(r"[T ]00:00(:00(\.0+)?)?(Z|[+-][0-9:]{2,5})?\Z")  # how some keep a date


class BadReply(Exception):
    """It proves nothing either way. The message holds nothing from the reply, and is safe to show.

    The gate logs only the class of a write's exception, so each cause has its own.
    """


class NoReply(BadReply):
    pass


class ReplyTooLarge(BadReply):
    pass


class MalformedReply(BadReply):
    pass


class Redirected(BadReply):
    pass


class MorePages(MalformedReply):
    """A list goes on where the connector cannot follow it."""


class UnexpectedStatus(BadReply):
    pass


class ErrorInReply(BadReply):
    pass


@dataclass(frozen=True)
class Reply:
    url: httpx2.URL
    status: int
    headers: httpx2.Headers
    body: bytes
    next_link: str | None

    @property
    def media_type(self) -> str:
        return str(self.headers.get("content-type", "")).partition(";")[0].strip().lower()

    @cached_property
    def document(self) -> Any:
        """Both formats mark their own end, so a reply that was cut short does not parse."""
        try:
            if self.media_type in icalendar.MEDIA_TYPES:
                return icalendar.parse(self.body.decode("utf-8-sig"))
            return jiter.from_json(
                self.body.removeprefix(b"\xef\xbb\xbf"),
                allow_inf_nan=False,
                catch_duplicate_keys=True,
                float_mode="decimal",
            )
        except (ValueError, ArithmeticError):
            raise MalformedReply("the reply is not well-formed JSON or iCalendar") from None

    def find(self, selector: str, within: Any = MISSING) -> Any:
        """`a.0.b`, `/a/0/b` (RFC 6901), `.` for the whole, or `header:Name`. MISSING if absent."""
        if selector.startswith(_HEADER):
            return self.headers.get(selector.removeprefix(_HEADER), MISSING)
        node = self.document if within is MISSING else within
        steps = [] if selector == "." else selector.split(".")
        if selector.startswith("/"):
            steps = [s.replace("~1", "/").replace("~0", "~") for s in selector[1:].split("/")]
        for step in steps:
            if isinstance(node, dict):
                node = node.get(step, MISSING)
            elif isinstance(node, list) and step.isdecimal() and int(step) < len(node):
                node = node[int(step)]
            else:
                return MISSING
        return node

    def get(self, selector: str, within: Any = MISSING) -> Any:
        value = self.find(selector, within)
        return None if value is MISSING else value

    def need(self, selector: str, within: Any = MISSING) -> Any:
        if (value := self.get(selector, within)) is None:
            raise MalformedReply(f"the reply has no {selector}")
        return value


def convert(value: Any, kind: str, selector: str, minor_of: str | None = None) -> Any:
    """A reply's value as the declared type. Nothing is rounded, and nothing is guessed."""
    try:
        if kind == "amount" and minor_of is not None:
            return amounts.Amount.from_minor(convert(value, "integer", selector), minor_of)
        if kind == "amount":
            return amounts.Amount(amounts.parse(value))
        if kind == "date":
            return date.fromisoformat(_MIDNIGHT.sub("", value))
    except (ValueError, TypeError, ArithmeticError):
        pass
    if kind == "string" and type(value) in (str, int, Decimal):
        return str(value)
    if kind == "integer" and type(value) is int:
        return value
    if kind == "integer" and type(value) in (str, Decimal) and _WHOLE.fullmatch(str(value)):
        return int(Decimal(value))
    if kind == "boolean" and type(value) in (bool, int, str):
        truth = {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower())
        if truth is not None:
            return truth
    raise MalformedReply(f"{selector} in the reply is not of the type {kind}")


def typed(value: Any, declared: Typed, selector: str, minor_of: str | None = None) -> Any:
    """As `convert`, for lists and sets too. Fields of a member that nobody declared are dropped."""
    kinds = declared.of
    if kinds is None:
        return convert(value, declared.type, selector, minor_of)
    if not isinstance(value, list):
        raise MalformedReply(f"{selector} in the reply is not a list")
    if isinstance(kinds, str):
        return [convert(each, kinds, f"a member of {selector}", minor_of) for each in value]
    if not all(isinstance(each, dict) for each in value):
        raise MalformedReply(f"a member of {selector} in the reply is not an object")
    return [
        {n: convert(each.get(n), kind, f"{selector}.{n}", minor_of) for n, kind in kinds.items()}
        for each in value
    ]


def same(seen: Any, declared: Any) -> bool:
    """Python alone would take 1 for true."""
    return type(seen) is type(declared) and bool(seen == declared)
