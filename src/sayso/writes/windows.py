"""Hold a write until its window opens."""

from sayso.approvals import approvals_sql
from sayso.db.base import Tx
from sayso.kernel.authorize import Decision, authorize
from sayso.kernel.checks import windows
from sayso.kernel.model.operations import Operation
from sayso.node.runtime import Engine
from sayso.plans import plans_sql
from sayso.writes import facts


def keep_until_open(tx: Tx, engine: Engine, op: Operation, decision: Decision) -> float:
    """Keep its approvals and those of the steps behind it, and return the seconds to wait.

    This runs again whenever the rules change, so the approvals follow a window that has moved.
    """
    window = engine.policy.tools[op.tool].window
    assert window
    opening = window.opens_at(tx.now)
    _renew(tx, op, decision, opening)
    for step in plans_sql.steps(tx, op.step.plan, ["waits"]) if op.step else ():
        if step.id != op.id and step.requirement and step.content and step.tool in engine.tools:
            _renew(tx, step, authorize(facts.as_last_read(tx, engine, step)), opening)
    return opening - tx.now


def _renew(tx: Tx, op: Operation, decision: Decision, opening: float) -> None:
    if need := decision.requirement:
        for approval in windows.kept_for(opening, decision.votes.approvals, need, tx.now):
            approvals_sql.renew(tx, op.id, approval, opening)
