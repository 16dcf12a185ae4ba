"""Sayso's benchmarks. They are not part of the distribution."""
