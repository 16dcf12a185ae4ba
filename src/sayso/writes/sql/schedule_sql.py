"""When each operation next needs the gate's attention. The database is the only queue."""

from collections.abc import Sequence
from typing import NamedTuple

from sayso.db.base import Tx, marks
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Neighbour, Operation

# A step that waits for its turn is woken by its plan.
_IN_LINE = (
    "subject = ? AND (state = 'ready' OR state = 'held')"
    " AND (plan_id IS NULL OR state = 'held' OR due_at IS NOT NULL)"
)
# A plan falls due when it must stop or be undone. Like a vote, that takes no tool's share.
_PLANS = "(SELECT id, tenant, due_at, 'pending' AS state, '' AS tool FROM plans) AS plans"
# Counting votes again asks nothing of the source, and must not delay what was just approved.
_TOOL = "CASE WHEN state = 'pending' THEN '' ELSE tool END"

Scope = tuple[str | None, str | None]  # a tenant and a tool; None is any


class Due(NamedTuple):
    id: str
    tenant: str
    tool: str


def _outside(scopes: Sequence[Scope]) -> tuple[str, list[str | None]]:
    test = f" AND NOT (tenant = COALESCE(?, tenant) AND {_TOOL} = COALESCE(?, {_TOOL}))"
    return test * len(scopes), [each for scope in scopes for each in scope]


def next_due(tx: Tx, full: Sequence[Scope] = ()) -> float | None:
    """Seconds from now; negative if overdue."""
    tests, values = _outside(full)
    first = f"(SELECT due_at FROM {{}} WHERE due_at IS NOT NULL{tests} ORDER BY due_at LIMIT 1)"
    (row,) = tx.rows(f"SELECT {first.format('operations')}, {first.format(_PLANS)}", *values * 2)
    return min((float(due_at) - tx.now for due_at in row if due_at is not None), default=None)


def due(tx: Tx, most: int, full: Sequence[Scope]) -> list[Due]:
    """The longest overdue first. No other node gets them until this transaction ends."""
    tests, values = _outside(full)
    where = f"WHERE due_at <= ?{tests} ORDER BY due_at LIMIT ?{tx.skip_locked}"
    queries = (f"SELECT id, tenant, {_TOOL} FROM {each} {where}" for each in (_PLANS, "operations"))
    return [Due._make(row) for query in queries for row in tx.rows(query, tx.now, *values, most)]


def put_off(tx: Tx, ids: Sequence[str], seconds: float) -> None:
    for table, prefix in (("operations", "op_"), ("plans", "plan_")):
        if some := [each for each in ids if each.startswith(prefix)]:
            update = f"UPDATE {table} SET due_at = ? WHERE id IN ({marks(some)})"
            tx.run(update, tx.now + seconds, *some)


def hand_back(tx: Tx, operation_id: str) -> None:
    """Make it due at once, unless another node has dealt with it meanwhile."""
    update = "UPDATE operations SET due_at = ? WHERE id = ? AND claimed_at IS NULL AND due_at > ?"
    tx.run(update, tx.now, operation_id, tx.now)


def count_unsent(tx: Tx, tenant: str) -> int:
    unsent = "state IN ('pending', 'held', 'ready')"
    (count,) = tx.rows(f"SELECT COUNT(*) FROM operations WHERE {unsent} AND tenant = ?", tenant)[0]
    return int(count)


def unsent_of(tx: Tx, tenant: str, name: str, most: int) -> list[str]:
    """Those that they made, handed down, or had made on their behalf."""
    rows = tx.rows(
        "SELECT id FROM operations WHERE state IN ('pending', 'held', 'ready') AND tenant = ?"
        " AND (? IN (caller, initiator) OR REPLACE(delegators, ?, '') <> delegators) LIMIT ?",
        *(tenant, name, f'"{name}"', most),
    )
    return [row[0] for row in rows]


def measure_unsent(tx: Tx, tenant: str, caller: str) -> tuple[int, int]:
    """How many, and the bytes of their proposals."""
    ((count, size),) = tx.rows(
        "SELECT COUNT(*), COALESCE(SUM(length(body)), 0) FROM operations WHERE tenant = ?"
        " AND caller = ? AND (state = 'pending' OR state = 'held' OR state = 'ready')",
        *(tenant, caller),
    )
    return int(count), int(size)


def renew_leases(tx: Tx, ids: Sequence[str], lease_seconds: float) -> None:
    # A row that is locked is being settled; waiting for it could deadlock with another node.
    tx.run(
        "UPDATE operations SET lease_until = ?, due_at = ? WHERE id IN (SELECT id FROM operations"
        f" WHERE id IN ({marks(ids)}) AND lease_until IS NOT NULL{tx.skip_locked})",
        *(tx.now + lease_seconds, tx.now + lease_seconds, *ids),
    )


def next_in_line(tx: Tx, op: Operation) -> str | None:
    query = f"SELECT id FROM operations WHERE {_IN_LINE} AND state = 'ready' AND id <> ?"
    row = tx.row(f"{query} ORDER BY created_at LIMIT 1", op.subject, op.id)
    return row[0] if row else None


def held_before(tx: Tx, op: Operation, tools: Sequence[str]) -> list[Neighbour]:
    """A window releases all its writes at once, and those to one target must keep their order."""
    rows = tx.rows(
        f"SELECT id, state FROM operations WHERE {_IN_LINE} AND tool IN ({marks(tools)})"
        " AND created_at < ? AND (reason LIKE ? OR reason LIKE ?) ORDER BY created_at LIMIT 1",
        *(op.subject, *tools, op.created_at, '{"code":"window_closed"%', '{"code":"target_busy"%'),
    )
    return [Neighbour(name, State(state), True, False) for name, state in rows]


def wake_all_in_line(tx: Tx, op: Operation) -> bool:
    return bool(
        tx.run(f"UPDATE operations SET due_at = ? WHERE {_IN_LINE}", tx.now, op.subject).rowcount
    )


def wake_all(tx: Tx, state: State) -> None:
    tx.run("UPDATE operations SET due_at = ? WHERE state = ?", tx.now, state.value)


def set_due(tx: Tx, operation_id: str, due_at: float | None) -> None:
    tx.run("UPDATE operations SET due_at = ? WHERE id = ?", due_at, operation_id)


def wake_unless_locked(tx: Tx, operation_id: str) -> None:
    """For the next in line, which falls due within a lease anyway.

    A plan changes its steps without holding their targets, so to wait for the row could deadlock.
    """
    row = f"SELECT id FROM operations WHERE id = ?{tx.skip_locked}"
    tx.run(f"UPDATE operations SET due_at = ? WHERE id IN ({row})", tx.now, operation_id)


def wake_pending_of(tx: Tx, run_id: str) -> None:
    tx.run(
        "UPDATE operations SET due_at = ? WHERE run_id = ? AND state = 'pending'", tx.now, run_id
    )


def wake_approved_by(tx: Tx, tenant: str, person: str) -> None:
    """Whether this person's approvals count may have changed."""
    tx.run(
        "UPDATE operations SET due_at = ? WHERE state = 'pending' AND tenant = ? AND EXISTS"
        " (SELECT 1 FROM approvals WHERE operation_id = operations.id"
        " AND ? IN (approver, on_behalf_of))",
        *(tx.now, tenant, person),
    )
