"""The changes that wait."""

from sayso.db.base import Tx
from sayso.kernel.model.operations import CHANGE_PREFIX, Operation
from sayso.writes.sql import operations_sql

_WAITS = "state IN ('pending', 'ready') AND tool LIKE ?"
_ANY = f"{CHANGE_PREFIX}%"


def waiting(tx: Tx, tenant: str) -> list[Operation]:
    return operations_sql.select(tx, f"{_WAITS} AND tenant = ? ORDER BY id", _ANY, tenant)


def wake(tx: Tx) -> None:
    """Who must decide them may have changed, or what they would change."""
    tx.run(f"UPDATE operations SET due_at = ? WHERE {_WAITS}", tx.now, _ANY)
