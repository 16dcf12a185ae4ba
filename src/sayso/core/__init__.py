"""Internal. Values, digests, the lifecycle and the dispatch checks. No I/O, clock or randomness."""
