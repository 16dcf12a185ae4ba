"""The halts that have been thrown."""

from dataclasses import astuple

from sayso.db.base import Tx, marks
from sayso.kernel.principals import Halt

_HALT = "id, tenant, tool, build, agent, reason, thrown_by, responsible, thrown_at, thrown_in, kind"


def halts(tx: Tx) -> list[Halt]:
    rows = tx.rows(f"SELECT {_HALT} FROM halts WHERE lifted_at IS NULL ORDER BY thrown_at")
    return [Halt(*row) for row in rows]


def add_halt(tx: Tx, halt: Halt) -> None:
    values = astuple(halt)
    tx.run(f"INSERT INTO halts ({_HALT}) VALUES ({marks(values)})", *values)


def lift_halt(tx: Tx, halt_id: str) -> None:
    tx.run("UPDATE halts SET lifted_at = ? WHERE id = ?", tx.now, halt_id)
