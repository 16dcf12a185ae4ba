"""The gate's tools, for agent frameworks. Each framework has a module here, and an extra."""

from sayso.adapters._calls import StillWaiting, Waiting

__all__ = ["StillWaiting", "Waiting"]
