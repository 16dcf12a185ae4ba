"""What a read, a write and a record each make of a server's result."""

import json
import re
from dataclasses import dataclass
from typing import Any

from sayso.connectors.declarative.records import RecordType
from sayso.connectors.declarative.replies import MISSING, MalformedReply, Reply, explained
from sayso.connectors.declarative.settings import Path
from sayso.connectors.declarative.templates import JsonTemplate, Values, values_of
from sayso.connectors.mcp import defaults, settings
from sayso.connectors.mcp.arguments import SchemaArguments
from sayso.connectors.mcp.upstream import Upstream
from sayso.tools.arguments import exactly
from sayso.tools.context import Attempt, Context, NotSent
from sayso.tools.records import Record
from sayso.tools.upstream import DeclinedResult, ErrorResult
from sayso.values.documents import MAX_BYTES, Document, digest
from sayso.values.text import texts


@dataclass(frozen=True)
class Caller:
    """The server's tool `name`, as it is called for the gate's `tool`."""

    upstream: Upstream
    tool: str
    name: str
    timeout_seconds: int

    async def call(self, arguments: Document) -> Document:
        return await self.upstream.call(self.tool, self.name, arguments, self.timeout_seconds * 0.5)


def _text_of(result: Document) -> str:
    return "\n".join(each["text"] for each in result["content"] if each["type"] == "text")


def _says(result: Document, pattern: str, arguments: Document) -> bool:
    """An error often quotes an argument, and the agent must not choose what it means."""
    said = _text_of(result)
    for each in texts.leaves(list(arguments.values())):
        if re.search(pattern, each):
            said = said.replace(each, "")
    return re.search(pattern, said) is not None


async def read(caller: Caller, context: Context, arguments: Values) -> Document:
    with explained():
        result = await caller.call(defaults.as_sent(arguments))
    if len(json.dumps(result, ensure_ascii=False).encode(errors="replace")) > MAX_BYTES:
        raise DeclinedResult(f"its result is larger than {MAX_BYTES} bytes; ask for less", None)
    if result.get("isError"):
        raise DeclinedResult(_text_of(result), result)
    return result


async def write(
    caller: Caller, tool: settings.Tool, schema: SchemaArguments, attempt: Attempt, values: Values
) -> Document:
    arguments = schema.for_server(values, attempt.operation_id)
    result = await caller.call(arguments)
    if result.get("isError"):
        # A tool can fail after its change, as when its own request to a further system times out.
        is_refusal = any(_says(result, each, arguments) for each in tool.declined)
        raise (DeclinedResult if is_refusal else ErrorResult)(_text_of(result), result)
    return result


@dataclass(frozen=True)
class Shown(Reply):
    """A result. Its JSON is the structured content, if there is any, or else the text."""

    text: str

    @classmethod
    def of(cls, result: Document) -> "Shown":
        text, structured = _text_of(result), result.get("structuredContent")
        body = text if structured is None else json.dumps(structured)
        return cls(body.encode(errors="replace"), text)

    def find(self, selector: str, within: Any = MISSING) -> Any:
        if selector == "$digest":
            return digest(self.body + self.text.encode(errors="replace"))
        return self.text if selector == "$text" else super().find(selector, within)


class ErrorAnswer(NotSent):
    """The server was reached, and answered one of the gate's own reads with an error."""


class Sibling:
    """A read whose arguments are filled from those of the tool that it serves."""

    def __init__(self, caller: Caller, table: settings.Sibling, path: Path) -> None:
        self._caller, self._table = caller, table
        self._arguments = JsonTemplate(table.arguments, (*path, "arguments"))
        self.uses = self._arguments.uses

    async def ask(self, context: Context, arguments: Values, *excuses: str | None) -> Shown | str:
        """The result, or the first of these patterns that its error matches."""
        values = dict.fromkeys(use.name for use in self.uses) | values_of(context, arguments)
        try:
            filled = self._arguments.value(values)
        except ValueError as error:
            raise NotSent(str(error)) from None
        filled = exactly(filled, "amount")
        try:
            return Shown.of(await read(self._caller, context, filled))
        except DeclinedResult as error:
            for each in filter(None, excuses):
                if error.result and _says(error.result, each, filled):
                    return each
            # Not the server's words: the caller may have no permission for this read.
            raise ErrorAnswer(f"{self._table.tool} answered with an error") from None

    def items(self, shown: Shown) -> list[Any]:
        """Each match of its pattern, or else the result itself."""
        if self._table.pattern is None:
            return [MISSING]
        return [each.groupdict() for each in re.finditer(self._table.pattern, shown.text)]


async def record(
    sibling: Sibling, table: settings.Record, kind: RecordType, context: Context, keys: Values
) -> Record | None:
    shown = await sibling.ask(context, keys, table.absent, table.empty)
    if isinstance(shown, str):
        blank = dict.fromkeys(table.fields) | {"version": table.version and "empty"}
        return None if shown == table.absent else kind.model.model_validate(blank)
    with explained():
        if not (found := sibling.items(shown)):
            raise MalformedReply(f"the text of {table.tool} does not match the pattern")
        return kind.read(shown, found[0])
