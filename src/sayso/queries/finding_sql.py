"""What the search, the links and the lists of past work look up. Each lookup is bounded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sayso.db.base import Tx, load, marks
from sayso.kernel.lifecycle import State
from sayso.queries.walks import Position

_BYTES_PER_READ = 2_000_000  # which takes a few milliseconds to load
_IDS = 500
_ROWS = 50
_TEXTS = (
    *("digest", "caller", "initiator", "delegators", "editors", "target"),
    *("origins", "concern", "snapshot", "step"),
)


class Stored(NamedTuple):
    """An operation's row, with nothing parsed."""

    id: str
    tool: str
    state: str
    reason: str | None
    undone_at: float | None
    created_at: float
    changed_at: float
    run_id: str | None
    plan_id: str | None
    parties: list[str]
    body: str
    texts: str


def as_many_as_fit(tx: Tx, ids: Sequence[str]) -> list[str]:
    """The first of these operations, as many as one read should load. At least one."""
    return next(in_parts(tx, ids, _IDS), [])


def in_parts(tx: Tx, ids: Sequence[str], most: int = _ROWS) -> Iterator[list[str]]:
    """These ids, so many at a time that their operations are quick to load together."""
    for start in range(0, len(ids), most):
        some = ids[start : start + most]
        query = (
            "SELECT id, LENGTH(body) + COALESCE(LENGTH(snapshot), 0) + COALESCE(LENGTH(result), 0)"
            f" FROM operations WHERE id IN ({marks(some)})"
        )
        sizes: dict[str, int] = {row[0]: row[1] for row in tx.rows(query, *some)}
        part, total = list[str](), 0
        for each in some:
            total += sizes.get(each, 0)
            if part and total > _BYTES_PER_READ:
                yield part
                part, total = [], sizes.get(each, 0)
            part.append(each)
        yield part


def stored(tx: Tx, ids: Sequence[str]) -> list[Stored]:
    rows = tx.rows(
        "SELECT id, tool, state, reason, undone_at, created_at, changed_at, run_id, plan_id,"
        f" caller, initiator, delegators, body, {', '.join(_TEXTS)} FROM operations"
        f" WHERE id IN ({marks(ids)})",
        *ids,
    )
    found = []
    for row in rows:
        caller, initiator, delegators, body, *texts = row[9:]
        parties = [caller, initiator, *(load(delegators) or ())]
        text = body if isinstance(body, str) else bytes(body).decode(errors="replace")
        found.append(Stored._make((*row[:9], parties, text, "\n".join(filter(None, texts)))))
    return found


def approvals_in_words(tx: Tx, ids: Sequence[str]) -> dict[str, list[str]]:
    """By operation: who approved it, for whom, and what they said."""
    found = defaultdict[str, list[str]](list)
    query = (
        "SELECT operation_id, approver, on_behalf_of, comment FROM approvals"
        f" WHERE operation_id IN ({marks(ids)}) AND withdrawn_at IS NULL"
    )
    for operation_id, *said in tx.rows(query, *ids):
        found[operation_id] += filter(None, said)
    return found


def operations(tx: Tx, tenant: str, first: str, before: str) -> list[str]:
    """Newest first. One walk along an index for each state, so other tenants cost nothing."""
    query = (
        "SELECT id FROM operations WHERE state = ? AND tenant = ? AND id >= ? AND id < ?"
        f" ORDER BY id DESC LIMIT {_IDS}"
    )
    found = [row[0] for it in State for row in tx.rows(query, it.value, tenant, first, before)]
    return sorted(set(found), reverse=True)[:_IDS]


def stopped(tx: Tx, tenant: str, state: State, since: float, before: Position) -> list[Position]:
    """By when they came to this state, latest first."""
    rows = tx.rows(
        # The state is spelt out so that the partial index is used.
        f"SELECT changed_at, id FROM operations WHERE state = '{state.value}' AND tenant = ?"
        " AND changed_at >= ? AND (changed_at, id) < (?, ?)"
        f" ORDER BY changed_at DESC, id DESC LIMIT {_ROWS}",
        *(tenant, since, *before),
    )
    return [Position(*row) for row in rows]


def of_runs(tx: Tx, run_ids: Sequence[str], after: str) -> list[str]:
    """Their operations, oldest first."""
    query = f"SELECT id FROM operations WHERE run_id = ? AND id > ? ORDER BY id LIMIT {_ROWS}"
    return sorted(row[0] for each in run_ids for row in tx.rows(query, each, after))[:_ROWS]


def asked_at(tx: Tx, operation_id: str) -> float:
    row = tx.row("SELECT created_at FROM operations WHERE id = ?", operation_id)
    return float(row[0]) if row else 0.0


def plans(tx: Tx, tenant: str, before: str) -> list[str]:
    query = f"SELECT id FROM plans WHERE tenant = ? AND id < ? ORDER BY id DESC LIMIT {_ROWS}"
    return [row[0] for row in tx.rows(query, tenant, before)]


def steps(tx: Tx, plan_id: str) -> list[str]:
    return [row[0] for row in tx.rows("SELECT id FROM operations WHERE plan_id = ?", plan_id)]


def one_step_of_each_kind(tx: Tx, plan_id: str) -> list[str]:
    """Whoever may see any step of the plan may see one of these."""
    query = (
        "SELECT MIN(id) FROM operations WHERE plan_id = ?"
        " GROUP BY tool, state, requirement IS NULL ORDER BY 1"
    )
    return [row[0] for row in tx.rows(query, plan_id)]


def tasks(tx: Tx, tenant: str, before: Position) -> list[Position]:
    """Runs that no other run opened, newest first."""
    rows = tx.rows(
        "SELECT created_at, id FROM runs WHERE parent_id IS NULL AND tenant = ? AND created_at <= ?"
        f" AND (created_at, id) < (?, ?) ORDER BY created_at DESC, id DESC LIMIT {_ROWS}",
        *(tenant, before.time, *before),
    )
    return [Position(*row) for row in rows]


def grants(tx: Tx, ending_after: float, before: Position) -> list[tuple[Position, str]]:
    """Those that expire last come first, each with its tenant."""
    rows = tx.rows(
        "SELECT expires_at, id, (SELECT tenant FROM runs WHERE runs.id = run_id) FROM grants"
        " WHERE expires_at > ? AND (expires_at, id) < (?, ?)"
        f" ORDER BY expires_at DESC, id DESC LIMIT {_ROWS}",
        *(ending_after, *before),
    )
    return [(Position(*row[:2]), row[2]) for row in rows]


def granted(tx: Tx, run_ids: Sequence[str], since: float, until: float, most: int) -> list[str]:
    query = (
        f"SELECT id FROM grants WHERE run_id IN ({marks(run_ids)})"
        " AND created_at > ? AND created_at <= ? ORDER BY created_at, id LIMIT ?"
    )
    return [row[0] for row in tx.rows(query, *run_ids, since, until, most)]


def let_through(tx: Tx, grant_id: str, after: str) -> list[str]:
    """A grant has a thousand uses at most."""
    query = (
        "SELECT DISTINCT operation_id FROM approvals WHERE kind = 'grant' AND approver = ?"
        " AND operation_id > ? ORDER BY operation_id"
    )
    return [row[0] for row in tx.rows(query, grant_id, after)]


def last_entry(tx: Tx, tenant: str, ids: range, since: float, until: float) -> int | None:
    row = tx.row(
        "SELECT id FROM audit WHERE id >= ? AND id < ? AND tenant = ? AND recorded_at >= ?"
        " AND recorded_at < ? ORDER BY id DESC LIMIT 1",
        *(ids.start, ids.stop, tenant, since, until),
    )
    return int(row[0]) if row else None
