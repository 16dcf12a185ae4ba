"""What a statement reads. Each query is brief, because writes wait for the same connections."""

from collections.abc import Sequence
from typing import NamedTuple

from sayso.db.base import Tx, load, marks
from sayso.values.documents import Document


class Sent(NamedTuple):
    id: str
    tool: str
    is_write: int
    initiator: str
    state: str
    claimed_at: float | None
    plan_id: str | None
    undoes: str | None
    undone_at: float | None
    erased_at: float | None
    body: bytes


def sent(tx: Tx, ids: Sequence[str]) -> dict[str, Sent]:
    query = f"SELECT {', '.join(Sent._fields)} FROM operations WHERE id IN ({marks(ids)})"
    return {row[0]: Sent._make(row) for row in tx.rows(query, *ids)} if ids else {}


def grant_makers(tx: Tx, ids: Sequence[str]) -> dict[str, str]:
    query = f"SELECT id, maker FROM grants WHERE id IN ({marks(ids)})"
    return dict(tx.rows(query, *ids)) if ids else {}


def last_read_whole(tx: Tx, list_name: str, since: float, until: float) -> float | None:
    found: float | None = tx.rows(
        "SELECT MAX(started_at) FROM sweeps WHERE list_name = ? AND ended_at IS NOT NULL"
        " AND problem IS NULL AND since <= ? AND until >= ? AND started_at >= ?",
        *(list_name, since, until, until),
    )[0][0]
    return found


def last_problem(tx: Tx, list_name: str, since: float, until: float, after: float) -> str | None:
    """Why the latest sweep of any of this period was incomplete, if it began after that time."""
    row = tx.row(
        "SELECT problem FROM sweeps WHERE list_name = ? AND started_at > ? AND since < ?"
        " AND until > ? AND ended_at IS NOT NULL ORDER BY started_at DESC LIMIT 1",
        *(list_name, after, until, since),
    )
    return row[0] if row else None


def open_elsewhere(tx: Tx, list_name: str, tenant: str, since: float, until: float) -> bool:
    """Whether another tenant has an open finding in this period."""
    row = tx.row(
        "SELECT 1 FROM sweep_findings WHERE list_name = ? AND closed_at IS NULL AND tenant <> ?"
        " AND made_at >= ? AND made_at < ? LIMIT 1",
        *(list_name, tenant, since, until),
    )
    return row is not None


def was_restored_after(tx: Tx, moment: float) -> bool:
    query = "SELECT 1 FROM halts WHERE kind = 'reconciliation' AND thrown_at >= ? LIMIT 1"
    return tx.row(query, moment) is not None


def restores(tx: Tx, tenant: str, numbers: range) -> list[tuple[float, Document]]:
    rows = tx.rows(
        "SELECT a.recorded_at, a.detail FROM audit_leaves l JOIN audit a ON a.id = l.entry_id"
        " WHERE l.tenant = ? AND l.number >= ? AND l.number < ? AND a.event = 'restored'",
        *(tenant, numbers.start, numbers.stop),
    )
    return [(at, load(detail)) for at, detail in rows]
