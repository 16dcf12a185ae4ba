"""Erase the payloads of work that has been settled for long enough, a few at a time.

An operation loses its arguments, target, records, result, evidence, origins, comments and the text
of its reasons. It keeps its id, tool, people, times, state, codes, digests, idempotency key and the
amount that limits count. A run loses its request, messages, memory and its grants' fixed values.
What staff write about the gate itself, such as a halt's reason or a drill's report, is kept.

Copies stay in SQLite's write-ahead log until that is reused or the gate stops, and in PostgreSQL
until it vacuums them.
"""

from sayso.audit import audit_sql, payloads_sql
from sayso.db.base import Tx
from sayso.kernel.lifecycle import SETTLED, State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.runs import Run
from sayso.node.runtime import Engine
from sayso.plans import plans_sql
from sayso.runs import runs_sql
from sayso.sweep import findings_sql
from sayso.writes.sql import operations_sql

_LOCK = "retention"
_ENTRIES = 200
_BATCH = 25
_COMMIT_SECONDS = 60  # by then every entry with a lower id has committed, or never will
_LOOK_AGAIN_SECONDS = 3_600


async def erase_some(engine: Engine, keep_seconds: int) -> bool:
    """Returns whether there may be more."""

    def choose(tx: Tx) -> tuple[bool, list[str], list[str]]:
        before = tx.now - max(keep_seconds, _COMMIT_SECONDS)
        more = not payloads_sql.due(tx, 1) and payloads_sql.note_old(tx, before, _ENTRIES)
        more |= findings_sql.erase_some(tx, tx.now - keep_seconds, _ENTRIES)
        ids = payloads_sql.due(tx, _BATCH)
        return more, ids, [op.effect_key for op in operations_sql.many(tx, ids)]

    def erase(tx: Tx) -> None:
        found = {op.id: op for op in operations_sql.many(tx, ids)}
        for each in ids:
            if op := found.get(each):
                later = _erase_operation(tx, engine, op, keep_seconds)
            else:
                run = runs_sql.find(tx, each)
                later = _erase_family(tx, run, keep_seconds) if run and not run.parent_id else None
            payloads_sql.put_off(tx, each, later)

    more, ids, locks = await engine.store.write(choose, [_LOCK])
    if ids:
        # Whatever changes an operation holds its effect's key, before erasure and after it.
        await engine.store.write(erase, [_LOCK, *locks])
    return more or bool(ids)


def _erase_operation(tx: Tx, engine: Engine, op: Operation, keep_seconds: int) -> float | None:
    """Returns when to look again, if it is too early."""
    # A declared watch outlasts retention. The one that the gate keeps unasked ends with it.
    readback = engine.tools[op.tool].readback if op.tool in engine.tools else None
    is_unasked = op.state is State.RESOLVED or (
        op.state is State.SUCCEEDED and not (readback and readback.watch_seconds)
    )
    if op.state not in SETTLED or (op.due_at is not None and not is_unasked):
        return tx.now + _LOOK_AGAIN_SECONDS
    if op.step and plans_sql.get(tx, op.step.plan).phase != "ended":
        return tx.now + _LOOK_AGAIN_SECONDS  # later steps, and its undo, go by what it holds
    if op.erased_at is not None and op.erased_at > op.changed_at:
        return None
    if tx.now < op.changed_at + keep_seconds:
        return op.changed_at + keep_seconds
    op.due_at = None
    payloads_sql.erase_operation(tx, op)
    audit_sql.record(tx, op.tenant, None, "erased", op.id)
    return None


def _erase_family(tx: Tx, root: Run, keep_seconds: int) -> float | None:
    """While any of it can act, its memory is what tells an outsider's values from trusted ones."""
    family = runs_sql.family(tx, root.id)
    ended_at = max(min(run.closed_at or run.expires_at, run.expires_at) for run in family)
    if tx.now < ended_at + keep_seconds:
        return min(ended_at, tx.now) + keep_seconds
    if any(payloads_sql.has_open_work(tx, run.id) for run in family):
        return tx.now + _LOOK_AGAIN_SECONDS
    payloads_sql.erase_runs(tx, [run.id for run in family])
    audit_sql.record(tx, root.tenant, None, "erased", run=root.id)
    return None
