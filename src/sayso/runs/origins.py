"""Keep a run's memory, and trace a call's values through it."""

from collections.abc import Iterator
from typing import Any

from sayso.db.base import Tx
from sayso.identity import principals_sql
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.proposals import Content, Snapshot
from sayso.kernel.model.runs import Run
from sayso.node.runtime import Engine
from sayso.runs import runs_sql
from sayso.tools import fields
from sayso.tools.declaration import Declaration
from sayso.values import provenance
from sayso.values.provenance import Memory, Origin, Seen
from sayso.values.text import texts


def trace(tx: Tx, engine: Engine, op: Operation, snapshot: Snapshot | None) -> list[Origin]:
    """The transaction holds `op.root_id`."""
    assert op.content
    tool, run = engine.tools[op.tool], runs_sql.get(tx, op.run_id) if op.run_id else None
    memories = runs_sql.memories(tx, run.root_id) if run else []
    unread = _unread_tools(tx, engine, op, run, memories) if run else frozenset[str]()
    memories += _on_record(engine, tool, snapshot)
    # Words that came after the call may be "No, not that one", so they never vouch for it.
    messages = [each for each in run.messages if each.added_at <= op.created_at] if run else []
    seen = Seen((run and run.request) or "", memories, unread, messages)
    if run and tool.writes is None and tool.loader is None:
        # It could store these in any field. Noted before it runs, so that no read can overtake it.
        remember(tx, op, [Memory("written", t, op.tool, "", op.id) for t in _given(op.content)])
    # Outside a run, nothing vouches for a target or an amount, so the rest need not be traced.
    marks = tool.marks if run else tool.marks.as_declared
    return provenance.trace(marks, op.content.arguments, seen)


def _unread_tools(
    tx: Tx, engine: Engine, op: Operation, run: Run, memories: list[Memory]
) -> frozenset[str]:
    """Agents of one run share its memory, but not each other's permissions."""
    used = {memory.tool for memory in memories} & engine.tools.keys()
    caller = principals_sql.principal(tx, op.tenant, op.caller) if used else None
    return frozenset(
        name
        for name in used
        if not (caller and run.allows(name) and engine.policy.tools[name].might_permit(caller))
    )


def _given(content: Content) -> list[str]:
    return list(texts.leaves(list(content.arguments.values())))


def _on_record(engine: Engine, tool: Declaration, snapshot: Snapshot | None) -> Iterator[Memory]:
    if tool.loader and snapshot:
        values = fields.values_on(
            tool.loader.model, snapshot.fields, engine.policy.influence.reaches
        )
        yield from (Memory(kind, text, tool.loader.name, field) for kind, field, text in values)


def learnt(engine: Engine, content: Content, returned: Any) -> list[Memory]:
    """What the agent is about to see in a tool's result."""
    # A trusted field that only echoes an argument is the agent's own word.
    own = texts.Echoes(_given(content))
    found: dict[tuple[str, str], Memory] = {}
    try:
        for kind, field, text in fields.values_in(returned, engine.policy.influence.reaches):
            is_new = text and (kind, text) not in found
            if is_new and (kind == "sensitive" or own.first(text) is None):
                found[kind, text] = Memory(kind, text, content.tool, field, content.operation)
    except Exception:  # a value that only its own model can serialise; what follows it is unknown
        return [*found.values(), Memory("overflow", "sensitive", "", "", content.operation)]
    return list(found.values())


def remember(tx: Tx, op: Operation, memories: list[Memory]) -> None:
    """The transaction holds `op.root_id`."""
    if op.root_id and memories:
        runs_sql.remember(tx, op.root_id, memories)
