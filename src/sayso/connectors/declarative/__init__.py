"""What the HTTP and MCP connectors share: turning the tables of sayso.toml into tools.

`settings` has the tables, `templates` fills in a request, and `replies` finds values in the answer.
`records`, `readbacks` and `sets` say what those values show. `declare` makes a tool of them all.
A connector adds only how a request travels.
"""
