"""The leases of tool calls that have timed out and still run."""

from sayso.db.base import Tx


def keep_call_alive(tx: Tx, operation_id: str, number: int, until: float) -> None:
    tx.run(
        "INSERT INTO overdue_calls (operation_id, number, alive_until) VALUES (?, ?, ?)"
        " ON CONFLICT (operation_id, number) DO UPDATE SET alive_until = excluded.alive_until",
        *(operation_id, number, until),
    )


def has_live_call(tx: Tx, operation_id: str) -> bool:
    query = "SELECT 1 FROM overdue_calls WHERE operation_id = ? AND alive_until > ?"
    return bool(tx.rows(query, operation_id, tx.now))
