"""Look up what has happened since a write that a call seems to be a retry of."""

from dataclasses import replace
from functools import partial

from sayso.db.base import Tx
from sayso.kernel import replays
from sayso.kernel.model.operations import Neighbour, Operation, Reading
from sayso.node.runtime import Engine
from sayso.tools.declaration import Declaration
from sayso.writes import readback
from sayso.writes.sql import operations_sql


async def doubt(engine: Engine, earlier: Operation, reading: Reading) -> str | None:
    """Why it may have been undone. `reading` was taken for the call that looks like its retry."""
    tool, traits = engine.tools[earlier.tool], engine.traits[earlier.tool]
    was_followed = await engine.store.read(partial(_was_followed, engine, earlier, reading))
    cause = replays.doubt(traits, earlier, reading, was_followed)
    if cause or not replays.needs_readback(traits, earlier, reading):
        return cause
    assert earlier.content
    shown = await readback.find(engine, tool, earlier.content, earlier.sends, earlier.evidence)
    could_be_voided = shown.verdict == "absent" and (
        was_followed or await engine.store.read(partial(_has_sibling_written, engine, earlier))
    )
    return replays.doubt_from_source(traits, shown, could_be_voided)


def _was_followed(engine: Engine, earlier: Operation, reading: Reading, tx: Tx) -> bool:
    tool = engine.tools[earlier.tool]
    if operations_sql.was_followed(tx, earlier, could_undo(engine, tool), _siblings(engine, tool)):
        return True
    return earlier.standing == "applied" and bool(unseen_writes(tx, engine, earlier, reading))


def _has_sibling_written(engine: Engine, earlier: Operation, tx: Tx) -> bool:
    """Another tool of its toolset, such as one that voids payments, whatever record it named."""
    others = [it for it in _siblings(engine, engine.tools[earlier.tool]) if it != earlier.tool]
    nameless = replace(earlier, intent=None)
    return bool(others) and operations_sql.was_followed(tx, nameless, others, others)


def unseen_writes(tx: Tx, engine: Engine, op: Operation, reading: Reading) -> list[Neighbour]:
    """A source that lags can show "so already" when one of these has just changed the record."""
    if not reading.is_so_already:
        return []
    siblings = _siblings(engine, engine.tools[op.tool])
    names = [name for name in siblings if not engine.traits[name].is_lasting]
    return operations_sql.under_way(tx, op, names, reading.started_at)


def _siblings(engine: Engine, tool: Declaration) -> list[str]:
    return [it for it in could_undo(engine, tool) if engine.tools[it].toolset == tool.toolset]


def could_undo(engine: Engine, tool: Declaration) -> list[str]:
    """Every tool that writes, but those that are declared to write somewhere else."""
    writers = (each for each in engine.tools.values() if each.is_write and not each.is_fetch)
    return [each.name for each in writers if _overlap(tool, each)]


def _overlap(one: Declaration, other: Declaration) -> bool:
    if one is other or not (one.writes and other.writes):
        return True
    pairs = [(f"{mine}.", f"{theirs}.") for mine in one.writes for theirs in other.writes]
    return any(mine.startswith(theirs) or theirs.startswith(mine) for mine, theirs in pairs)
