"""Walk a long history for a page of results: in short reads, and for a bounded amount of work."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic, NamedTuple

from sayso.db.base import T, Tx, dump
from sayso.kernel.model.operations import FOREVER, Operation
from sayso.node.runtime import Engine
from sayso.values.errors import InvalidInput

# Work is counted in units. One is a glance at a row, or at this much text.
BYTES_PER_UNIT = 1_000
LOAD_UNITS = 10
MOST_UNITS = 50_000

_UNITS_PER_READ = 1_000  # so that no other request waits long behind one
_CURSOR = re.compile(r"[\w.~]{0,80}", re.ASCII)


class Period(NamedTuple):
    since: float = 0.0
    until: float = FOREVER


class Position(NamedTuple):
    """Where something stands in a list that is ordered by a time."""

    time: float
    id: str

    @property
    def cursor(self) -> str:
        return f"{self.time!r}~{self.id}"

    @classmethod
    def at(cls, cursor: str, otherwise: float = FOREVER) -> "Position":
        """`otherwise` is the time from which the first page starts."""
        if not cursor:
            return cls(otherwise, "")
        time, _, name = cursor.partition("~")
        with suppress(ValueError):
            if math.isfinite(float(time)) and name.isidentifier():
                return cls(float(time), name)
        raise bad_cursor()


@dataclass(frozen=True)
class Found(Generic[T]):
    """A page can be short, even empty, and still have a next one."""

    items: list[T]
    next: str | None
    more_steps: Counter[str] = field(default_factory=Counter)  # left out after the first, by plan
    is_cut_short: bool = False  # it stopped for the work that it had done, with room on the page


@dataclass(frozen=True, slots=True)
class Step(Generic[T]):
    cursor: str  # from which a walk goes on with the step after this one
    item: T | None
    cost: int = 1


def bad_cursor() -> InvalidInput:
    return InvalidInput("This link is damaged. Start again from the first page.")


def entry_id(cursor: str) -> int:
    """Of the audit log. Without a cursor, one that is later than every entry."""
    if cursor and not (cursor.isdigit() and len(cursor) < 19):
        raise bad_cursor()
    return int(cursor) if cursor else 10**18


def cost_of(op: Operation) -> int:
    size = len(op.proposal.body) + len(str(dump([op.result, op.proposal.snapshot])))
    return LOAD_UNITS + size // BYTES_PER_UNIT


async def walk(
    engine: Engine,
    steps: Callable[[Tx, str], Iterator[Step[T]]],
    cursor: str,
    size: int,
    share: float = 1,
) -> Found[T]:
    """`steps` begins after a cursor. `share` is of the work that one walk may do."""
    if not _CURSOR.fullmatch(cursor):
        raise bad_cursor()

    def read(tx: Tx) -> tuple[list[Step[T]], bool]:
        taken, cost, hits = [], 0, len(found)
        for step in steps(tx, cursor):
            taken.append(step)
            cost, hits = cost + step.cost, hits + (step.item is not None)
            if cost >= min(_UNITS_PER_READ, left) or hits > size:
                return taken, False
        return taken, True

    found, left = list[T](), MOST_UNITS * share
    while left > 0:
        taken, is_at_the_end = await engine.store.read(read)
        for step in taken:
            if step.item is not None:
                if len(found) == size:
                    return Found(found, cursor)
                found.append(step.item)
            cursor, left = step.cursor, left - step.cost
        if is_at_the_end:
            return Found(found, None)
    return Found(found, cursor, is_cut_short=True)
