"""Stored values as the API shows them."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypeVar

from sayso.controls import builds_sql, drills_sql
from sayso.db.base import Tx
from sayso.kernel.checks import concerns
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.node.runtime import Engine
from sayso.tools.declaration import Declaration
from sayso.values.text import sentences
from sayso.wire import replies
from sayso.writes import facts

R = TypeVar("R", bound=replies.Reply)

_HEADLINES = {
    State.PENDING: "Not done yet: it waits for a person.",
    State.HELD: "Not done yet: it is on hold.",
    State.READY: "Not done yet: it is about to be sent.",
    State.RUNNING: "It is being sent.",
    State.SUCCEEDED: "Done, and confirmed in the other system.",
    State.REFUSED: "Not done.",
    State.FAILED: "Not done.",
    State.UNKNOWN: "The outcome is not known.",
    State.MISMATCH: "Not confirmed.",
    State.UNVERIFIED: "Sent, and not confirmed.",
    State.RESOLVED: "Settled by a person, not verified by the gate.",
}

# For a source that stores no operation id.
_EVIDENCE = {
    "new_item": "It shows one new item with these values, and does not show who made it.",
    "state": "It shows the record as was asked, and does not show who changed it.",
    "unchanged": "Nothing had to change: it was so already.",
}


def operation(op: Operation, *, replayed: bool = False) -> replies.Operation:
    content = op.content
    return replies.Operation(
        id=op.id,
        tool=op.tool,
        # Bytes that fail their digest are not shown as if they were the proposal.
        arguments=content.arguments if content else {},
        digest=op.digest,
        state=op.state,
        reason=op.reason and replace(op.reason, for_staff=None),
        result=op.result,
        evidence=op.evidence,
        summary=_summary(op, replayed),
        replayed=replayed,
        tenant=op.tenant,
        initiator=op.initiator,
        caller=op.caller,
        run=op.run_id,
        target=op.target,
        currency=content.currency if content else None,
        repeat_of=op.repeat_of,
        supersedes=op.supersedes,
        superseded_by=op.superseded_by,
        plan=op.step.plan if op.step else None,
        position=op.step.position if op.step else None,
        undoes=op.undoes,
        undone_by=op.undo_id if op.undone_at else None,
        created_at=datetime.fromtimestamp(op.created_at, UTC),
        changed_at=datetime.fromtimestamp(op.changed_at, UTC),
        expires_at=datetime.fromtimestamp(op.expires_at, UTC) if op.expires_at else None,
        paused_by=op.paused_by if op.expires_at else None,
        erased_at=datetime.fromtimestamp(op.erased_at, UTC) if op.erased_at else None,
    )


def _summary(op: Operation, replayed: bool) -> str:
    parts = ["Done." if op.state is State.SUCCEEDED and not op.is_write else _HEADLINES[op.state]]
    was_restored = op.reason and concerns.RESTORED in op.reason.message
    if op.state is State.REFUSED and (was_restored or concerns.says_to_look_first(op.reason)):
        parts = ["Stopped."]
    elif op.is_change and op.state is State.SUCCEEDED:
        is_alone = op.sends[0].authority.get("alone")
        parts = ["Done at once: there was nobody else to ask." if is_alone else "Done."]
    elif op.awaits_window:
        parts = ["Not done yet: it is scheduled."]
    elif op.undone_at:
        parts = [f"It was made, and then undone by request {op.undo_id}."]
    elif op.is_settling:
        parts = ["The other system has taken it, and has not finished."]
    elif op.state is State.SUCCEEDED:
        parts += {_EVIDENCE[each["basis"]] for each in op.evidence or () if "basis" in each}
    if replayed:
        parts.insert(0, f"This call is the same as request {op.id}; nothing new was done.")
    if why := op.reason:
        retry = "Retrying can help." if why.retry else "Retrying will not help."
        stop = "" if why.message.endswith((".", "!", "?")) else "."
        parts += [why.message + stop, f"Next: {why.next_step}", retry]
    elif replayed and op.state is State.SUCCEEDED:
        parts.append(f'To make the same change again, call with repeat_of="{op.id}".')
    if op.erased_at:
        parts.append("Its details and result were erased when their retention ended.")
    return " ".join(parts)


def sentence(engine: Engine, op: Operation) -> list[replies.Phrase]:
    it, content = engine.tools.get(op.tool), op.content
    given = content.arguments if content else {}
    declared = [name for name in (it.arguments.names if it else ()) if name in given]
    # Another build's sentence may not describe what this one did.
    says = it.says if it and content and content.build == it.build else None
    if kind := engine.changes.get(op.tool):
        says = kind.says
    amounts = it.arguments.amounts if it else ()
    phrases = [
        replies.Phrase(words=words, argument=name, is_amount=name in amounts)
        for words, name in sentences.of(op.tool, says, dict.fromkeys(declared) | given)
    ]
    # The tool's own sentence may quote a `total` that its lines do not add up to.
    if it and content and content.currency and it.arguments.money.is_itemised:
        total = it.arguments.total(given)
        phrases += (
            [replies.Phrase(words=sentences.in_all(total, content.currency))] if total else []
        )
    return phrases


def origins(op: Operation) -> list[replies.Origin]:
    """They are for staff alone."""
    return [shown(replies.Origin, each) for each in op.origins]


def tool(tx: Tx, engine: Engine, it: Declaration) -> replies.Tool:
    acceptance = builds_sql.acceptance(tx, it.name, it.build, engine.release)
    return replies.Tool(
        name=it.name,
        description=it.description,
        kind="write" if it.is_write else "read",
        arguments=it.arguments.schema,
        owner=it.owner,
        manual=it.manual,
        guarantee=it.guarantee if it.is_write else None,
        target=it.loader.name if it.loader else None,
        enforces_version=it.enforces_version,
        undo=it.undo,
        build=it.build,
        release=engine.release,
        accepted=facts.is_accepted(tx, engine, it.name, it.build),
        accepted_by=acceptance[0] if acceptance else None,
        drill=drills_sql.standing(tx, it.name, it.build, engine.release),
    )


def shown(reply: type[R], stored: object, **others: Any) -> R:
    """Copy the fields that the reply has, and no others. Pydantic turns seconds into times."""
    fields = {name: getattr(stored, name) for name in reply.model_fields if name not in others}
    return reply(**fields, **others)
