"""What happened, in order: calls, and the changes to who held which role."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sayso.audit import audit_sql
from sayso.db.base import Tx, load, marks
from sayso.kernel.model.operations import Concern, Operation
from sayso.kernel.model.runs import Grant
from sayso.runs import runs_sql
from sayso.values.documents import Document
from sayso.writes.sql import operations_sql

ROLE_EVENTS = (
    *("principal_added", "role_granted", "role_revoked", "group_roles_changed"),
    *("disabled", "enabled"),
)
# The gate's own proposals, which have no actor, only restate an operation.
_IS_CALL = "event = 'proposed' AND actor IS NOT NULL AND recorded_at >= ?"
_BATCH = 100  # an operation can be a few megabytes


class RoleChange(NamedTuple):
    tenant: str
    event: str
    detail: Document


class Recorded(NamedTuple):
    operation: Operation
    approved: bool  # by a person
    grant: Grant | None  # the one that it spent
    concern: Concern | None  # unless it arose only while the call waited for another reason


def count_calls(tx: Tx, since: float) -> int:
    return int(tx.rows(f"SELECT COUNT(*) FROM audit WHERE {_IS_CALL}", since)[0][0])


def start_of_latest(tx: Tx, count: int) -> float:
    """When the first of the latest `count` calls was made. 0 if there are fewer."""
    query = f"SELECT recorded_at FROM audit WHERE {_IS_CALL} ORDER BY id DESC LIMIT 1 OFFSET ?"
    row = tx.row(query, 0.0, count - 1)
    return float(row[0]) if row else 0.0


def in_order(tx: Tx, since: float) -> Iterator[RoleChange | Recorded]:
    """The calls from `since`, and every role change. It ends where the log ended when it began."""
    last, end = 0, audit_sql.latest_id(tx)
    query = (
        "SELECT id, tenant, event, operation_id, detail FROM audit WHERE id > ? AND id <= ?"
        f" AND (event IN ({marks(ROLE_EVENTS)}) OR ({_IS_CALL})) ORDER BY id LIMIT ?"
    )
    while rows := tx.rows(query, last, end, *ROLE_EVENTS, since, _BATCH):
        calls = _recorded(tx, [name for _, _, event, name, _ in rows if event == "proposed"])
        for entry_id, tenant, event, operation_id, detail in rows:
            last = entry_id
            if event != "proposed":
                yield RoleChange(tenant, event, load(detail))
            elif operation_id in calls:
                yield calls[operation_id]


def _recorded(tx: Tx, ids: Sequence[str]) -> dict[str, Recorded]:
    query = (
        "SELECT operation_id, kind, approver FROM approvals"
        f" WHERE operation_id IN ({marks(ids)}) AND withdrawn_at IS NULL"
    )
    approvals = tx.rows(query, *ids) if ids else []
    approved = {name for name, kind, _ in approvals if kind == "person"}
    grants = {name: runs_sql.grant(tx, by) for name, kind, by in approvals if kind == "grant"}
    return {
        op.id: Recorded(op, op.id in approved, grants.get(op.id), _first_concern(tx, op))
        for op in operations_sql.many(tx, ids)
        if not op.is_change
    }


def _first_concern(tx: Tx, op: Operation) -> Concern | None:
    query = "SELECT detail FROM audit WHERE operation_id = ? AND event = 'pending' ORDER BY id"
    first = op.concern and tx.row(f"{query} LIMIT 1", op.id)
    return (
        op.concern if op.concern and first and load(first[0])["code"] == op.concern.code else None
    )
