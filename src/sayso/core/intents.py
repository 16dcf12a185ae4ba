"""What a call is meant to do, apart from how it is spelt and worded.

A model that retries rewrites the note and respells the id. So for money, the intent is the sum
and the place that it goes to, and prose is left out. Declarations seldom say which argument is
which, so names and values tell. An argument that cannot be told is taken for prose: the worst
that this can do is to ask a person about two calls that were different.
"""

import re
from collections.abc import Collection, Iterator
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal

from sayso.core import spelling
from sayso.core.documents import Document
from sayso.core.duplicates import key

_MOST_NAMES = 20
_NOTHING: tuple[object, ...] = (None, "", [], {})

_IDS = frozenset({"id", "ids", "uuid", "uid", "guid", "number", "no", "nr", "num", "sku", "iban"})
_PLACES = frozenset(
    {"account", "order", "invoice", "payment", "charge", "card", "subscription", "booking"}
    | {"ticket", "claim", "bill", "contract", "wallet", "store", "project", "team", "company"}
    | {"to", "from", "destination", "payee", "payer", "recipient", "beneficiary", "receiver"}
    | {"customer", "client", "vendor", "supplier", "merchant", "employee", "user", "member"}
    | {"who", "email", "phone", "address", "url", "path", "file", "repo", "channel"}
)
_HANDLES = frozenset({"name", "ref", "code", "key", "slug", "handle"})  # as in `invoice_ref`
_PROSE = frozenset(
    {"note", "notes", "memo", "reason", "why", "comment", "comments", "description", "message"}
    | {"text", "body", "subject", "title", "summary", "details", "remark", "remarks", "purpose"}
    | {"explanation", "justification", "narrative", "label", "metadata", "descriptor"}
)
_MONEY = frozenset({"amount", "amounts", "total", "price", "cents", "fee", "sum"})
# Callers make these up afresh for each try. Some of the second kind can also be a setting.
_NONCES = frozenset({"idempotency", "nonce", "correlation", "dedupe"})
_OF_THE_TRY = frozenset({"trace", "attempt", "retry", "timestamp", "requested", "created"})
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_LIKE_AN_ID = re.compile(r"(?=.*[\d@])\S{1,200}")


@lru_cache(maxsize=1024)
def _kind(name: str) -> Literal["place", "prose", "money", "currency"] | None:
    words = spelling.words(name)
    if not (_NONCES | _OF_THE_TRY).isdisjoint(words) or words == ["request", "id"]:
        return "prose"
    if not _IDS.isdisjoint(words[-1:]):
        return "place"
    if not _PROSE.isdisjoint(words):
        return "prose"
    if not _MONEY.isdisjoint(words):
        return "money"
    if "currency" in words:
        return "currency"
    noun = [word for word in words if word not in _HANDLES][-1:]
    return "place" if any({word, word.removesuffix("s")} & _PLACES for word in noun) else None


def has_money(value: Any, name: str = "") -> bool:
    """Also where the tool does not declare an `Amount`, as with `amount: float`."""
    if isinstance(value, dict):
        return any(has_money(inner, field) for field, inner in value.items())
    if isinstance(value, list):
        return any(has_money(each, name) for each in value)
    is_number = spelling.as_number(value) is not None
    return isinstance(value, Decimal) or (is_number and _kind(name) == "money")


def payment(values: Document, declared: Collection[str]) -> Document:
    """The money and where it goes. The `declared` arguments count whatever they look like."""
    # A text such as a `reference` looks like an id today and like a sentence in the retry. So
    # values decide only where no name says which record is meant.
    is_named = any(name in declared or _names_a_place(it, name) for name, it in values.items())
    found = _without_prose(values, "", guess=not is_named)
    kept = [*declared, *([] if is_named else ["request_id", "name"])]
    found |= {name: spelling.loose(values[name]) for name in kept if name in values}
    return {name: value for name, value in found.items() if value not in _NOTHING}


def _names_a_place(value: Any, name: str) -> bool:
    if isinstance(value, dict) and _kind(name) != "prose":
        return any(_names_a_place(inner, field) for field, inner in value.items())
    if isinstance(value, list):
        return any(_names_a_place(each, name) for each in value)
    return _kind(name) == "place" and value not in _NOTHING


def _without_prose(value: Any, name: str, *, guess: bool) -> Any:
    kind = _kind(name)
    if isinstance(value, Decimal):
        return spelling.loose(value)
    if isinstance(value, list):
        members = (_without_prose(each, name, guess=guess) for each in value)
        return spelling.in_order([each for each in members if each not in _NOTHING])
    if isinstance(value, dict) and (kind != "prose" or has_money(value)):
        # In `payee: {"name": ...}` the inner name says nothing, and the outer one does.
        inner = {
            field: _without_prose(it, field if _kind(field) else name, guess=guess)
            for field, it in value.items()
        }
        return {field: it for field, it in inner.items() if it not in _NOTHING}
    if kind == "prose" or isinstance(value, bool):
        return None
    if isinstance(value, str) and not (kind or spelling.as_time(value) or _DATE.fullmatch(value)):
        return spelling.loose(value) if guess and _is_like_an_id(value) else None
    return spelling.loose(value)


def _is_like_an_id(text: str) -> bool:
    return bool(_LIKE_AN_ID.fullmatch(text.strip()) or spelling.as_time(text))


def change(value: Any, name: str = "", declared: Collection[str] = ()) -> Any:
    """For a call without money. Its text may be its whole point, so only ids are read loosely."""
    if isinstance(value, dict):
        return {
            field: spelling.loose(inner) if field in declared else change(inner, field)
            for field, inner in value.items()
            if field in declared or _NONCES.isdisjoint(spelling.words(field))
        }
    if isinstance(value, list):
        members = [change(each, name) for each in value]
        return spelling.in_order(members) if spelling.is_unordered(name, value) else members
    kind = _kind(name)
    is_text = isinstance(value, str) and (kind == "prose" or not (kind or _is_like_an_id(value)))
    return value if is_text else spelling.loose(value)


def ids(values: Document, target_keys: Collection[str]) -> list[str]:
    """Loosely read: those that name the target, or without one, those that name any record."""
    chosen = [name for name in values if name in target_keys] or [
        name for name in values if _kind(name) == "place"
    ]
    return sorted({str(each) for name in chosen for each in _leaves(values[name])})


def names(found: list[str]) -> str:
    """Empty if the call could concern any record: it names none, or too many to list."""
    return " ".join(key(each)[:8] for each in found) if len(found) <= _MOST_NAMES else ""


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    elif isinstance(value, str | int | Decimal | datetime) and not isinstance(value, bool):
        yield spelling.loose(value)
