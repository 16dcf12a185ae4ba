"""What those who run the gate look up. History is read a part at a time."""

from collections.abc import Sequence
from typing import NamedTuple

from sayso.db.base import Tx, load, marks
from sayso.kernel.model.review import Requirement
from sayso.queries.walks import Position


class Reviewed(NamedTuple):
    position: Position
    tool: str
    root_id: str | None
    plan_id: str | None  # None too for a ticked batch, whose writes were each decided
    requirement: Requirement


def tenants(tx: Tx) -> list[str]:
    return sorted(row[0] for row in tx.rows("SELECT DISTINCT tenant FROM principals"))


def roles_held(tx: Tx, tenant: str) -> set[str]:
    rows = tx.rows("SELECT DISTINCT roles FROM principals WHERE tenant = ?", tenant)
    return {role for row in rows for role in row[0].split()}


def agents(tx: Tx, tenant: str, owner: str | None, most: int = 500) -> list[str]:
    """The agents and services of this owner, or of anyone."""
    test, value = ("owner = ?", owner) if owner else ("kind <> ?", "person")
    query = f"SELECT name FROM principals WHERE tenant = ? AND {test} LIMIT ?"
    return sorted(row[0] for row in tx.rows(query, tenant, value, most))


def reviewed(tx: Tx, tenant: str, since: float, before: Position, size: int) -> list[Reviewed]:
    """Those for which policy wanted a person, newest first."""
    rows = tx.rows(
        "SELECT created_at, id, tool, root_id, (SELECT plans.id FROM plans WHERE plans.id = plan_id"
        " AND (plans.call_key <> '' OR on_failure = 'stop')) AS plan, requirement FROM operations"
        " WHERE requirement IS NOT NULL AND tenant = ? AND created_at >= ?"
        " AND (created_at, id) < (?, ?) ORDER BY created_at DESC, id DESC LIMIT ?",
        *(tenant, since, *before, size),
    )
    return [
        Reviewed(Position(*row[:2]), row[2], row[3], row[4], load(row[5], Requirement))
        for row in rows
    ]


def runs_opened(tx: Tx, tenant: str, since: float) -> int:
    """A run and those that it handed work to count as one."""
    query = "SELECT COUNT(*) FROM runs WHERE parent_id IS NULL AND tenant = ? AND created_at >= ?"
    return int(tx.rows(query, tenant, since)[0][0])


def opening_times(tx: Tx, run_ids: Sequence[str]) -> dict[str, float]:
    query = f"SELECT id, created_at FROM runs WHERE id IN ({marks(run_ids)})"
    return {row[0]: row[1] for row in tx.rows(query, *run_ids)} if run_ids else {}
