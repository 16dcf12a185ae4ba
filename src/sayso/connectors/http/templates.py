"""Internal. Requests with `{placeholders}`, and how a value is kept inside its place."""

import json
import re
import string
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from sayso.connectors.http import icalendar, settings
from sayso.connectors.http.settings import Path
from sayso.values.errors import SettingError

_CONTROL = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029"
_REQUEST_LINE = re.compile(r"(GET|POST|PUT|PATCH|DELETE) (/(?!/)[\w{}/.~%!$&'()*+,;=:@-]*)", re.A)
_FRAMING = ("host", "content-length", "transfer-encoding", "connection", "upgrade", "expect")


@dataclass(frozen=True, slots=True)
class Place:
    """Where a value goes: what it may not hold there, and how it is written."""

    rule: str = ""
    forbidden: str = r"(?!)"
    encode: Callable[[str], str] = str

    def check(self, text: str) -> str:
        if re.search(self.forbidden, text):
            raise ValueError(self.rule)
        return text


ANYWHERE = Place()
IN_JSON = Place()  # the only place that can hold a list
# Many servers decode %2F before they route, and some decode twice, so encoding is not enough.
IN_PATH = Place(
    "goes into a path, so it cannot be empty or only dots, or hold a slash, a backslash,"
    " a %XX escape or a control character",
    rf"\A[.\s]*(;|\Z)|[/\\\t\n{_CONTROL}]|%[0-9A-Fa-f]{{2}}",
    lambda text: quote(text, safe=""),
)
AS_HEADER = Place(
    "goes into a header, so it must be printable ASCII, with no space at either end",
    r"[^ -~]|\A | \Z",
)
# The text around it has a syntax that only the receiver knows.
INSIDE_A_VALUE = Place(
    "goes inside a header or query value, so it must be ASCII letters, digits or . _ @ -",
    r"[^A-Za-z0-9._@-]|\A\Z",
)
IN_CONTENT_LINE = Place(
    "goes into a calendar or contact, so it cannot hold a control character",
    f"[{_CONTROL}]",
    icalendar.escape,
)


class Use(NamedTuple):
    """A placeholder. One that `stands_alone` is left out, with its key, when it has no value."""

    name: str
    place: Place
    stands_alone: bool
    path: Path


def as_text(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


class Template:
    def __init__(self, text: str, path: Path, inside: Place, *, alone: Place | None = None) -> None:
        try:
            parts = list(string.Formatter().parse(text))
            if any(spec or conversion or name == "" for _, name, spec, conversion in parts):
                raise ValueError
        except ValueError:
            message = "a placeholder looks like {name}. Write {{ and }} for the braces themselves."
            raise SettingError(path, message) from None
        self._parts = [(literal, name) for literal, name, _, _ in parts]
        self._only = parts[0][1] if alone and len(parts) == 1 and not parts[0][0] else None
        self._place = alone if alone and self._only else inside
        self.uses = [Use(n, self._place, bool(self._only), path) for _, n in self._parts if n]

    def value(self, values: Mapping[str, Any]) -> Any:
        """A placeholder that stands alone keeps its type."""
        return values[self._only] if self._only else self.text(values)

    def text(self, values: Mapping[str, Any]) -> str:
        return "".join(
            literal + (self._filled(name, values) if name else "") for literal, name in self._parts
        )

    def _filled(self, name: str, values: Mapping[str, Any]) -> str:
        if values[name] is None:
            raise ValueError(f"{name} has no value")
        try:
            return self._place.encode(self._place.check(as_text(values[name])))
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None


class Message(NamedTuple):
    method: str
    target: str  # path and query, encoded
    headers: dict[str, str]
    body: bytes | None


def check_header_name(name: str, path: Path) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise SettingError(path, "is not the name of a header.")
    if name.lower() in (*_FRAMING, "content-type", "accept-encoding"):
        raise SettingError(path, "the connector sets this header itself.")


class RequestTemplate:
    def __init__(self, declared: settings.Request, path: Path) -> None:
        self.uses: list[Use] = []
        line = _REQUEST_LINE.fullmatch(declared.request)
        if not line or {".", ".."} & set(line[2].split("/")):
            message = 'must be a method and a path, as in "GET /orders/{order_id}". Use `query`'
            raise SettingError((*path, "request"), f"{message} for what follows a ?.")
        self.method = line[1]
        self._path = self._template(line[2], (*path, "request"), IN_PATH)
        self._query = self._table(declared.query, (*path, "query"), INSIDE_A_VALUE, ANYWHERE)
        self._headers = self._table(declared.headers, (*path, "headers"), INSIDE_A_VALUE, AS_HEADER)
        for name, value in declared.headers.items():
            check_header_name(name, (*path, "headers", name))
            if name.lower() == "authorization" or re.search(AS_HEADER.forbidden, value):
                message = "must be printable ASCII. Credentials go in the service's own headers."
                raise SettingError((*path, "headers", name), message)
        self._content_type, self._body = self._compile_body(declared, path)

    def render(self, values: Mapping[str, Any]) -> Message:
        """Raises ValueError, which names no value, if one does not fit its place."""
        query = urlencode(_filled(self._query, values), quote_via=quote)
        headers = _filled(self._headers, values)
        if self._content_type:
            headers["Content-Type"] = self._content_type
        target = self._path.text(values) + (f"?{query}" if query else "")
        body = self._body(values).encode() if self._body else None
        return Message(self.method, target, headers, body)

    def _template(
        self, text: str, path: Path, inside: Place, alone: Place | None = None
    ) -> Template:
        template = Template(text, path, inside, alone=alone)
        self.uses += template.uses
        return template

    def _table(
        self, table: Mapping[str, Any], path: Path, inside: Place, alone: Place
    ) -> dict[str, Template]:
        return {
            key: self._template(as_text(value), (*path, key), inside, alone)
            for key, value in table.items()
        }

    def _compile_body(
        self, declared: settings.Request, path: Path
    ) -> tuple[str | None, Callable[[Mapping[str, Any]], str] | None]:
        bodies = {"json": declared.json_body, "form": declared.form, "text": declared.text}
        given = [name for name, body in bodies.items() if body is not None]
        if len(given) > 1 or (given and self.method == "GET"):
            message = "a request has at most one of json, form and text, and a GET has none."
            raise SettingError((*path, given[-1]), message)
        content_type = declared.content_type
        if content_type and re.search(AS_HEADER.forbidden, content_type):
            raise SettingError((*path, "content_type"), "must be printable ASCII.")
        if declared.json_body is not None:
            tree = self._tree(declared.json_body, (*path, "json"))
            return content_type or "application/json", lambda values: _json(tree, values)
        if declared.form is not None:
            form = self._table(declared.form, (*path, "form"), ANYWHERE, ANYWHERE)
            content_type = content_type or "application/x-www-form-urlencoded"
            return content_type, lambda values: urlencode(_filled(form, values))
        if declared.text is None:
            return None, None
        content_type = content_type or "text/plain"
        if content_type not in ("text/plain", *icalendar.MEDIA_TYPES):
            message = "values can be escaped only for text/plain, text/calendar and text/vcard."
            raise SettingError((*path, "content_type"), message)
        render = (
            self._template(declared.text, (*path, "text"), ANYWHERE).text
            if content_type == "text/plain"
            else self._content_lines(declared.text, (*path, "text"))
        )
        return f"{content_type}; charset=utf-8", render

    def _content_lines(self, text: str, path: Path) -> Callable[[Mapping[str, Any]], str]:
        lines = icalendar.lines(text)
        for line in lines:
            try:
                name, start = icalendar.split(line)
                if "{" in (line if name in ("BEGIN", "END") else line[:start]):
                    raise ValueError("a placeholder can only be in a property's value")
            except ValueError as error:
                raise SettingError(path, f"{error}: {line[:60]!r}.") from None
        template = self._template("\n".join(lines), path, IN_CONTENT_LINE)
        return lambda values: icalendar.fold(template.text(values))

    def _tree(self, node: Any, path: Path) -> Any:
        if isinstance(node, dict):
            return {key: self._tree(inner, (*path, key)) for key, inner in node.items()}
        if isinstance(node, list):
            return [self._tree(inner, (*path, index)) for index, inner in enumerate(node)]
        if isinstance(node, str):
            return self._template(node, path, ANYWHERE, IN_JSON)
        if isinstance(node, int) or (isinstance(node, float) and Decimal(node).is_finite()):
            return node
        raise SettingError(path, "JSON has no such value; write it as a string.")


def _filled(table: Mapping[str, Template], values: Mapping[str, Any]) -> dict[str, str]:
    return {key: each.text(values) for key, each in table.items() if each.value(values) is not None}


def _json(node: Any, values: Mapping[str, Any]) -> str:
    if isinstance(node, dict):
        members = ((json.dumps(key), _json(inner, values)) for key, inner in node.items())
        return "{" + ",".join(f"{key}:{text}" for key, text in members if text != "null") + "}"
    if isinstance(node, list):
        return "[" + ",".join(_json(inner, values) for inner in node) + "]"
    value = node.value(values) if isinstance(node, Template) else node
    # The json module could write an exact amount only as a string or through a float.
    return as_text(value) if isinstance(value, Decimal) else json.dumps(value)
