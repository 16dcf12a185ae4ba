"""Drills: attempts to get a write past its checks. A project's drills.py declares `Samples`."""

from sayso.drill.samples import Samples

__all__ = ["Samples"]
