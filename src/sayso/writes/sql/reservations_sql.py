"""What each claimed write counts against its limits."""

from collections.abc import Sequence

from sayso.db import sums
from sayso.db.base import Tx, marks
from sayso.kernel.model.limits import Limit, Usage
from sayso.kernel.model.proposals import Content


def usage(
    tx: Tx, limit: Limit, content: Content, until: float, table: str = "reservations"
) -> Usage:
    """What others had reserved in the window, by the time given."""
    rows = tx.rows(
        f"SELECT currency, COUNT(*), {sums.HALVES}"
        f" FROM {table} WHERE bucket = ? AND reserved_at > ? AND reserved_at <= ?"
        f" AND operation_id <> ? AND tool IN ({marks(limit.tools)}) GROUP BY currency",
        *(limit.bucket(content), tx.now - limit.window_seconds, until),
        *(content.operation, *limit.tools),
    )
    units = {currency: sums.joined(high, low) for currency, _, high, low in rows}
    return Usage(sum(count for _, count, _, _ in rows), units.get(content.currency, 0))


def reserve(
    tx: Tx, limits: Sequence[Limit], content: Content, units: int, table: str = "reservations"
) -> None:
    for bucket in {limit.bucket(content) for limit in limits}:
        tx.run(
            f"INSERT INTO {table} (operation_id, bucket, tool, currency, units, reserved_at)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            *(content.operation, bucket, content.tool, content.currency, units, tx.now),
        )


def reserve_also(tx: Tx, operation_id: str, bucket: str) -> None:
    """Count what it has reserved, if anything, in this bucket too."""
    tx.run(
        "INSERT INTO reservations (operation_id, bucket, tool, currency, units, reserved_at)"
        " SELECT operation_id, ?, tool, currency, units, reserved_at FROM reservations"
        " WHERE operation_id = ? LIMIT 1 ON CONFLICT (operation_id, bucket) DO NOTHING",
        *(bucket, operation_id),
    )


def reserve_at_least(tx: Tx, operation_id: str, units: int) -> None:
    update = "UPDATE reservations SET units = ? WHERE operation_id = ? AND units < ?"
    tx.run(update, units, operation_id, units)


def release(tx: Tx, operation_id: str) -> None:
    tx.run("DELETE FROM reservations WHERE operation_id = ?", operation_id)
