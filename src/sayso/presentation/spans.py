"""Text in which the gate's words stay apart from the values that others wrote.

Whatever could hide or mislead is already spelt out, but the result is plain text: each surface
still escapes it for its own markup.
"""

import json
import re
from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

from sayso.presentation import display
from sayso.presentation.display import Piece
from sayso.values.amounts import shown
from sayso.values.money import Path
from sayso.values.text import texts

_AMOUNT = re.compile(r"-?[0-9]{1,40}(\.[0-9]{1,40})?")


class Span(NamedTuple):
    """A stretch of text. A value is someone else's text: set it apart from the words around it."""

    pieces: list[Piece]
    is_value: bool = False
    unquoted: str | None = None  # a value that is text, for a surface that can frame it instead

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)


class Line(NamedTuple):
    label: str
    spans: list[Span]
    warning: str | None = None  # why to look twice
    original: str | None = None  # the id of an earlier operation that it is about

    @property
    def text(self) -> str:
        return plain(self.spans)


def line(
    label: str, *parts: str | Span, warning: str | None = None, original: str | None = None
) -> Line:
    spans = [words(part) if isinstance(part, str) else part for part in parts]
    return Line(display.visible(label), spans, warning, original)


def plain(spans: Iterable[Span]) -> str:
    """One line of text. Values that are text stay in quotes."""
    return "".join(span.text for span in spans)


def words(text: str) -> Span:
    return Span(display.reveal(text))


def named(text: str) -> Span:
    """Names of people and agents. Each was checked when it was added, so it keeps its accents."""
    return Span([Piece(text)])


def value(
    it: Any, path: Path = (), amounts: Container[Path] = (), currency: str | None = None
) -> Span:
    """A JSON value, whole. Text is quoted, so "7" and 7 differ and its ends can be seen.

    `path` is where the value is in a call's arguments, and `amounts` where those hold money.
    """
    if isinstance(it, str):
        if path in amounts and _AMOUNT.fullmatch(it):
            return Span(display.reveal(shown(it, currency)), is_value=True)
        return Span(display.reveal(it, quoted=True), is_value=True, unquoted=it)
    if not isinstance(it, list | dict):
        return Span([Piece(json.dumps(it))], is_value=True)
    is_list, inner = isinstance(it, list), list[Piece]()
    for key, each in enumerate(it) if isinstance(it, list) else it.items():
        name = [] if is_list else [*value(key).pieces, Piece(": ")]
        inner += [Piece(", "), *name, *value(each, (*path, key), amounts, currency).pieces]
    opening, closing = "[]" if is_list else "{}"
    return Span([Piece(opening), *inner[1:], Piece(closing)], is_value=True)


def pairs(values: Mapping[str, Any]) -> list[Span]:
    """As in `order_id="7731" count=2`."""
    return [
        span
        for index, (name, each) in enumerate(values.items())
        for span in (words(f" {name}=" if index else f"{name}="), value(each))
    ]


def unusual_characters(it: Any, *, carries_authority: bool = False) -> str | None:
    """A warning that names whatever in a JSON value is hidden, or passes for something else."""
    found = display.unusual("\n".join(texts.leaves(it)), carries_authority=carries_authority)
    return f"Has unusual characters: {'; '.join(found)}." if found else None
