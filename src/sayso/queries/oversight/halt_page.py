"""One halt: what it holds, and what it came too late for."""

from typing import NamedTuple

from sayso.controls import halting, halts_sql, held_sql
from sayso.db.base import Tx
from sayso.identity import credentials, visibility
from sayso.kernel.model.principals import Halt, Identity, Principal
from sayso.node.runtime import Engine
from sayso.queries import names
from sayso.values import amounts
from sayso.values.errors import NotFound
from sayso.values.reasons import ADMIN, INVESTIGATOR
from sayso.wire import replies
from sayso.writes.sql import operations_sql

_PAGE = 50


class Summary(NamedTuple):
    halt: replies.Halt
    may_lift: bool
    visible_in_flight: list[str]  # those that this person may see
    totals: dict[str, str]  # by currency, of the held writes that this person may see
    summed: int  # how many those are


class HaltPage(NamedTuple):
    summary: Summary
    lifted_at: float | None
    held: list[str]  # those on this page that this person may see
    next: str | None


def summary(tx: Tx, engine: Engine, who: Identity, it: Halt) -> Summary:
    person = who.caller
    halt = halting.shown_halt(tx, engine, it, person)
    groups = held_sql.groups(tx, it, person.tenant) if halt.held else ()
    seen = [each for each in groups if each.is_summed and _sees_all_of(engine, person, each)]
    totals = amounts.by_currency(sorted((it.currency, it.total) for it in seen if it.currency))
    in_flight = _visible(tx, engine, who, halt.in_flight[:_PAGE])
    may_lift = halting.may_lift(tx, engine, person, it)
    return Summary(halt, may_lift, in_flight, totals, sum(each.writes for each in seen))


def _sees_all_of(engine: Engine, person: Principal, group: held_sql.Group) -> bool:
    roles = [ADMIN, INVESTIGATOR]
    if tool := engine.tools.get(group.tool):
        roles += [tool.owner, engine.policy.tools[group.tool].reviewers]
    return person.name in group.parties or any(map(person.acts_as, roles))


def _visible(tx: Tx, engine: Engine, who: Identity, ids: list[str]) -> list[str]:
    found = (operations_sql.get_lightly(tx, each, 0) for each in ids)
    return [op.id for op in found if visibility.may_see(engine, who, op)]


def show(tx: Tx, engine: Engine, identity: Identity, halt_id: str, after: str) -> HaltPage:
    who = credentials.current(tx, identity)
    it, lifted_at = halts_sql.find(tx, halt_id) or (None, None)
    if it is None or not halting.may_see(engine, who.caller, it):
        raise NotFound("There is no such halt, or it is not yours to see.")
    start = after if names.ID.fullmatch(after) else ""
    ids = [] if lifted_at else held_sql.ids(tx, it, who.caller.tenant, start, _PAGE + 1)
    held, more = _visible(tx, engine, who, ids[:_PAGE]), ids[_PAGE - 1] if ids[_PAGE:] else None
    return HaltPage(summary(tx, engine, who, it), lifted_at, held, more)
