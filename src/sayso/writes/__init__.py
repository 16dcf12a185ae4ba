"""The path of a write, from the call to its outcome."""
