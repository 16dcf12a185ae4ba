"""Mark a database as restored: it is halted, and doubts whatever it may have forgotten."""

from datetime import UTC, datetime
from typing import Literal

from sayso.approvals import approvals_sql
from sayso.audit import audit_sql
from sayso.controls import halts_sql
from sayso.db.base import Tx
from sayso.kernel import duplicates
from sayso.kernel.checks import concerns
from sayso.kernel.lifecycle import HOLDS_TARGET, UNSENT
from sayso.kernel.model.operations import FOREVER, Concern, Operation
from sayso.kernel.model.principals import Halt
from sayso.values.reasons import ADMIN
from sayso.writes.sql import operations_sql

WENT_BACK = (
    "The gate's database went back in time: a source has a write that the gate had forgotten."
    " It may have forgotten others, and revocations too."
)
BY = "sayso restore"  # no principal's name has a space

# Grants and sessions may have been used up or ended since, and are cheap to make again.
_REVOKE = "SET revoked_at = ? WHERE revoked_at IS NULL AND expires_at > ?"


def server(tx: Tx) -> str:
    """Changes when another PostgreSQL server takes over, or the same one is started again."""
    is_postgres = bool(tx.skip_locked)
    query = "SELECT extract(epoch FROM pg_postmaster_start_time())::text"
    return str(tx.rows(query)[0][0]) if is_postgres else ""


def last_entry_at(tx: Tx) -> float:
    """Entries commit with every change, so the last one dates the database itself."""
    last = tx.row("SELECT recorded_at FROM audit ORDER BY id DESC LIMIT 1")
    return float(last[0]) if last else 0.0


def mark(tx: Tx, home: str, halt_id: str, reconciliation_id: str) -> dict[str, object]:
    """For a transaction that overlaps with no other. Returns what was done."""
    until = datetime.fromtimestamp(last_entry_at(tx), UTC).isoformat(timespec="seconds")
    if earlier := concerns.reconciliation(halts_sql.halts(tx)):
        why = earlier.reason  # that restore is not reconciled yet, and forgot from an earlier time
        halts_sql.lift_halt(tx, earlier.id)
    else:
        why = f"The gate was restored, and has forgotten what it did after {until}."
    _throw(tx, home, halt_id, why, "halt")
    _throw(tx, home, reconciliation_id, why, "reconciliation")
    doubted, grants = _doubt_open_writes(tx, FOREVER), _revoke_grants(tx)
    sessions = tx.run(f"UPDATE tokens {_REVOKE} AND purpose = 'session'", tx.now, tx.now).rowcount
    record_everywhere(tx, home, "restored", last_entry_at=until, halt=halt_id)
    return {
        "last_entry_at": until,
        "halt": halt_id,
        "open_operations": doubted,
        "grants_revoked": grants,
        "sessions_ended": sessions,
    }


def discover(tx: Tx, home: str, reconciliation_id: str, before: float) -> None:
    """As `mark`, for a running gate that finds out by itself. It went back some time `before`.

    There is no halt: the evidence is one source's word, which must not stop every tenant's reads.
    """
    _throw(tx, home, reconciliation_id, WENT_BACK, "reconciliation")
    _doubt_open_writes(tx, before)
    _revoke_grants(tx)
    record_everywhere(tx, home, "restored", discovered=True)


def _throw(tx: Tx, home: str, name: str, why: str, kind: Literal["halt", "reconciliation"]) -> None:
    halts_sql.add_halt(tx, Halt(name, None, None, None, None, why, BY, ADMIN, tx.now, home, kind))


def _doubt_open_writes(tx: Tx, claimed_before: float) -> int:
    found = (op for state in UNSENT | HOLDS_TARGET for op in operations_sql.in_state(tx, state))
    doubted = [op for op in found if op.is_write and (op.claimed_at or 0.0) <= claimed_before]
    for op in doubted:
        op.concern, op.due_at = _doubt(tx, op), tx.now
        operations_sql.update(tx, op)
        audit_sql.record(tx, op.tenant, None, "doubted", op.id)
    return len(doubted)


def _revoke_grants(tx: Tx) -> int:
    return int(tx.run(f"UPDATE grants {_REVOKE}", tx.now, tx.now).rowcount)


def _doubt(tx: Tx, op: Operation) -> Concern:
    # The copies that overtook it are named now, so that its reviewers are asked only once.
    twins = operations_sql.twins(tx, op) if op.state in UNSENT else []
    earlier = concerns.add(op.concern, duplicates.concern(op, twins, False, tx.now))
    # This machine's clock may be behind the one that dated them.
    dates = [op.claimed_at or 0.0, *(each.given_at for each in approvals_sql.approvals(tx, op.id))]
    return concerns.with_restore(earlier, max(tx.now, *dates))


def _tenants(tx: Tx, home: str) -> list[str]:
    return sorted({home, *(name for (name,) in tx.rows("SELECT DISTINCT tenant FROM principals"))})


def record_everywhere(tx: Tx, home: str, event: str, **detail: object) -> None:
    for tenant in _tenants(tx, home):
        audit_sql.record(tx, tenant, None, event, **detail)


def end(tx: Tx, it: Halt, person: str, comment: str) -> None:
    halts_sql.lift_halt(tx, it.id)
    audit_sql.record(tx, it.thrown_in, person, "reconciled", comment=comment)
    for tenant in _tenants(tx, it.thrown_in):
        if tenant != it.thrown_in:
            audit_sql.record(tx, tenant, f"{it.thrown_in}/{person}", "reconciled")


def was_in_a_backup(tx: Tx, op: Operation) -> bool:
    query = "SELECT 1 FROM audit WHERE operation_id = ? AND event = 'doubted' LIMIT 1"
    return tx.row(query, op.id) is not None


def count_unsent(tx: Tx, tenant: str | None) -> int:
    """Writes that wait because of a restore, in one tenant or in all."""
    (count,) = tx.rows(
        "SELECT COUNT(*) FROM operations WHERE state IN ('pending', 'held', 'ready')"
        " AND tenant = COALESCE(?, tenant) AND concern LIKE ?",
        *(tenant, f"%{concerns.RESTORED}%"),
    )[0]
    return int(count)
