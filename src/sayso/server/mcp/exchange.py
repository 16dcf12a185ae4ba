"""One request and its reply, through the official SDK.

Nothing outlives the request: no session, and no task that needs a lifespan. So any node can serve
any request, of either revision, also where the gate is mounted in another application.
"""

from importlib.metadata import version
from typing import Any

from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.types import INVALID_REQUEST, PARSE_ERROR, CallToolRequestParams
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso.node import tracing
from sayso.server.mcp import reads, tasks
from sayso.server.mcp.caller import Caller
from sayso.server.mcp.results import STATUS
from sayso.server.mcp.tools import Tools
from sayso.values import documents
from sayso.values.documents import Document
from sayso.values.errors import InvalidInput

_SERVER: Document = {"name": "sayso", "title": "Sayso", "version": version("sayso")}
_INSTRUCTIONS = (
    "These tools go through Sayso, a gate. A call may run at once, be refused, or wait for a"
    " person, who decides outside this conversation: nothing said here approves it. A call that"
    f" waits is stored and runs by itself once approved; follow it with {STATUS}."
)


async def answer(
    caller: Caller, request: Request, body: bytes, wait_seconds: float, offers_plans: bool
) -> ASGIApp:
    # The SDK's parser rounds fractions and keeps the last of two equal keys. So the gate's own
    # reads the body first, and a call's arguments are taken from that reading.
    try:
        message = documents.parse(body)
    except InvalidInput as error:
        return _malformed(PARSE_ERROR, str(error))
    if not isinstance(message, dict):
        return _malformed(INVALID_REQUEST, "body: must be one JSON-RPC message.")
    params = _object(message, "params")
    streams = "progressToken" in _object(params, "_meta") and (
        "text/event-stream" in request.headers.get("accept", "")
    )
    tools = Tools(caller, _object(params, "arguments"), wait_seconds, streams, offers_plans)
    called = caller.tools.get(str(params.get("name")))
    is_read = called is not None and not called.is_write and called.name != STATUS
    is_plain = is_read and not streams and not tracing.is_on()  # the SDK makes spans of its own
    if is_plain and (reply := await reads.answer(tools, request, body, _SERVER)):
        return reply
    server: Server[Any] = Server(
        **_SERVER,
        instructions=_INSTRUCTIONS,
        get_tool_input_schema=tools.schema_of,
        on_list_tools=tools.listing,
    )
    if not tracing.is_on():
        server.middleware.clear()  # the SDK's spans, which nothing would record
    server.add_request_handler("tools/call", CallToolRequestParams, tools.answer)
    if message.get("method") != "initialize":  # of the older revisions, which get no tasks
        tasks.serve(server, caller)
    # Watching for a hang-up costs a task. It only ends a wait, and a read waits for nobody.
    manager = StreamableHTTPSessionManager(
        server, json_response=not streams, stateless=True, json_cancel_on_disconnect=not is_read
    )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        unread: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async with manager.run():
            await manager.handle_request(scope, receive_again, send)

    return app


def _object(parent: Document, name: str) -> Document:
    """Empty if it is no object, which the SDK then refuses."""
    value = parent.get(name)
    return value if isinstance(value, dict) else {}


def _malformed(code: int, message: str) -> JSONResponse:
    error = {"code": code, "message": message}
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)
