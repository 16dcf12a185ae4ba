"""The search in the header: requests, plans, tasks and standing approvals."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from sayso.db.base import Tx
from sayso.kernel.model.operations import FOREVER
from sayso.kernel.model.principals import Identity
from sayso.kernel.model.runs import Run
from sayso.node.runtime import Engine
from sayso.plans import reading
from sayso.queries import finding_sql, names, rows, standing, walks
from sayso.queries.search import matching, terms, texts
from sayso.queries.search.terms import Query
from sayso.runs import opening, runs_sql
from sayso.values.errors import NotFound

PAGE_SIZE = 25

_BESIDE_REQUESTS = 5  # results of each other kind, until that kind is chosen
_THEIR_SHARE = 0.1
_AFTER_EVERY_ID = "g"  # they are hexadecimal


@dataclass(frozen=True)
class Results:
    pasted: str | None  # an id that was the whole search, if they may see what it names
    found: dict[str, walks.Found[Any]]  # by kind


async def search(engine: Engine, identity: Identity, text: str, kind: str, cursor: str) -> Results:
    """With a `kind` it looks at that alone, from the cursor on."""
    query = terms.read(text, await engine.store.read_briefly(lambda tx: tx.now))
    if not query.terms:
        return Results(None, {})
    if query.ids and len(query.terms) == 1:
        return Results(next(iter(await names.of(engine, identity, query.ids)), None), {})
    asked = engine, identity, query
    # Ids begin with the time, so a day long ago is reached without reading all that came after it.
    end = f"op_{int(query.period.until * 1e6):013x}" if query.period else None
    kinds: dict[str, Callable[[Tx, str], Iterator[walks.Step[Any]]]] = {
        "requests": partial(_requests, *asked, "", end),
        **({"later": partial(_requests, *asked, end, None)} if end else {}),
        "plans": partial(_plans, *asked),
        "tasks": partial(_tasks, *asked),
        "grants": partial(standing.steps, *asked, None),
    }
    if (kind or cursor) and kind not in kinds:
        raise walks.bad_cursor()
    found = {}
    for name in [kind] if kind else kinds:
        is_main = name in (kind, "requests")
        size, share = (PAGE_SIZE, 1) if is_main else (_BESIDE_REQUESTS, _THEIR_SHARE)
        found[name] = await walks.walk(engine, kinds[name], cursor, size, share)
    return Results(None, found)


def _requests(
    engine: Engine,
    identity: Identity,
    query: Query,
    first: str,
    end: str | None,
    tx: Tx,
    cursor: str,
) -> Iterator[walks.Step[rows.Row]]:
    before = cursor or end or f"op_{_AFTER_EVERY_ID}"
    while ids := finding_sql.operations(tx, identity.caller.tenant, first, before):
        for each in matching.candidates(tx, engine, ids):
            step = each.match(identity, query)
            row = rows.of_operation(engine, identity, step.item) if step.item else None
            yield walks.Step(step.cursor, row, step.cost)
        before = ids[-1]


def _plans(
    engine: Engine, identity: Identity, query: Query, tx: Tx, cursor: str
) -> Iterator[walks.Step[rows.Row]]:
    before = cursor or f"plan_{_AFTER_EVERY_ID}"
    while ids := finding_sql.plans(tx, identity.caller.tenant, before):
        for before in ids:
            step: walks.Step[rows.Row] = walks.Step(before, None, walks.LOAD_UNITS)
            with suppress(NotFound):
                loaded = reading.load(tx, engine, identity, before)
                row, findable = rows.of_plan(engine, identity, loaded)
                cost = sum(map(walks.cost_of, loaded.steps))
                step = walks.Step(before, row if query.finds(findable) else None, cost)
            yield step


def _tasks(
    engine: Engine, identity: Identity, query: Query, tx: Tx, cursor: str
) -> Iterator[walks.Step[Run]]:
    before = walks.Position.at(cursor, query.period.until if query.period else FOREVER)
    while found := finding_sql.tasks(tx, identity.caller.tenant, before):
        for before in found:
            run = runs_sql.get(tx, before.id)
            findable = texts.of_run(run)
            is_found = opening.may_see(engine, identity, run) and query.finds(findable)
            cost = 2 + len(findable.text) // walks.BYTES_PER_UNIT
            yield walks.Step(before.cursor, run if is_found else None, cost)
