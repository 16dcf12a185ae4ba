"""The gate as an MCP server. Only `settings` and `endpoint` load without the SDK."""
