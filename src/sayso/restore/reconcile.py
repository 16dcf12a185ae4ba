"""After a restore: show what the source has, and end the reconciliation."""

from functools import partial

from sayso.controls import halts_sql
from sayso.db.base import Tx
from sayso.identity import people, visibility
from sayso.kernel.checks import concerns
from sayso.kernel.evidence import Effect, Expected
from sayso.kernel.lifecycle import UNSENT
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.restore import forgotten, restores_sql
from sayso.tools.declaration import Declaration
from sayso.tools.readbacks import Unusable
from sayso.values.errors import Conflict, Forbidden
from sayso.values.text import faults
from sayso.wire import replies, requests
from sayso.writes import readback, tool_code

_MOST_SHOWN = 20


async def with_existing(
    engine: Engine, viewer: Principal, op: Operation, seen: replies.Review
) -> replies.Review:
    found = await existing(engine, viewer, op)
    return seen.model_copy(update={"existing": found}) if found else seen


async def existing(engine: Engine, viewer: Principal, op: Operation) -> replies.Existing | None:
    """Beside a write that the gate may have forgotten making, what the source shows now."""
    if op.is_change or not (
        op.state in UNSENT and concerns.is_restored(op) and visibility.oversees(engine, viewer, op)
    ):
        return None
    tool, content = engine.tools.get(op.tool), op.content
    reader = await engine.store.read(lambda tx: forgotten.reader_of(tx, engine, op))
    if not (tool and tool.readback and content and reader):
        return _unread("the gate has no way to check this action")
    try:
        found = await readback.effects(engine, tool, content, reader, of_all=True)
        expected = readback.expected(tool, content)
        effects = [it for each in found if (it := _related(tool, expected, each))]
    except tool_code.FAULTS as error:
        return _unread(f"the check failed ({faults.apart(tool_code.describe(error))[0]})")
    effects.sort(key=lambda each: not each.same)
    same, others = sum(each.same for each in effects), "The other system shows no such change"
    if same:
        summary = f"The other system already shows this same change{f' {same} times' * (same > 1)}."
    elif effects:
        has_failed = any(each.status == "failed" for each in effects)
        how = "that failed there or had other values" if has_failed else "with other values"
        summary = f"{others}, but {len(effects)} {how}."
    else:
        summary = f"{others}. This check can miss one, so look there yourself too."
    return replies.Existing(summary=summary, readable=True, effects=effects[:_MOST_SHOWN])


def _unread(cause: str) -> replies.Existing:
    summary = f"Nothing can be shown: {cause}. Look in the other system before you approve."
    return replies.Existing(summary=summary, readable=False, effects=[])


def _related(
    tool: Declaration, expected: Expected, effect: Effect
) -> replies.ExistingEffect | None:
    """A readback may list a whole ledger. Other records and fields are not for this page."""
    assert tool.readback
    names = tool.readback.confirms
    if lacking := [name for name in names if name not in effect.values]:
        raise Unusable(f"it does not report {', '.join(lacking)}")
    different = [name for name in expected.differences(effect) if name not in tool.readback.shows]
    if set(different) & set(tool.loader.function.names if tool.loader else names):
        return None
    return replies.ExistingEffect(
        id=effect.id,
        operation_id=effect.operation_id,
        status=effect.status,
        values={name: effect.values[name] for name in names},
        same=effect.status != "failed" and not set(different) & set(tool.effect or different),
    )


async def status(
    engine: Engine, identity: Identity, request: requests.Request
) -> replies.Reconciliation:
    if identity.caller.kind == "agent":
        raise Forbidden("An agent may not ask about a reconciliation.")
    return await engine.store.read(lambda tx: _status(tx, engine, identity.caller))


async def end(
    engine: Engine, identity: Identity, request: requests.Reconciled
) -> replies.Reconciliation:
    return await people.govern(engine, identity, partial(_end, engine, request.comment))


def _end(engine: Engine, comment: str, tx: Tx, actor: Principal) -> replies.Reconciliation:
    owners = {tool.owner for tool in engine.tools.values() if tool.is_write}
    answers_for_all = actor.is_admin or (owners and all(map(actor.acts_as, owners)))
    if not (actor.kind == "person" and actor.tenant == engine.home and answers_for_all):
        raise Forbidden(
            f"Only a person of {engine.home} who is an administrator, or who owns every tool"
            " that writes, may end a reconciliation."
        )
    if not (current := concerns.reconciliation(halts_sql.halts(tx))):
        raise Conflict("The gate is not being reconciled.", code="not_reconciling")
    restores_sql.end(tx, current, actor.name, comment)
    return _status(tx, engine, actor)


def _status(tx: Tx, engine: Engine, viewer: Principal) -> replies.Reconciliation:
    in_force = halts_sql.halts(tx)
    current = concerns.reconciliation(in_force)
    tenant = None if viewer.tenant == engine.home else viewer.tenant
    fields = {
        "active": current is not None,
        "reason": current and current.reason,
        "restored_at": current and current.thrown_at,
        "halts": [it.id for it in in_force if (it.kind, it.thrown_by) == ("halt", restores_sql.BY)],
        "waiting": restores_sql.count_unsent(tx, tenant),
    }
    return replies.Reconciliation.model_validate(fields)


def notices(tx: Tx) -> list[str]:
    """For the log of a gate that starts."""
    current = concerns.reconciliation(halts_sql.halts(tx))
    return [f"{current.reason} Every write needs review. See: sayso reconcile"] if current else []
