"""Load what the kernel needs in order to decide a change, and ask it."""

from sayso.db.base import Tx
from sayso.kernel.administration import authority
from sayso.kernel.authorize import Decision
from sayso.kernel.model.operations import Operation
from sayso.node.runtime import Engine
from sayso.writes import facts


def decide(tx: Tx, engine: Engine, op: Operation) -> Decision:
    """For a change whose stored proposal is intact."""
    kind = engine.changes[op.tool]
    obstacle = kind.obstacle(tx, engine, op)
    deciders = None if obstacle else kind.deciders(tx, engine, op)
    if deciders:
        op.barred = sorted(deciders.barred)
    return authority.authorize_change(
        op, deciders, obstacle, facts.votes_on(tx, op, engine), tx.now
    )
