"""The links between a write and its undo."""

from sayso.db.base import Tx
from sayso.kernel.model.operations import Operation
from sayso.writes.sql import operations_sql


def of(tx: Tx, operation_id: str) -> Operation | None:
    """Its undo, if one is open or was made."""
    where = "undoes = ? AND standing IN ('open', 'applied') ORDER BY id LIMIT 1"
    return next(iter(operations_sql.select(tx, where, operation_id)), None)


def link(tx: Tx, undo: Operation, *, is_sent: bool, is_made: bool) -> None:
    """Nothing else sets these columns, so this needs none of the original's locks."""
    tx.run(
        "UPDATE operations SET undo_id = ?, undone_at = ?"
        " WHERE id = ? AND COALESCE(undo_id, ?) = ?",
        *(undo.id if is_sent else None, tx.now if is_made else None, undo.undoes, undo.id, undo.id),
    )
