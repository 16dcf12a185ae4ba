"""Keep a run's memory, and trace a call's values through it."""

from collections.abc import Iterator
from typing import Any

from sayso.core import provenance, texts
from sayso.core.operations import Operation
from sayso.core.proposals import Content, Snapshot
from sayso.core.provenance import Memory, Origin, Seen
from sayso.engine.runtime import Engine
from sayso.store import runs
from sayso.store.base import Tx
from sayso.tools import fields
from sayso.tools.tool import Declaration


def trace(tx: Tx, engine: Engine, op: Operation, snapshot: Snapshot | None) -> list[Origin]:
    assert op.content
    tool, run = engine.tools[op.tool], runs.get(tx, op.run_id) if op.run_id else None
    memories = runs.memories(tx, run.root_id) if run else []
    memories += _on_record(engine, tool, snapshot)
    seen = Seen((run and run.request) or "", memories)
    return provenance.trace(tool.marks, op.content.arguments, seen)


def _on_record(engine: Engine, tool: Declaration, snapshot: Snapshot | None) -> Iterator[Memory]:
    if not (tool.loader and snapshot):
        return
    model, record = tool.loader.model, tool.loader.name
    for name, value in snapshot.fields.items():
        is_trusted = name in snapshot.trusted and not engine.policy.influence.reaches(model, name)
        for text in texts.leaves(value):
            yield Memory("trusted" if is_trusted else "untrusted", text, record, name)
            if name in tool.loader.sensitive:
                yield Memory("sensitive", text, record, name)


def learnt(engine: Engine, content: Content, returned: Any) -> list[Memory]:
    """What the agent is about to see in a tool's result."""
    # A trusted field that only echoes an argument is the agent's own word.
    own = {text.lower() for text in texts.leaves(list(content.arguments.values()))}
    found: dict[tuple[str, str], Memory] = {}
    try:
        for kind, field, text in fields.values_in(returned, engine.policy.influence.reaches):
            if text and (kind == "sensitive" or text.lower() not in own):
                memory = Memory(kind, text, content.tool, field, content.operation)
                found.setdefault((kind, text), memory)
    except Exception:  # a value that only its own model can serialise; what follows it is unknown
        return [*found.values(), Memory("overflow", "sensitive", "", "", content.operation)]
    return list(found.values())


def remember(tx: Tx, op: Operation, memories: list[Memory]) -> None:
    """The transaction holds `op.root_id`."""
    if op.root_id and memories:
        runs.remember(tx, op.root_id, memories)
