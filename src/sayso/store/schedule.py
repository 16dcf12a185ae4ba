"""When each operation next needs the gate's attention. The database is the only queue."""

from collections.abc import Sequence

from sayso.core.lifecycle import State
from sayso.core.operations import Operation
from sayso.store.base import Tx, marks

_IN_LINE = "subject = ? AND (state = 'ready' OR state = 'held')"


def next_due(tx: Tx) -> float | None:
    """Seconds from now; negative if overdue."""
    (due_at,) = tx.rows("SELECT MIN(due_at) FROM operations WHERE due_at IS NOT NULL")[0]
    return None if due_at is None else float(due_at) - tx.now


def take_due(tx: Tx, most: int, lease_seconds: float) -> list[str]:
    """Each falls due again after the lease, in case this node dies before it gets there."""
    query = f"SELECT id FROM operations WHERE due_at <= ? ORDER BY due_at LIMIT ?{tx.skip_locked}"
    ids = [row[0] for row in tx.rows(query, tx.now, most)]
    if ids:
        update = f"UPDATE operations SET due_at = ? WHERE id IN ({marks(ids)})"
        tx.run(update, tx.now + lease_seconds, *ids)
    return ids


def renew_leases(tx: Tx, ids: Sequence[str], lease_seconds: float) -> None:
    # A row that is locked is being settled; waiting for it could deadlock with another node.
    tx.run(
        "UPDATE operations SET lease_until = ?, due_at = ? WHERE id IN (SELECT id FROM operations"
        f" WHERE id IN ({marks(ids)}) AND lease_until IS NOT NULL{tx.skip_locked})",
        *(tx.now + lease_seconds, tx.now + lease_seconds, *ids),
    )


def wake_next_in_line(tx: Tx, op: Operation) -> bool:
    """Only the first: it wakes the second when it has had its turn."""
    row = tx.row(
        f"SELECT id FROM operations WHERE {_IN_LINE} AND state = 'ready' AND id <> ?"
        " ORDER BY created_at LIMIT 1",
        *(op.subject, op.id),
    )
    if row:
        tx.run("UPDATE operations SET due_at = ? WHERE id = ?", tx.now, row[0])
    return row is not None


def wake_all_in_line(tx: Tx, op: Operation) -> bool:
    return bool(
        tx.run(f"UPDATE operations SET due_at = ? WHERE {_IN_LINE}", tx.now, op.subject).rowcount
    )


def wake_all(tx: Tx, state: State) -> None:
    tx.run("UPDATE operations SET due_at = ? WHERE state = ?", tx.now, state.value)


def set_due(tx: Tx, operation_id: str, due_at: float | None) -> None:
    tx.run("UPDATE operations SET due_at = ? WHERE id = ?", due_at, operation_id)


def wake_pending_of(tx: Tx, run_id: str) -> None:
    tx.run(
        "UPDATE operations SET due_at = ? WHERE run_id = ? AND state = 'pending'", tx.now, run_id
    )


def wake_approved_by(tx: Tx, tenant: str, person: str) -> None:
    """Whether this person's approvals count may have changed."""
    tx.run(
        "UPDATE operations SET due_at = ? WHERE state = 'pending' AND tenant = ? AND EXISTS"
        " (SELECT 1 FROM approvals WHERE operation_id = operations.id AND approver = ?)",
        *(tx.now, tenant, person),
    )
