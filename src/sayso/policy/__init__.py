"""Cedar policy: reading it, checking it against the tools, and asking it."""
