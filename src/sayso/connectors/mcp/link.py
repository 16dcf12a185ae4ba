"""One connection to a server, through the official SDK. It repeats no request."""

import asyncio
import logging
import math
import os
import shutil
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from opentelemetry import trace
from pydantic import ValidationError

from sayso.connectors.declarative.replies import MOST_REPLY_BYTES, MalformedReply, NoReply
from sayso.connectors.mcp import lenient, lines, pins
from sayso.connectors.mcp.launch import Launch
from sayso.connectors.mcp.posting import CLIENT, FAILED, Poster
from sayso.connectors.mcp.transport import ServerTransport
from sayso.connectors.network.transport import ProxyAnswered, Unsent
from sayso.tools.context import NotSent
from sayso.values.documents import Document

log = logging.getLogger("sayso")

_MOST_PAGES = 200
_MOST_TOOLS = 2000
_SERVER_INFO = "io.modelcontextprotocol/serverInfo"
# How the errors begin that the SDK makes up in place of an answer that it cannot read.
_SAID_BY_THE_SDK = (
    *("Failed to parse JSON response", "Failed to parse SSE message", "SSE stream failed"),
    *("Unexpected content type", "Server returned an error response", "Session terminated"),
    *("server answered a request with 202", "Server response contains undecodable text"),
)

# A gate that is killed can stop nothing, and a hung server does not notice its input closing.
# The SDK gives the shell a process group of its own, which this ends with either of the two.
_TETHER = """(
while kill -0 $PPID && kill -0 $$; do sleep 1; done
trap '' TERM; kill -s TERM -- -$$; sleep 2; kill -s KILL -- -$$
) </dev/null >/dev/null 2>&1 &
exec "$@"
"""

# The libraries log addresses and whatever they cannot parse, and either may hold a secret.
_is_ours = ContextVar("is_ours", default=False)
_OF_THE_SDK = ("client", "mcp.client.stdio", "mcp.client.streamable_http")
for _name in ("httpx2", "mcp.shared.jsonrpc_dispatcher", *_OF_THE_SDK):
    logging.getLogger(_name).addFilter(lambda record: not _is_ours.get())


class _TurnedAway(httpx2.RequestError):
    """The request did not get past the server's door. The message is the gate's own."""


class _Unusable(httpx2.RequestError):
    """The reply proves nothing. The message is the gate's own."""


class Link:
    """A task of its own holds the connection, because the SDK's must end where it began."""

    def __init__(self, launch: Launch, on_change: Callable[[], None]) -> None:
        self._launch, self._on_change = launch, on_change
        self._client: Client | None = None
        self._poster: Poster | None = None
        self._tools: dict[str, Document] = {}
        self._settled, self._leave = asyncio.Event(), asyncio.Event()
        self._failure = "it was stopped"
        self._has_session = self._has_listed = False
        self.calls_in_flight = 0
        self.last_words: deque[str] = deque(maxlen=10)  # of its standard error
        self.task = asyncio.create_task(self._hold())

    @property
    def is_over(self) -> bool:
        return self._leave.is_set()

    def close(self) -> None:
        if not self._settled.is_set() and not self.is_over:
            self.task.cancel()
        self._leave.set()

    async def _hold(self) -> None:
        _is_ours.set(True)
        try:
            async with AsyncExitStack() as stack:
                http = await stack.enter_async_context(self._http()) if self._launch.url else None
                client = Client(
                    self._streamable(http) if http else self._stdio(stack),
                    client_info=CLIENT,
                    message_handler=self._heard,
                    middleware=[lenient.middleware],
                    cache=None,
                    validate_tool_results=False,
                )
                self._client = await stack.enter_async_context(client)
                if http and (revision := client.protocol_version) in MODERN_PROTOCOL_VERSIONS:
                    self._poster = Poster(http, self._launch.url, revision, self._on_change)
                self._settled.set()
                await self._leave.wait()
        except Exception as error:
            self._failure = _cause_of(error)
        finally:
            self._client = None
            self._settled.set()
            self._leave.set()

    async def _heard(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._on_change()

    def _stdio(self, stack: AsyncExitStack) -> Any:
        launch = self._launch
        words = [_program(launch), *launch.command[1:]]
        if os.name == "posix":
            words = ["/bin/sh", "-c", _TETHER, "sh", *words]
        ours, theirs = os.pipe()
        threading.Thread(target=self._relay_errors, args=(ours,), daemon=True).start()
        errors = stack.enter_context(os.fdopen(theirs, "w"))
        # The SDK adds HOME, LOGNAME, PATH, SHELL, TERM and USER, and nothing else of the gate's.
        parameters = StdioServerParameters(
            command=words[0],
            args=words[1:],
            env=launch.env,
            cwd=launch.folder,
            encoding=lines.BOUNDED_UTF8,
        )
        return stdio_client(parameters, errors)

    def _relay_errors(self, pipe: int) -> None:
        with os.fdopen(pipe, errors="replace") as errors:
            while line := errors.readline(MOST_REPLY_BYTES):
                self.last_words.append(self._launch.hide(line.rstrip())[:500])
                log.info("%s: %r", self._launch.name, self.last_words[-1])

    def _http(self) -> httpx2.AsyncClient:
        headers = httpx2.Headers({"User-Agent": "sayso", "Accept-Encoding": "identity"})
        headers.update(self._launch.headers)
        return httpx2.AsyncClient(
            headers=headers,
            transport=ServerTransport(self._launch),
            timeout=httpx2.Timeout(None, connect=10),
            event_hooks={"response": [self._screen]},
        )

    def _streamable(self, http: httpx2.AsyncClient) -> Any:
        return streamable_http_client(
            self._launch.url,
            http_client=http,
            max_sse_event_size=MOST_REPLY_BYTES,
            keep_open_on_network_error=True,
        )

    async def _screen(self, response: httpx2.Response) -> None:
        status = response.status_code
        self._has_session |= "mcp-session-id" in response.headers
        if 300 <= status < 400:  # the SDK would send the request again
            raise _Unusable(f"it answered with a redirect (HTTP {status}); use the final address")
        if status in (401, 403):
            raise _TurnedAway(f"it refused the gate's credentials (HTTP {status})")
        kind = response.headers.get("content-type", "").lower()
        is_lost = status == 404 and self._has_listed and not self._has_session
        # The SDK knows what a 404 means to a session. With JSON, it may be the tool's own error.
        if is_lost and not kind.startswith("application/json"):
            raise _TurnedAway("nothing is served at its address (HTTP 404)")
        response.stream = _Body(response)

    async def survey(self) -> pins.Pin:
        """The server as it is now. Raises NotSent. Run it in a task of its own."""
        _is_ours.set(True)
        await self._settled.wait()
        if (client := self._client) is None:
            raise NotSent(self._failure)
        try:
            tools, stamp = await _all_tools(client)
            server = await self._identity(client, stamp)
        except (MCPError, ValidationError) as error:
            raise NotSent(_cause_of(error)) from None
        self._has_listed, self._tools = True, tools
        hide = self._launch.hide
        return pins.Pin(launch=self._launch.pinned, server=hide(server), tools=hide(tools))

    async def _identity(self, client: Client, stamp: Any) -> Document:
        """Behind an address without sessions, the server can be replaced unnoticed."""
        info, version = client.server_info, client.protocol_version
        if stamp is None and self._launch.url and self._has_listed and not self._has_session:
            if version in MODERN_PROTOCOL_VERSIONS:
                discovered = await client.session.send_discover(version)
                stamp = (discovered.get("_meta") or {}).get(_SERVER_INFO)
            else:
                hello = types.InitializeRequestParams(
                    protocol_version=version,
                    capabilities=types.ClientCapabilities(),
                    client_info=CLIENT,
                )
                request = types.InitializeRequest(params=hello)
                answer = await client.session.send_request(request, types.InitializeResult)
                info = answer.server_info
        if stamp is not None:
            info = types.Implementation.model_validate(stamp)
        return {"name": info.name, "version": info.version} if info else {}

    async def call(self, tool: str, arguments: Document) -> Document:
        if self._client is None or self.is_over:
            raise NotSent("the connection to its server had ended")
        self.calls_in_flight += 1
        quiet = _is_ours.set(True)  # the SDK sends each request in its caller's context
        try:
            answer = await self._send(self._client, tool, arguments)
        except MCPError as error:
            return self._of_error(error)
        except ValidationError:
            raise MalformedReply("its answer is not MCP") from None
        finally:
            self.calls_in_flight -= 1
            _is_ours.reset(quiet)
        if answer.get("resultType") == "input_required":
            return _error_result("The server asked for more input, which the gate does not give.")
        # A task that has only begun acknowledges nothing.
        if answer.get("resultType", "complete") != "complete" or "task" in answer:
            raise MalformedReply("its answer is not MCP")
        return lenient.result(answer)

    async def _send(self, client: Client, tool: str, arguments: Document) -> Document:
        # In a trace, the SDK adds a span and passes the trace on to the server.
        if self._poster and not trace.get_current_span().get_span_context().is_valid:
            schema = self._tools.get(tool, {}).get("inputSchema")
            return await self._poster.call(tool, schema, arguments)
        return lenient.real(await client.session.call_tool(tool, arguments))

    def _of_error(self, error: MCPError) -> Document:
        unsent = (_TurnedAway, httpx2.ConnectError, httpx2.ConnectTimeout)
        if isinstance(error, SessionNotFoundError):
            raise NotSent("its server had forgotten the session") from None
        if isinstance(error, ConnectionClosedError):
            # The SDK also connects to resume a stream, long after the request has left.
            is_first = error.message.startswith(FAILED)
            kind = NotSent if is_first and isinstance(error.__cause__, unsent) else NoReply
            raise kind(_cause_of(error)) from None
        # Taken for the server's words, these could match a pattern in `declined` or `absent`.
        is_lost = (error.code, error.message) == (types.METHOD_NOT_FOUND, "Not Found")
        if is_lost or error.message.startswith(_SAID_BY_THE_SDK):
            raise MalformedReply("its answer is not MCP") from None
        # No code proves a refusal. The TypeScript SDK says "invalid params" of a result that does
        # not fit its schema, and a server may pass on the error of a request of its own.
        return _error_result(error.message)


def _error_result(text: str) -> Document:
    return {"content": [{"type": "text", "text": text}], "isError": True}


async def _all_tools(client: Client) -> tuple[dict[str, Document], Any]:
    tools: dict[str, Document] = {}
    cursor: str | None = None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        for definition in lenient.definitions(page):
            if (first := tools.setdefault(definition["name"], definition)) != definition:
                first[pins.FAULT] = "the server lists two different tools under this name"
        if len(tools) > _MOST_TOOLS:
            raise NotSent(f"it lists more than {_MOST_TOOLS} tools")
        # An empty string is a cursor like any other. Only one that brings itself back is an end.
        if page.next_cursor is None or page.next_cursor == cursor == "":
            return tools, (page.meta or {}).get(_SERVER_INFO)
        if page.next_cursor == cursor:
            break
        cursor = page.next_cursor
    raise NotSent("its list of tools does not end")


def _program(launch: Launch) -> str:
    """Looked for on the PATH, and then beside the gate's own Python."""
    word = launch.command[0]
    places = (launch.env.get("PATH") or os.environ.get("PATH", ""), Path(sys.executable).parent)
    path = os.pathsep.join(map(str, places))
    if found := shutil.which(launch.folder / word if Path(word).name != word else word, path=path):
        return str(Path(found).absolute())
    raise NotSent(f"its program, {word}, is not installed")


def _cause_of(error: BaseException) -> str:
    """In the gate's own words: the server's may hold a secret, or speak to the agent."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    cause = error.__cause__ or error
    if isinstance(cause, _TurnedAway | _Unusable | NotSent | Unsent | ProxyAnswered):
        return str(cause)
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
        return "no connection could be made"
    if isinstance(error, ConnectionClosedError):
        return "it ended the connection"
    if isinstance(error, MCPError):
        return f"it answered with the error {error.code}"
    return "its answer is not MCP" if isinstance(error, ValidationError) else type(error).__name__


class _Body(httpx2.AsyncByteStream):
    """A reply's body: unpacked, bounded and mended. Closing it closes the connection's own."""

    def __init__(self, response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        self._stream, self._encoding = response.stream, response.headers.pop("content-encoding", "")
        kind = response.headers.get("content-type", "").lower()
        # A stream of events may go on for ever. Each event has the limit instead.
        self._most_bytes = math.inf if kind.startswith("text/event-stream") else MOST_REPLY_BYTES

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks, size, decoder = aiter(self._stream), 0, lines.Lines()
        if self._encoding:  # before it is measured, because a small reply can unpack to any size
            headers = {"Content-Encoding": self._encoding}
            chunks = httpx2.Response(200, headers=headers, stream=self._stream).aiter_bytes()
        async for chunk in chunks:
            if (size := size + len(chunk)) > self._most_bytes:
                raise _Unusable(f"its reply is larger than {MOST_REPLY_BYTES} bytes")
            yield decoder.decode(chunk).encode()
        yield decoder.decode(b"", final=True).encode()

    async def aclose(self) -> None:
        with suppress(httpx2.HTTPError):
            await self._stream.aclose()
