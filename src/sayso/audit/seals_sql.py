"""Each tenant's tree over the audit log, and how far the log is sealed."""

from collections.abc import Sequence
from typing import NamedTuple

from sayso.db import columns
from sayso.db.base import Row, Tx, dump, load, marks
from sayso.values import merkle

LOWEST_KEPT = 4  # the height from which subtrees are stored

_ENTRY = "a.id, a.recorded_at, a.tenant, a.operation_id, a.actor, a.event, a.detail"
_ROWS_IN_A_STATEMENT = 100

Gap = tuple[int, int]  # the first and the last id


class Progress(NamedTuple):
    turn: int
    through: int
    gaps: list[Gap]  # ids that were skipped: rolled back, or not committed yet
    public_keys: str | None
    aside: dict[str, int]  # tenants with a damaged tree, and the first id that each left unsealed


class Head(NamedTuple):
    signed_checkpoint: str
    peaks: bytes


class Leaf(NamedTuple):
    entry_id: int
    tenant: str
    number: int
    hash: bytes
    operation_id: str | None


class Sealed(NamedTuple):
    number: int
    hash: bytes
    entry: Row | None  # as it is now


def progress(tx: Tx) -> Progress:
    turn, through, gaps, keys, aside = tx.rows(
        "SELECT turn, through, gaps, public_keys, aside FROM audit_sealing"
    )[0]
    spans = [(first, last) for first, last in load(gaps)]
    return Progress(turn, through, spans, keys, load(aside))


def advance(tx: Tx, to: Progress) -> bool:
    """False if another node has taken this turn. Then nothing built on it may be stored."""
    update = (
        "UPDATE audit_sealing SET turn = turn + 1, through = ?, gaps = ?, public_keys = ?,"
        " aside = ? WHERE turn = ?"
    )
    values = (to.through, dump(to.gaps), to.public_keys, dump(to.aside), to.turn)
    return bool(tx.run(update, *values).rowcount)


SET_ASIDE = (
    "FROM audit a WHERE a.tenant = ? AND a.id >= ? AND a.id <= ?"
    " AND NOT EXISTS (SELECT 1 FROM audit_leaves l WHERE l.entry_id = a.id)"
)


def set_aside(tx: Tx, it: Progress, tenant: str, most: int) -> list[Row]:
    """The entries that were passed over while this tenant's tree was damaged."""
    query = f"SELECT {_ENTRY} {SET_ASIDE} ORDER BY a.id LIMIT ?"
    return tx.rows(query, tenant, it.aside[tenant], it.through, most)


def latecomers(tx: Tx, gaps: Sequence[Gap]) -> list[Row]:
    query = f"SELECT {_ENTRY} FROM audit a WHERE id >= ? AND id <= ? ORDER BY id"
    return [row for gap in gaps for row in tx.rows(query, *gap)]


def after(tx: Tx, entry_id: int, most: int) -> list[Row]:
    return tx.rows(f"SELECT {_ENTRY} FROM audit a WHERE id > ? ORDER BY id LIMIT ?", entry_id, most)


def heads(tx: Tx, tenants: Sequence[str] | None = None) -> dict[str, Head]:
    where = "" if tenants is None else f" WHERE tenant IN ({marks(tenants) or 'NULL'})"
    rows = tx.rows(
        f"SELECT tenant, signed_checkpoint, peaks FROM audit_trees{where}", *tenants or ()
    )
    return {tenant: Head(note, bytes(peaks)) for tenant, note, peaks in rows}


def save(tx: Tx, new: dict[str, Head], leaves: Sequence[Leaf], subtrees: Sequence[Row]) -> None:
    for tenant, head in new.items():
        columns.upsert(tx, "audit_trees", "tenant", tenant=tenant, **head._asdict())
    _insert(tx, "audit_leaves (entry_id, tenant, number, hash, operation_id)", leaves)
    _insert(tx, "audit_subtrees (tenant, height, number, hash)", subtrees)


def _insert(tx: Tx, table: str, rows: Sequence[Row]) -> None:
    for start in range(0, len(rows), _ROWS_IN_A_STATEMENT):
        some = rows[start : start + _ROWS_IN_A_STATEMENT]
        places = ", ".join([f"({marks(some[0])})"] * len(some))
        tx.run(f"INSERT INTO {table} VALUES {places}", *(value for row in some for value in row))


def span(tx: Tx, tenant: str, numbers: range) -> list[Sealed]:
    where = "l.tenant = ? AND l.number >= ? AND l.number < ?"
    return _sealed(tx, where, tenant, numbers.start, numbers.stop)


def of_operation(tx: Tx, operation_id: str) -> list[Sealed]:
    return _sealed(tx, "l.operation_id = ?", operation_id)


def _sealed(tx: Tx, where: str, *values: object) -> list[Sealed]:
    rows = tx.rows(
        f"SELECT l.number, l.hash, {_ENTRY} FROM audit_leaves l"
        " LEFT JOIN audit a ON a.id = l.entry_id AND a.tenant = l.tenant"
        f" WHERE {where} ORDER BY l.number",
        *values,
    )
    return [
        Sealed(number, bytes(leaf), None if entry_id is None else (entry_id, *entry))
        for number, leaf, entry_id, *entry in rows
    ]


def subtree(tx: Tx, tenant: str, height: int, number: int) -> bytes:
    if height < LOWEST_KEPT:
        query = (
            "SELECT hash FROM audit_leaves WHERE tenant = ? AND number >= ? AND number < ?"
            " ORDER BY number"
        )
        rows = tx.rows(query, tenant, number << height, number + 1 << height)
    else:
        query = "SELECT hash FROM audit_subtrees WHERE tenant = ? AND height = ? AND number = ?"
        rows = tx.rows(query, tenant, height, number)
    return merkle.root_of(bytes(each) for (each,) in rows)
