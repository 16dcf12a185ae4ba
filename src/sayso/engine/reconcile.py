"""After a restore: read back open work, show what the source has, and end the reconciliation."""

from sayso.core import restoring
from sayso.core.documents import Document
from sayso.core.errors import Conflict, Forbidden
from sayso.core.evidence import Effect, Expected, Finding
from sayso.core.lifecycle import UNSENT, State
from sayso.core.operations import Operation, Send
from sayso.core.principals import Identity, Principal
from sayso.core.reasons import reason
from sayso.engine import cases, dispatch, people, readback, sight, sources, verify
from sayso.engine.evaluate import SOURCE_RETRY_SECONDS
from sayso.engine.moves import backoff, move
from sayso.engine.runtime import Engine
from sayso.policy.questions import Facts
from sayso.store import audit, authority, operations, restores, schedule, trail
from sayso.store.base import Tx
from sayso.tools.readbacks import Unusable
from sayso.tools.tool import Declaration
from sayso.wire import replies, requests

_MOST_SHOWN = 20
_LOOKING_SECONDS = 86_400  # for a write that has ended. Until then retention keeps it.
_LONGEST_PAUSE_SECONDS = 300


async def advance(engine: Engine, op: Operation, now: float) -> dispatch.Sending:
    """As `dispatch.advance`, but what was unsent in a backup is first looked for in the source."""
    reader, finding = await _look(engine, op)
    if finding.verdict == "absent":
        return await dispatch.advance(engine, op, now)
    if finding.verdict != "unreadable":
        locks = cases.locks(engine, op)
        await engine.change(op, lambda tx, op: _count_as_sent(tx, engine, op, reader), locks)
        return None
    # People can go on deciding, and held work runs out as usual. Neither of these sends it.
    if op.state is (State.HELD if op.has_expired(now) else State.PENDING):
        await dispatch.advance(engine, op, now)
    await engine.change(op, lambda tx, op: _look_again_soon(tx, engine, op, finding.detail))
    return None


def keep_looking(tx: Tx, engine: Engine, op: Operation) -> None:
    """After a person's act has rescheduled it, which may have dropped a look that was owed."""
    if op.state in (State.PENDING, State.HELD) and restoring.is_doubted(op):
        schedule.set_due(tx, op.id, tx.now)
        engine.announce_work(tx)


async def look_after_stop(engine: Engine, op: Operation) -> None:
    """A stop does not wait for the source. What the source has is still recorded and counted."""
    reader, finding = await _look(engine, op)

    def record(tx: Tx, op: Operation) -> None:
        if op.due_at is None:
            return  # another node has looked
        age, op.due_at = tx.now - op.changed_at, None
        # A tool that is missing, or a reader who is disabled, may be back.
        cannot_look = not reader and restores.was_in_a_backup(tx, op)
        if (cannot_look or finding.verdict == "unreadable") and age < _LOOKING_SECONDS:
            op.due_at = tx.now + backoff(age, _LONGEST_PAUSE_SECONDS)
            engine.announce_work(tx)
        if finding.verdict not in ("absent", "unreadable"):
            verify.observe(tx, op, finding, reader)
        if finding.verdict not in ("absent", "unreadable", "reversed"):
            _note_as_found(tx, engine, op, reader)
            op.reason = op.reason and restoring.as_found(op.reason)
        operations.update(tx, op)

    await engine.change(op, record, cases.locks(engine, op) if reader else ())


async def _look(engine: Engine, op: Operation) -> tuple[str, Finding]:
    """The reader, and what it found. Absent, if there is no cause or no way to look."""
    tool, content, reader = engine.tools.get(op.tool), op.content, None
    if restoring.is_doubted(op):
        reader = await engine.store.read(
            lambda tx: _reader(tx, engine, op) if restores.was_in_a_backup(tx, op) else None
        )
    if not (tool and content and reader):
        return "", Finding("absent", "")
    return reader, await readback.find_as(engine, tool, content, reader, None)


def _reader(tx: Tx, engine: Engine, op: Operation) -> str | None:
    tool, caller = engine.tools.get(op.tool), authority.principal(tx, op.tenant, op.caller)
    if not (tool and tool.readback and op.content and caller):
        return None
    facts = Facts(op.content, op.proposal.snapshot, op.origins)
    return cases._reader(tx, engine, tool, facts, caller)


def _count_as_sent(tx: Tx, engine: Engine, op: Operation, reader: str) -> None:
    """Stand in for the forgotten claim. The usual reading of the source then settles it."""
    if op.state not in UNSENT:
        return
    assert op.concern
    nobody: Document = {"approvers": [], "rules": [], "grant": None, "forgotten": True}
    op.state, op.claimed_at = State.RUNNING, op.concern.raised_at
    _note_as_found(tx, engine, op, reader)
    message = "The source shows that it was sent after the backup which the gate was restored from."
    why = reason("outcome_unknown", message, engine.owner_of(op))
    move(tx, engine, op, State.UNKNOWN, why, due_in=0)
    trail.add_send(tx, op.id, Send(1, op.digest, nobody | {"reader": reader}, op.claimed_at))
    trail.end_redemptions(tx, op.id)


def _note_as_found(tx: Tx, engine: Engine, op: Operation, reader: str) -> None:
    assert op.content
    audit.record(tx, op.tenant, reader, "found_sent", op.id, digest=op.digest)
    spent = cases.units(engine.tools[op.tool], op.content) or 0
    trail.reserve(tx, engine.policy.tools[op.tool].limits, cases.counted(op), spent)


def _look_again_soon(tx: Tx, engine: Engine, op: Operation, cause: str) -> None:
    if op.state is State.PENDING and not op.has_expired(tx.now):
        schedule.set_due(tx, op.id, tx.now + SOURCE_RETRY_SECONDS)
    elif op.state in UNSENT:
        message = f"It may have been sent after the backup, and the readback failed ({cause})."
        why = reason("source_unavailable", message, engine.owner_of(op))
        move(tx, engine, op, State.HELD, why, due_in=SOURCE_RETRY_SECONDS)


async def with_existing(
    engine: Engine, viewer: Principal, op: Operation, seen: replies.Review
) -> replies.Review:
    """Beside a write that the gate may have forgotten making, what the source shows now."""
    if not (op.state in UNSENT and restoring.is_doubted(op) and sight.oversees(engine, viewer, op)):
        return seen
    return seen.model_copy(update={"existing": await _existing(engine, op)})


async def _existing(engine: Engine, op: Operation) -> replies.Existing:
    tool, content = engine.tools.get(op.tool), op.content
    reader = await engine.store.read(lambda tx: _reader(tx, engine, op))
    if not (tool and tool.readback and content and reader):
        return _unread("the tool has no readback that the gate may use")
    try:
        found = await readback.effects(engine, tool, content, reader, of_all=True)
        expected = readback.expected(tool, content)
        effects = [it for each in found if (it := _related(tool, expected, each))]
    except sources.FAULTS as error:
        return _unread(f"the readback failed ({sources.describe(error)})")
    effects.sort(key=lambda each: not each.same)
    same, others = sum(each.same for each in effects), "The readback shows no such change"
    if same:
        summary = f"The source already shows this same change{f' {same} times' * (same > 1)}."
    elif effects:
        summary = f"{others}, but {len(effects)} with other values."
    else:
        summary = f"{others}. One that looks up by operation id cannot, so check the source too."
    return replies.Existing(summary=summary, readable=True, effects=effects[:_MOST_SHOWN])


def _unread(cause: str) -> replies.Existing:
    summary = f"Nothing can be shown: {cause}. Look in the source system before you approve."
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
    def body(tx: Tx, actor: Principal) -> replies.Reconciliation:
        owners = {tool.owner for tool in engine.tools.values() if tool.is_write}
        answers_for_all = actor.is_admin or (owners and all(map(actor.acts_as, owners)))
        if not (actor.kind == "person" and actor.tenant == engine.home and answers_for_all):
            raise Forbidden(
                f"Only a person of {engine.home} who is an administrator, or who owns every tool"
                " that writes, may end a reconciliation."
            )
        if not (current := restoring.reconciliation(authority.halts(tx))):
            raise Conflict("The gate is not being reconciled.", code="not_reconciling")
        restores.end(tx, current, actor.name, request.comment)
        return _status(tx, engine, actor)

    return await people.govern(engine, identity, body)


def _status(tx: Tx, engine: Engine, viewer: Principal) -> replies.Reconciliation:
    in_force = authority.halts(tx)
    current = restoring.reconciliation(in_force)
    return replies.Reconciliation.model_validate(
        {
            "active": current is not None,
            "reason": current and current.reason,
            "restored_at": current and current.thrown_at,
            "halts": [it.id for it in in_force if (it.kind, it.thrown_by) == ("halt", restores.BY)],
            "waiting": restores.count_unsent(
                tx, None if viewer.tenant == engine.home else viewer.tenant
            ),
        }
    )


def notices(tx: Tx) -> list[str]:
    """For the log of a gate that starts."""
    current = restoring.reconciliation(authority.halts(tx))
    return [f"{current.reason} Every write needs review. See: sayso reconcile"] if current else []
