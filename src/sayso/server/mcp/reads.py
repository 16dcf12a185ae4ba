"""Answer a well-formed read without an SDK server, which costs more to set up than the read does.

The checks are the SDK's own. A request that fails one is left to the SDK, which words the error.
"""

from functools import lru_cache

from mcp import types
from mcp.server.streamable_http import check_accept_headers
from mcp.shared import inbound
from mcp.types import methods
from pydantic_core import from_json, to_json
from starlette.requests import Request
from starlette.responses import Response

from sayso.server.mcp import tasks
from sayso.server.mcp.tools import Tools
from sayso.tools.arguments import Arguments
from sayso.values.documents import Document


async def answer(tools: Tools, request: Request, body: bytes, server: Document) -> Response | None:
    """None if the request is not a sound `tools/call` of the current revision."""
    try:
        message = from_json(body)
        call = types.JSONRPCRequest.model_validate(message)
        envelope = inbound.classify_inbound_request(message, headers=request.headers)
        if call.method != "tools/call" or isinstance(envelope, inbound.InboundLadderRejection):
            return None
        methods.validate_client_request(call.method, envelope.protocol_version, call.params)
    except ValueError:
        return None
    name = message["params"]["name"]
    declared = tools.caller.tools[name].arguments
    if not _has_sound_headers(request, declared, message["params"].get("arguments") or {}):
        return None
    takes_tasks = tasks.EXTENSION in (envelope.client_capabilities.get("extensions") or {})
    result = await tools.result(name, envelope.protocol_version, takes_tasks)
    result["_meta"] = {**result.get("_meta", {}), types.SERVER_INFO_META_KEY: server}
    reply = {"jsonrpc": "2.0", "id": call.id, "result": result}
    return Response(to_json(reply), media_type="application/json")


def _has_sound_headers(request: Request, declared: Arguments, arguments: Document) -> bool:
    headers, (accepts_json, _) = request.headers, check_accept_headers(request)
    return (
        accepts_json
        and headers.get("content-type", "").lower().startswith("application/json")
        and inbound.find_duplicated_routing_header(headers.items()) is None
        and not (
            _has_header_arguments(declared)
            and inbound.validate_mcp_param_headers(declared.schema, arguments, headers)
        )
    )


@lru_cache(1024)
def _has_header_arguments(declared: Arguments) -> bool:
    """Few tools do, and to find that out the SDK would walk the schema twice at each call."""
    return bool(inbound.x_mcp_header_map(declared.schema))
