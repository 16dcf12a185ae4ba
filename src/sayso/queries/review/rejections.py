"""What earlier reviewers said when they rejected the same change, or nearly the same."""

from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Principal
from sayso.node.runtime import Engine
from sayso.wire.replies import Rejection
from sayso.writes.sql import operations_sql

_MOST = 3


def before(tx: Tx, engine: Engine, reader: Principal, op: Operation) -> list[Rejection]:
    """The latest first, of those that the reader may see."""
    # A rejected twin always raises a concern, so most operations need no lookup.
    if not (op.state is State.PENDING and op.concern and visibility.oversees(engine, reader, op)):
        return []
    twins = [it for it in operations_sql.twins(tx, op) if it.standing == "rejected"]
    earlier = (operations_sql.get(tx, it.id) for it in twins[:_MOST])
    return [
        Rejection(operation=it.id, message=it.reason.message)
        for it in earlier
        if it.reason and visibility.oversees(engine, reader, it)
    ]
