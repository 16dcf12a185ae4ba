"""Writes that stopped short, and what one person can do about each."""

from typing import NamedTuple

from sayso.controls.closing import FINAL
from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.lifecycle import IN_DOUBT, State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity
from sayso.kernel.planning import endings
from sayso.node.runtime import Engine
from sayso.queries import next_steps, stopped, views, walks
from sayso.queries.next_steps import NextStep
from sayso.wire import replies

RECENT_DAYS = 7  # for which a refusal or a failure is listed, unless it is dealt with sooner
_ON_PURPOSE = ("rejected", "cancelled", "superseded")


class Item(NamedTuple):
    operation: replies.Operation
    sentence: list[replies.Phrase]
    origins: list[replies.Origin]
    owner: str
    next_step: NextStep
    may_recheck: bool
    may_take_over: bool
    may_record_finding: bool
    may_close: bool


async def listing(
    engine: Engine, identity: Identity, state: State, is_settled: bool, cursor: str, size: int
) -> walks.Found[Item]:
    def pick(tx: Tx, who: Identity, op: Operation) -> Item | None:
        needs_nobody = op.is_settling or op.awaits_window or endings.went_with_its_plan(op.reason)
        if not op.is_write or needs_nobody or (op.reason and op.reason.code in _ON_PURPOSE):
            return None
        step = next_steps.of(tx, engine, who, op)
        if step.is_settled != is_settled:
            return None
        person, owner = who.caller, engine.owner_of(op)
        has_a_say = person.name == op.initiator or visibility.has_a_say(engine, person, op)
        return Item(
            views.operation(visibility.as_seen_by(engine, person, op)),
            views.sentence(engine, op),
            views.origins(op),
            owner,
            step,
            may_recheck=state not in FINAL,
            may_take_over=state is State.HELD and has_a_say and step.by_hand is not None,
            may_record_finding=state in IN_DOUBT and person.holds(owner),
            may_close=state in FINAL and not is_settled and visibility.oversees(engine, person, op),
        )

    period = walks.Period(identity.checked_at - RECENT_DAYS * 86_400 if state in FINAL else 0.0)
    return await stopped.walk(
        engine, identity, "attention", state, period, pick, cursor, size, each_plan_once=True
    )
