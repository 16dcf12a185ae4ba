"""Internal. The typed clients; import them from `sayso`."""
