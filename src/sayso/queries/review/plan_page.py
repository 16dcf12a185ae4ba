"""All that the page of a plan shows. What it offers, the use cases check again."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from sayso.approvals import decide
from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.lifecycle import UNSENT, State
from sayso.kernel.model.principals import Identity, Principal
from sayso.kernel.planning import plans
from sayso.node.runtime import Engine
from sayso.plans import plans_sql, reading
from sayso.plans.reading import Loaded
from sayso.presentation.plan_sheet import PlanSheet
from sayso.queries.review import plan_review, records_now
from sayso.queries.review.plan_review import Read
from sayso.wire import replies


@dataclass(frozen=True)
class PlanPage(PlanSheet):
    """The sheet, and what this reader can do about it."""

    now: float
    progress: str  # changes whenever anything happens to a step
    offers: frozenset[str]

    @property
    def outdated(self) -> set[str]:
        """The steps that could only end in a refusal, because their record has changed."""
        return _outdated(self.review)


class Progress(NamedTuple):
    mark: str
    plan: replies.Plan | None  # None if nothing has changed since they last asked


async def of(
    engine: Engine, identity: Identity, plan_id: str, without: Collection[str] = ()
) -> PlanPage:
    person = identity.caller

    def read(tx: Tx) -> tuple[Read, str, float]:
        found = plan_review.read(tx, engine, identity, plan_id)
        return found, _mark(tx, found.loaded), tx.now

    found, mark, now = await engine.store.read(read)
    review = await plan_review.with_steps(engine, person, found, without)
    offers = _offers(engine, person, found, now)
    outdated = _outdated(review)
    if outdated and offers & {"approve", "reject", "cancel"}:
        offers |= {"send_back"}
    if outdated >= {op.id for op in found.loaded.seen if op.state is State.PENDING}:
        offers -= {"approve"}
    return PlanPage(review, now, mark, offers)


def _outdated(review: replies.PlanReview) -> set[str]:
    return {it.id for it in review.steps if it.record_now and it.record_now.is_outdated}


async def news(engine: Engine, identity: Identity, plan_id: str) -> list[records_now.News]:
    loaded = await engine.store.read(lambda tx: reading.load(tx, engine, identity, plan_id))
    waiting = [op for op in loaded.seen if op.state is State.PENDING]
    return await records_now.news(engine, identity.caller, waiting)


def progress(tx: Tx, engine: Engine, identity: Identity, plan_id: str, known: str) -> Progress:
    if _is_unchanged(tx, engine, identity, plan_id, known):
        return Progress(known, None)
    loaded = reading.load(tx, engine, identity, plan_id)
    return Progress(_mark(tx, loaded), reading.view(engine, identity, loaded))


def _is_unchanged(tx: Tx, engine: Engine, identity: Identity, plan_id: str, known: str) -> bool:
    """An open page asks every few seconds, so this loads only one step."""
    plan = plans_sql.find(tx, plan_id)
    step = plans_sql.first(tx, plan, *plan.first) if plan else None
    if not (plan and step and visibility.may_see(engine, identity, step)):
        return False
    return known == f"{plan.phase}-{plans_sql.mark(tx, plan_id)}"


def _mark(tx: Tx, loaded: Loaded) -> str:
    plan = loaded.plan
    if reading.is_run(plan.id):
        return plans.digest_of(plan, loaded.steps)
    return f"{plan.phase}-{plans_sql.mark(tx, plan.id)}"


def _offers(engine: Engine, person: Principal, found: Read, now: float) -> frozenset[str]:
    plan = found.loaded.plan
    unsent = [op for op in found.loaded.seen if op.state in UNSENT]
    if not unsent or plans.must_stop(plan):
        return frozenset()
    votes, is_a_plan = found.votes, not reading.is_run(plan.id)
    given = (each for op in unsent for each in votes[op.id].approvals)
    may_cancel = person.name == unsent[0].initiator or person.is_admin
    may_cancel |= all(person.acts_as(engine.owner_of(op)) for op in unsent)
    offered = {
        "approve": found.review.can_decide,
        "reject": all(
            votes[it.id].any_seat(person, decide.need_of(engine, it), now) for it in unsent
        ),
        "withdraw": is_a_plan
        and any(person.name in it.names and now < it.expires_at for it in given),
        "cancel": is_a_plan and may_cancel,
    }
    return frozenset(name for name, is_offered in offered.items() if is_offered)
