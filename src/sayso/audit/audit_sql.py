"""The audit log. An entry commits with the change that it describes."""

from collections.abc import Sequence
from typing import NamedTuple

import pydantic_core

from sayso.db.base import Tx, dump, load, marks
from sayso.values.documents import Document, digest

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


def digest_of(payload: object) -> str:
    """How an entry names what may be erased: by the digest of its JSON, as that is stored."""
    return digest(pydantic_core.to_json(payload))


def naming(**payloads: object) -> Document:
    return {name: digest_of(each) for name, each in payloads.items() if each}


def observation(reader: str, verdict: str, detail: str, effects: list[Document]) -> str:
    return digest_of({"reader": reader, "verdict": verdict, "detail": detail, "effects": effects})


def of_operation(tx: Tx, operation_id: str) -> list[Entry]:
    return _entries(tx, "operation_id = ? ORDER BY id", operation_id)


def before(tx: Tx, tenant: str, entry_id: int, size: int) -> list[Entry]:
    return _entries(tx, "tenant = ? AND id < ? ORDER BY id DESC LIMIT ?", tenant, entry_id, size)


def latest_id(tx: Tx) -> int:
    return int(tx.rows("SELECT COALESCE(MAX(id), 0) FROM audit")[0][0])


def between(tx: Tx, tenant: str, ids: range, since: float, until: float) -> list[Entry]:
    """Latest first. Its cost is bounded by the range, however few of them are this tenant's."""
    where = "id >= ? AND id < ? AND tenant = ? AND recorded_at >= ? AND recorded_at < ?"
    return _entries(tx, f"{where} ORDER BY id DESC", ids.start, ids.stop, tenant, since, until)


def of_operations(tx: Tx, ids: Sequence[str], events: Sequence[str]) -> list[Entry]:
    where = f"operation_id IN ({marks(ids)}) AND event IN ({marks(events)}) ORDER BY id"
    return _entries(tx, where, *ids, *events) if ids else []


def decisions(tx: Tx, tenant: str, person: str, before: int) -> list[Entry]:
    """A few, newest first. The test of the event is spelt as in the partial index."""
    where = (
        "(event = 'approved' OR event = 'refused' OR event = 'withdrawn')"
        " AND tenant = ? AND actor = ? AND id < ? ORDER BY id DESC LIMIT 50"
    )
    return _entries(tx, where, tenant, person, before)


def _entries(tx: Tx, where: str, *values: object) -> list[Entry]:
    rows = tx.rows(f"{_SELECT} WHERE {where}", *values)
    return [Entry._make((*plain, load(detail))) for *plain, detail in rows]
