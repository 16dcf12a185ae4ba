"""Templates. Each package of pages keeps its own, under its own name."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from jinja2 import Environment, PackageLoader, PrefixLoader, StrictUndefined
from markupsafe import Markup

from sayso.core import display


def revealed(text: object) -> Markup:
    """Anyone's text, with what could hide or mislead spelt out."""
    return Markup().join(
        Markup('<span class="spelt">{}</span>').format(piece.text)
        if piece.stands_for
        else piece.text
        for piece in display.reveal(str(text))
    )


def moment(time: datetime | float) -> Markup:
    utc = time.astimezone(UTC) if isinstance(time, datetime) else datetime.fromtimestamp(time, UTC)
    return Markup('<time datetime="{}">{}</time>').format(
        utc.isoformat(), f"{utc:%Y-%m-%d %H:%M} UTC"
    )


_TEMPLATES = Environment(
    loader=PrefixLoader(
        {
            name: PackageLoader(f"sayso.server.{name}")
            for name in ("web", "auth", "inbox", "oversight")
        }
    ),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"revealed": revealed, "moment": moment}


def render(template: str, values: Mapping[str, Any]) -> str:
    return _TEMPLATES.get_template(template).render(values)
