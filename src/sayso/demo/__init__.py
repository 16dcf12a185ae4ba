"""`sayso demo`: a sample shop behind a gate, and a scripted agent that works through it."""
