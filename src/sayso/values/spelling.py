"""Two readings of a value, so that its spelling does not decide anything.

The exact reading equates only what is certainly one value, such as the Decimals 25.0 and 25.00.
The loose reading also equates what a source may take for one, such as the ids "1001" and " 01001".
What is sent always keeps the caller's spelling.
"""

import json
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from sayso.values.text import naming

_NO_ROUNDING = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
_NUMBER = re.compile(r"[+-]?(\d{1,3}(,\d{3}){1,9}|\d{1,40}|(?=\.\d))(\.\d{0,40})?(e[+-]\d{1,2})?")
_TIME = re.compile(r"\d{4}-?\d\d-?\d\d[T ]\d\d.{2,25}")
_UUID = re.compile(r"\{?[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\}?")
_LEADING_ZEROS = re.compile(r"(?<![\d.,])0+(?=\d)")
_AFTER_A_PREFIX = re.compile(r"(?<=[a-z])[-_#](?=\d)")
_NAMED_ADDRESS = re.compile(r"[^<>]{0,200}<([^<>]{1,254}@[^<>]{1,254})>")
_PHONE = re.compile(r"\+[\d().-]{7,25}|\(\d{2,5}\)[\d.-]{5,20}|\d(\.\d{3}){2}\.\d{4}")


class Unordered(list[Any]):
    """The members of a set."""


def is_unordered(name: str, members: list[Any]) -> bool:
    """A set, a list that is named like one, or lines of money."""
    lines = (each for each in members if isinstance(each, dict))
    has_amounts = any(isinstance(value, Decimal) for line in lines for value in line.values())
    return isinstance(members, Unordered) or naming.is_unordered(name) or has_amounts


def in_order(values: list[Any]) -> list[Any]:
    return sorted(values, key=lambda each: json.dumps(each, sort_keys=True))


def exact(value: Any) -> Any:
    """As JSON, with one spelling for each number, moment and set."""
    if isinstance(value, Decimal):
        return _digits(value)
    if isinstance(value, datetime):
        return _moment(value)
    if isinstance(value, dict):
        return {name: exact(inner) for name, inner in value.items()}
    if isinstance(value, list):
        members = [exact(each) for each in value]
        return in_order(members) if isinstance(value, Unordered) else members
    return value


def loose(value: Any) -> Any:
    """As JSON, whatever the case, padding and width of its text, or the order of its lists."""
    if isinstance(value, str):
        return _loose_text(str(value))
    if isinstance(value, dict):
        return {name: loose(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return in_order([loose(each) for each in value])
    if value is None or isinstance(value, bool):
        return value
    return _loose_text(str(exact(value)))


@lru_cache(maxsize=32)  # a write's locks, limits and lookups all ask for it. An id can be long.
def loose_target(target: str | None) -> str | None:
    if target is None:
        return None
    record, _, keys = target.partition(":")
    return f"{record}:" + "/".join(_loose_text(unquote(key)) for key in keys.split("/"))


def plain(text: str) -> str:
    """In one width, and without invisible characters."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text)
    return text.translate({ord(each): _plain_character(each) for each in set(text)})


def _loose_text(text: str) -> str:
    if moment := as_time(text := plain(text)):
        return _moment(moment)
    text = "".join(text.casefold().split()).lstrip("#").rstrip(".,;")
    if address := _NAMED_ADDRESS.fullmatch(text):
        return address[1]
    if _PHONE.fullmatch(text) and as_number(text) is None:
        text = "".join(filter(str.isdigit, text))
    if (number := as_number(text)) is not None:
        return _digits(number)
    if _UUID.fullmatch(text):
        return text.strip("{}").replace("-", "")
    return _LEADING_ZEROS.sub("", _AFTER_A_PREFIX.sub("", text))


def _plain_character(character: str) -> str:
    kind = unicodedata.category(character)
    if kind == "Nd":  # a digit of any script
        return str(unicodedata.digit(character))
    return {"Cf": "", "Pd": "-"}.get(kind, character)  # invisible characters, and dashes


def as_number(value: object) -> Decimal | None:
    if isinstance(value, Decimal):
        return value
    if isinstance(value, str):
        return Decimal(value.replace(",", "")) if _NUMBER.fullmatch(value.lower()) else None
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        return Decimal(str(value))
    return None


def as_time(value: object) -> datetime | None:
    if isinstance(value, str) and _TIME.fullmatch(text := value.strip().upper()):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    return None


def _digits(number: Decimal) -> str:
    """Without trailing zeros. A huge exponent is not written out."""
    if not number.is_finite() or not number:
        return str(number) if number else "0"
    shortest = number.normalize(_NO_ROUNDING)
    sign, digits, exponent = shortest.as_tuple()
    if abs(int(exponent)) <= 100:
        return f"{shortest:f}"
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


def _moment(time: datetime) -> str:
    with suppress(OverflowError):  # the year 1 east of Greenwich has no time in UTC
        time = time.astimezone(UTC) if time.tzinfo else time
    return time.isoformat()


def same(expected: Any, seen: Any, name: str = "", *, loosely: bool = True) -> bool:
    """Whether a source's JSON value is the proposed one. `name` is its argument's or field's.

    Sources respell what they save. So 12.5 matches "12.50", a time matches to within a second,
    text is read loosely, and an object may have gained fields. A list must keep its order, unless
    it `is_unordered`.
    """
    if isinstance(expected, dict):
        # A source adds fields of its own to what it stores, such as a line's id.
        return (
            isinstance(seen, dict)
            and (loosely or seen.keys() <= expected.keys())
            and all(same(v, seen.get(k), k, loosely=loosely) for k, v in expected.items())
        )
    if isinstance(expected, list):
        if not isinstance(seen, list) or len(seen) != len(expected):
            return False
        if all(same(*pair, loosely=loosely) for pair in zip(expected, seen, strict=True)):
            return True
        if not is_unordered(name, expected):
            return False
        pairs = zip(_sorted_like(expected, expected), _sorted_like(seen, expected), strict=True)
        return all(same(*pair, loosely=loosely) for pair in pairs)
    if isinstance(expected, datetime):
        return _same_time(expected, as_time(seen), loosely)
    if isinstance(expected, str):
        if loosely and (moment := as_time(expected)) and _same_time(moment, as_time(seen), loosely):
            return True
        return expected == seen or (loosely and loose(expected) == (loose(seen) or ""))
    if (number := as_number(expected)) is not None:
        return number == as_number(seen)
    return bool(expected == seen) or (loosely and expected is None and seen == "")


def could_be_respelt(expected: Any, seen: Any, name: str) -> bool:
    """For values that are loosely equal: whether a source may have kept `seen` for `expected`.

    A source may drop the zeros of an id. But the PIN 0042 is not 42, nor is version 1.10 1.1.
    """
    if not (isinstance(expected, str) and isinstance(seen, str)) or as_time(expected):
        return True
    one, other = (unicodedata.normalize("NFKC", it).casefold().split() for it in (expected, seen))
    return one == other or naming.kind(name) not in ("prose", None)


def _sorted_like(members: list[Any], proposed: list[Any]) -> list[Any]:
    """Sorted by the proposed fields alone, so that equal members come to the same place."""
    names = sorted({name for each in proposed if isinstance(each, Mapping) for name in each})

    def rank(member: Any) -> str:
        if isinstance(member, dict):
            member = {name: member.get(name) for name in names}
        return json.dumps(loose(member), sort_keys=True)

    return sorted(members, key=rank)


def _same_time(expected: datetime, seen: datetime | None, loosely: bool) -> bool:
    if seen is None or not loosely:
        return expected == seen
    # Many sources keep UTC without saying so, and drop the fraction of a second.
    one, other = (each.replace(tzinfo=each.tzinfo or UTC) for each in (expected, seen))
    return abs((one - other).total_seconds()) < 1
