"""Whether an applied write may still answer for the same call.

Freeze a card, unfreeze it, freeze it: the third call looks like a retry of the first, and "done"
would be a falsehood. So an earlier answer is given again only while nothing speaks against it.
"""

from dataclasses import replace
from functools import partial

from sayso.db.base import Tx
from sayso.kernel.checks import Neighbour
from sayso.kernel.lifecycle import State
from sayso.kernel.operations import Operation, Reading, Send
from sayso.node.runtime import Engine
from sayso.tools.declaration import Declaration
from sayso.writes import operations_sql, readback

_UNSEEN = "the gate cannot see whether it still holds"


def needs_a_look(tool: Declaration, earlier: Operation) -> bool:
    """Of writes that wait for people, the people choose the order."""
    is_under_way = earlier.standing == "open" and earlier.state not in (State.PENDING, State.HELD)
    return earlier.standing == "applied" or (is_under_way and not _is_lasting(tool))


async def doubt(engine: Engine, earlier: Operation, reading: Reading) -> str | None:
    """Why it may have been undone. `reading` was taken for the call that looks like its retry."""
    tool = engine.tools[earlier.tool]
    is_lasting, others = _is_lasting(tool), _could_undo(engine, tool)
    neighbours = [name for name in others if engine.tools[name].toolset == tool.toolset]
    # A record that is seen as the call wants it may be behind, so later writes count even then.
    is_seen = reading.is_so_already and earlier.standing == "applied"

    def look(tx: Tx) -> tuple[bool, list[Send]]:
        later = operations_sql.was_followed(tx, earlier, others, neighbours)
        unseen = is_seen and unseen_writes(tx, engine, earlier, reading)
        return bool(later or unseen), operations_sql.get(tx, earlier.id).sends

    was_followed, sends = await engine.store.read(look)
    if was_followed and not is_lasting:
        return "a later write may undo it, or have done so"
    if is_seen or earlier.standing != "applied":
        return None
    if reading.failure and not is_lasting:
        return _UNSEEN
    if tool.is_set:
        return None
    if not is_lasting and _went_back(earlier, reading):
        return "the record has changed since, and is as it was before"
    is_found_by_hand = earlier.state is State.RESOLVED and not is_lasting
    if (earlier.state is State.SUCCEEDED or is_found_by_hand) and earlier.content and tool.readback:
        finding = await readback.find(engine, tool, earlier.content, sends, earlier.evidence)
        has_moved_on = not all(effect.is_current for effect in finding.effects)
        if finding.verdict == "unreadable" and not has_moved_on:
            return None if is_lasting else _UNSEEN
        if finding.verdict == "absent" and tool.irreversible and is_lasting and not was_followed:
            # Lists forget. Only another tool of the toolset, such as one that voids, is a cause.
            rest = [name for name in neighbours if name != tool.name]
            if not await engine.store.read(partial(_any_since, earlier, rest)):
                return None
        if has_moved_on or finding.verdict != "present":
            return "the source no longer shows it"
    elif tool.is_repeatable:
        return _UNSEEN
    return None


def _any_since(earlier: Operation, tools: list[str], tx: Tx) -> bool:
    """Whatever record they name."""
    nameless = replace(earlier, intent=None)
    return bool(tools) and operations_sql.was_followed(tx, nameless, tools, tools)


def unseen_writes(tx: Tx, engine: Engine, op: Operation, reading: Reading) -> list[Neighbour]:
    """A source that lags can show "so already" when one of these has just changed the record."""
    if not reading.is_so_already:
        return []
    tool = engine.tools[op.tool]
    others = (engine.tools[name] for name in _could_undo(engine, tool))
    names = [each.name for each in others if each.toolset == tool.toolset and not _is_lasting(each)]
    return operations_sql.under_way(tx, op, names, reading.started_at)


def _is_lasting(tool: Declaration) -> bool:
    shape = tool.readback and tool.readback.shape
    return shape == "adds" or (tool.irreversible and not (tool.is_set or shape))


def _could_undo(engine: Engine, tool: Declaration) -> list[str]:
    """Every tool that writes, but those that are declared to write somewhere else."""

    def overlaps(other: Declaration) -> bool:
        if other is tool or not (tool.writes and other.writes):
            return True
        pairs = [(f"{mine}.", f"{theirs}.") for mine in tool.writes for theirs in other.writes]
        return any(mine.startswith(theirs) or theirs.startswith(mine) for mine, theirs in pairs)

    writers = (each for each in engine.tools.values() if each.is_write and not each.is_fetch)
    return [each.name for each in writers if overlaps(each)]


def _went_back(earlier: Operation, reading: Reading) -> bool:
    """Its write accounts for one step of a counter. A further one was somebody else's."""
    before, now = earlier.proposal.snapshot, reading.snapshot
    if not (before and now and isinstance(before.version, int) and isinstance(now.version, int)):
        return False
    return now.version > before.version + 1 and now.fields == before.fields
