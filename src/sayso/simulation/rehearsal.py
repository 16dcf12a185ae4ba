"""What policy would say to a call, by the gate's own checks, on a scratch database."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sayso.db.base import Tx
from sayso.kernel.authorize import authorize
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation, Reading
from sayso.kernel.model.review import Seats
from sayso.node.runtime import Engine
from sayso.writes import facts, history

Answer = Literal["runs", "held", "waits", "refused"]


@dataclass(frozen=True, slots=True)
class Verdict:
    answer: Answer
    code: str | None
    why: str
    rules: Sequence[str]  # those of review.cedar that let it run, or that ask for people
    stages: Sequence[Seats]  # who is asked, in order


def judge(
    tx: Tx, engine: Engine, op: Operation, *, knows_verifier: bool = True, at: float | None = None
) -> Verdict:
    """As if it had just been called, and nobody had decided yet. `at` sets the clock alone."""
    assert op.content
    new = replace(op, state=State.READY, reason=None, requirement=None, claimed_at=None, sends=[])
    new.changed_at = 0.0
    loaded = facts.load(tx, engine, new, Reading(tx.now, op.proposal.snapshot), ())
    loaded.is_accepted = True  # which says nothing about a policy
    loaded.sent_at = at
    # A replay's database has the changes that came after this call, too.
    loaded.changes = history.load(tx, engine, op, op.proposal.snapshot, until=tx.now)
    if not knows_verifier:
        loaded.tool = replace(loaded.tool, has_readback=False, blind=True)
    decision = authorize(loaded)
    stop, need = decision.stop, decision.requirement
    if stop is None:
        why = f"Allowed by {', '.join(decision.waived_by) or 'access.cedar'}."
        return Verdict("runs", None, "A grant covers it." if need else why, decision.waived_by, [])
    if stop.reason.code == "window_closed":
        return Verdict("held", stop.reason.code, stop.reason.message, decision.waived_by, [])
    if need and stop.state is State.PENDING:
        stages = list(need.order.values())
        return Verdict("waits", stop.reason.code, stop.reason.message, need.rules, stages)
    why = stop.reason.for_staff or stop.reason.message
    return Verdict("refused", stop.reason.code, why, (), [])
