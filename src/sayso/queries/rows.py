"""A request or a plan as one line of a list. It keeps no arguments, which may be very large."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from sayso.identity import visibility
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity
from sayso.node.runtime import Engine
from sayso.plans import reading
from sayso.presentation import vocabulary
from sayso.presentation.spans import Span, value, words
from sayso.queries import names, views
from sayso.queries.search import texts
from sayso.queries.search.terms import Findable

_LONGEST_REASON = 400


@dataclass(frozen=True)
class Row:
    id: str
    sentence: list[Span]
    standing: str
    tone: str
    parties: str
    asked_at: datetime
    why: list[Span]  # where it did not simply succeed
    their_ids: list[str]  # in `why`, which only quotes them
    plan: str | None = None
    position: int | None = None


def of_operation(engine: Engine, identity: Identity, op: Operation) -> Row:
    """For someone who is known to be allowed to see it."""
    seen = views.operation(visibility.as_seen_by(engine, identity.caller, op))
    phrases, why, message = views.sentence(engine, op), list[Span](), ""
    if seen.reason and seen.state is not State.PENDING:
        message = _shortened(seen.reason.message)
        origins = views.origins(op) if visibility.oversees(engine, identity.caller, op) else []
        currencies = vocabulary.currencies(seen, phrases)
        why = vocabulary.reason(message, origins, seen.reason.code, currencies)
    is_in_a_plan = op.step and not op.step.was_gathered
    return Row(
        id=op.id,
        sentence=vocabulary.sentence(seen, phrases),
        standing=vocabulary.standing(seen),
        tone=vocabulary.tone(seen),
        parties=vocabulary.parties(seen),
        asked_at=seen.created_at,
        why=why,
        their_ids=[it for it in names.ID.findall(message) if it.encode() in op.proposal.body],
        plan=seen.plan if is_in_a_plan else None,
        position=seen.position if is_in_a_plan else None,
    )


def _shortened(message: str) -> str:
    """At a space, so that no half of an id is left."""
    if len(message) <= _LONGEST_REASON:
        return message
    return message[:_LONGEST_REASON].rpartition(" ")[0] + " …"


def of_plan(engine: Engine, identity: Identity, loaded: reading.Loaded) -> tuple[Row, Findable]:
    plan, first = reading.view(engine, identity, loaded), loaded.seen[0]
    was_gathered = bool(first.step and first.step.was_gathered)
    heading = vocabulary.plan_of(Counter(op.tool for op in plan.steps), was_gathered=was_gathered)
    heading += f", for {vocabulary.sums(plan.totals)}" if plan.totals else ""
    title = [] if was_gathered else [words(". "), value(plan.title)]
    is_partial = plan.totals and plan.made and plan.made != plan.totals
    why = [words(f"Made: {vocabulary.sums(plan.made)}.")] if is_partial else []
    standing, parties = vocabulary.plan_standing(plan), vocabulary.parties(views.operation(first))
    row = Row(
        plan.id, [words(heading), *title], standing, plan.state, parties, plan.created_at, why, []
    )
    times = [loaded.plan.created_at, loaded.plan.changed_at]
    ours = [plan.id, plan.run, heading, standing, parties]
    return row, texts.findable(ours, title and plan.title, plan.totals.values(), times)
