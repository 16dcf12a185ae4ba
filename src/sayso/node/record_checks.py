"""What this node has lately read for people who look at requests. All their pages share it."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache, partial

from sayso.wire.replies import RecordCheck

AT_ONCE = 4  # reads for each tool, however many pages are open
_MOST_KEPT = 5_000


@dataclass(slots=True)
class Check:
    """Of one proposal's record."""

    found: RecordCheck | None = None
    started: list[float] = field(default_factory=list)  # its latest reads, by the monotonic clock
    reading: asyncio.Task[None] | None = None


class RecordChecks:
    def __init__(self) -> None:
        self.places = defaultdict[str, asyncio.Semaphore](partial(asyncio.Semaphore, AT_ONCE))
        self.of = lru_cache(_MOST_KEPT)(lambda key: Check())  # the same one for the same key
