"""A plan's own row, and its steps, which are rows of `operations`."""

from collections.abc import Sequence
from typing import cast, get_args

from sayso.db.base import Row, Tx, marks
from sayso.kernel.model.operations import Operation
from sayso.kernel.planning.plans import Plan, Progress
from sayso.writes.sql import operations_sql

_KINDS: tuple[Progress, ...] = get_args(Progress)
# One step down an index for each kind, so that the cost does not grow with the plan.
_FIRSTS = ", ".join(
    f"(SELECT MIN(position) FROM operations WHERE plan_id = plans.id AND progress = '{kind}')"
    for kind in _KINDS
)
_OWN = "id, tenant, title, on_failure, created_at, changed_at, phase, is_undoing"
_OWN += ", keeps_its_work, asking, due_at IS NOT NULL"
_MOST_LATER_WRITES = 10_000
_MOST_OF_A_RUN = 20


def insert(tx: Tx, plan: Plan, call_key: str, client_key: str | None) -> None:
    tx.run(
        "INSERT INTO plans (id, tenant, title, on_failure, created_at, changed_at, phase,"
        " call_key, client_key) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        *(plan.id, plan.tenant, plan.title, plan.on_failure, plan.created_at, plan.changed_at),
        *(plan.phase, call_key, client_key),
    )


def update(tx: Tx, plan: Plan) -> None:
    tx.run(
        "UPDATE plans SET phase = ?, changed_at = ?, is_undoing = ?, keeps_its_work = ?,"
        " asking = ?, due_at = ? WHERE id = ?",
        *(plan.phase, plan.changed_at, int(plan.is_undoing), int(plan.keeps_its_work)),
        *(plan.asking, tx.now if plan.is_due else None, plan.id),
    )


def _select(tx: Tx, where: str, *values: object) -> Plan | None:
    row = tx.row(f"SELECT {_OWN}, {_FIRSTS} FROM plans WHERE {where}", *values)
    if row is None:
        return None
    plan = Plan(*row[: -len(_KINDS)])
    firsts = zip(_KINDS, row[-len(_KINDS) :], strict=True)
    plan.first = {kind: position for kind, position in firsts if position is not None}
    plan.is_undoing, plan.is_due = bool(plan.is_undoing), bool(plan.is_due)
    plan.keeps_its_work = bool(plan.keeps_its_work)
    return plan


def find(tx: Tx, plan_id: str) -> Plan | None:
    return _select(tx, "id = ?", plan_id)


def get(tx: Tx, plan_id: str) -> Plan:
    """For an id that the gate itself stored. Plans are never deleted."""
    return cast(Plan, find(tx, plan_id))


def locks(tx: Tx, plan_id: str) -> list[str]:
    """What a transaction holds in order to change several steps.

    Whoever read a write just before it was gathered does not hold the plan's id. They do hold the
    id of that write's run, and its subject.
    """
    first = operations_sql.select(tx, "plan_id = ? LIMIT 1", plan_id)
    if not any(op.step and op.step.was_gathered for op in first):
        return [plan_id, *(op.run_id for op in first if op.run_id)]  # all have the same run
    query = "SELECT DISTINCT COALESCE(run_id, subject) FROM operations WHERE plan_id = ?"
    return [plan_id, *(name for (name,) in tx.rows(query, plan_id))]


def by_client_key(tx: Tx, client_key: str) -> tuple[Plan, str] | None:
    """With the key of its steps."""
    row = tx.row("SELECT id, call_key FROM plans WHERE client_key = ?", client_key)
    return (get(tx, row[0]), row[1]) if row else None


def latest_like(tx: Tx, call_key: str) -> Plan | None:
    return _select(tx, "call_key = ? ORDER BY id DESC LIMIT 1", call_key)


def erase(tx: Tx, plan_id: str, instead: str) -> None:
    tx.run("UPDATE plans SET title = ? WHERE id = ?", instead, plan_id)


def steps(tx: Tx, plan_id: str, kinds: Sequence[Progress] = _KINDS) -> list[Operation]:
    where = f"plan_id = ? AND progress IN ({marks(kinds)}) ORDER BY position"
    return operations_sql.select(tx, where, plan_id, *kinds)


def first(tx: Tx, plan: Plan, *kinds: Progress) -> Operation | None:
    kind = min(plan.first.keys() & kinds, key=plan.first.__getitem__, default=None)
    where = "plan_id = ? AND progress = ? ORDER BY position LIMIT 1"
    return operations_sql.select(tx, where, plan.id, kind)[0] if kind else None


def mark(tx: Tx, plan_id: str) -> str:
    """It changes whenever a step does, and is far cheaper to read than the steps are."""
    query = "SELECT COUNT(*), SUM(revision), COUNT(undone_at) FROM operations WHERE plan_id = ?"
    return "-".join(map(str, tx.rows(query, plan_id)[0]))


def mark_of_run(tx: Tx, run_id: str) -> Row:
    """How many of its writes wait, their bytes, and values that change when one of them does."""
    return tx.rows(
        "SELECT COUNT(*), SUM(length(body)), SUM(revision), MAX(id) FROM operations"
        " WHERE run_id = ? AND state = 'pending' AND plan_id IS NULL",
        run_id,
    )[0]


def last_on_the_record(tx: Tx, op: Operation) -> Operation | None:
    """The latest step before this one that has changed its target."""
    assert op.step
    where = (
        "plan_id = ? AND subject = ? AND position < ? AND target = ?"
        " AND progress || '' IN ('made', 'settling') ORDER BY position DESC LIMIT 1"
    )  # without the `||`, SQLite may walk all the steps that were made
    values = (op.step.plan, op.subject, op.step.position, op.target)
    return next(iter(operations_sql.select(tx, where, *values)), None)


def made_in_its_run(tx: Tx, op: Operation) -> list[Operation]:
    """The writes of its run that were sent to its target while it waited, in their order."""
    where = (
        "run_id = ? AND target = ? AND is_write = 1 AND state IN ('succeeded', 'unverified')"
        " ORDER BY id DESC LIMIT ?"
    )
    found = operations_sql.select(tx, where, op.run_id, op.target, _MOST_OF_A_RUN)
    meanwhile = (each for each in found if (each.claimed_at or 0) >= op.created_at)
    return sorted(meanwhile, key=lambda each: each.claimed_at or 0)


def later_on_the_record(tx: Tx, op: Operation) -> list[Operation]:
    """The unsent steps after this one that have its target, and that people were asked about."""
    assert op.step
    where = (
        "plan_id = ? AND subject = ? AND position > ? AND requirement IS NOT NULL"
        " AND progress || '' IN ('asks', 'waits', 'held') ORDER BY position"
    )
    return operations_sql.select(tx, where, op.step.plan, op.subject, op.step.position)


def wake(tx: Tx, plan_id: str, position: int) -> bool:
    update = (
        "UPDATE operations SET due_at = ?"
        " WHERE plan_id = ? AND progress = 'waits' AND position = ? AND due_at IS NULL"
    )
    return bool(tx.run(update, tx.now, plan_id, position).rowcount)


def wake_all_in_line(tx: Tx) -> None:
    tx.run("UPDATE operations SET due_at = ? WHERE state = 'ready' AND plan_id IS NOT NULL", tx.now)


def waiting_in_run(tx: Tx, run_id: str, most: int) -> list[str]:
    """Their ids, in the order in which they were proposed."""
    where = "run_id = ? AND state = 'pending' AND plan_id IS NULL ORDER BY created_at, id LIMIT ?"
    return [row[0] for row in tx.rows(f"SELECT id FROM operations WHERE {where}", run_id, most)]


def names_written_since(tx: Tx, plan: Plan, first_id: str) -> set[str] | None:
    """The records that other writes have named since the plan began. None: it could be any."""
    rows = tx.rows(
        "SELECT intent_names FROM operations WHERE id > ? AND tenant = ? AND is_write = 1"
        " AND standing IN ('open', 'applied') AND COALESCE(plan_id, '') <> ? LIMIT ?",
        *(first_id, plan.tenant, plan.id, _MOST_LATER_WRITES),
    )
    names = {name for (each,) in rows for name in (each or "").split() or [""]}
    return None if len(rows) == _MOST_LATER_WRITES else names
