"""The typed clients, which users import from `sayso`, and the MCP bridge for stdio."""
