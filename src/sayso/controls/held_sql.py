"""The writes that are on hold, in brief, and which of them a halt covers."""

from decimal import Decimal
from typing import NamedTuple

from sayso.db import sums
from sayso.db.base import Tx
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Halt
from sayso.values import amounts


class Group(NamedTuple):
    tool: str
    parties: list[str]
    currency: str | None
    writes: int
    total: Decimal
    is_summed: bool  # False for those that an earlier release held


def put(tx: Tx, op: Operation, total: Decimal | None) -> None:
    content = op.content
    tx.run(
        "INSERT INTO held_writes (operation_id, tenant, tool, build, parties, currency, units)"
        " VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (operation_id) DO UPDATE"
        " SET build = excluded.build, currency = excluded.currency, units = excluded.units",
        *(op.id, op.tenant, op.tool, content and content.build, f" {' '.join(op.parties)} "),
        *(content and content.currency, amounts.units(total) if total else 0),
    )


def drop(tx: Tx, operation_id: str) -> None:
    tx.run("DELETE FROM held_writes WHERE operation_id = ?", operation_id)


def _covered(halt: Halt, tenant: str | None) -> tuple[str, list[object]]:
    tests = {
        "tenant = ?": tenant or halt.tenant,
        "tool = ?": halt.tool,
        "COALESCE(build, '') IN (?, '')": halt.build,
        "REPLACE(parties, ?, '') <> parties": halt.agent and f" {halt.agent} ",
    }
    given = {test: value for test, value in tests.items() if value}
    return " AND ".join(given) or "1 = 1", [*given.values()]


def count(tx: Tx, halt: Halt, tenant: str | None) -> int:
    """`tenant` is None for all that the halt covers."""
    where, values = _covered(halt, tenant)
    return int(tx.rows(f"SELECT COUNT(*) FROM held_writes WHERE {where}", *values)[0][0])


def groups(tx: Tx, halt: Halt, tenant: str) -> list[Group]:
    where, values = _covered(halt, tenant)
    rows = tx.rows(
        f"SELECT tool, parties, currency, COUNT(*), COUNT(units), {sums.HALVES}"
        f" FROM held_writes WHERE {where}"
        " GROUP BY tenant, tool, build, parties, currency",
        *values,
    )
    return [
        Group(
            *(tool, parties.split(), currency, writes),
            Decimal(f"{sums.joined(high, low)}E-{amounts.PLACES}"),
            writes == summed,
        )
        for tool, parties, currency, writes, summed, high, low in rows
    ]


def ids(tx: Tx, halt: Halt, tenant: str, after: str, most: int) -> list[str]:
    """Oldest first."""
    where, values = _covered(halt, tenant)
    query = f"SELECT operation_id FROM held_writes WHERE {where} AND operation_id > ?"
    return [it for (it,) in tx.rows(f"{query} ORDER BY operation_id LIMIT ?", *values, after, most)]
