"""Carry an approval past the plan's own change to a record that several steps share.

Only steps with the same target are compared, and a target is known by its name. So a Python
function `order` and a connector's `records.order` are one target, even if their fields differ.
`kernel/planning/own_changes.py` decides whose change it was.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

from sayso.db.base import Tx
from sayso.kernel.model.operations import Concern, Operation, Reading
from sayso.kernel.model.proposals import Snapshot
from sayso.kernel.planning import own_changes
from sayso.kernel.planning.own_changes import Author, Change, Footprint, Write
from sayso.node.runtime import Engine
from sayso.plans import plans_sql
from sayso.queries.review import previews
from sayso.tools import undos
from sayso.values.text import texts


async def change_before(engine: Engine, op: Operation, now: Snapshot | None) -> Change | None:
    """None if no earlier step has written to its record."""
    if not (op.step and op.target and now):
        return None
    steps = await engine.store.read_briefly(partial(_back_to_one_read_alike, engine, op))
    if not steps:
        return await _change_by_its_run(engine, op, now) if op.step.was_gathered else None
    first, last = steps[0], steps[-1]
    writes = await _writes(engine, steps)
    is_alike = reading_of(engine, first) == reading_of(engine, op)
    before = first.record_at_claim if is_alike else op.proposal.snapshot
    if not (writes and before):
        return Change(last, before or last.record_at_claim or now, "unclear")

    left = writes[0].left if is_alike else None
    author: Author = "plan"
    if is_alike and (len(writes) == 1 or (left and not now.changes_since(left))):
        author = own_changes.author(before, left, now, writes[0].footprint)
        return Change(last, before, author, left)
    if left:
        author = own_changes.author(before, left, left, writes.pop(0).footprint)
    if author == "plan":
        author = own_changes.author_of_several(left or before, now, writes)
    return Change(last, before, author, left)


def reading_of(engine: Engine, op: Operation) -> tuple[str | None, type | None]:
    """Two snapshots can be compared only if this is the same for both."""
    tool = engine.tools.get(op.tool)
    return op.target, tool.loader.model if tool and tool.loader else None


def _back_to_one_read_alike(engine: Engine, op: Operation, tx: Tx) -> list[Operation]:
    """The steps that have written to its record, from the last one that read it as it does."""
    steps: list[Operation] = []
    while earlier := plans_sql.last_on_the_record(tx, steps[-1] if steps else op):
        steps.append(earlier)
        if reading_of(engine, earlier) == reading_of(engine, op):
            break
    return steps[::-1]


async def _change_by_its_run(engine: Engine, op: Operation, now: Snapshot) -> Change | None:
    """An agent that knows nothing of plans goes on while a write waits, and may add a note."""
    before = op.proposal.snapshot
    if not (op.run_id and before and now.changes_since(before)):
        return None
    made = await engine.store.read_briefly(partial(plans_sql.made_in_its_run, op=op))
    if not (writes := await _writes(engine, made)):
        return None
    if reading_of(engine, made[0]) != reading_of(engine, op):
        writes[0] = writes[0]._replace(before=before, left=None)  # it cannot be compared
    return Change(made[-1], before, own_changes.author_in_a_run(before, now, writes))


async def _writes(engine: Engine, made: Sequence[Operation]) -> list[Write]:
    """Empty unless the gate knows the tool and the record of each."""
    writes = []
    for op in made:
        if not (op.tool in engine.tools and (before := op.record_at_claim)):
            return []
        left = op.step.left if op.step else None
        writes.append(Write(before, left, await _footprint(engine, op, before)))
    return writes


async def overwritten(engine: Engine, undo: Operation, reading: Reading) -> Concern | None:
    """For an undo, each time that it comes to the dispatch checks."""
    if not (undo.undoes and reading.snapshot):
        return None
    original = await engine.find(undo.undoes)
    tool, before = engine.tools.get(original.tool), original.record_at_claim
    if not (tool and before and undo.target == original.target):
        return None
    footprint, put_back = await _footprint(engine, original, before), undos.fields_put_back(tool)
    return own_changes.overwritten(
        original, put_back, reading.snapshot, footprint, reading.started_at
    )


async def _footprint(engine: Engine, op: Operation, before: Snapshot) -> Footprint:
    tool, arguments = engine.tools[op.tool], op.content.arguments if op.content else {}
    shown = dict(tool.readback.shows) if tool.readback else {}
    predicted = {name: value for name, value in shown.items() if name in before.fields}
    predicted |= await previews.expected(engine, op, before) or {}
    record, fields = tool.loader.name if tool.loader else "", None
    if tool.writes is not None and record not in tool.writes:
        fields = {each.split(".")[1] for each in tool.writes if each.startswith(f"{record}.")}
    values = list(texts.leaves(list(arguments.values())))
    total = tool.arguments.total(arguments)
    return Footprint(fields, predicted, values, total, tool.enforces_version)


def mark_shared(steps: Sequence[Operation], *, every: bool = False) -> None:
    """Have each step read its record straight after its write, if a later call will need that."""
    later: set[str | None] = set()
    for op in reversed(steps):
        assert op.step
        if op.target and (every or op.target in later):
            op.step = replace(op.step, is_followed=True)
        later.add(op.target)


async def foresee(engine: Engine, steps: list[Operation]) -> None:
    """Give each step its record as the steps before it are expected to leave it.

    Then two refunds that together come to more than was paid are refused before the first is made.
    """
    expected: dict[Hashable, Snapshot] = {}
    for op in steps:
        assert op.step
        if op.proposal.snapshot is None:
            continue
        op.step = replace(op.step, basis=expected.get(reading_of(engine, op)))
        if op.step.is_followed and (record := op.record):
            changes = await previews.expected(engine, op, record) or {}
            expected[reading_of(engine, op)] = replace(record, fields=record.fields | changes)
