"""The audit log. An entry commits with the change that it describes."""

from typing import NamedTuple

from sayso.core.documents import Document
from sayso.store.base import Tx, dump, load

_SELECT = "SELECT id, recorded_at, tenant, operation_id, actor, event, detail FROM audit"


class Entry(NamedTuple):
    id: int
    recorded_at: float
    tenant: str
    operation_id: str | None
    actor: str | None  # None: the gate itself
    event: str
    detail: Document


def record(
    tx: Tx,
    tenant: str,
    actor: str | None,
    event: str,
    operation_id: str | None = None,
    /,
    **detail: object,
) -> None:
    tx.run(
        "INSERT INTO audit (recorded_at, tenant, operation_id, actor, event, detail)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        *(tx.now, tenant, operation_id, actor, event, dump(detail)),
    )


def of_operation(tx: Tx, operation_id: str) -> list[Entry]:
    return _entries(tx, "operation_id = ? ORDER BY id", operation_id)


def before(tx: Tx, tenant: str, entry_id: int, size: int) -> list[Entry]:
    return _entries(tx, "tenant = ? AND id < ? ORDER BY id DESC LIMIT ?", tenant, entry_id, size)


def _entries(tx: Tx, where: str, *values: object) -> list[Entry]:
    rows = tx.rows(f"{_SELECT} WHERE {where}", *values)
    return [Entry._make((*row[:6], load(row[6]))) for row in rows]
