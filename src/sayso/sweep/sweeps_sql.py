"""Sweeps, queued, running and ended, and how far each list's schedule has come."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from sayso.audit import audit_sql
from sayso.db import columns
from sayso.db.base import Tx, marks
from sayso.kernel.model.operations import FOREVER


class Sweep(NamedTuple):
    id: str
    list_name: str
    since: float
    until: float  # FOREVER if it has no end
    asked_by: str | None  # None: the schedule
    started_at: float | None = None
    ended_at: float | None = None
    lease_until: float | None = None
    listed: int = 0
    matched: int = 0
    by_staff: int = 0
    problem: str | None = None

    @property
    def is_complete(self) -> bool:
        return self.ended_at is not None and self.problem is None

    def covers(self, moment: float) -> bool:
        return self.since <= moment < self.until


class Schedule(NamedTuple):
    list_name: str
    id: str  # it stays when the list's name changes, and so do the ids of its findings
    tools: str  # that wrote to the list when a node last started, with spaces between
    owners: str  # of those tools, likewise
    begins_at: float  # what the source had before this is not the schedule's business
    swept_until: float
    due_at: float
    failures: int = 0  # in a row
    problem: str | None = None
    told_until: float = 0.0  # people have heard of the findings up to this time

    def next_since(self, overlap_seconds: float) -> float:
        """The next sweep goes back over what was swept already, for items that turned up late."""
        return max(self.swept_until - overlap_seconds, self.begins_at)


def lock(list_name: str) -> list[str]:
    return [f"sweep/{list_name}"]


def save(tx: Tx, sweep: Sweep) -> None:
    columns.upsert(tx, "sweeps", "id", **sweep._asdict())


def find(tx: Tx, sweep_id: str) -> Sweep | None:
    return columns.find(tx, "sweeps", Sweep, "id = ?", sweep_id)


def unfinished(tx: Tx, list_name: str) -> list[Sweep]:
    where = "list_name = ? AND ended_at IS NULL ORDER BY id"
    return columns.select(tx, "sweeps", Sweep, where, list_name)


def renew(tx: Tx, sweep_id: str, listed: int, seconds: float) -> bool:
    """False if another node has given this one up for dead."""
    update = "UPDATE sweeps SET lease_until = ?, listed = ? WHERE id = ? AND ended_at IS NULL"
    return bool(tx.run(update, tx.now + seconds, listed, sweep_id).rowcount)


def covered(tx: Tx, list_name: str, since: float, until: float) -> list[tuple[float, float]]:
    """What complete sweeps have read of this period, by their beginnings."""
    rows = tx.rows(
        "SELECT since, until, started_at FROM sweeps WHERE list_name = ? AND ended_at IS NOT NULL"
        " AND problem IS NULL AND since < ? AND until > ? AND started_at > ? ORDER BY since",
        *(list_name, until, since, since),
    )
    return [(begin, min(end, started_at)) for begin, end, started_at in rows]


def schedule(tx: Tx, list_name: str) -> Schedule | None:
    return columns.find(tx, "sweep_schedules", Schedule, "list_name = ?", list_name)


def schedules(tx: Tx) -> list[Schedule]:
    return columns.select(tx, "sweep_schedules", Schedule, "1 = 1 ORDER BY list_name")


def rename_list(tx: Tx, old: str, new: str) -> None:
    for table in ("sweep_schedules", "sweeps", "swept_items", "sweep_findings"):
        tx.run(f"UPDATE {table} SET list_name = ? WHERE list_name = ?", new, old)


def save_schedule(tx: Tx, it: Schedule) -> None:
    columns.upsert(tx, "sweep_schedules", "list_name", **it._asdict())


def first_accepted_at(tx: Tx, tools: Sequence[str]) -> float:
    query = f"SELECT MIN(accepted_at) FROM builds WHERE tool IN ({marks(tools)})"
    return min(tx.rows(query, *tools)[0][0] or FOREVER, tx.now)


def first_entry_from(tx: Tx, moment: float) -> int:
    """The id at which the audit log reaches this time. It is found by halving: no index has it."""

    def time_of(entry_id: int) -> float:
        row = tx.row("SELECT recorded_at FROM audit WHERE id >= ? ORDER BY id LIMIT 1", entry_id)
        return row[0] if row else FOREVER

    return bisect_left(range(audit_sql.latest_id(tx) + 1), moment, key=time_of)


def claimed_in(tx: Tx, entries: range, tools: Sequence[str]) -> list[str]:
    """The operations of these tools whose claims are among these entries of the audit log."""
    rows = tx.rows(
        "SELECT DISTINCT o.id FROM audit a CROSS JOIN operations o"  # SQLite begins with the log
        " WHERE a.id >= ? AND a.id < ? AND a.event IN ('running', 'found_sent')"
        f" AND o.id = a.operation_id AND o.tool IN ({marks(tools)}) ORDER BY o.id",
        *(entries.start, entries.stop, *tools),
    )
    return [name for (name,) in rows]
