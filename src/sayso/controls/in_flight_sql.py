"""The writes that a halt comes too late for. It must not wait while their arguments are read."""

from sayso.db.base import Tx, load
from sayso.kernel.model.principals import Halt
from sayso.writes.sql import operations_sql

# Word for word as in the index `operations_unanswered`.
_UNANSWERED = (
    """state = 'unknown' AND REPLACE(sends, '"outcome":"acknowledged"', '') LIKE '%"outcome":%'"""
)


def covered_by(tx: Tx, halt: Halt, only_in: str | None) -> list[str]:
    """Those that are being sent, and those that were not answered and could still land.

    The tests are those of `Halt.covers`, in SQL because there may be thousands.
    """
    if halt.kind != "halt":
        return []
    where, values = "is_write = 1", list[str]()
    for column, value in (("tenant", only_in), ("tenant", halt.tenant), ("tool", halt.tool)):
        if value:
            where, values = f"{where} AND {column} = ?", [*values, value]
    if halt.agent:
        where += " AND (? IN (caller, initiator) OR REPLACE(delegators, ?, '') <> delegators)"
        values += [halt.agent, f'"{halt.agent}"']
    running = tx.rows(f"SELECT id FROM operations WHERE state = 'running' AND {where}", *values)
    lost = tx.rows(f"SELECT id, sends FROM operations WHERE {_UNANSWERED} AND {where}", *values)
    ids = [name for (name,) in running] + [name for name, sends in lost if _could_land(sends)]
    return sorted([each for each in ids if _has_build(tx, each, halt.build)] if halt.build else ids)


def _could_land(sends: str) -> bool:
    return any(it["outcome"] != "acknowledged" and not it["closed_at"] for it in load(sends))


def _has_build(tx: Tx, operation_id: str, build: str) -> bool:
    content = operations_sql.get(tx, operation_id).content
    return content is None or content.build == build
