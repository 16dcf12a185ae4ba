"""Filling a page from a long history, in reads so short that no other request waits behind one."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple

from sayso.db.base import T, Tx
from sayso.identity import areas, visibility
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import FOREVER, Operation
from sayso.kernel.model.principals import Identity
from sayso.node.runtime import Engine
from sayso.queries import finding_sql
from sayso.queries.oversight import oversight_sql
from sayso.queries.oversight.oversight_sql import Position
from sayso.values.errors import InvalidInput
from sayso.writes.sql import operations_sql

_BATCH = 100
_MOST_OPERATIONS = 2_000


@dataclass(frozen=True)
class Found(Generic[T]):
    """A page can be short, even empty, and still have a next one."""

    items: list[T]
    next: str | None
    more_steps: Counter[str] = field(default_factory=Counter)  # left out after the first, by plan
    is_cut_short: bool = False  # it stopped for the work that it had done, with room on the page


class Period(NamedTuple):
    since: float = 0.0
    until: float = FOREVER


def bad_cursor() -> InvalidInput:
    return InvalidInput("This link is damaged. Start again from the first page.")


async def stopped(
    engine: Engine,
    identity: Identity,
    area: areas.Area,
    state: State,
    period: Period,
    pick: Callable[[Tx, Identity, Operation], T | None],
    cursor: str,
    size: int,
    *,
    each_plan_once: bool = False,
) -> Found[T]:
    """What `pick` makes of the operations in this state that they may see, latest first."""
    found: list[T] = []
    more_steps, passed = Counter[str](), list[Position]()
    before = position_at(cursor) if cursor else Position(period.until, "")

    def read(tx: Tx) -> Position | None:
        """Returns where to go on, if there may be more."""
        who = areas.enter(tx, engine, identity, area)
        positions = oversight_sql.stopped(
            tx, who.caller.tenant, state, period.since, before, _BATCH
        )
        ids = finding_sql.as_many_as_fit(tx, [position.id for position in positions])
        loaded = {op.id: op for op in operations_sql.many(tx, ids)}
        for position in positions[: len(ids)]:
            op = loaded[position.id]
            is_listed = op.state is state and visibility.may_see(engine, who, op)
            if is_listed and (item := pick(tx, who, op)) is not None:
                plan = op.step.plan if op.step and each_plan_once else None
                if plan and plan in more_steps:
                    more_steps[plan] += 1
                else:
                    found.append(item)
                    more_steps.update({plan: 0} if plan else {})
            if len(found) > size:
                break
            passed[:] = [position]
        return None if len(ids) == len(positions) < _BATCH else positions[len(ids) - 1]

    for _ in range(_MOST_OPERATIONS // _BATCH):
        last = await engine.store.read(read)
        if len(found) > size:
            return Found(found[:size], cursor_at(passed[0]), more_steps)
        if last is None:
            return Found(found, None, more_steps)
        before = last
    return Found(found, cursor_at(before), more_steps, is_cut_short=True)


def cursor_at(position: Position) -> str:
    return f"{position.time!r}~{position.id}"


def entry_id(cursor: str) -> int:
    """Of the audit log. Without a cursor, one that is later than every entry."""
    if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
        raise bad_cursor()
    return int(cursor) if cursor else 10**18


def position_at(cursor: str) -> Position:
    time, _, operation_id = cursor.partition("~")
    try:
        position = Position(float(time), operation_id)
    except ValueError:
        raise bad_cursor() from None
    if not (math.isfinite(position.time) and position.id.isascii() and position.id.isidentifier()):
        raise bad_cursor()
    return position
