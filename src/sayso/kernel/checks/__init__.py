"""What the dispatch checks rest on. `authorize` calls each of these."""
