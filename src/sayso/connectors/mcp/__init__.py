"""Internal. Tools of existing MCP servers, declared in `[upstreams.NAME]` tables."""
