"""Tools of existing MCP servers, declared in the `[upstreams.NAME]` tables of sayso.toml."""
