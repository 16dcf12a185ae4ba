"""What policy would say to a call, by the gate's own checks, on a scratch database."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sayso.db.base import Tx
from sayso.kernel import checks
from sayso.kernel.lifecycle import State
from sayso.kernel.operations import Operation, Reading
from sayso.kernel.review import Seats
from sayso.node.runtime import Engine
from sayso.writes import cases, trail_sql

Answer = Literal["runs", "waits", "refused"]

# Halts, builds and moved records say nothing about a policy.
OF_POLICY = (checks.permitted, checks.verifiable, checks.approved, checks.clear_to_write)


@dataclass(frozen=True, slots=True)
class Verdict:
    answer: Answer
    code: str | None
    why: str
    rules: Sequence[str]  # those of review.cedar that let it run, or that ask for people
    reviewers: Seats


def judge(
    tx: Tx, engine: Engine, op: Operation, among: Sequence[checks.Check] = OF_POLICY
) -> Verdict:
    """As if it had just been called, and nobody had decided yet."""
    assert op.content
    new = replace(op, state=State.READY, reason=None, requirement=None, claimed_at=None)
    new.changed_at = 0.0
    case = cases.gather(tx, engine, new, op.content, Reading(tx.now, op.proposal.snapshot), ())
    stop, need = checks.first_stop(case, among), case.requirement
    if stop is None:
        why = f"Allowed by {', '.join(case.waived_by) or 'access.cedar'}."
        return Verdict("runs", None, "A grant covers it." if need else why, case.waived_by, {})
    if need and stop.state is State.PENDING:
        return Verdict("waits", stop.reason.code, stop.reason.message, need.rules, need.seats)
    return Verdict("refused", stop.reason.code, stop.reason.message, (), {})


def count(tx: Tx, engine: Engine, op: Operation) -> None:
    """Let it count against the limits, as a call that ran."""
    assert op.content
    if limits := engine.policy.tools[op.tool].limits:
        units = cases.units(engine.tools[op.tool], op.content) or 0
        trail_sql.reserve(tx, limits, cases.counted(op), units)
