"""The tasks extension. A task is an operation under another name, so any node can answer for it."""

from contextlib import suppress
from typing import Any

from mcp import MCPError, Method, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, ConfigDict

from sayso.server.mcp import results
from sayso.server.mcp.caller import Caller
from sayso.values.documents import Document
from sayso.values.errors import Conflict, Forbidden, SaysoError
from sayso.wire import answers, replies, routes

Context = ServerRequestContext[Any]

EXTENSION = "io.modelcontextprotocol/tasks"
_POLL_MS = 1_000


class _Named(types.RequestParams):
    task_id: str


class _Reply(BaseModel):
    model_config = ConfigDict(extra="allow")


_GET, _UPDATE, _CANCEL = (
    Method(f"tasks/{verb}", _Named, _Reply, name_param="taskId")
    for verb in ("get", "update", "cancel")
)


def are_wanted(context: Context) -> bool:
    declared = context.session.client_capabilities
    is_declared = declared is not None and EXTENSION in (declared.extensions or {})
    return is_declared and context.protocol_version in MODERN_PROTOCOL_VERSIONS


def created(op: replies.Operation) -> Document:
    return {"resultType": "task", **_task(op)}


def serve(server: Server[Any], caller: Caller) -> None:
    async def answer(context: Context, params: _Named) -> _Reply:
        if not are_wanted(context):
            needed: Document = {"requiredCapabilities": {"extensions": {EXTENSION: {}}}}
            message = f"Declare the extension {EXTENSION}, or call {results.STATUS}."
            raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, message, needed)
        try:
            op = await caller.send(routes.OPERATION, id=params.task_id)
            if context.method == _CANCEL.name:
                await _cancel(caller, op)
        except SaysoError as error:
            raise results.protocol_error(error) from None
        if context.method != _GET.name:
            return _Reply()  # the gate never asks for input, so an update has nothing to change
        task = _task(op)
        if task["status"] == "completed":  # a refusal too: `failed` is for errors of the protocol
            task["result"] = results.of_operation(caller, op, context.protocol_version)
        return _Reply(**task)

    server.extensions[EXTENSION] = {}
    for method in (_GET, _UPDATE, _CANCEL):
        server.add_method(method, answer)


async def _cancel(caller: Caller, op: replies.Operation) -> None:
    """A wish, which cannot call back what was sent. The next `tasks/get` tells."""
    with suppress(Conflict, Forbidden):
        await caller.send(routes.CANCEL, id=op.id)


def _task(op: replies.Operation) -> Document:
    status = "working" if op.state in answers.UNDER_WAY else "completed"
    return {
        "taskId": op.id,
        "status": "cancelled" if op.reason and op.reason.code == "cancelled" else status,
        "statusMessage": op.summary,
        "createdAt": op.created_at.isoformat(),
        "lastUpdatedAt": op.changed_at.isoformat(),
        "ttlMs": None,
        "pollIntervalMs": _POLL_MS,
    }
