"""SQLite, for one host. Start with `store`."""
