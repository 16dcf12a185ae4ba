"""The items of Needs attention that people have closed."""

from typing import NamedTuple

from sayso.db.base import Tx
from sayso.kernel.model.operations import Operation


class Closing(NamedTuple):
    closed_by: str
    closed_at: float
    note: str | None


def of(tx: Tx, op: Operation) -> Closing | None:
    """None too if the write has changed state since, as when it turns up after all."""
    query = "SELECT closed_by, closed_at, note FROM closed_items WHERE operation_id = ?"
    row = tx.row(f"{query} AND closed_at >= ?", op.id, op.changed_at)
    return Closing._make(row) if row else None


def add(tx: Tx, operation_id: str, it: Closing) -> None:
    tx.run(
        "INSERT INTO closed_items (operation_id, closed_by, closed_at, note) VALUES (?, ?, ?, ?)"
        " ON CONFLICT (operation_id) DO UPDATE SET closed_by = excluded.closed_by,"
        " closed_at = excluded.closed_at, note = excluded.note",
        *(operation_id, *it),
    )


def taken_on_by(tx: Tx, operation_id: str) -> str:
    """Who took it over, or recorded its finding."""
    row = tx.row(
        "SELECT actor FROM audit WHERE operation_id = ? AND event IN ('refused', 'resolved')"
        " AND actor IS NOT NULL ORDER BY id DESC LIMIT 1",
        operation_id,
    )
    return str(row[0]) if row else "Someone"
