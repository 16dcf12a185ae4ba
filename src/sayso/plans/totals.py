"""Add up a plan's money, so that review and limits see the whole of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from sayso.kernel.model.limits import Usage
from sayso.kernel.model.operations import Operation
from sayso.node.runtime import Engine
from sayso.values import amounts
from sayso.values.money import TOTAL
from sayso.writes import history


def total_of(engine: Engine, op: Operation) -> Decimal | None:
    tool, content = engine.tools.get(op.tool), op.content
    return tool.arguments.total(content.arguments) if tool and content else None


def by_currency(engine: Engine, steps: Sequence[Operation]) -> dict[str, str]:
    priced = ((op.content.currency, total_of(engine, op)) for op in steps if op.content)
    return amounts.by_currency((code, total) for code, total in priced if code and total)


def measure(engine: Engine, steps: Sequence[Operation]) -> None:
    """Tell each of these steps what the others add to it."""
    _sum_by_tool(engine, steps)
    recount(engine, steps)


def recount(engine: Engine, steps: Sequence[Operation]) -> None:
    """What was left out no longer counts against a limit. The sums stay, as the review does."""
    history.foresee(engine, steps)
    counts: dict[tuple[str, str], int] = defaultdict(int)
    units: dict[tuple[str, str, str | None], int] = defaultdict(int)
    for op in reversed(steps):
        assert op.step
        content, total, later = op.as_counted, total_of(engine, op), {}
        for limit in engine.policy.tools[op.tool].limits:
            bucket = limit.name, limit.bucket(content)
            if counts[bucket]:
                later[limit.name] = Usage(counts[bucket], units[*bucket, content.currency])
            counts[bucket] += 1
            units[*bucket, content.currency] += amounts.units(total) if total else 0
        op.step = replace(op.step, later=later)


def _sum_by_tool(engine: Engine, steps: Sequence[Operation]) -> None:
    groups: dict[tuple[str, str | None], list[Operation]] = defaultdict(list)
    for op in steps:
        groups[op.tool, op.as_counted.currency].append(op)
    for (tool, _), group in groups.items():
        parts: dict[str, list[Decimal]] = defaultdict(list)
        for op in group if len(group) > 1 else ():
            given = op.as_counted.arguments
            plain = {name: given.get(name) for name in engine.tools[tool].arguments.money.plain}
            for name, amount in (plain | {TOTAL: total_of(engine, op)}).items():
                parts[name] += [] if amount is None else [amounts.parse(amount)]
        sums = {
            name: min(amounts.add(each), amounts.LARGEST) for name, each in parts.items() if each
        }
        for op in group:
            assert op.step
            op.step = replace(op.step, sums={name: f"{each:f}" for name, each in sums.items()})
