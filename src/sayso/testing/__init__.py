"""A pytest kit that tests a tool's declared guarantees against its system. It needs pytest."""

from sayso.adapters._extras import needs
from sayso.testing.rig import KitGate, Subject, tool_from

with needs("testing"):
    from sayso.testing.cases import ConnectorKit

__all__ = ["ConnectorKit", "KitGate", "Subject", "tool_from"]
