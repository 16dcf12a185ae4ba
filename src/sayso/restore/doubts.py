"""Whether an operation that is stored as unsent may have been sent all the same."""

from sayso.db.base import Tx
from sayso.kernel.checks import concerns
from sayso.kernel.model.operations import Operation
from sayso.node.runtime import Engine
from sayso.restore import restores_sql


def may_be_forgotten(engine: Engine, op: Operation) -> bool:
    """It is older than this node, and the source has yet to show that it lacks it."""
    is_old = not op.is_new and op.created_at <= engine.past.until
    return is_old and engine.traits_of(op).has_readback and op.id not in engine.past.cleared


def may_be_made(engine: Engine, op: Operation) -> bool:
    if op.is_change:
        return False  # it was put back together with the database that it would change
    return (not op.is_new and concerns.is_restored(op)) or may_be_forgotten(engine, op)


def is_worth_a_search(tx: Tx, engine: Engine, op: Operation) -> bool:
    """A write that was proposed after the restore cannot be in the source under its own id."""
    return op.created_at <= engine.past.until or restores_sql.was_in_a_backup(tx, op)
