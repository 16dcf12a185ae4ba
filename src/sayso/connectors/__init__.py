"""Connectors: one package per outside system. Each one's `__all__` is its public interface."""
