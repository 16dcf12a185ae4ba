"""Connectors: one module per outside system. Each module's `__all__` is its public interface."""
