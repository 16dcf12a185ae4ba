"""What a record may have been before the call that was reported.

The agent does not wait for the gate, so the gate may read the record before the agent's write or
after it. That matters where a rule reads a field that the write changes, such as the amount left
to refund. The call is then put to the rules with each record that it can have found, and counts
only if they all give one answer.

The agent's next call may land before that reading too. The gate hears of it only afterwards, and
then takes back the answers that it may have spoilt.
"""

import itertools
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

from sayso.db.base import Tx
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.proposals import Snapshot
from sayso.node.runtime import Engine
from sayso.observing import observed_sql
from sayso.policy import schema
from sayso.queries.review import previews
from sayso.tools.declaration import Declaration
from sayso.values import spelling
from sayso.values.documents import Document
from sayso.writes import readback, tool_code
from sayso.writes.drafting import Draft

_MOST_RECORDS = 32


class Before(NamedTuple):
    records: list[Snapshot | None]  # None for a call without one. Empty if the gate cannot tell.
    fields: list[str]  # those that a rule reads, and the write may change
    hides_permission: bool = False  # the write itself can make the call look not permitted
    may_have_landed: bool = False  # its write, which an earlier call's reading may then show too


async def before(engine: Engine, new: Draft) -> Before:
    tool, read, rules = new.tool, new.reading, engine.policy.tools[new.tool.name]
    if not (tool.is_write and tool.loader):
        return Before([read.snapshot], [])
    changed = _changed_by(engine, tool)
    fields = [name for name in changed if rules.asks_about(name)]
    hides = _is_undeclared(tool) or any(rules.asks_about(name, to_permit=True) for name in fields)
    records: list[Snapshot | None] = [read.snapshot]
    if read.nothing_to_remove:  # the agent is taken to have removed it
        records = [] if fields or tool.arguments.has_money else [Snapshot(None, {}, ())]
    elif fields and read.snapshot and not (read.undone or _removes(tool)):
        records = [*await _candidates(engine, new, read.snapshot, fields)]
    is_as_it_was = read.undone or ((fields or _removes(tool)) and records == [read.snapshot])
    return Before(records, fields, hides, not (is_as_it_was and read.snapshot))


def take_back_overtaken(tx: Tx, engine: Engine, op: Operation, began_at: float) -> None:
    tool = engine.tools[op.tool]
    changed = [] if _removes(tool) else _changed_by(engine, tool)
    readers = [name for name, it in engine.policy.tools.items() if any(map(it.asks_about, changed))]
    message = f"A later call of {op.tool} may have changed its record before the gate read it."
    may_remove = _removes(tool) or _is_undeclared(tool)
    observed_sql.take_back(tx, op, began_at, readers, may_remove, message)


def _is_undeclared(tool: Declaration) -> bool:
    """Without a readback or `writes`, nothing says that it does not remove its record."""
    return tool.readback is None and tool.writes is None


def _removes(tool: Declaration) -> bool:
    return bool(tool.readback and tool.readback.shape == "removes")


def _changed_by(engine: Engine, tool: Declaration) -> list[str]:
    assert tool.loader
    influence, model = engine.policy.influence, tool.loader.model
    written = set(influence.writes(tool))
    return [
        name
        for name in (*model.model_fields, *model.model_computed_fields)
        if name not in ("tenant", "version")
        if _removes(tool) or written.intersection(influence.fields_at(tool.loader.name, [name]))
    ]


async def _candidates(
    engine: Engine, new: Draft, now: Snapshot, fields: list[str]
) -> list[Snapshot]:
    is_made = await _is_made(engine, new)
    if is_made is False:
        return [now]
    content = new.operation.as_counted
    if is_made:  # perhaps only since the record was read
        again = (await readback.before(engine, new.tool, content, 0.0)).snapshot
        now, is_made = again or now, again is not None
    after = await previews.expected(engine, new.operation, now) or {}
    total, numbers = new.tool.arguments.total(content.arguments), _numbers(new.tool, now)
    if not is_made and await _is_untouched(engine, new, now, after, fields):
        return [now]
    choices = [
        _earlier_number(numbers[name], after.get(name), total)
        if name in numbers
        else _earlier_value(now.fields.get(name))
        for name in fields
    ]
    earlier = [
        replace(now, fields=now.fields | dict(zip(fields, values, strict=True)))
        for values in itertools.islice(itertools.product(*choices), _MOST_RECORDS + 1)
    ]
    if not 0 < len(earlier) <= _MOST_RECORDS:
        return []
    return earlier if is_made else [now, *earlier]


async def _is_made(engine: Engine, new: Draft) -> bool | None:
    """Whether the source lists the item that this call adds. None if its list does not tell."""
    tool, content = new.tool, new.operation.as_counted
    listing = tool.readback
    if listing is None or not (listing.shape == "adds" or tool.moves_money(content)):
        return None
    wanted = readback.expected(tool, content)
    if listing.is_state or not wanted.values:
        return None
    with suppress(*tool_code.FAULTS):
        reader = engine.policy.tools[tool.name].verifier or content.caller
        shown = await readback.effects(engine, tool, content, reader)
        if any(each.status == "applied" and not wanted.differences(each) for each in shown):
            return True
        # A search by operation id never finds the agent's own write, and a list that lags may not.
        is_whole = listing.reads_before and not (listing.lag_seconds or listing.by_id)
        if is_whole and all(wanted.differences(each) for each in shown):
            return False
    return None


async def _is_untouched(
    engine: Engine, new: Draft, now: Snapshot, after: Document, fields: list[str]
) -> bool:
    """Whether the tool's preview shows that the write cannot be in this record yet."""
    numbers = _numbers(new.tool, now)
    # No order has had less than nothing refunded. But a rule may be about an overdraft.
    for name in (after.keys() & numbers.keys()).difference(fields):
        if 0 <= 2 * numbers[name] < (spelling.as_number(after[name]) or 0):
            return True
    if not (others := after.keys() - numbers.keys()):
        return False
    # A value that the write sets is not there yet. One that it appends to would change again.
    twice = await previews.expected(engine, new.operation, replace(now, fields=now.fields | after))
    return twice is not None and bool(others - twice.keys())


def _numbers(tool: Declaration, record: Snapshot) -> dict[str, Decimal | int]:
    shapes, found = schema.resource_shape(tool)["attributes"], dict[str, Decimal | int]()
    for name, value in record.fields.items():
        if type(value) is int:
            found[name] = value
        elif value is not None and shapes.get(name, {}).get("name") == "decimal":
            found[name] = Decimal(value)
    return found


def _earlier_value(now: object) -> list[Any]:
    """A flag has two. Text or a list can have been anything, which is too many to try."""
    return [True, False] if isinstance(now, bool) else []


def _earlier_number(now: Decimal | int, after: Any, total: Decimal | None) -> list[Any]:
    """One step back. `after` is the preview's value. Without it, money moves either way."""
    if isinstance(now, int):
        return [2 * now - after] if type(after) is int else []
    if (left := spelling.as_number(after)) is None:
        # A field that equals the call's amount may have been set to it, from anything.
        return [f"{now + total:f}", f"{now - total:f}"] if total and now != total else []
    # A preview that stops at zero understates the step.
    step = left - now
    return [f"{now - max(abs(step), total or Decimal()).copy_sign(step):f}"]
