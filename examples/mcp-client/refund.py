"""Ask the demo's gate for a refund over MCP, and follow it to its end."""

import asyncio
import os

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

URL = os.environ.get("SAYSO_URL", "http://127.0.0.1:8700")
HEADERS = {"Authorization": f"Bearer {os.environ['SAYSO_TOKEN']}"}
REFUND = {"order_id": "5200", "amount": "250.00", "destination": "ACCT-5200"}


async def main() -> None:
    async with (
        httpx2.AsyncClient(headers=HEADERS, timeout=30, trust_env=False) as http,
        # The gate holds each call for two seconds, and then says where it stands.
        Client(streamable_http_client(f"{URL}/mcp?wait=2", http_client=http)) as gate,
    ):
        print("Tools:", *(tool.name for tool in (await gate.list_tools()).tools), flush=True)
        told = (await gate.call_tool("issue_refund", REFUND)).structured_content
        print(told["message"], flush=True)
        if told["state"] in ("pending", "ready", "running"):
            while told["state"] in ("pending", "ready", "running"):
                reply = await gate.call_tool("operation_status", {"id": told["operation"]})
                told = reply.structured_content
            print(told["message"])


asyncio.run(main())
