"""Strict JSON on the way in, canonical JSON for digests."""

import hashlib
import math
import re
from decimal import Decimal
from typing import Any

import jiter
import rfc8785

from sayso.core.errors import InvalidInput, TooLarge

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000
MAX_EXACT_NUMBER = 2**53 - 1  # beyond it, RFC 8785 and JavaScript both round

Document = dict[str, Any]

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def parse(data: bytes) -> Any:
    """Parse untrusted JSON. Fractions come back as exact Decimals."""
    if len(data) > MAX_BYTES:
        raise TooLarge(f"The request is larger than {MAX_BYTES} bytes.")
    try:
        return jiter.from_json(
            data.removeprefix(b"\xef\xbb\xbf"),
            allow_inf_nan=False,
            catch_duplicate_keys=True,
            float_mode="decimal",
        )
    except (ValueError, ArithmeticError) as error:
        problem = str(error)[:200]
        if "recursion limit" in problem:
            problem = f"it is nested deeper than {MAX_DEPTH} levels"
        raise InvalidInput(f"This is not valid JSON: {problem}.", code="invalid_json") from None


def check(value: object) -> None:
    """Refuse what could not be stored, hashed and shown exactly as it came."""
    size = count = 0
    unseen: list[tuple[object, tuple[object, ...]]] = [(value, ())]
    while unseen:
        item, path = unseen.pop()
        count += 1
        if isinstance(item, str):
            size += len(item)
            if _UNSTORABLE.search(item):
                raise InvalidInput("contains NUL or a lone surrogate.", field=place(path))
        elif isinstance(item, dict | list):
            if len(path) >= MAX_DEPTH:
                raise InvalidInput(f"is nested deeper than {MAX_DEPTH} levels.", field=place(path))
            count += len(item) if len(item) > MAX_VALUES else 0
            if isinstance(item, dict) and count <= MAX_VALUES:
                unseen += [(key, path) for key in item]
                unseen += [(inner, (*path, key)) for key, inner in item.items() if _is_key(key)]
            elif count <= MAX_VALUES:
                unseen += [(inner, (*path, index)) for index, inner in enumerate(item)]
        elif isinstance(item, int | float | Decimal):
            _check_number(item, path)
        if size > MAX_BYTES or count > MAX_VALUES:
            raise TooLarge(f"The request is over {MAX_BYTES} bytes or {MAX_VALUES} values.")


def _is_key(key: object) -> bool:
    # A bad key is reported under its parent, so that it never appears in a message.
    return isinstance(key, str) and not _UNSTORABLE.search(key)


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
    return rfc8785.dumps(document)


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()
