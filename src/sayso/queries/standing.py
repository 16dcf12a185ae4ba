"""Standing approvals: their bounds, whether they still count, and what they let through."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

from sayso.audit.payloads_sql import ERASED
from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.model.operations import FOREVER
from sayso.kernel.model.principals import Identity
from sayso.kernel.model.runs import Grant, Run
from sayso.node.runtime import Engine
from sayso.plans import totals
from sayso.presentation import vocabulary
from sayso.presentation.spans import Line, Span, line, value, words
from sayso.queries import finding_sql, rows, walks
from sayso.queries.search import texts
from sayso.queries.search.terms import Findable, Query
from sayso.runs import backing, granting, opening, runs_sql
from sayso.values import amounts
from sayso.values.errors import NotFound
from sayso.values.money import TOTAL
from sayso.values.text.sentences import label
from sayso.writes.sql import operations_sql

PAGE_SIZE = 25

_MOST_USES = 1_000
_LONGEST_BOUND = 2_000  # characters. The request that it was made with shows the rest.


@dataclass(frozen=True)
class Standing:
    grant: Grant
    parties: str
    bounds: list[Line]
    most_left: str | None  # the sum that its remaining uses could come to
    ending: str | None  # None while it may still let something through
    obstacle: str | None  # why it lets nothing through just now

    @property
    def ends_at(self) -> float:
        return min(self.grant.revoked_at or FOREVER, self.grant.expires_at)

    @property
    def standing(self) -> str:
        return self.ending or ("Not in force" if self.obstacle else "In force")


@dataclass(frozen=True)
class Use:
    row: rows.Row
    amount: tuple[str, Decimal] | None  # with its currency
    is_made: bool
    is_erased: bool


def described(tx: Tx, engine: Engine, grant: Grant, run: Run) -> Standing:
    backed, tool = backing.load(tx, engine, grant, run.tenant), engine.tools.get(grant.tool)
    ending = obstacle = None
    if grant.used >= grant.uses:
        ending = "Used up"
    elif grant.revoked_at is not None and grant.revoked_at < grant.expires_at:
        ending = "Ended with its task" if grant.revoked_at == run.closed_at else "Taken back"
    elif not grant.is_live(tx.now):
        ending = "Expired"
    elif backed.footing == "fallen":
        ending = "Never began"
        obstacle = "The request that was approved with it was not done on that approval."
    elif backed.footing == "waits":
        obstacle = "It allows nothing until the request that was approved with it is done."
    elif tool is None or tool.build != grant.build:
        obstacle = "It allows nothing, because the action has changed since it was given."
    elif not backed.maker_may(granting.requesters(tx, engine, run), tx.now):
        obstacle = f"It allows nothing, because {grant.maker} may no longer give it."
    parties, bounds = f"{run.agent} for {run.initiator}", list(_bounds(engine, grant))
    return Standing(grant, parties, bounds, _most_left(engine, grant), ending, obstacle)


def _most_left(engine: Engine, grant: Grant) -> str | None:
    tool, bounds = engine.tools.get(grant.tool), {**grant.at_most, **grant.exactly}
    is_one_amount = tool and not tool.arguments.money.is_itemised and len(bounds) == 1
    each = bounds.get(TOTAL) or (next(iter(bounds.values())) if is_one_amount else None)
    if not (each and grant.currency):
        return None
    most = amounts.add([amounts.parse(each)] * (grant.uses - grant.used))
    return vocabulary.sums({grant.currency: amounts.rounded_up(most, grant.currency)})


def _bounds(engine: Engine, grant: Grant) -> Iterator[Line]:
    """A line for every argument. What is left open matters more than what is fixed."""
    tool = engine.tools.get(grant.tool)
    declared = tool.arguments.names if tool and tool.build == grant.build else ()
    currency = (tool.currency or "").removeprefix("arguments.") if tool else None

    def money(amount: str) -> str:
        return vocabulary.sums({grant.currency: amount}) if grant.currency else amount

    for name in dict.fromkeys([*declared, *grant.arguments, *grant.exactly, *grant.at_most]):
        if name in grant.arguments:
            yield line(label(name), *_fixed(grant.arguments[name]))
        elif name in grant.exactly:
            yield line(label(name), f"Exactly {money(grant.exactly[name])}")
        elif name in grant.at_most:
            title = "All amounts together" if name == TOTAL else label(name)
            yield line(title, f"At most {money(grant.at_most[name])} each time")
        elif name == currency:
            yield line(label(name), f"Only {grant.currency}")
        else:
            is_money = tool and grant.currency and name in tool.arguments.amounts
            yield line(label(name), f"Any amount in {grant.currency}" if is_money else "Any")


def _fixed(it: object) -> list[Span]:
    if it == ERASED:
        return [words(ERASED)]
    if it is None:
        return [words("Must be left out")]
    if len(str(it)) > _LONGEST_BOUND:
        return [words("Only one long value, which begins "), value(str(it)[:_LONGEST_BOUND])]
    return [words("Only "), value(it)]


def _findable(it: Standing) -> Findable:
    grant = it.grant
    ours = [grant.id, grant.run_id, "standing approval", grant.tool, label(grant.tool), it.standing]
    ours += [grant.maker, it.parties, *(f"{each.label} {each.text}" for each in it.bounds)]
    sums = [*grant.exactly.values(), *grant.at_most.values()]
    return texts.findable(ours, None, sums, [grant.created_at, it.ends_at])


def steps(
    engine: Engine, identity: Identity, query: Query, live: bool | None, tx: Tx, cursor: str
) -> Iterator[walks.Step[Standing]]:
    """Those that end last come first. `live` chooses the live ones or the ended ones."""
    before = walks.Position.at(cursor)
    while found := finding_sql.grants(tx, tx.now if live else 0, before):
        for before, tenant in found:
            it, cost = None, 1
            if tenant == identity.caller.tenant and (grant := runs_sql.grant(tx, before.id)):
                run = runs_sql.get(tx, grant.run_id)
                cost = walks.LOAD_UNITS + len(str(grant.arguments)) // walks.BYTES_PER_UNIT
                if opening.may_see(engine, identity, run):
                    it = described(tx, engine, grant, run)
                    is_wanted = live in (None, it.ending is None)
                    it = it if is_wanted and query.finds(_findable(it)) else None
            yield walks.Step(before.cursor, it, cost)


async def listing(
    engine: Engine, identity: Identity, live: bool, cursor: str
) -> walks.Found[Standing]:
    return await walks.walk(
        engine, partial(steps, engine, identity, Query(), live), cursor, PAGE_SIZE
    )


def in_run(tx: Tx, engine: Engine, identity: Identity, run_id: str) -> list[Standing]:
    """None for a tool's owner, who sees an operation and not always its run."""
    run = runs_sql.get(tx, run_id)
    grants = runs_sql.grants(tx, run_id) if opening.may_see(engine, identity, run) else []
    return [described(tx, engine, grant, run) for grant in grants]


async def one(
    engine: Engine, identity: Identity, grant_id: str
) -> tuple[Standing, walks.Found[Use]]:
    def read(tx: Tx) -> Standing:
        if not (found := opening.visible_grant(tx, engine, identity, grant_id)):
            raise NotFound("There is no such standing approval, or it is not yours to see.")
        return described(tx, engine, *found)

    def uses(tx: Tx, after: str) -> Iterator[walks.Step[Use]]:
        for each in finding_sql.let_through(tx, grant_id, after):
            op, use = operations_sql.get(tx, each), None
            if visibility.may_see(engine, identity, op):
                total, currency = totals.total_of(engine, op), op.content and op.content.currency
                use = Use(
                    rows.of_operation(engine, identity, op),
                    (currency, total) if currency and total else None,
                    op.is_made and not op.undone_at,
                    op.erased_at is not None,
                )
            yield walks.Step(each, use, walks.cost_of(op))

    return await engine.store.read(read), await walks.walk(engine, uses, "", _MOST_USES)
