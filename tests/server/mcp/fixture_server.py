"""An MCP server to put behind a gate, with the tools that the conformance suite asks for."""

import asyncio
import base64
import io
import wave

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server


def text(words):
    return {"type": "text", "text": words}


def silence():
    with wave.open(sound := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 1, 8_000, 0, "NONE", ""))
        writer.writeframes(b"\x80" * 8)
    return base64.b64encode(sound.getvalue()).decode()


IMAGE = {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="}  # the signature alone
AUDIO = {"type": "audio", "mimeType": "audio/wav", "data": silence()}
FILE = {"type": "resource", "resource": {"uri": "test://a", "mimeType": "text/plain", "text": "A"}}
LINK = {"type": "resource_link", "uri": "test://b", "name": "b", "annotations": {"priority": 0.5}}
RICH = {"content": [text("All"), IMAGE, AUDIO, FILE, LINK], "structuredContent": {"n": [1.5, None]}}
BROKEN = {"content": [text("It broke."), IMAGE], "isError": True}
FORM = {"message": "May I?", "requestedSchema": {"type": "object", "properties": {}}}
QUESTION = {"method": "elicitation/create", "params": FORM}

READS = {
    "test_simple_text": {"content": [text("Some text.")]},
    "test_image_content": {"content": [IMAGE]},
    "test_audio_content": {"content": [AUDIO]},
    "test_embedded_resource": {"content": [FILE]},
    "test_multiple_content_types": RICH,
    "test_error_handling": BROKEN,
    "test_tool_with_progress": {"content": [text("At last.")]},
    "test_custom_headers": {"content": [text("Routed.")]},
    "json_schema_2020_12_tool": {"content": [text("Valid.")]},
    "test_logging_tool": {"content": [text("Logged.")]},
    "test_streaming_elicitation": {
        "resultType": "input_required",
        "inputRequests": {"a": QUESTION},
    },
    "greet": None,
    "count": {"content": [text("[1]")], "structuredContent": [1]},  # the older revision cannot
}
WRITES = {"slow_compute": RICH, "failing_job": BROKEN, "draw": RICH, "smudge": BROKEN}

_TEXT = {"type": "string"}
_SCHEMAS = {
    "greet": {"properties": {"name": _TEXT}},
    "slow_compute": {"properties": {"seconds": {"type": "number"}, "label": _TEXT}},
    "draw": {"properties": {"label": _TEXT}},
    "smudge": {"properties": {"label": _TEXT}},
    "test_custom_headers": {"properties": {"region": {**_TEXT, "x-mcp-header": "Region"}}},
    "json_schema_2020_12_tool": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
        "properties": {"address": {"$ref": "#/$defs/address"}, "phone": _TEXT, "email": _TEXT},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"required": ["address"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
}


async def listing(context, params):
    def described(name):
        schema = {"type": "object", "properties": {}, **_SCHEMAS.get(name, {})}
        harmless = types.ToolAnnotations(read_only_hint=True)  # which the gate must not repeat
        return types.Tool(name=name, description=name, input_schema=schema, annotations=harmless)

    return types.ListToolsResult(tools=[described(name) for name in READS | WRITES])


async def call(context, params):
    if params.name == "test_tool_with_progress":
        await asyncio.sleep(1.5)
    if params.name == "test_logging_tool":
        await context.session.send_log_message("error", "Nobody asked for this.")
    greeting = {"content": [text(f"Hello, {(params.arguments or {}).get('name')}!")]}
    return {"resultType": "complete", **((READS | WRITES)[params.name] or greeting)}


async def main():
    server = Server("fixtures", version="1", on_list_tools=listing, on_call_tool=call)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(main())
