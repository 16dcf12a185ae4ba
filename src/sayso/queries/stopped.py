"""The operations that have stopped in one state, a page at a time."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from sayso.db.base import T, Tx
from sayso.identity import areas, visibility
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity
from sayso.node.runtime import Engine
from sayso.queries import finding_sql, walks
from sayso.queries.walks import Found, Period, Position
from sayso.writes.sql import operations_sql

_MOST_OPERATIONS = 2_000  # that one page looks through, and fewer if they are large


async def walk(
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
    """What `pick` makes of those that they may see, latest first."""
    more_steps, least_cost = Counter[str](), walks.MOST_UNITS // _MOST_OPERATIONS

    def listed(tx: Tx, who: Identity, op: Operation) -> T | None:
        is_listed = op.state is state and visibility.may_see(engine, who, op)
        item = pick(tx, who, op) if is_listed else None
        if item is not None and op.step and each_plan_once:
            if op.step.plan in more_steps:
                more_steps[op.step.plan] += 1
                return None
            more_steps[op.step.plan] = 0
        return item

    def steps(tx: Tx, after: str) -> Iterator[walks.Step[T]]:
        who, before = areas.enter(tx, engine, identity, area), Position.at(after, period.until)
        while found := finding_sql.stopped(tx, who.caller.tenant, state, period.since, before):
            ids = finding_sql.as_many_as_fit(tx, [each.id for each in found])
            loaded = {op.id: op for op in operations_sql.many(tx, ids)}
            for before in found[: len(ids)]:
                op = loaded[before.id]
                cost = max(least_cost, walks.cost_of(op))
                yield walks.Step(before.cursor, listed(tx, who, op), cost)

    return replace(await walks.walk(engine, steps, cursor, size), more_steps=more_steps)
