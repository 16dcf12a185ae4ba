"""Carry MCP messages between standard input and output and a gate's /mcp.

It decides nothing and keeps nothing. A message goes on byte for byte, so the gate judges exactly
what the client wrote; and it does without the SDK, which takes seconds to import.
"""

import asyncio
import base64
import json
import re
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any, BinaryIO

import httpx2

from sayso.client.transports import SOMETHING_ELSE, Http, advice_for
from sayso.values import documents
from sayso.values.documents import Document
from sayso.values.errors import Forbidden, SaysoError, Unavailable
from sayso.wire import answers, requests, routes

_TIMEOUT_SECONDS = 30
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_PARSE_ERROR, _INTERNAL_ERROR, _HEADER_MISMATCH = -32700, -32603, -32020
_PLAIN = re.compile(r"(?!=\?base64\?)[!-~]([ -~]*[!-~])?")


class Link(Http):
    """The connection to the gate. It refuses any token that is not an agent's."""

    def __init__(
        self, url: str | None, token: str | None, wait_seconds: float | None, plans: bool = False
    ) -> None:
        super().__init__(url, token, _TIMEOUT_SECONDS)
        self._query: Document = {} if wait_seconds is None else {"wait": wait_seconds}
        if plans:
            self._query["plans"] = "true"
        self._is_checked = False

    async def require_agent(self) -> None:
        if self._is_checked:
            return
        me = await self.send(routes.ME, requests.Request())
        if me.kind != "agent":
            raise Forbidden(
                f"This token is that of {me.name}, a {me.kind}. Use an agent's: a model can often"
                " read its client's settings, and could act as whoever it finds there.",
                code="not_an_agent",
            )
        self._is_checked = True

    async def post(self, body: bytes, headers: dict[str, str]) -> AsyncIterator[Document]:
        """Sends once, and yields each message of the reply."""
        if len(body) > documents.MAX_BYTES:
            raise documents.too_large()
        await self.require_agent()
        headers = headers | {
            "Authorization": self._authorization,
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        timeout = httpx2.Timeout(
            _TIMEOUT_SECONDS, read=_TIMEOUT_SECONDS + requests.MAX_WAIT_SECONDS
        )
        asked: Document = {"content": body, "params": self._query, "timeout": timeout}
        try:
            async with self._http.stream("POST", f"{self.url}/mcp", headers=headers, **asked) as it:
                if it.headers.get("content-type", "").startswith("text/event-stream"):
                    async for event in httpx2.EventSource(it, max_event_size=None):
                        if event.data:
                            yield self._message(event.data.encode(), it)
                elif it.status_code != httpx2.codes.ACCEPTED:
                    yield self._message(await it.aread(), it)
        except httpx2.RequestError as error:
            raise self._unreachable(type(error).__name__, advice_for(error)) from None

    def _message(self, data: bytes, response: httpx2.Response) -> Document:
        message = _object(data)
        if message and "jsonrpc" in message:
            return message
        if not response.is_success:
            self._read(routes.ME, response)  # raises the gate's own error, if it is one
        raise self._unreachable(f"HTTP {response.status_code}, not from a gate", SOMETHING_ELSE)


class Bridge:
    def __init__(self, link: Link, output: BinaryIO, warn: Callable[[str], None]) -> None:
        self._link, self._output, self._warn = link, output, warn
        self._version: str | None = None  # as agreed by `initialize`, in the older revisions
        self._relays: dict[asyncio.Task[None], object] = {}  # each with its request's id

    async def run(self, source: BinaryIO) -> None:
        """Until the input ends, and what was asked before is answered."""
        try:
            await self._link.require_agent()
        except Unavailable as error:  # it may be back by the time it is needed
            self._warn(str(error))
        async for line in _lines(source):
            if line.strip():
                self._take(line)
        await asyncio.gather(*self._relays, return_exceptions=True)

    def _take(self, line: bytes) -> None:
        message = _object(line)
        if message is None:
            error = {"code": _PARSE_ERROR, "message": "A line must be one JSON-RPC message."}
            self._write({"jsonrpc": "2.0", "id": None, "error": error})
        elif "id" in message and "method" in message:
            relay = asyncio.create_task(self._relay(line, message))
            self._relays[relay] = message["id"]
            relay.add_done_callback(self._relays.pop)
        elif message.get("method") == "notifications/cancelled":
            # It ends the wait, not the operation. The gate has no use for other notifications.
            for relay, request_id in self._relays.items():
                if request_id == _part(message, "params").get("requestId"):
                    relay.cancel()

    async def _relay(self, line: bytes, request: Document) -> None:
        try:
            headers = self._headers(request)
            reply = await self._exchange(line, headers)
            if _part(reply, "error").get("code") == _HEADER_MISMATCH and (
                mirrored := await self._mirrored(request)
            ):
                reply = await self._exchange(line, headers | mirrored)  # the first ran nothing
        except SaysoError as error:
            self._warn(str(error))
            reply = _failure(request, error)
        if request["method"] == "initialize":
            self._version = _part(reply, "result").get("protocolVersion")
        self._write({**reply, "id": request["id"]})  # an error about the whole body has no id

    async def _exchange(self, body: bytes, headers: dict[str, str]) -> Document:
        reply = None
        async for message in self._link.post(body, headers):
            if "method" in message:
                self._write(message)
            else:
                reply = message
        if reply is None:
            raise Unavailable(f"The gate at {self._link.url} hung up before it answered.")
        return reply

    def _headers(self, request: Document) -> dict[str, str]:
        params, handshake = _part(request, "params"), request["method"] == "initialize"
        version = _part(params, "_meta").get(_VERSION_KEY, None if handshake else self._version)
        values = {
            "MCP-Protocol-Version": version,
            "Mcp-Method": request["method"],
            "Mcp-Name": params.get("name", params.get("taskId")),
        }
        return {name: _header(value) for name, value in values.items() if isinstance(value, str)}

    async def _mirrored(self, call: Document) -> dict[str, str]:
        """A tool's schema can ask for arguments in headers too, which stdio does not have."""
        from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map

        params = _part(call, "params")
        ask = {**call, "method": "tools/list", "params": {"_meta": params.get("_meta")}}
        listed = await self._exchange(json.dumps(ask).encode(), self._headers(ask))
        for tool in _part(listed, "result").get("tools", []):
            if tool["name"] == params.get("name"):
                wanted = x_mcp_header_map(tool["inputSchema"])
                return mcp_param_headers(wanted, _part(params, "arguments"))
        return {}

    def _write(self, message: Document) -> None:
        with suppress(OSError):  # the client has gone, and its input ends next
            self._output.write(json.dumps(message, separators=(",", ":")).encode() + b"\n")
            self._output.flush()


def _failure(request: Document, error: SaysoError) -> Document:
    if request["method"] != "tools/call":
        return {"jsonrpc": "2.0", "error": {"code": _INTERNAL_ERROR, "message": str(error)}}
    result = answers.of_error(error).as_mcp_result()
    if _VERSION_KEY in _part(_part(request, "params"), "_meta"):
        result["resultType"] = "complete"
    return {"jsonrpc": "2.0", "result": result}


async def _lines(source: BinaryIO) -> AsyncIterator[bytes]:
    """From a daemon thread, which does not keep the process from ending on Ctrl-C."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def read() -> None:
        with suppress(RuntimeError):  # the loop has ended
            try:
                for line in source:
                    loop.call_soon_threadsafe(lines.put_nowait, line)
            finally:
                loop.call_soon_threadsafe(lines.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        yield line


def _object(data: bytes) -> Document | None:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _part(parent: Document, name: str) -> Document:
    value: Any = parent.get(name)
    return value if isinstance(value, dict) else {}


def _header(value: str) -> str:
    if _PLAIN.fullmatch(value):
        return value
    return f"=?base64?{base64.b64encode(value.encode(errors='replace')).decode()}?="
