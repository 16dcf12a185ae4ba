"""Strict JSON on the way in, canonical JSON for digests."""

import hashlib
import json
import math
import re
from decimal import Decimal
from typing import Any

import jiter
import rfc8785

from sayso.values.errors import InvalidInput, TooLarge

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000
MAX_EXACT_NUMBER = 2**53 - 1  # beyond it, RFC 8785 and JavaScript both round

Document = dict[str, Any]

_SORTED = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":")).encode
_ASCII = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_MAYBE_EXPONENT = re.compile(rb"[:,\[\s]-?[0-9.]+[eE]")


class Scientific(Decimal):
    """A JSON number that was written with an exponent, which an amount must not be."""


def parse(data: bytes) -> Any:
    """Parse untrusted JSON. Fractions come back as exact Decimals."""
    if len(data) > MAX_BYTES:
        raise too_large()
    try:
        document = jiter.from_json(
            data.removeprefix(b"\xef\xbb\xbf"),
            allow_inf_nan=False,
            catch_duplicate_keys=True,
            float_mode="decimal",
        )
        # jiter has vouched for the text, but does not say how a number was spelt.
        return json.loads(data, parse_float=_number) if _MAYBE_EXPONENT.search(data) else document
    except (ValueError, ArithmeticError) as error:
        problem = str(error)[:200]
        if "recursion limit" in problem:
            problem = f"it is nested deeper than {MAX_DEPTH} levels"
        elif isinstance(error, ArithmeticError):
            problem = "a number is out of range"
        message = f"is not valid JSON: {storable(problem)}."
        raise InvalidInput(message, code="invalid_json", field="body") from None


def _number(text: str) -> Decimal:
    return Scientific(text) if "e" in text.lower() else Decimal(text)


def too_large() -> TooLarge:
    return TooLarge(f"is larger than {MAX_BYTES} bytes or {MAX_VALUES} values.", field="body")


def check(value: object) -> None:
    """Refuse what could not be stored, hashed and shown exactly as it came."""
    _check(value if isinstance(value, (dict, list)) else [value], (), 1, 0)


def _check(holder: Any, path: tuple[object, ...], count: int, size: int) -> tuple[int, int]:
    """Returns the count of values and bytes so far, and stops as soon as there are too many."""
    if len(path) >= MAX_DEPTH:
        raise InvalidInput(f"is nested deeper than {MAX_DEPTH} levels.", field=place(path))
    is_list = isinstance(holder, list)
    if (count := count + len(holder) * (1 if is_list else 2)) > MAX_VALUES:  # keys count too
        raise too_large()
    # The keys go together and under their parent, so that a bad one is never in a message.
    size += 0 if is_list else _size("".join(map(str, holder)), *path)
    for step, item in enumerate(holder) if is_list else holder.items():
        if isinstance(item, str):
            size += _size(item, *path, step)
        elif isinstance(item, (dict, list)):
            count, size = _check(item, (*path, step), count, size)
        elif isinstance(item, (int, float, Decimal)):
            _check_number(item, (*path, step))
        if size > MAX_BYTES:
            raise too_large()
    return count, size


def _size(text: str, *path: object) -> int:
    if _UNSTORABLE.search(text):
        raise InvalidInput("contains NUL or a lone surrogate.", field=place(path))
    return len(text.encode())


def _check_number(number: float | Decimal, path: tuple[object, ...]) -> None:
    if not isinstance(number, int) and not Decimal(number).is_finite():
        raise InvalidInput("is not a finite number.", field=place(path))
    if not -MAX_EXACT_NUMBER <= number <= MAX_EXACT_NUMBER:
        raise InvalidInput("is too large for a JSON number; send a string.", field=place(path))


def exact_float(number: Decimal) -> float | None:
    """The float that prints as this number, if there is one."""
    nearest = float(number)
    return nearest if math.isfinite(nearest) and Decimal(repr(nearest)) == number else None


def storable(text: str) -> str:
    """Text from a source system, with the characters that no database takes replaced."""
    return _UNSTORABLE.sub("\ufffd", text)


def place(path: tuple[object, ...]) -> str:
    return ".".join(str(step)[:80] for step in path) or "body"


def canonical(document: Any) -> bytes:
    """RFC 8785. The standard library is far quicker, and the same where `_is_simple` holds."""
    return _SORTED(document).encode() if _is_simple(document) else rfc8785.dumps(document)


def _is_simple(value: object) -> bool:
    """No float, whose spelling differs; and ASCII keys, which sort the same in UTF-16."""
    kind = type(value)
    if kind is str or kind is bool or value is None:
        return True
    if isinstance(value, dict):
        for key, inner in value.items():
            if not (
                type(key) is str and key.isascii() and (type(inner) is str or _is_simple(inner))
            ):
                return False
        return True
    if isinstance(value, list):
        return all(map(_is_simple, value))
    return isinstance(value, int) and kind is int and abs(value) <= MAX_EXACT_NUMBER


def key(*parts: object) -> str:
    """A short digest to look things up by. Stored rows hold these, so it must never change."""
    return hashlib.sha256(_ASCII(parts).encode()).hexdigest()[:40]


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()
