"""What a person should do about a write now.

The next step that is stored with a write was true when it stopped. Since then the agent may have
asked again and been paid, or a colleague may have taken it on. Pages show this one instead.
"""

from typing import NamedTuple

from sayso.controls import closings_sql
from sayso.controls.closings_sql import Closing
from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.authorize import authorize
from sayso.kernel.checks import concerns
from sayso.kernel.duplicates import Twin
from sayso.kernel.lifecycle import AWAITED, IN_DOUBT, State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity
from sayso.node.runtime import Engine
from sayso.queries import views
from sayso.wire import replies
from sayso.writes import facts
from sayso.writes.sql import operations_sql

_NOT_BY_HAND = "Do not make it by hand"


class NextStep(NamedTuple):
    text: str  # whole sentences; empty if there is nothing to say
    by_hand: str | None = None  # the way to make the change by hand, only while that is safe
    other: replies.Operation | None = None  # that the text speaks of, if the reader may see it
    is_settled: bool = False  # nobody needs to look at it any more
    closing: Closing | None = None


def of(tx: Tx, engine: Engine, who: Identity, op: Operation) -> NextStep:
    if op.undone_at:
        return NextStep("Nothing. It was made, and then undone.", is_settled=True)
    if op.reason is None or not op.is_write:
        return NextStep(op.reason.next_step if op.reason else "")
    if closing := closings_sql.of(tx, op):
        text = f"Nothing. {closing.closed_by} closed this."
        return NextStep(text, is_settled=True, closing=closing)
    has_stopped_short = op.state in (State.FAILED, State.REFUSED, State.RESOLVED) and not op.is_made
    if (has_stopped_short or op.is_stuck) and (twin := _overtaken_by(tx, op)):
        other = operations_sql.get(tx, twin.id)
        shown = views.operation(other) if visibility.may_see(engine, who, other) else None
        return _after(op, twin, other)._replace(other=shown)
    return _by_itself(tx, engine, who, op)


def advice(tx: Tx, engine: Engine, who: Identity, op: Operation) -> replies.Advice | None:
    """For a review. None while it goes its way, and for a reader who is only its caller."""
    is_under_way = op.state in AWAITED or op.reason is None
    if is_under_way or not visibility.oversees(engine, who.caller, op):
        return None
    step = of(tx, engine, who, op)
    return replies.Advice(
        text=step.text,
        by_hand=step.by_hand,
        other=step.other.id if step.other else None,
        rules_out_by_hand=_NOT_BY_HAND in step.text,
    )


def _overtaken_by(tx: Tx, op: Operation) -> Twin | None:
    """The request for the same change, or nearly, that matters most since this one was made."""
    order = ["applied", "open", "rejected"]
    # While a write is held, a second request that only waits changes nothing about it.
    since = [
        twin
        for twin in operations_sql.twins(tx, op)
        if twin.standing in order and (twin.changed_at >= op.created_at or twin.standing == "open")
        if twin.acted_at or not op.is_stuck
    ]
    return min(
        since, key=lambda it: (order.index(it.standing), not it.is_same_effect), default=None
    )


def _after(op: Operation, twin: Twin, other: Operation) -> NextStep:
    if other.undone_at:
        fate = "was made, and then undone"
    elif other.is_made:
        fate = "was made"
    elif twin.standing == "applied":
        fate = "was taken over by a person"
    else:
        fate = "is still open" if twin.standing == "open" else "was rejected"
    ending = " Cancel this one if it is not needed." if op.is_stuck else ""
    if not twin.is_same_effect:
        text = f"A request for nearly the same change {fate}. {_NOT_BY_HAND}: compare the two."
        return NextStep(text + ending)
    text = f"Another request for the same change {fate}. {_NOT_BY_HAND}.{ending}"
    # Whoever took this one over may be about to make it, and so must see the warning.
    is_settled = not op.is_stuck and op.standing != "applied" and twin.standing != "open"
    return NextStep(text, is_settled=is_settled)


def _by_itself(tx: Tx, engine: Engine, who: Identity, op: Operation) -> NextStep:
    assert op.reason
    stored, tool = op.reason.next_step, engine.tools.get(op.tool)
    manual = tool.manual if tool else None
    if op.is_change or op.is_made or op.is_settling or op.awaits_window:
        return NextStep(stored)
    if op.state in IN_DOUBT:
        return NextStep(f"{stored} {_NOT_BY_HAND} unless a finding leaves it to you.")
    if concerns.says_to_look_first(op.reason):
        return NextStep(stored)
    if op.is_stuck:
        # The stored step ends with the way to make it by hand, which may not be safe.
        wait = stored.partition(" Or a person takes it over")[0]
        if concerns.is_restored(op):
            return NextStep(f"{wait} {_NOT_BY_HAND}: it may have been made already.")
        if lacks_approval(tx, engine, op):
            return NextStep(f"{wait} {_NOT_BY_HAND}: it needs approval, and has not got it.")
        offer = " Or take it over first, and then make it by hand." if manual else ""
        return NextStep(wait + offer, manual)
    if op.standing == "applied":
        return _with_a_person(tx, engine, who, op, manual)
    if op.state in (State.FAILED, State.REFUSED) and op.standing in (None, "lapsed"):
        return NextStep(f"{stored} {_NOT_BY_HAND}: if the agent asks again, it may be made twice.")
    return NextStep(stored)


def _with_a_person(
    tx: Tx, engine: Engine, who: Identity, op: Operation, manual: str | None
) -> NextStep:
    """It was taken over, or a finding left it to its finder. Nobody else must make it too."""
    name = closings_sql.taken_on_by(tx, op.id)
    if name != who.caller.name:
        return NextStep(f"{name} has taken this on. {_NOT_BY_HAND} as well.")
    if not op.claimed_at and lacks_approval(tx, engine, op):
        return NextStep("You took this over without its approval. Get that before you make it.")
    return NextStep(
        "You have taken this on. Make it by hand once, unless you have already.", manual
    )


def lacks_approval(tx: Tx, engine: Engine, op: Operation) -> bool:
    if op.content is None or op.tool not in engine.tools:
        return True
    if op.record is None and engine.traits_of(op).has_record:
        return True  # the record could not be read, so the rules were never asked
    decision = authorize(facts.as_last_read(tx, engine, op))
    if decision.stop and decision.stop.state is State.REFUSED:
        return True
    need = decision.requirement
    at = tx.now if op.is_stuck else op.changed_at
    return bool(need and not decision.grant and decision.votes.missing(need, at))
