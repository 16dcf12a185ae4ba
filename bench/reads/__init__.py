"""A read through the gate, beside the same read sent straight to its MCP server."""
