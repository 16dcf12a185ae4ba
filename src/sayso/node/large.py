"""Large calls and long plans take turns, off the event loop, and get only part of a node's time.

Checking and hashing a call of 1 MiB takes up to a second of the one core that a node has.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from sayso.kernel.model.operations import Operation

T = TypeVar("T")

BYTES = 64 * 1024

_BYTES_OF_A_VALUE = 32  # a short value costs as much to check as this much text
# After each turn, large work rests as long as it worked. It gets less while people use the inbox.
_LONGEST_REST_SECONDS = 1.0
_RESTS_FOR_PEOPLE, _PEOPLE_SECONDS = 3, 5.0


class Parsing(partial[T]):
    """Parses a large request."""


@dataclass(slots=True)
class Progress:
    """Of one large request, for the server that has let it in."""

    is_at_work: bool = False  # it has a turn, or waits for one


progress: ContextVar[Progress] = ContextVar("progress")


class LargeWork:
    def __init__(self) -> None:
        self._turn, self._people_until = asyncio.Lock(), 0.0

    def make_way(self) -> None:
        """Someone has asked for a page, and is likely to ask for another."""
        self._people_until = time.monotonic() + _PEOPLE_SECONDS

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """The block may wait for the database, but never for tool code or a client."""
        request = progress.get(Progress())
        request.is_at_work = True
        await self._turn.acquire()
        began = time.monotonic()
        try:
            yield
        finally:
            request.is_at_work = False
            now = time.monotonic()
            rest = min(now - began, _LONGEST_REST_SECONDS)
            rest *= _RESTS_FOR_PEOPLE if now < self._people_until else 1
            asyncio.get_running_loop().call_later(rest, self._turn.release)

    async def run(self, work: Callable[[], T]) -> T:
        async with self.turn():
            return await asyncio.to_thread(work)


def is_stored(op: Operation) -> bool:
    """Whether its proposal is large."""
    return len(op.proposal.body) > BYTES


def is_given(arguments: Mapping[str, Any]) -> bool:
    """Whether these arguments are large. It looks at no more of them than it must."""
    size, unseen = 0, list(arguments.values())
    while unseen and size <= BYTES:
        value = unseen.pop()
        if isinstance(value, str):
            size += len(value)
        elif isinstance(value, dict | list):
            size += _BYTES_OF_A_VALUE * len(value)
            unseen += value.values() if isinstance(value, dict) else value
    return size > BYTES
