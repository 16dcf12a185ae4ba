"""What the sweeps have stored about one source and period, read a little at a time."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

from sayso.db.base import Tx
from sayso.kernel.matching import Item
from sayso.node.runtime import Engine
from sayso.presentation.vocabulary import grouped
from sayso.statements import statements_sql
from sayso.statements.pacing import give_way
from sayso.statements.period import Period
from sayso.statements.sums import Total
from sayso.sweep import findings, findings_sql, items_sql, sweeps_sql
from sayso.sweep.findings_sql import Choice, Finding
from sayso.sweep.items_sql import Alike
from sayso.sweep.lists import AnyList, SourceList
from sayso.values import moments
from sayso.wire import statements as wire
from sayso.wire.sweeps import SweepFinding

ITEMS_AT_A_TIME = 1_000
MOST_FINDINGS = 1_000  # that are listed: this many open ones, and this many explained ones

_PAGE = 200
_LONGEST_VALUE = 200


@dataclass
class Found:
    """The open findings, or the explained ones."""

    totals: defaultdict[str, Total] = field(default_factory=lambda: defaultdict(Total))
    listed: list[SweepFinding] = field(default_factory=list)

    @property
    def count(self) -> int:
        return sum(each.count for each in self.totals.values())


@dataclass
class Swept:
    read_at: float | None
    not_swept: list[tuple[float, float]]
    problem: str | None
    staff: list[str]
    is_open_elsewhere: bool
    in_source: Total = field(default_factory=Total)  # all but what failed there
    through_gate: Total = field(default_factory=Total)  # as sent: matched, altered and missing
    by_staff: Total = field(default_factory=Total)
    open: Found = field(default_factory=Found)
    explained: Found = field(default_factory=Found)
    # The findings that the latest sweep still saw, by kind.
    standing: defaultdict[str, Total] = field(default_factory=lambda: defaultdict(Total))

    def add_items(self, it: Alike) -> None:
        if it.status != "failed":
            self.in_source.add(it.currency, it.amount, it.items)
        if it.verdict in ("matched", "altered"):
            self.through_gate.add(it.sent_currency, it.sent_amount, it.items)
        elif it.verdict == "staff":
            self.by_staff.add(it.currency, it.amount, it.items)

    def add_finding(self, it: Finding, sent: str | None) -> None:
        found = self.explained if it.explained_by else self.open
        found.totals[it.kind].add(it.currency, it.amount)
        if it.gone_at is None:
            self.standing[it.kind].add(it.currency, it.amount)
            if it.kind == "missing":
                self.through_gate.add(it.currency, it.amount)
        if len(found.listed) < MOST_FINDINGS:
            found.listed.append(_shown(it, sent))

    @property
    def difference(self) -> Total:
        """Altered items explain an amount here, or a negative count. Nothing explains a positive
        count: those items are neither the gate's, nor staff's, nor findings."""
        rest = Total()
        known = (self.through_gate, self.by_staff, self.standing["unexplained"])
        for part in (self.in_source, self.standing["missing"], *(-each for each in known)):
            rest.include(part)
        return Total(rest.count, {code: each for code, each in rest.sums.items() if each})

    @property
    def shown(self) -> wire.Source:
        return wire.Source(
            read_at=moments.utc(self.read_at) if self.read_at else None,
            not_swept=[
                wire.Stretch(since=moments.utc(since), until=moments.utc(until))
                for since, until in self.not_swept
            ],
            problem=self.problem,
            staff=self.staff,
            in_source=self.in_source.shown,
            through_gate=self.through_gate.shown,
            by_staff=self.by_staff.shown,
            round_the_gate=self.standing["unexplained"].shown,
            missing=(-self.standing["missing"]).shown,
            difference=self.difference.shown,
            open={kind: total.shown for kind, total in self.open.totals.items()},
            explained={kind: total.shown for kind, total in self.explained.totals.items()},
            findings=[*reversed(self.open.listed), *reversed(self.explained.listed)],
        )


async def read(engine: Engine, period: Period, source: AnyList) -> Swept:
    swept, since = await engine.store.read(partial(_coverage, engine, period, source)), period.since
    while since < period.until:
        await give_way(engine)
        since, groups = await engine.store.read(partial(_next_items, engine, period, source, since))
        for group in groups:
            swept.add_items(group)
    choice = Choice(
        source.name, period.tenant, is_explained=None, since=period.since, until=period.until
    )
    look, after = partial(findings_sql.page, choice=choice, size=_PAGE), None
    while page := await engine.store.read(partial(look, after=after)):
        await give_way(engine)
        altered = [str(each.item_id) for each in page if each.kind == "altered"]
        items = await engine.store.read(
            partial(items_sql.by_id, list_name=source.name, ids=altered)
        )
        for each in page:
            sent = _sent(items.get(str(each.item_id))) if each.kind == "altered" else None
            swept.add_finding(each, sent)
        after = page[-1].id
    return swept


def _coverage(engine: Engine, period: Period, source: AnyList, tx: Tx) -> Swept:
    name, edges, is_home = source.name, (period.since, period.until), period.tenant == engine.home
    reached, not_swept = period.since, []
    for begin, end in (*sweeps_sql.covered(tx, name, *edges), (period.until, period.until)):
        if begin > reached:
            not_swept.append((reached, begin))
        reached = max(reached, end)
    read_at = statements_sql.last_read_whole(tx, name, *edges)
    problem = statements_sql.last_problem(tx, name, *edges, after=read_at or 0.0)
    return Swept(
        read_at=read_at,
        not_swept=not_swept,
        # The cause may name another tenant's items.
        problem=problem and (problem if is_home else "It failed."),
        staff=sorted(source.listing.staff) if is_home and isinstance(source, SourceList) else [],
        # An item can name any tenant, also one that has no staff to ask for a statement.
        is_open_elsewhere=is_home and statements_sql.open_elsewhere(tx, name, engine.home, *edges),
    )


def _next_items(
    engine: Engine, period: Period, source: AnyList, since: float, tx: Tx
) -> tuple[float, list[Alike]]:
    until = items_sql.end_of_next(tx, source.name, since, period.until, ITEMS_AT_A_TIME)
    return until, items_sql.alike(tx, source.name, period.tenant, engine.home, since, until)


def _sent(item: Item | None) -> str | None:
    """What an altered item should have had, if it is the money that differs."""
    if not (item and item.sent_amount) or (
        (item.amount, item.currency) == (item.sent_amount, item.sent_currency)
    ):
        return None
    return f"{grouped(item.sent_amount)} {item.sent_currency or ''}".strip()


def _shown(it: Finding, sent: str | None) -> SweepFinding:
    shown = findings.shown(it, it.tenant)
    values = shown.values and {name: _abridged(each) for name, each in shown.values.items()}
    detail = f"{it.detail} The gate sent {sent}." if sent else it.detail
    return shown.model_copy(update={"values": values, "detail": detail})


def _abridged(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text[:_LONGEST_VALUE] + "..." * (len(text) > _LONGEST_VALUE)
