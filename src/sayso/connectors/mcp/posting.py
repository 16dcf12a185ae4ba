"""A call of a tool as one HTTP request, which is all that it is in the current revision of MCP.

The SDK's client takes each call through three tasks and two queues, for the sessions and resumed
streams of older revisions. Without those, a read costs the gate a seventh less. This raises the
SDK's errors, so that one piece of code says what each of them proves.
"""

import itertools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import httpx2
from mcp import MCPError, types
from mcp.shared import inbound
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from sayso.connectors.declarative.replies import MOST_REPLY_BYTES, MalformedReply
from sayso.values.documents import Document

Answer = types.JSONRPCResponse | types.JSONRPCError

CLIENT = types.Implementation(name="sayso", version="1")
FAILED = "HTTP request failed"  # as the SDK says of a request's first connection

_ABOUT_US = {
    types.CLIENT_INFO_META_KEY: CLIENT.model_dump(exclude_none=True),
    types.CLIENT_CAPABILITIES_META_KEY: {},
}
_numbers = itertools.count(1)


@dataclass(frozen=True, repr=False)  # the address may hold a secret
class Poster:
    http: httpx2.AsyncClient
    url: str
    revision: str
    on_change: Callable[[], None]

    async def call(self, tool: str, schema: object, arguments: Document) -> Document:
        """The server's result as it came. `schema` marks the arguments that are headers too."""
        id, arguments = f"call-{next(_numbers)}", to_jsonable_python(arguments)
        meta = {types.PROTOCOL_VERSION_META_KEY: self.revision, **_ABOUT_US}
        params = {"name": tool, "arguments": arguments, "_meta": meta}
        body = {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}
        headers = {
            "accept": "application/json, text/event-stream",
            inbound.MCP_PROTOCOL_VERSION_HEADER: self.revision,
            inbound.MCP_METHOD_HEADER: "tools/call",
            inbound.MCP_NAME_HEADER: inbound.encode_header_value(tool),
            **inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), arguments),
        }
        try:
            async with self.http.stream("POST", self.url, json=body, headers=headers) as response:
                answer = await self._answer(response, id)
        except httpx2.RequestError as error:
            raise ConnectionClosedError(types.CONNECTION_CLOSED, FAILED) from error
        if isinstance(answer, types.JSONRPCError):
            raise MCPError.from_error_data(answer.error)
        return answer.result

    async def _answer(self, response: httpx2.Response, id: str) -> Answer:
        kind, status = response.headers.get("content-type", "").lower(), response.status_code
        if status == 200 and kind.startswith("text/event-stream"):
            return await self._last_event(response)
        if kind.startswith("application/json"):
            with suppress(ValidationError):
                answer = _parsed(await response.aread())
                # An error may have any status, and no id.
                if isinstance(answer, types.JSONRPCError):
                    return answer
                if isinstance(answer, types.JSONRPCResponse) and (status, answer.id) == (200, id):
                    return answer
        raise MalformedReply(f"its answer is not MCP (HTTP {status})")

    async def _last_event(self, response: httpx2.Response) -> Answer:
        async for event in httpx2.EventSource(response, max_event_size=MOST_REPLY_BYTES):
            if event.event == "message" and event.data:
                message = _parsed(event.data)
                if isinstance(message, Answer):
                    return message
                if message.method == "notifications/tools/list_changed":
                    self.on_change()
        raise ConnectionClosedError(types.CONNECTION_CLOSED, "The stream ended unanswered")


def _parsed(text: str | bytes) -> types.JSONRPCMessage:
    return types.jsonrpc_message_adapter.validate_json(text, by_name=False)
