"""What one person has decided, newest first, each with what then happened."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from sayso.audit import audit_sql
from sayso.audit.audit_sql import Entry
from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.model.principals import Identity
from sayso.kernel.planning import plans
from sayso.node.runtime import Engine
from sayso.plans import reading
from sayso.queries import rows, walks
from sayso.queries.rows import Row
from sayso.values.errors import NotFound
from sayso.writes.sql import operations_sql

PAGE_SIZE = 25

_MOST_STEPS_SHOWN = 5
_AS_EXPECTED = ("asks", "waits", "sending", "settling", "made")


@dataclass(frozen=True)
class Decision:
    """One press of a button. On a plan, that may approve some steps and reject others."""

    made_at: float
    acts: dict[str, int]  # such as "approved" and "rejected", with how many requests each was for
    on_behalf_of: list[str]
    plan: Row | None
    requests: list[tuple[str, Row]]  # each with its act. None that they may no longer see.


async def of(engine: Engine, identity: Identity, cursor: str) -> walks.Found[Decision]:
    def steps(tx: Tx, after: str) -> Iterator[walks.Step[Decision]]:
        entries = _entries(tx, identity, walks.entry_id(after))
        for _, group in groupby(entries, _occasion):
            yield _decision(tx, engine, identity, list(group)[::-1])

    return await walks.walk(engine, steps, cursor, PAGE_SIZE)


def _entries(tx: Tx, identity: Identity, before: int) -> Iterator[Entry]:
    while found := audit_sql.decisions(tx, identity.caller.tenant, identity.caller.name, before):
        yield from found
        before = found[-1].id


def _occasion(entry: Entry) -> object:
    return (entry.detail["plan"], entry.recorded_at) if "plan" in entry.detail else entry.id


def _act(entry: Entry) -> str:
    """A refusal's code says whether they rejected it, edited it, cancelled it or took it over."""
    return str(entry.detail.get("code", entry.event))


def _decision(
    tx: Tx, engine: Engine, identity: Identity, entries: list[Entry]
) -> walks.Step[Decision]:
    first, plan = entries[0], None
    acts = {str(each.operation_id): _act(each) for each in entries}
    loaded = []
    if plan_id := first.detail.get("plan"):
        with suppress(NotFound):
            whole = reading.load(tx, engine, identity, plan_id)
            plan, loaded = rows.of_plan(engine, identity, whole)[0], whole.seen
    else:
        loaded = operations_sql.many(tx, list(acts))
    seen = [op for op in loaded if op.id in acts and visibility.may_see(engine, identity, op)]
    if len(seen) > _MOST_STEPS_SHOWN:  # the plan's own line says how the rest went
        seen = [op for op in seen if plans.progress_of(op) not in _AS_EXPECTED]
    decision = Decision(
        first.recorded_at,
        {act: list(acts.values()).count(act) for act in sorted(set(acts.values()))},
        sorted({name for each in entries if (name := each.detail.get("on_behalf_of"))}),
        plan,
        [(acts[op.id], rows.of_operation(engine, identity, op)) for op in seen[:_MOST_STEPS_SHOWN]],
    )
    return walks.Step(str(first.id), decision, 1 + sum(map(walks.cost_of, loaded)))
