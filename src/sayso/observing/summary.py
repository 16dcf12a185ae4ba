"""The observed calls of a period, and how the number of reviews would follow a threshold."""

from collections import defaultdict
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from itertools import islice

from sayso.db import sums
from sayso.db.base import Tx
from sayso.identity import areas, credentials
from sayso.kernel.model.principals import Identity
from sayso.node import rules_sql
from sayso.node.runtime import Engine
from sayso.observing import observed_sql
from sayso.observing.observed_sql import Scope
from sayso.values import amounts
from sayso.values.reasons import INVESTIGATOR
from sayso.wire.observing import (
    WOULD,
    Observed,
    ObservedCause,
    ObservedPeriod,
    ObservedTool,
    Threshold,
    Would,
)

_DAY_SECONDS = 86_400
_USUAL_DAYS = 30
_MOST_THRESHOLDS = 12
_MOST_TOOLS = 200  # the busiest. The totals count all.


async def of_period(engine: Engine, identity: Identity, request: ObservedPeriod) -> Observed:
    return await engine.store.read(partial(_summary, engine, identity, request))


def _summary(engine: Engine, identity: Identity, request: ObservedPeriod, tx: Tx) -> Observed:
    who = credentials.current(tx, identity).caller
    tools = None if who.is_admin or who.acts_as(INVESTIGATOR) else areas.owned_tools(engine, who)
    since = tx.now - (request.days or _USUAL_DAYS) * _DAY_SECONDS
    scope = whole = Scope(who.tenant, since, tools, who.name, request.tool)
    if request.days is None:  # or a mistake in the rules would be counted long after it was mended
        scope = whole._replace(since=max(since, rules_sql.changed_at(tx)))
    causes, times = defaultdict[str, list[ObservedCause]](list), []
    for tool, would, code, calls, first_at, last_at, message in observed_sql.groups(tx, scope):
        causes[tool].append(ObservedCause(would=would, code=code, calls=calls, example=message))
        times += [first_at, last_at]
    days = max((max(times) - min(times)) / _DAY_SECONDS, 1) if times else 1
    curves = defaultdict[str, dict[str, list[Threshold]]](dict)
    for tool, currency, *extent in observed_sql.ranges(tx, scope):
        curves[tool][currency] = _curve(tx, scope._replace(only=tool), currency, days, *extent)
    everything = [each for found in causes.values() for each in found]
    return Observed(
        first_at=datetime.fromtimestamp(min(times), UTC) if times else None,
        last_at=datetime.fromtimestamp(max(times), UTC) if times else None,
        days=round(days, 1),
        would=_counts(everything),
        reviews_per_day=round(_counts(everything)["wait"] / days, 2),
        not_judged=sum(each.calls for each in everything if each.would is None),
        earlier=observed_sql.count(tx, whole, until=scope.since),
        tools=[
            ObservedTool(
                name=tool,
                would=_counts(found),
                reviews_per_day=round(_counts(found)["wait"] / days, 2),
                causes=[each for each in found if each.code],
                thresholds=curves[tool],
            )
            for tool, found in islice(causes.items(), _MOST_TOOLS)
        ],
    )


def _counts(causes: list[ObservedCause]) -> dict[Would, int]:
    return {would: sum(it.calls for it in causes if it.would == would) for would in WOULD}


def _curve(
    tx: Tx, scope: Scope, currency: str, days: float, least: int, most: int, alone: int | None
) -> list[Threshold]:
    tops = _round_amounts(least, most)
    rows = observed_sql.bands(tx, scope, currency, tops, -1 if alone is None else alone)
    bands = {index: (calls, sums.joined(high, low)) for index, calls, high, low in rows}
    reviews, units, curve = sum(calls for calls, _ in bands.values()), 0, []
    for index, top in enumerate(tops):
        calls, more = bands.get(index, (0, 0))
        reviews, units = reviews - calls, units + more
        amount, sum_alone = (
            amounts.rounded_up(amounts.of_units(n), currency) for n in (top, units)
        )
        curve.append(
            Threshold(amount=amount, reviews_per_day=round(reviews / days, 2), alone=sum_alone)
        )
    return curve


def _round_amounts(least: int, most: int) -> list[int]:
    """Nothing, then 1, 2, 5, 10, 20 and so on, from the smallest call until all are covered."""
    one = amounts.units(Decimal(1))
    steps = [digit * 10**power * one for power in range(15) for digit in (1, 2, 5)]
    last = next((each for each in steps if each >= most), most)
    within = [each for each in steps if least <= each < last]
    return [0, *within[2 - _MOST_THRESHOLDS :], last]
