"""The halts that have been thrown."""

from dataclasses import astuple

from sayso.db.base import Tx, marks
from sayso.kernel.model.principals import Halt

_HALT = "id, tenant, tool, build, agent, reason, thrown_by, responsible, thrown_at, thrown_in, kind"


def halts(tx: Tx) -> list[Halt]:
    rows = tx.rows(f"SELECT {_HALT} FROM halts WHERE lifted_at IS NULL ORDER BY thrown_at")
    return [Halt(*row) for row in rows]


def since(tx: Tx, time: float) -> list[tuple[Halt, float | None]]:
    """Those that have been in force since then, each with when it was lifted."""
    query = f"SELECT {_HALT}, lifted_at FROM halts WHERE lifted_at"
    rows = tx.rows(f"{query} IS NULL UNION ALL {query} > ?", time)
    return [(Halt(*row[:-1]), row[-1]) for row in rows]


def find(tx: Tx, halt_id: str) -> tuple[Halt, float | None] | None:
    row = tx.row(f"SELECT {_HALT}, lifted_at FROM halts WHERE id = ? AND kind = 'halt'", halt_id)
    return (Halt(*row[:-1]), row[-1]) if row else None


def add_halt(tx: Tx, halt: Halt) -> None:
    values = astuple(halt)
    tx.run(f"INSERT INTO halts ({_HALT}) VALUES ({marks(values)})", *values)


def lift_halt(tx: Tx, halt_id: str) -> None:
    tx.run("UPDATE halts SET lifted_at = ? WHERE id = ?", tx.now, halt_id)
