"""Read a server's answers part by part, so that one odd part does not spoil the rest.

The SDK refuses a whole list for one tool whose schema is `{}`, and a whole result for one block of
a kind that it does not know. So it is shown a bare answer, and the real one travels in `_meta`.
"""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from mcp import types
from pydantic import TypeAdapter, ValidationError

from sayso.connectors.mcp import pins
from sayso.values.documents import Document

_REAL = "sayso/real"
_BLOCK: TypeAdapter[Any] = TypeAdapter(types.ContentBlock)
_UNREADABLE = {"type": "text", "text": "[A part of the server's answer could not be read.]"}


async def middleware(message: Any, send: Callable[[Any], Awaitable[Document]]) -> Document:
    answer = await send(message)
    meta = answer["_meta"] if isinstance(answer.get("_meta"), dict) else {}
    if message.method == "tools/list" and isinstance(listed := answer.get("tools"), list):
        named = [it for it in listed if isinstance(it, dict) and isinstance(it.get("name"), str)]
        return answer | {"tools": list(map(_bare, named)), "_meta": meta | {_REAL: named}}
    if message.method == "tools/call":
        return {"resultType": "complete", "content": [], "_meta": {_REAL: answer}}
    return answer


def _bare(tool: Document) -> Document:
    """The SDK still needs the arguments, because it copies marked ones into headers."""
    schema = tool.get("inputSchema")
    given = schema.get("properties") if isinstance(schema, dict) else None
    pairs = given.items() if isinstance(given, dict) else ()
    properties = {name: each for name, each in pairs if isinstance(each, dict)}
    return {"name": tool["name"], "inputSchema": {"type": "object", "properties": properties}}


def definitions(page: types.ListToolsResult) -> Iterator[Document]:
    """Each tool as it is pinned, without any part that is not MCP."""
    kept = {tool.name for tool in page.tools}
    for listed in (page.meta or {})[_REAL]:
        given = {part: listed[part] for part in pins.PARTS if listed.get(part) is not None}
        definition = _definition(given)
        if not isinstance(given.get("inputSchema", {}), dict):
            definition[pins.FAULT] = "its input schema is not a JSON object"
        elif listed["name"] not in kept:
            definition[pins.FAULT] = "its input schema has an x-mcp-header that MCP does not allow"
        yield definition


def _definition(given: Document) -> Document:
    try:
        return _plain(types.Tool.model_validate({"inputSchema": {}} | given, by_name=False))
    except ValidationError as error:
        odd = {each["loc"][0] for each in error.errors()}
        return _definition({part: given[part] for part in given if part not in odd})


def real(bare: types.CallToolResult) -> Document:
    answer: Document = (bare.meta or {})[_REAL]
    return answer


def result(answer: Document) -> Document:
    content = answer.get("content") or []
    shown: Document = {
        "content": list(map(_block, content if type(content) is list else [content]))
    }
    if answer.get("structuredContent") is not None:
        shown["structuredContent"] = answer["structuredContent"]
    return shown | {"isError": True} if answer.get("isError") else shown


def _block(given: object) -> Document:
    if isinstance(given, str):
        return {"type": "text", "text": given}
    try:
        return _plain(_BLOCK.validate_python(given, by_name=False), exclude={"meta"})
    except ValidationError:
        return dict(_UNREADABLE)


def _plain(model: Any, **options: Any) -> Document:
    plain: Document = model.model_dump(mode="json", by_alias=True, exclude_none=True, **options)
    return plain
