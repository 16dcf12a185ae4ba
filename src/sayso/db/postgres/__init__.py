"""PostgreSQL, for several nodes. Start with `store`."""
