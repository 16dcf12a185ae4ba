"""What an operation leaves behind: approvals, earlier observations and reservations."""

from collections.abc import Sequence

from sayso.db.base import Tx, dump, load, marks
from sayso.kernel.limits import Limit, Usage
from sayso.kernel.operations import Observation, Operation
from sayso.kernel.proposals import Content
from sayso.kernel.review import Approval


def add_approval(tx: Tx, operation_id: str, it: Approval) -> None:
    tx.run(
        "INSERT INTO approvals (operation_id, kind, approver, role, digest, comment, given_at,"
        " expires_at, spent) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        *(operation_id, it.kind, it.approver, it.role, it.digest, it.comment, it.given_at),
        *(it.expires_at, int(it.spent)),
    )


def approvals(tx: Tx, operation_id: str) -> list[Approval]:
    """Those of people and grants. The rules that waived review are in `Operation.waivers`."""
    rows = tx.rows(
        "SELECT kind, approver, role, digest, comment, given_at, expires_at, spent"
        " FROM approvals WHERE operation_id = ? AND withdrawn_at IS NULL ORDER BY id",
        operation_id,
    )
    return [
        Approval(kind, approver, role, digest, comment, given_at, expires_at, bool(spent))
        for kind, approver, role, digest, comment, given_at, expires_at, spent in rows
    ]


def spend_approvals(tx: Tx, operation_id: str, spent: Sequence[Approval]) -> None:
    for approval in spent:
        tx.run(
            "UPDATE approvals SET spent = 1"
            " WHERE operation_id = ? AND approver = ? AND given_at = ? AND withdrawn_at IS NULL",
            *(operation_id, approval.approver, approval.given_at),
        )


def withdraw_approvals(tx: Tx, operation_id: str, person: str) -> None:
    tx.run(
        "UPDATE approvals SET withdrawn_at = ? WHERE operation_id = ? AND kind = 'person'"
        " AND approver = ? AND spent = 0 AND withdrawn_at IS NULL",
        *(tx.now, operation_id, person),
    )


def keep_call_alive(tx: Tx, operation_id: str, number: int, until: float) -> None:
    tx.run(
        "INSERT INTO overdue_calls (operation_id, number, alive_until) VALUES (?, ?, ?)"
        " ON CONFLICT (operation_id, number) DO UPDATE SET alive_until = excluded.alive_until",
        *(operation_id, number, until),
    )


def has_live_call(tx: Tx, operation_id: str) -> bool:
    query = "SELECT 1 FROM overdue_calls WHERE operation_id = ? AND alive_until > ?"
    return bool(tx.rows(query, operation_id, tx.now))


def add_observation(tx: Tx, op: Operation, seen: Observation) -> None:
    """Make it the latest, which is saved with the operation. The one before gets a row here."""
    if last := op.observation:
        tx.run(
            "INSERT INTO observations (operation_id, observed_at, reader, verdict, detail, effects)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            *(op.id, last.observed_at, last.reader, last.verdict, last.detail, dump(last.effects)),
        )
    op.observation = seen


def observations(tx: Tx, op: Operation, most: int) -> list[Observation]:
    """The latest ones, oldest first."""
    if op.observation is None:
        return []
    rows = tx.rows(
        "SELECT observed_at, reader, verdict, detail, effects FROM observations"
        " WHERE operation_id = ? ORDER BY id DESC LIMIT ?",
        *(op.id, most - 1),
    )
    earlier = [Observation._make((*plain, load(effects))) for *plain, effects in reversed(rows)]
    return [*earlier, op.observation]


def usage(tx: Tx, limit: Limit, content: Content, until: float) -> Usage:
    """What others had reserved in the window, by the time given."""
    # Summed in two halves, because a few of the largest amounts would overflow 64 bits.
    rows = tx.rows(
        "SELECT currency, COUNT(*), SUM(units >> 32), SUM(units & 4294967295) FROM reservations"
        " WHERE bucket = ? AND reserved_at > ? AND reserved_at <= ? AND operation_id <> ?"
        f" AND tool IN ({marks(limit.tools)}) GROUP BY currency",
        *(limit.bucket(content), tx.now - limit.window_seconds, until),
        *(content.operation, *limit.tools),
    )
    units = {currency: (int(high) << 32) + int(low) for currency, _, high, low in rows}
    return Usage(sum(count for _, count, _, _ in rows), units.get(content.currency, 0))


def reserve(tx: Tx, limits: Sequence[Limit], content: Content, units: int) -> None:
    for bucket in {limit.bucket(content) for limit in limits}:
        tx.run(
            "INSERT INTO reservations (operation_id, bucket, tool, currency, units, reserved_at)"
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
