"""One running gate: what its requests share, how many it admits, and what it counts."""
