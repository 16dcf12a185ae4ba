"""Internal. What a read, a write and a record each make of a server's result."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import httpx2

from sayso.connectors.http import calls as http_calls
from sayso.connectors.http.replies import MISSING, BadReply, MalformedReply, Reply
from sayso.connectors.http.settings import Path
from sayso.connectors.http.signatures import template_values
from sayso.connectors.http.templates import ANYWHERE, Template, Use
from sayso.connectors.mcp import defaults, settings
from sayso.connectors.mcp.upstream import Upstream
from sayso.tools.arguments import exactly
from sayso.tools.context import Context, NotSent
from sayso.tools.upstream import DeclinedResult, ErrorResult
from sayso.values import texts
from sayso.values.documents import MAX_BYTES, Document, digest
from sayso.values.errors import SettingError

Values = Mapping[str, Any]

_NOWHERE = httpx2.URL()


@dataclass(frozen=True)
class Caller:
    """The server, as one of the gate's tools calls it."""

    upstream: Upstream
    tool: str
    timeout_seconds: int

    async def call(self, name: str, arguments: Document) -> Document:
        return await self.upstream.call(self.tool, name, arguments, self.timeout_seconds * 0.5)


def _text_of(result: Document) -> str:
    return "\n".join(each["text"] for each in result["content"] if each["type"] == "text")


def _says(result: Document, pattern: str, arguments: Document) -> bool:
    """An error often quotes an argument, and the agent must not choose what it means."""
    said = _text_of(result)
    for each in texts.leaves(list(arguments.values())):
        if re.search(pattern, each):
            said = said.replace(each, "")
    return re.search(pattern, said) is not None


async def read(caller: Caller, name: str, arguments: Document) -> Document:
    try:
        result = await caller.call(name, defaults.as_sent(arguments))
    except BadReply as error:
        raise NotSent(str(error)) from None
    if len(json.dumps(result, ensure_ascii=False).encode(errors="replace")) > MAX_BYTES:
        raise DeclinedResult(f"its result is larger than {MAX_BYTES} bytes; ask for less", None)
    if result.get("isError"):
        raise DeclinedResult(_text_of(result), result)
    return result


async def write(caller: Caller, name: str, tool: settings.Tool, arguments: Document) -> Document:
    result = await caller.call(name, arguments)
    if result.get("isError"):
        # A tool can fail after its change, as when its own request to a further system times out.
        is_refusal = any(_says(result, each, arguments) for each in tool.declined)
        raise (DeclinedResult if is_refusal else ErrorResult)(_text_of(result), result)
    return result


class Shown(Reply):
    """A result under the HTTP connector's selectors. Its JSON is the structured content, if there
    is any, or else the text. `$text` is the text as it is, and `$digest` a digest of both."""

    @classmethod
    def of(cls, result: Document) -> "Shown":
        text, structured = _text_of(result), result.get("structuredContent")
        body = text if structured is None else json.dumps(structured)
        shown = cls(_NOWHERE, 200, httpx2.Headers(), body.encode(errors="replace"), None)
        vars(shown)["text"] = text
        return shown

    @cached_property
    def text(self) -> str:
        return ""

    def find(self, selector: str, within: Any = MISSING) -> Any:
        if selector == "$digest":
            return digest(self.body + self.text.encode(errors="replace"))
        return self.text if selector == "$text" else super().find(selector, within)


class ErrorAnswer(NotSent):
    """The server was reached, and answered one of the gate's own reads with an error."""


class Sibling:
    """A read whose arguments are filled from those of the tool that it serves."""

    def __init__(self, caller: Caller, declared: settings.Sibling, path: Path) -> None:
        self._caller, self._declared = caller, declared
        self.uses: list[Use] = []
        self._arguments = self._compile(declared.arguments, (*path, "arguments"))

    def _compile(self, node: Any, path: Path) -> Any:
        if isinstance(node, dict):
            return {key: self._compile(inner, (*path, key)) for key, inner in node.items()}
        if isinstance(node, list):
            return [self._compile(inner, path) for inner in node]
        if isinstance(node, str):
            node = Template(node, path, ANYWHERE, alone=ANYWHERE)
            self.uses += node.uses
        elif not isinstance(node, int | float):
            raise SettingError(path, "JSON has no such value; write it as a string.")
        return node

    async def ask(self, context: Context, arguments: Values, *excuses: str | None) -> Shown | str:
        """The result, or the first of these patterns that its error matches."""
        values = dict.fromkeys(use.name for use in self.uses) | template_values(context, arguments)
        try:
            filled = _filled(self._arguments, values)
        except ValueError as error:
            raise NotSent(str(error)) from None
        try:
            return Shown.of(await read(self._caller, self._declared.tool, filled))
        except DeclinedResult as error:
            for each in filter(None, excuses):
                if error.result and _says(error.result, each, filled):
                    return each
            # Not the server's words: the caller may have no permission for this read.
            raise ErrorAnswer(f"{self._declared.tool} answered with an error") from None

    def matches(self, shown: Shown) -> list[Document]:
        assert self._declared.pattern
        return [each.groupdict() for each in re.finditer(self._declared.pattern, shown.text)]


def _filled(node: Any, values: Values) -> Any:
    if isinstance(node, dict):
        pairs = ((key, _filled(inner, values)) for key, inner in node.items())
        return {key: value for key, value in pairs if value is not None}
    if isinstance(node, list):
        return [_filled(inner, values) for inner in node]
    value = node.value(values) if isinstance(node, Template) else node
    return exactly(value, "amount") if isinstance(value, Decimal | list | dict) else value


async def record(
    sibling: Sibling, declared: settings.Record, currency: str | None, who: Context, keys: Values
) -> Values | None:
    shown = await sibling.ask(who, keys, declared.absent, declared.empty)
    if isinstance(shown, str):
        blank = dict.fromkeys(declared.fields) | {"version": declared.version and "empty"}
        return None if shown == declared.absent else blank
    try:
        found = sibling.matches(shown) if declared.pattern else [MISSING]
        if not found:
            raise MalformedReply(f"the text of {declared.tool} does not match the pattern")
        return http_calls.fields_of(shown, declared, currency, found[0])
    except BadReply as error:
        raise NotSent(str(error)) from None
