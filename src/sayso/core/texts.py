"""Find whole values, numbers and links in prose."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

_NUMBER = re.compile(
    r"(?<![\w.,/:#-])(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?(?![\w%]|[.,/:-][0-9])"
)
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}")
_REST = r"""[^\s<>"'`]"""
_HOST = r"(?:[\w-]{1,63}\.){1,8}"
# Without a scheme, a www or a path, only the ending tells a host from a file's name.
_ENDINGS = "com|net|org|info|biz|io|co|ai|app|dev|me|ly|xyz|top|site|link|ru|cn|de|uk|eu|us"
_LINK = re.compile(
    rf"""[a-z][a-z0-9+]{{1,15}}://{_REST}+
      | www\.{_REST}+
      | (?<![\w@./-]){_HOST}(?:[a-z]{{2,24}}[/?]{_REST}*|(?:{_ENDINGS})(?![\w@-]|\.\w))""",
    re.IGNORECASE | re.VERBOSE,
)
_WEB = re.compile(r"^https?://", re.IGNORECASE)
_JOINS = "._@/+-"
_MOST_TRIES = 1_000


def mentions(text: str, value: str) -> bool:
    """As a whole: ACCT-1 is not in "ACCT-12", nor example.com in "bob@example.com"."""
    text, value, start = text.lower(), value.lower(), -1
    if not any(char.isalnum() for char in value):
        return False
    for _ in range(_MOST_TRIES):
        if (start := text.find(value, start + 1)) < 0:
            break
        end = start + len(value)
        before, after = text[max(start - 2, 0) : start][::-1], text[end : end + 2]
        if not _goes_on(before, value[0]) and not _goes_on(after, value[-1]):
            return True
    return False


def _goes_on(outward: str, edge: str) -> bool:
    """Whether the two characters next to a match, nearest first, belong to the same value."""
    near, far = outward[:1], outward[1:]
    return (
        near.isalnum()
        or near == "_"
        or (near != "" and near in _JOINS and far.isalnum())
        or (near in (",", ":") and far.isdigit() and edge.isdigit())
    )


def numbers(text: str) -> set[Decimal]:
    return {Decimal(each.replace(",", "")) for each in _NUMBER.findall(text)}


def addresses(text: str) -> list[str]:
    return _ADDRESS.findall(text) if "@" in text else []


def links(text: str) -> list[str]:
    """Also those that invisible or full-width characters would hide from a pattern."""
    if not text.isascii():
        folded = unicodedata.normalize("NFKC", text).replace("\u3002", ".")
        text = "".join(char for char in folded if unicodedata.category(char) != "Cf")
    return list(dict.fromkeys(link(found.rstrip(".,;:!?)]}")) for found in _LINK.findall(text)))


def link(text: str) -> str:
    """One spelling: no web scheme, no closing slash, and the host in lower case."""
    host, slash, path = _WEB.sub("", text).partition("/")
    return (host.lower() + slash + path).rstrip("/")


def squeezed(text: str) -> str:
    """Letters and digits only, so that spacing a number out does not hide it."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text)).casefold()


def leaves(value: Any) -> Iterator[str]:
    """The texts and numbers inside a JSON value, keys included."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield key
            yield from leaves(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
