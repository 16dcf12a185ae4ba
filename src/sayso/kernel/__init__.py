"""Every decision about a write. No I/O, clock or randomness."""
