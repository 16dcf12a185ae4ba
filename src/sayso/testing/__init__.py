"""A pytest kit that tests a tool's declared guarantees against its system. It needs pytest."""

from sayso.testing.cases import ConnectorKit
from sayso.testing.rig import KitGate, Subject, tool_from

__all__ = ["ConnectorKit", "KitGate", "Subject", "tool_from"]
