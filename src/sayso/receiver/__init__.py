"""The receiving service's own check, so that nobody can walk round the gate."""

from sayso.receiver.guard import Guard, Incoming, Permit
from sayso.receiver.journal import Entry, create_table, fence, lookup
from sayso.receiver.refusals import Refused, StaleVersion

__all__ = [
    "Entry",
    "Guard",
    "Incoming",
    "Permit",
    "Refused",
    "StaleVersion",
    "create_table",
    "fence",
    "lookup",
]
