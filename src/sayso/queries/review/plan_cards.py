"""A plan in a line or two, for the queue. The writes that wait in one run get such a card too."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from sayso.approvals.queue_sql import Position
from sayso.db.base import Tx
from sayso.kernel.lifecycle import UNSENT
from sayso.kernel.model.operations import FOREVER, Operation
from sayso.kernel.model.principals import Identity
from sayso.kernel.planning import endings, plans
from sayso.node.runtime import Engine
from sayso.plans import plans_sql, reading, totals
from sayso.plans.reading import Loaded
from sayso.presentation import vocabulary
from sayso.queries.review import unusual
from sayso.values.errors import NotFound

_MOST_KEPT = 200
_LARGEST_RUN = 2 * 1024 * 1024  # bytes of waiting writes. Those of a larger one are listed singly.


class PlanCard(NamedTuple):
    id: str
    heading: str
    title: str | None  # the agent's own words
    totals: dict[str, str]
    unusual: int  # of its unsent steps
    is_serious: bool
    phase: plans.Phase
    place: Position  # of its most urgent step
    writes: frozenset[str]


@dataclass
class Cards:
    """For one reading of the queue."""

    tx: Tx
    engine: Engine
    identity: Identity
    runs: set[str] = field(default_factory=set)  # that have been looked at
    covered: set[str] = field(default_factory=set)  # the writes that the cards so far stand for

    def cover(self, position: Position) -> bool:
        return position.operation_id in self.covered

    def of(self, op: Operation) -> PlanCard | None:
        """For a step, or a write that waits for this person. None if it is decided alone."""
        try:
            if op.step:
                return self._kept(op.step.plan, plans_sql.mark(self.tx, op.step.plan))
            return self._of_run(op)
        except NotFound:  # they have lost their role since they approved
            return None

    def _kept(self, plan_id: str, mark: object) -> PlanCard:
        """The queue refreshes every few seconds, and a thousand steps take a second to weigh."""
        kept, person = self.engine.plan_cards, self.identity.caller
        key = plan_id, mark, person.name, person.roles
        card: PlanCard | None = kept.get(key)
        if card is None:
            if len(kept) >= _MOST_KEPT:
                kept.clear()
            loaded = reading.load(self.tx, self.engine, self.identity, plan_id)
            card = kept[key] = _card(self.engine, loaded)
        return card

    def _of_run(self, op: Operation) -> PlanCard | None:
        if op.run_id is None or op.run_id in self.runs:
            return None  # the second is a write beyond the most that one plan holds
        self.runs.add(op.run_id)
        count, size, *mark = plans_sql.mark_of_run(self.tx, op.run_id)
        if count < 2 or size > _LARGEST_RUN:
            return None
        # What they may decide also changes with time, as when a request escalates.
        card = self._kept(op.run_id, (count, *mark, self.tx.now // 60))
        if len(card.writes) < 2 or op.id not in card.writes:
            return None
        self.covered |= card.writes
        return card


def _card(engine: Engine, loaded: Loaded) -> PlanCard:
    plan, _, seen = loaded
    steps = [op for op in seen if not endings.is_undo(op)]
    found = unusual.among(engine.tools, seen)
    flagged = [
        found.of_steps[op.id] for op in seen if op.id in found.of_steps and op.state in UNSENT
    ]
    was_gathered = bool(seen[0].step and seen[0].step.was_gathered)
    return PlanCard(
        plan.id,
        vocabulary.plan_of(Counter(op.tool for op in steps), was_gathered=was_gathered),
        None if was_gathered else plan.title,
        totals.by_currency(engine, [op for op in steps if plans.progress_of(op) != "left_out"]),
        len(flagged),
        any(flag.is_serious for flags in (found.of_plan, *flagged) for flag in flags),
        plan.phase,
        min(Position(op.expires_at or FOREVER, op.id) for op in seen),
        frozenset(op.id for op in seen if reading.is_run(plan.id)),
    )
