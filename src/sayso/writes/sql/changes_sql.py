"""Which writes changed the fields that rules ask about. A record is named by a digest."""

from collections.abc import Sequence

from sayso.db.base import Row, Tx, marks
from sayso.kernel.checks.changes import FieldChange
from sayso.kernel.model.operations import FOREVER

_MOST = 20  # of one field. The latest say all that rules and reviewers need.
_COLUMNS = "record_key, field, operation_id, began_at, ended_at"


def add(tx: Tx, record_key: str, change: FieldChange) -> None:
    insert = f"INSERT INTO field_changes ({_COLUMNS}) VALUES (?, ?, ?, ?, ?)"
    tx.run(f"{insert} ON CONFLICT DO NOTHING", record_key, *change)


def set_span(tx: Tx, operation_id: str, began_at: float, ended_at: float) -> None:
    update = "UPDATE field_changes SET began_at = ?, ended_at = ? WHERE operation_id = ?"
    tx.run(update, began_at, ended_at, operation_id)


def remove(tx: Tx, operation_id: str) -> None:
    tx.run("DELETE FROM field_changes WHERE operation_id = ?", operation_id)


def has(tx: Tx, operation_id: str, field: str) -> bool:
    query = "SELECT 1 FROM field_changes WHERE operation_id = ? AND field = ? LIMIT 1"
    return tx.row(query, operation_id, field) is not None


def latest(
    tx: Tx, record_keys: Sequence[str], field: str, since: float, until: float, but_for: str
) -> list[FieldChange]:
    rows = tx.rows(
        "SELECT field, operation_id, began_at, ended_at FROM field_changes"
        f" WHERE record_key IN ({marks(record_keys)}) AND field = ? AND ended_at >= ?"
        " AND began_at <= ? AND operation_id <> ? ORDER BY ended_at DESC LIMIT ?",
        *(*record_keys, field, since, until, but_for, _MOST),
    )
    return [FieldChange._make(row) for row in rows]


def of_plan(tx: Tx, plan_id: str, ids: Sequence[str]) -> set[str]:
    """Those of these writes that are its steps."""
    rows = tx.rows(f"SELECT id, plan_id FROM operations WHERE id IN ({marks(ids)})", *ids)
    return {name for name, its_plan in rows if its_plan == plan_id}


def ended_since(tx: Tx, since: float) -> list[Row]:
    return tx.rows(f"SELECT {_COLUMNS} FROM field_changes WHERE ended_at >= ?", since)


def writes_since(tx: Tx, tools: Sequence[str], since: float) -> list[str]:
    """Those of these tools that may have changed something, and any that was last seen running."""
    rows = tx.rows(
        f"SELECT id FROM operations WHERE tool IN ({marks(tools)}) AND standing IS NOT NULL"
        " AND (changed_at >= ? OR state IN ('running', 'unknown', 'mismatch'))"
        " UNION SELECT operation_id FROM field_changes WHERE ended_at = ?",
        *(*tools, since, FOREVER),
    )
    return [name for (name,) in rows]
