"""Investigators search their tenant's refused requests and its audit log."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sayso.audit import audit_sql
from sayso.audit.audit_sql import Entry
from sayso.db.base import Tx
from sayso.identity import areas, visibility
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity
from sayso.kernel.planning import endings
from sayso.node.runtime import Engine
from sayso.presentation import history
from sayso.queries import finding_sql, names, stopped, views, walks
from sayso.queries.search import matching, terms, texts
from sayso.queries.search.terms import Query
from sayso.wire import replies

_IDS_PER_READ = 200
_IDS_PER_LEAP = 50_000  # over entries of other days and other tenants, which SQL alone rules out
_IDS_PER_UNIT = 100


class Search(NamedTuple):
    """What is empty matches everything."""

    words: str = ""  # as in the search of every page
    who: str = ""
    kind: str = ""  # an entry's event, or a refusal's code
    period: walks.Period = walks.Period()

    def names(self, people: Sequence[object]) -> bool:
        return not self.who or self.who.lower() in people


class Refused(NamedTuple):
    op: replies.Operation
    sentence: list[replies.Phrase]
    origins: list[replies.Origin]  # which its reason may quote


async def _query(engine: Engine, identity: Identity, area: areas.Area, search: Search) -> Query:
    def enter(tx: Tx) -> float:
        areas.enter(tx, engine, identity, area)
        return tx.now

    return terms.read(search.words, await engine.store.read(enter))


async def refused(
    engine: Engine,
    identity: Identity,
    search: Search,
    cursor: str,
    size: int,
    *,
    each_plan_once: bool = False,
) -> walks.Found[Refused]:
    query = await _query(engine, identity, "refused", search)

    def pick(tx: Tx, who: Identity, op: Operation) -> Refused | None:
        assert op.reason
        is_a_search = search.words or search.kind
        if each_plan_once and endings.went_with_its_plan(op.reason) and not is_a_search:
            return None
        if search.kind not in ("", op.reason.code) or not search.names([*op.agents, op.initiator]):
            return None
        if query.terms:
            approvals = finding_sql.approvals_in_words(tx, [op.id])[op.id]
            if not query.finds(texts.of_operation(engine, who.caller, op, approvals)):
                return None
        seen = views.operation(visibility.as_staff_see(op))
        return Refused(seen, views.sentence(engine, op), views.origins(op))

    return await stopped.walk(
        *(engine, identity, "refused", State.REFUSED, search.period, pick, cursor, size),
        each_plan_once=each_plan_once,
    )


async def audit_log(
    engine: Engine, identity: Identity, search: Search, cursor: str, size: int
) -> walks.Found[Entry]:
    """An entry is found by its own words, and by those of the request that it is about."""
    query = await _query(engine, identity, "audit", search)
    days = query.period or search.period
    period = max(days.since, search.period.since), min(days.until, search.period.until)
    pasted = next((each for each in query.ids if names.kind_of(each) == "op"), None)

    def steps(tx: Tx, after: str) -> Iterator[walks.Step[Entry]]:
        who = areas.enter(tx, engine, identity, "audit")
        tenant, before = who.caller.tenant, min(walks.entry_id(after), audit_sql.latest_id(tx) + 1)
        if pasted:
            its = reversed(audit_sql.of_operation(tx, pasted))
            wanted = [it for it in its if it.tenant == tenant and it.id < before]
            entries = [it for it in wanted if period[0] <= it.recorded_at < period[1]]
            yield from _matches(tx, engine, who, search, query, entries)
            return
        while before > 1:
            ids = range(max(before - _IDS_PER_READ, 0), before)
            if entries := audit_sql.between(tx, tenant, ids, *period):
                yield from _matches(tx, engine, who, search, query, entries)
                before = ids.start
                yield walks.Step(str(before), None, 0)
            else:
                ids = range(max(before - _IDS_PER_LEAP, 0), before)
                last = finding_sql.last_entry(tx, tenant, ids, *period)
                before = last + 1 if last else ids.start
                yield walks.Step(str(before), None, 1 + (ids.stop - before) // _IDS_PER_UNIT)

    return await walks.walk(engine, steps, cursor, size)


def _matches(
    tx: Tx, engine: Engine, who: Identity, search: Search, query: Query, entries: list[Entry]
) -> Iterator[walks.Step[Entry]]:
    ids = [it.operation_id for it in entries if it.operation_id and _is_of_kind(it, search.kind)]
    upcoming = matching.candidates(tx, engine, list(dict.fromkeys(ids)))
    requests: dict[str, matching.Candidate] = {}
    for entry in entries:
        is_found, cost = _is_of_kind(entry, search.kind), 1
        if is_found and (query.terms or search.who):
            rest = query.beyond(texts.of_entry(entry))
            people = [entry.actor, entry.detail.get("initiator"), entry.detail.get("on_behalf_of")]
            is_found = not rest.terms and search.names(people)
            if entry.operation_id and not is_found:
                while entry.operation_id not in requests and (each := next(upcoming, None)):
                    requests[each.stored.id] = each
                    cost += each.cost
                request = requests.get(entry.operation_id)
                if request and search.names([*people, *request.stored.parties]):
                    step = request.match(who, rest)
                    is_found, cost = step.item is not None, max(cost, step.cost)
        yield walks.Step(str(entry.id), entry if is_found else None, cost)


def _is_of_kind(entry: Entry, kind: str) -> bool:
    """As it is stored, or as the page words it."""
    shown = history.name_of(entry.event, entry.detail.get("code"))
    return kind.casefold() in ("", entry.event, shown.casefold())
