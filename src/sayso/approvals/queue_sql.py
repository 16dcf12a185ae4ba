"""What waits for whom. It only finds candidates: the kernel says who may decide."""

from typing import NamedTuple

from sayso.approvals import abridging
from sayso.db.base import Tx, marks
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import FOREVER, Operation
from sayso.kernel.model.principals import Principal
from sayso.values.reasons import INITIATOR


class Position(NamedTuple):
    """Where an operation stands in the queue. What expires first comes first."""

    expires_at: float
    operation_id: str


def keep_up(tx: Tx, op: Operation) -> None:
    """Rewrite its rows in the queue: one for each role that it waits for, or may escalate to."""
    if op.requirement is None or op.step:  # a plan keeps rows for one of its steps
        return
    drop(tx, op.id)
    if op.state is State.PENDING:
        add(tx, op)


def drop(tx: Tx, operation_id: str) -> None:
    tx.run("DELETE FROM queue WHERE operation_id = ?", operation_id)


def add(tx: Tx, op: Operation) -> None:
    """`words` stays empty: a search reads the operation itself. Older SQLite drops no column."""
    assert op.requirement
    need, abridged = op.requirement, abridging.body_of(op)
    for role in {*need.order.get(need.turn, ()), *(it.to for it in need.escalations_of(need.turn))}:
        seat, requester = (_own(op.initiator), "") if role == INITIATOR else (role, op.initiator)
        tx.run(
            "INSERT INTO queue"
            " (operation_id, seat, tenant, tool, requester, expires_at, words, caller, abridged)"
            " VALUES (?, ?, ?, ?, ?, ?, '', ?, ?)",
            *(op.id, seat, op.tenant, op.tool, requester, op.expires_at or FOREVER),
            *(op.caller, abridged),
        )


def abridged(tx: Tx, operation_id: str) -> bytes | None:
    row = tx.row("SELECT abridged FROM queue WHERE operation_id = ? LIMIT 1", operation_id)
    return row[0] if row else None


def _seats(person: Principal) -> list[str]:
    roles = person.roles.union(*(cover.reviewer.roles for cover in person.covers))
    return [*sorted(roles), _own(person.name)]


def callers(tx: Tx, person: Principal) -> dict[str, int]:
    """How many requests each has waiting for this person's roles. The most urgent comes first."""
    seats = _seats(person)
    where = f"tenant = ? AND seat IN ({marks(seats)}) AND expires_at > ? AND requester <> ?"
    values = (person.tenant, *seats, tx.now, person.name)
    counts: dict[str, int] = {}
    for caller, count in tx.rows(
        f"SELECT caller, COUNT(*) FROM queue WHERE {where}"
        " GROUP BY seat, caller ORDER BY MIN(expires_at), caller",
        *values,
    ):
        if caller in counts:  # a request may wait for two of their roles, and is still only one
            query = f"SELECT COUNT(DISTINCT operation_id) FROM queue WHERE {where} AND caller = ?"
            count = tx.rows(query, *values, caller)[0][0]
        counts[caller] = count
    return counts


def _own(name: str) -> str:
    return f"{INITIATOR} {name}"  # no role has a space in it


def candidates(
    tx: Tx,
    person: Principal,
    *,
    tool: str | None,
    caller: str | None,
    start: Position,
    until: float,
    size: int,
) -> list[Position]:
    """One walk along the index for each role, so that other people's queues cost nothing."""
    where = (
        "tenant = ? AND seat = ? AND (expires_at, operation_id) >= (?, ?) AND expires_at <= ?"
        " AND requester <> ?" + " AND tool = ?" * bool(tool) + " AND caller = ?" * bool(caller)
    )
    values = (*start, until, person.name, *filter(None, (tool, caller)), size)
    query = (
        f"SELECT expires_at, operation_id FROM queue WHERE {where}"
        " ORDER BY expires_at, operation_id LIMIT ?"
    )
    found = {
        Position(*row)
        for seat in _seats(person)
        for row in tx.rows(query, person.tenant, seat, *values)
    }
    return sorted(found)[:size]


def approved_by(tx: Tx, person: Principal, most: int) -> list[str]:
    """Unsent operations on which this person has an approval that has not run out. One a plan."""
    rows = tx.rows(
        "SELECT MAX(o.id) FROM approvals a CROSS JOIN operations o"  # SQLite keeps this order
        " WHERE o.id = a.operation_id AND a.approver = ? AND a.expires_at > ? AND a.spent = 0"
        " AND a.withdrawn_at IS NULL AND a.digest = o.digest AND o.tenant = ?"
        " AND o.state IN ('pending', 'held', 'ready') GROUP BY COALESCE(o.plan_id, o.id)"
        " ORDER BY MAX(a.expires_at) DESC LIMIT ?",
        *(person.name, tx.now, person.tenant, most),
    )
    return [row[0] for row in rows]


def like(tx: Tx, op: Operation, most: int, *, on_its_record_only: bool = False) -> list[str]:
    """The latest writes to the same target, then the latest reviewed calls of the same tool."""

    def ids(where: str, order: str, *values: object) -> list[str]:
        query = f"SELECT id FROM operations WHERE {where} AND id <> ? ORDER BY {order} DESC LIMIT ?"
        return [row[0] for row in tx.rows(query, *values, op.id, most)]

    sent = ids("subject = ? AND holds_target_until IS NOT NULL", "holds_target_until", op.subject)
    asked = ids("subject = ? AND requirement IS NOT NULL", "id", op.subject)
    found = sorted(sent + asked, reverse=True)
    if not on_its_record_only:
        where = "tenant = ? AND tool = ? AND requirement IS NOT NULL"
        found += ids(where, "id", op.tenant, op.tool)
    return list(dict.fromkeys(found))
