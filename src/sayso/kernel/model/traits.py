"""What the kernel knows of a tool. It never sees the tool's code."""

from dataclasses import dataclass
from typing import Literal

from sayso.values.reasons import ADMIN

Shape = Literal["adds", "sets", "removes"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Traits:
    """The defaults describe a tool that the gate no longer has: nothing can be proved about it."""

    owner: str = ADMIN
    build: str = ""
    manual: str | None = None  # how a person makes the change by hand
    timeout_seconds: int = 0

    # Its effect.
    irreversible: bool = False
    window_seconds: int = 0  # for how long the same call counts as a retry
    is_fetch: bool = False  # it changes nothing, and is a write only because a URL carries data out
    is_repeatable: bool = False  # it puts something into a state, so a second call can be meant
    has_record: bool = False  # the gate reads its target before it sends
    tests_record: bool = False  # it can tell from that record whether its value is set

    # Its receiver.
    guarded_by: str | None = None  # the service that asks the gate before it applies a write
    keyed_seconds: int = 0  # for how long it applies an operation id at most once
    has_fence: bool = False  # it can promise never to apply an operation id

    # Its readback.
    has_readback: bool = False
    blind: bool = False  # it may go without one: it is a read, or its owner has said so
    shape: Shape | None = None
    reads_before: bool = False  # the source stores no operation id, so the gate compares two reads
    confirms: tuple[str, ...] = ()  # the fields that are compared
    lag_seconds: int = 0  # how long the source may take to show a change; 0 if not declared
    watch_seconds: int = 0  # how long to go on reading after a success; 0 if not declared

    @property
    def is_state(self) -> bool:
        """The readback reports a record as it is, and not a list of changes."""
        return self.shape in ("sets", "removes")

    @property
    def is_lasting(self) -> bool:
        """No later write can overwrite its effect: true of a payment, false of an address."""
        return self.shape == "adds" or (self.irreversible and not (self.tests_record or self.shape))
