"""Text and JSON with `{placeholders}`, and how a value is kept inside its place."""

import re
import string
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from sayso.connectors.declarative.settings import Path
from sayso.tools.context import Context
from sayso.values.amounts import Amount
from sayso.values.errors import SettingError, did_you_mean

Values = Mapping[str, Any]

WHO = ("ctx.tenant", "ctx.initiator", "ctx.caller")
OF_AN_ATTEMPT = (*WHO, "ctx.operation_id", "ctx.expected_version", "ctx.currency", "ctx.reader")


@dataclass(frozen=True, slots=True, eq=False)
class Destination:
    """Where a value goes: what it may not hold there, and how it is written."""

    rule: str = ""
    forbidden: str = r"(?!)"
    encode: Callable[[str], str] = str

    def check(self, text: str | None) -> str | None:
        if text is not None and re.search(self.forbidden, text):
            raise ValueError(self.rule)
        return text


ANYWHERE = Destination()
IN_JSON = Destination()  # the only place that can hold a list
AS_HEADER = Destination(
    "goes into a header, so it must be printable ASCII, with no space at either end",
    r"[^ -~]|\A | \Z",
)


class Use(NamedTuple):
    """A placeholder. One that `stands_alone` is left out, with its key, when it has no value."""

    name: str
    place: Destination
    stands_alone: bool
    path: Path


class Template:
    def __init__(
        self, text: str, path: Path, inside: Destination, alone: Destination | None = None
    ) -> None:
        try:
            parts = list(string.Formatter().parse(text))
            if any(spec or conversion or name == "" for _, name, spec, conversion in parts):
                raise ValueError
        except ValueError:
            message = "a placeholder looks like {name}. Write {{ and }} for the braces themselves."
            raise SettingError(path, message) from None
        self._parts = [(literal, name) for literal, name, _, _ in parts]
        self.only = parts[0][1] if alone and len(parts) == 1 and not parts[0][0] else None
        self._place = alone if alone and self.only else inside
        self.uses = [Use(n, self._place, bool(self.only), path) for _, n in self._parts if n]

    def value(self, values: Values) -> Any:
        """A placeholder that stands alone keeps its type."""
        return values[self.only] if self.only else self.text(values)

    def text(self, values: Values) -> str:
        """Raises ValueError, which names no value, if one does not fit its place."""
        return "".join(
            literal + (self._filled(name, values) if name else "") for literal, name in self._parts
        )

    def _filled(self, name: str, values: Values) -> str:
        if values[name] is None:
            raise ValueError(f"{name} has no value")
        if re.search(self._place.forbidden, text := as_text(values[name])):
            raise ValueError(f"{name} {self._place.rule}")
        return self._place.encode(text)


class JsonTemplate:
    """A table or a list, in which every string is a template."""

    def __init__(self, node: Any, path: Path) -> None:
        self.uses: list[Use] = []
        self._tree = self._compile(node, path)

    def value(self, values: Values) -> Any:
        return _filled(self._tree, values)

    def _compile(self, node: Any, path: Path) -> Any:
        if isinstance(node, dict):
            return {key: self._compile(inner, (*path, key)) for key, inner in node.items()}
        if isinstance(node, list):
            return [self._compile(inner, (*path, index)) for index, inner in enumerate(node)]
        if isinstance(node, str):
            node = Template(node, path, ANYWHERE, IN_JSON)
            self.uses += node.uses
        elif not (isinstance(node, int | float) and Decimal(node).is_finite()):
            raise SettingError(path, "JSON has no such value; write it as a string.")
        return node


def _filled(node: Any, values: Values) -> Any:
    if isinstance(node, dict):
        pairs = ((key, _filled(inner, values)) for key, inner in node.items())
        return {key: value for key, value in pairs if value is not None}
    if isinstance(node, list):
        return [_filled(inner, values) for inner in node]
    return node.value(values) if isinstance(node, Template) else node


def as_text(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def values_of(context: Context, arguments: Values) -> dict[str, Any]:
    """The value of each placeholder in one call."""
    values = {name: getattr(context, name.removeprefix("ctx."), None) for name in OF_AN_ATTEMPT}
    for name, value in arguments.items():
        values[name] = as_text(value) if isinstance(value, Amount | date) else value
        values[f"{name}.number"] = Decimal(value) if isinstance(value, Amount) else None
        values[f"{name}.minor"] = value.minor if getattr(value, "currency", None) else None
    return values


def check_uses(uses: Iterable[Use], names: Sequence[str], amounts: Iterable[str] = ()) -> None:
    known = [*names, *(f"{name}.{form}" for name in amounts for form in ("minor", "number"))]
    for use in uses:
        if use.name not in known:
            hint = did_you_mean(use.name, known) or f" There are: {', '.join(known)}."
            raise SettingError(use.path, f"there is no {{{use.name}}} here.{hint}")
