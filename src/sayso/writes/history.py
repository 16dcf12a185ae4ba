"""Keep, and look up, the changes to fields that rules ask about. Other writes cost nothing."""

from collections.abc import Sequence
from dataclasses import replace

from sayso.db.base import Tx
from sayso.kernel.checks import changes
from sayso.kernel.checks.changes import FieldChange
from sayso.kernel.model.operations import FOREVER, Operation
from sayso.kernel.model.proposals import Snapshot
from sayso.kernel.model.steps import Step
from sayso.node.runtime import Engine
from sayso.policy.history import Link
from sayso.values import spelling
from sayso.values.documents import key
from sayso.writes.sql import changes_sql, operations_sql

_BATCH = 100  # an operation can be a few megabytes


def load(
    tx: Tx, engine: Engine, op: Operation, snapshot: Snapshot | None, until: float = FOREVER
) -> list[FieldChange]:
    """What other writes have done to the fields that the rules of its tool ask about."""
    history, found = engine.policy.history, []
    since = min(tx.now - history.longest_seconds, op.created_at or tx.now)
    for link in history.readers.get(op.tool, ()):
        if keys := _record_keys(op, link, snapshot):
            keys.append(_any_record(op))
            found += changes_sql.latest(tx, keys, link.field, since, until, op.id)
        else:
            found.append(FieldChange(link.field, None, tx.now, FOREVER))
    return _for_a_step(tx, op.step, found) if op.step else found


def _for_a_step(tx: Tx, step: Step, found: list[FieldChange]) -> list[FieldChange]:
    """Its plan's own changes count before they are made, and are no news to its reviewers."""
    ids = [each.operation_id for each in found if each.operation_id]
    own = changes_sql.of_plan(tx, step.plan, ids) if ids else set()
    found = [it._replace(operation_id=None) if it.operation_id in own else it for it in found]
    return found + [FieldChange(field, None, tx.now, FOREVER) for field in step.changed]


def foresee(engine: Engine, steps: Sequence[Operation]) -> None:
    """Tell each step which of the fields that its rules ask about an earlier step changes."""
    history, written = engine.policy.history, set[tuple[str, str]]()
    for op in steps if history.readers else ():
        assert op.step
        changed = {
            link.field
            for link in history.readers.get(op.tool, ())
            for each in (*_record_keys(op, link, op.record), _any_record(op))
            if (link.field, each) in written
        }
        op.step = replace(op.step, changed=sorted(changed))
        for link in history.writers.get(op.tool, ()):
            keys = _record_keys(op, link, op.record) or [_any_record(op)]
            written |= {(link.field, each) for each in keys}


def note(tx: Tx, engine: Engine, op: Operation) -> None:
    """After it has changed state."""
    writers = engine.policy.history.writers
    if op.tool in writers or (writers and op.tool not in engine.tools and not op.is_change):
        _save(tx, engine, op)


def catch_up(source: Tx, tx: Tx, engine: Engine, since: float) -> None:
    """For rules that come into force at `since`: save the writes that were made before them."""
    history = engine.policy.history
    if not history.writers:
        return
    ids = changes_sql.writes_since(source, list(history.writers), since - history.longest_seconds)
    for start in range(0, len(ids), _BATCH):
        for op in operations_sql.many(source, ids[start : start + _BATCH]):
            _save(tx, engine, op)


def suppose(tx: Tx, op: Operation, link: Link, at: float) -> None:
    """For a scratch database: some other write changed this field of the call's record."""
    for each in _record_keys(op, link, op.proposal.snapshot):
        changes_sql.add(tx, each, FieldChange(link.field, "an earlier call", at, at))


def copy(source: Tx, tx: Tx, engine: Engine, since: float) -> None:
    """For a scratch database: all that these rules could have asked about from `since` on."""
    if engine.policy.history.writers:
        earliest = since - engine.policy.history.longest_seconds
        for record_key, *change in changes_sql.ended_since(source, earliest):
            changes_sql.add(tx, record_key, FieldChange._make(change))
        catch_up(source, tx, engine, since)


def _add(tx: Tx, op: Operation, link: Link, span: tuple[float, float]) -> None:
    keys = _record_keys(op, link, op.proposal.snapshot)
    # Retention may have erased which record it was for, before any rule asked.
    if not (keys or changes_sql.has(tx, op.id, link.field)):
        keys = [_any_record(op)]
    for each in keys:
        changes_sql.add(tx, each, FieldChange(link.field, op.id, *span))


def _save(tx: Tx, engine: Engine, op: Operation) -> None:
    span = changes.span_of(op)
    if span is None:
        changes_sql.remove(tx, op.id)
        return
    changes_sql.set_span(tx, op.id, *span)
    for link in engine.policy.history.writers.get(op.tool, ()):
        _add(tx, op, link, span)


def _record_keys(op: Operation, link: Link, snapshot: Snapshot | None) -> list[str]:
    """Ids are read loosely, or another spelling of one would hide a change."""
    targets = link.targets(op.content.arguments, snapshot) if op.content else []
    return sorted({key(op.tenant, spelling.loose_target(each)) for each in targets})


def _any_record(op: Operation) -> str:
    return key(op.tenant, None)
