"""An MCP server whose one read does no work, which is the worst case for the ratio."""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("orders", version="1", log_level="WARNING")


@server.tool()
async def lookup_order(order_id: str) -> dict[str, str]:
    """An order, by its number."""
    return {"order_id": order_id, "status": "shipped", "total": "120.00"}


if __name__ == "__main__":
    if sys.argv[1:] == ["stdio"]:
        server.run()
    else:
        listener = socket.socket(proto=socket.IPPROTO_TCP)  # or asyncio leaves Nagle's delay on
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        config = uvicorn.Config(server.streamable_http_app(), log_level="warning")
        uvicorn.Server(config).run([listener])
