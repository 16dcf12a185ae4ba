"""One task from start to end, with the tasks that it handed work to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.model.operations import FOREVER
from sayso.kernel.model.principals import Identity
from sayso.kernel.model.runs import Run
from sayso.node.runtime import Engine
from sayso.plans import plans_sql, reading
from sayso.queries import finding_sql, rows, standing, walks
from sayso.runs import opening, runs_sql
from sayso.writes.sql import operations_sql

PAGE_SIZE = 100

_MOST_GRANTS = 200

Kind = Literal["message", "handed", "read", "write", "plan", "grant", "closed", "expired"]


@dataclass(frozen=True)
class Event:
    time: float
    kind: Kind
    about: str | Run | rows.Row | standing.Standing


@dataclass(frozen=True)
class TaskPage:
    run: Run
    is_open: bool
    events: walks.Found[Event]


async def of(engine: Engine, identity: Identity, run_id: str, cursor: str) -> TaskPage:
    def start(tx: Tx) -> tuple[list[Run], float]:
        run = opening.visible(tx, engine, identity, run_id)
        return runs_sql.with_those_below(tx, run), tx.now

    def steps(tx: Tx, after: str) -> Iterator[walks.Step[list[Event]]]:
        while ids := finding_sql.of_runs(tx, [each.id for each in runs], after):
            for after in ids:
                yield _requested(tx, engine, identity, after)

    def around(tx: Tx) -> list[Event]:
        """Each falls on the page that has the next request, or on the last page."""
        since = finding_sql.asked_at(tx, cursor) if cursor else 0
        until = finding_sql.asked_at(tx, found.next) if found.next else FOREVER
        return list(_besides_requests(tx, engine, runs, since, until))

    runs, now = await engine.store.read(start)
    found = await walks.walk(engine, steps, cursor, PAGE_SIZE)
    events = [event for each in found.items for event in each] + await engine.store.read(around)
    events.sort(key=lambda event: event.time)
    return TaskPage(runs[0], runs[0].is_open(now), walks.Found(events, found.next))


def _requested(tx: Tx, engine: Engine, identity: Identity, op_id: str) -> walks.Step[list[Event]]:
    op = operations_sql.get(tx, op_id)
    if not visibility.may_see(engine, identity, op):
        return walks.Step(op_id, None, walks.cost_of(op))
    row, loaded = rows.of_operation(engine, identity, op), [op]
    events = [Event(op.created_at, "write" if op.is_write else "read", row)]
    if row.plan and row.position == 1:
        steps = plans_sql.steps(tx, row.plan)
        loaded = [each for each in steps if visibility.may_see(engine, identity, each)]
        whole = reading.Loaded(plans_sql.get(tx, row.plan), steps, loaded)
        events.insert(0, Event(op.created_at, "plan", rows.of_plan(engine, identity, whole)[0]))
    return walks.Step(op_id, events, sum(map(walks.cost_of, loaded)))


def _besides_requests(
    tx: Tx, engine: Engine, runs: Sequence[Run], since: float, until: float
) -> Iterator[Event]:
    events = [Event(each.added_at, "message", each.text) for each in runs[0].messages]
    events += [Event(each.created_at, "handed", each) for each in runs[1:]]
    for run in reversed(runs):  # those that were closed together end from the inside out
        if run.closed_at is not None and run.closed_at < run.expires_at:
            events.append(Event(run.closed_at, "closed", run))
        elif not run.is_open(tx.now):
            events.append(Event(run.expires_at, "expired", run))
    yield from (each for each in events if since < each.time <= until)
    by_id = {run.id: run for run in runs}
    for grant_id in finding_sql.granted(tx, list(by_id), since, until, _MOST_GRANTS):
        if grant := runs_sql.grant(tx, grant_id):
            described = standing.described(tx, engine, grant, by_id[grant.run_id])
            yield Event(grant.created_at, "grant", described)
