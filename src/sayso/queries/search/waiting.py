"""The search in the queue. A plan is found by any of its steps, and by its own line."""

from collections.abc import Callable, Iterator
from itertools import islice

from sayso.approvals.queue_sql import Position
from sayso.db.base import Tx
from sayso.kernel.model.principals import Identity
from sayso.node.runtime import Engine
from sayso.presentation import vocabulary
from sayso.queries import finding_sql, walks
from sayso.queries.review import plan_cards
from sayso.queries.search import matching, terms, texts
from sayso.queries.search.terms import Query
from sayso.writes.sql import operations_sql

_AT_A_TIME = 50

Scan = Callable[[Tx, Position], Iterator[Position]]


async def matches(
    engine: Engine, identity: Identity, text: str, scan: Scan, start: Position, size: int
) -> walks.Found[Position]:
    """`scan` gives what may wait for this person, from a position on."""
    query = terms.read(text, await engine.store.read_briefly(lambda tx: tx.now))

    def steps(tx: Tx, cursor: str) -> Iterator[walks.Step[Position]]:
        last = Position(*walks.Position.at(cursor)) if cursor else None
        positions = (each for each in scan(tx, last or start) if each != last)
        cards = plan_cards.Cards(tx, engine, identity)
        while some := {it.operation_id: it for it in islice(positions, _AT_A_TIME)}:
            for each in matching.candidates(tx, engine, list(some)):
                step, position = each.match(identity, query), some[each.stored.id]
                is_found, cost = step.item is not None, step.cost
                if not is_found:
                    is_found, more = _with_its_group(cards, each.stored, query)
                    cost += more
                place = walks.Position(*position).cursor
                yield walks.Step(place, position if is_found else None, cost)

    return await walks.walk(engine, steps, "", size)


def _with_its_group(
    cards: plan_cards.Cards, row: finding_sql.Stored, query: Query
) -> tuple[bool, int]:
    """Whether the plan or run that it stands for is found, and the cost of finding out."""
    tx, engine, identity = cards.tx, cards.engine, cards.identity
    if not row.plan_id and (not row.run_id or row.run_id in cards.runs):
        return False, 0
    op = operations_sql.get(tx, row.id)
    cost, card = walks.cost_of(op), cards.of(op)
    if card is None:
        return False, cost
    ours = [card.id, card.heading, "for", vocabulary.sums(card.totals), *row.parties]
    rest = query.beyond(texts.findable(ours, card.title, card.totals.values()))
    if not (rest.terms and row.plan_id):  # the writes of a run each have their own place
        return not rest.terms, cost
    for each in matching.candidates(tx, engine, finding_sql.steps(tx, row.plan_id)):
        step = each.match(identity, rest)
        cost += step.cost
        if step.item:
            return True, cost
    return False, cost
