"""Templates. Each package of pages keeps its own, under its own name."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from jinja2 import Environment, PackageLoader, PrefixLoader, StrictUndefined
from markupsafe import Markup

from sayso.presentation import display, history, sweeps, vocabulary
from sayso.presentation.spans import Span, value
from sayso.queries import names
from sayso.values.text import faults
from sayso.values.text.sentences import label

_UNNAMED = {
    "op": "a request",
    "plan": "a plan",
    "run": "a task",
    "grant": "a standing approval",
    "halt": "a halt",
}


def revealed(text: object) -> Markup:
    """Anyone's text, with what could hide or mislead spelt out."""
    return Markup().join(map(_piece, display.reveal(str(text))))


def _piece(piece: display.Piece) -> str:
    if piece.stands_for is None:
        return piece.text
    return Markup('<span class="spelt">{}</span>').format(piece.text)


def worded(spans: Iterable[Span]) -> Markup:
    """What `presentation` made. Each value is framed, and cannot reorder the words around it."""
    return Markup().join(map(_span, spans))


def framed(it: object) -> Markup:
    """Anyone's JSON value."""
    return _span(value(it))


def linked(text: str | Iterable[Span], theirs: object = None) -> Markup:
    """The gate's own words, with each id marked for `links.fill_in`.

    An id inside a value stays as it is. So does one that occurs in `theirs`, such as the
    arguments that a message may quote.
    """

    def mark(found: re.Match[str]) -> str:
        is_in_an_address = found.string.endswith("/", 0, found.start())
        if is_in_an_address or (theirs and found[0] in str(theirs)):
            return found[0]
        unnamed, before = _UNNAMED[names.kind_of(found[0])], found.string[: found.start()]
        is_first = not before or before.endswith(". ")
        return f'<span data-names="{found[0]}">{label(unnamed) if is_first else unnamed}</span>'

    def marked(html: Markup) -> Markup:
        return Markup(names.ID.sub(mark, str(html)))

    if isinstance(text, str):
        return marked(revealed(text))
    return Markup().join(_span(each) if each.is_value else marked(_span(each)) for each in text)


def _span(span: Span) -> Markup:
    if not span.is_value:
        return Markup().join(map(_piece, span.pieces))
    if span.unquoted == "":
        return Markup('<span class="muted">(empty)</span>')
    pieces = span.pieces if span.unquoted is None else display.reveal(span.unquoted)
    inner = Markup().join(_line_breaks(each) or _piece(each) for each in pieces)
    return Markup('<bdi class="value" dir="ltr">{}</bdi>').format(inner)


def _line_breaks(piece: display.Piece) -> Markup:
    """A few are ordinary in a mail. A long run stays spelt out, so it pushes nothing away."""
    count = piece.text.count("\\n") if piece.stands_for == "\n" else 0
    return Markup('<span class="break"></span>\n') * count


def with_names(html: Markup, known: Iterable[str]) -> Markup:
    """A name was checked when it was added, so it keeps its accents even if it is an address."""
    for name in known:
        html = html.replace(revealed(name), name)
    return html


def moment(time: datetime | float) -> Markup:
    utc = time.astimezone(UTC) if isinstance(time, datetime) else datetime.fromtimestamp(time, UTC)
    return Markup('<time datetime="{}">{}</time>').format(utc.isoformat(), vocabulary.when(utc))


_TEMPLATES = Environment(
    loader=PrefixLoader(
        {
            name: PackageLoader(f"sayso.server.{name}")
            for name in ("web", "auth", "inbox", "finding", "oversight")
        }
    ),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"revealed": revealed, "worded": worded, "framed": framed, "moment": moment}
_TEMPLATES.filters |= {"linked": linked, "with_names": with_names, "apart": faults.apart}
_TEMPLATES.globals |= {"vocabulary": vocabulary, "label": label, "sweep_words": sweeps}
_TEMPLATES.globals["name_of"] = history.name_of


def render(template: str, values: Mapping[str, Any]) -> str:
    return _TEMPLATES.get_template(template).render(values)


def with_notice(page: str, template: str, values: Mapping[str, Any]) -> str:
    """For a page that has been rendered already."""
    start = '<main id="main">'
    return page.replace(start, start + render(template, values), 1)
