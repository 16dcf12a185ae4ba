"""What waits for one person, most urgent first."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from sayso.approvals import abridging, decide, queue_sql
from sayso.approvals.queue_sql import Position
from sayso.db.base import Tx
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import FOREVER, Operation
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.queries import views
from sayso.queries.review import plan_cards
from sayso.queries.review.plan_cards import PlanCard
from sayso.queries.search import waiting as searching
from sayso.queries.walks import Found
from sayso.values import provenance
from sayso.values.documents import storable
from sayso.values.errors import InvalidInput
from sayso.values.text import sentences
from sayso.wire import replies
from sayso.writes import facts
from sayso.writes.sql import operations_sql

PAGE_SIZE = 25

_ROOM_OF_THE_BUSIEST = 5  # on a first page that the other agents fill
_MOST_SCANNED = 500
_MOST_APPROVED = 10


@dataclass(frozen=True)
class Wanted:
    search: str = ""
    tool: str = ""
    within_seconds: float | None = None
    cursor: str = ""
    agent: str = ""

    @property
    def is_a_search(self) -> bool:
        return bool(self.search or self.tool or self.agent)


@dataclass(frozen=True)
class Summary:
    operation: replies.Operation
    sentence: list[replies.Phrase]
    plan: PlanCard | None  # if it stands for a plan, or for the writes that wait in its run


@dataclass(frozen=True)
class Item(Summary):
    open_seats: list[str]
    seats: int
    cause: str
    origins: list[replies.Origin]
    decides_for: str | None
    is_escalated: bool


@dataclass(frozen=True)
class Queue:
    now: float
    items: list[Item]
    next: str | None  # a page can be short and still have a next one: the scan is bounded
    approved: list[Summary]  # by this person, and not yet sent
    tools: list[str]
    crowding: dict[str, int]  # how many wait, of each agent that has more than a page
    is_cut_short: bool  # a search stopped before the end of the queue, with room on the page


def summary(engine: Engine, op: Operation, plan: PlanCard | None = None) -> Summary:
    return Summary(views.operation(op), _sentence(engine, op), plan)


def as_listed(tx: Tx, operation_id: str) -> Operation:
    """For a line in a list. It costs the same however large the arguments are."""
    op = operations_sql.get_lightly(tx, operation_id, abridging.LARGEST_WHOLE)
    if not (op.proposal.body or op.erased_at):
        op.proposal = abridging.proposal_of(op, queue_sql.abridged(tx, op.id))
    return op


async def waiting(engine: Engine, identity: Identity, wanted: Wanted) -> Queue:
    person, (start, listed) = identity.caller, _parse(wanted.cursor)
    found = None
    if wanted.search:
        found = await searching.matches(
            *(engine, identity, wanted.search),
            lambda tx, first: scan(tx, person, wanted, first),
            *(start, 2 * PAGE_SIZE),
        )

    def read(tx: Tx) -> Queue:
        page = _Page(tx, engine, identity, wanted, start, listed, found)
        counts = {} if wanted.cursor or wanted.search else queue_sql.callers(tx, person)
        crowding = page.fill(
            {wanted.agent: counts.get(wanted.agent, 0)} if wanted.agent else counts
        )
        approved = [as_listed(tx, i) for i in queue_sql.approved_by(tx, person, _MOST_APPROVED)]
        return Queue(
            tx.now,
            [page.items[position] for position in sorted(page.items)],
            page.cursor,
            [
                summary(engine, op, page.cards.of(op) if op.step else None)
                for op in approved
                if decide.has_approved(tx, op, person)
            ],
            sorted(name for name, tool in engine.tools.items() if tool.is_write),
            {agent: counts[agent] for agent in crowding if counts.get(agent, 0) > PAGE_SIZE},
            bool(found and found.is_cut_short),
        )

    return await engine.store.read(read)


class _Page:
    """The first page is shared out among the agents. Later ones go by urgency alone."""

    def __init__(
        self,
        tx: Tx,
        engine: Engine,
        identity: Identity,
        wanted: Wanted,
        start: Position,
        listed: set[str],
        found: Found[Position] | None,  # by a search
    ) -> None:
        self._tx, self._engine, self._person = tx, engine, identity.caller
        self._wanted, self._start, self._found = wanted, start, found
        self._listed = listed  # the ends of the ids that the first page showed ahead of their turn
        self._unlisted: dict[str, Position] = {}  # each agent's first that found no room
        self.cards = plan_cards.Cards(tx, engine, identity)
        self.items: dict[Position, Item] = {}

    def fill(self, counts: Mapping[str, int]) -> list[str]:
        """Returns the agents that have more. The busiest takes no room from any other."""
        busiest = max(counts, key=counts.__getitem__, default=self._wanted.agent)
        self._take_in_turn([agent for agent in counts if agent != busiest], PAGE_SIZE)
        own = PAGE_SIZE if counts.get(busiest, 0) <= PAGE_SIZE else _ROOM_OF_THE_BUSIEST
        self._take_in_turn([busiest], max(PAGE_SIZE, len(self.items) + min(own, PAGE_SIZE)))
        return list(self._unlisted)

    @property
    def cursor(self) -> str | None:
        if not self._unlisted:
            last = self._found.next if self._found else None
            return last and f"{last}~{last[-12:]}"  # which the search has looked at already
        start = min(self._unlisted.values())
        ahead = {_end_of(position) for position in self.items if position > start}
        return "~".join([repr(start.expires_at), start.operation_id, *sorted(self._listed | ahead)])

    def _take_in_turn(self, agents: list[str], size: int) -> None:
        turns, scanned = deque((agent, self._scan(agent)) for agent in agents), 0
        while turns:
            agent, positions = turns.popleft()
            if not (position := next(positions, None)):
                continue
            is_full = len(self.items) >= size
            # With several agents, it is not worth finding out whether their next one is listed.
            is_over = scanned == _MOST_SCANNED or (is_full and len(agents) > 1)
            found = None if is_over else self._item(position)
            if is_over or (found and is_full):
                self._unlisted[agent] = position
                continue
            if found:
                self.items[position] = found
            scanned += 1
            turns.append((agent, positions))

    def _scan(self, agent: str) -> Iterator[Position]:
        wanted = replace(self._wanted, agent=agent)
        everything = scan(self._tx, self._person, wanted, self._start)
        for position in self._found.items if self._found else everything:
            if _end_of(position) in self._listed:
                self._listed.remove(_end_of(position))
            elif not self.cards.cover(position):
                yield position

    def _item(self, position: Position) -> Item | None:
        op = as_listed(self._tx, position.operation_id)
        found = item(self._tx, self._engine, self._person, op)
        if not (found and (card := self.cards.of(op))):
            return found
        # A run is listed at its most urgent write. A search finds it by any of them.
        was_listed = not (op.step or self._wanted.is_a_search) and card.place < self._start
        return None if was_listed else replace(found, plan=card)


def _end_of(position: Position) -> str:
    return position.operation_id[-12:]  # random, and enough to tell it from the others


def _parse(cursor: str) -> tuple[Position, set[str]]:
    time, operation_id, *listed = [*storable(cursor or "0").split("~"), ""]
    with suppress(ValueError):
        if math.isfinite(float(time)):
            return Position(float(time), operation_id), set(filter(None, listed))
    raise InvalidInput("That link is not to a page of the queue.")


def scan(tx: Tx, person: Principal, wanted: Wanted, start: Position) -> Iterator[Position]:
    """What may wait for this person, from `start` on."""
    start, size = max(start, Position(tx.now, "")), PAGE_SIZE + 2
    until = tx.now + wanted.within_seconds if wanted.within_seconds else FOREVER
    tool, agent = storable(wanted.tool), storable(wanted.agent)
    while True:
        found = queue_sql.candidates(
            tx, person, tool=tool, caller=agent, start=start, until=until, size=size
        )
        if len(found) < size:
            yield from found
            return
        *some, start = found
        yield from some


def _sentence(engine: Engine, op: Operation) -> list[replies.Phrase]:
    tool = engine.tools.get(op.tool)
    is_abridged = isinstance(op.proposal, abridging.Abridged)
    has_none = not (op.content and op.content.arguments)
    # Without its lines, the line could quote a total that they do not add up to.
    if is_abridged and (has_none or (tool and tool.arguments.money.is_itemised)):
        return [replies.Phrase(words=f"{sentences.label(op.tool)} (too long for this line)")]
    return views.sentence(engine, op)


def item(tx: Tx, engine: Engine, person: Principal, op: Operation) -> Item | None:
    votes, need = facts.votes_on(tx, op), op.requirement
    seat = votes.seat_for(person, need, tx.now) if need and op.state is State.PENDING else None
    if not (need and seat):
        return None
    return Item(
        views.operation(op),
        _sentence(engine, op),
        None,
        votes.missing(need, tx.now),
        sum(need.seats.values()),
        provenance.in_full(need.message, op.origins),
        [views.shown(replies.Origin, each) for each in op.origins],
        seat.cover.reviewer.name if seat.cover else None,
        seat.escalated,
    )
