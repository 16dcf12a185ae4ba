"""How each list stands, for the pages of those who may see its findings."""

from typing import NamedTuple

from sayso.db.base import Tx
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.sweep import findings, findings_sql, lists, sweeps_sql
from sayso.sweep.lists import AnyList, SourceList
from sayso.wire.sweeps import FindingKind


class Standing(NamedTuple):
    name: str
    tools: list[str]
    is_listed: bool  # False once no tool declares the list
    owners: list[str]
    open: dict[FindingKind, int]
    begins_at: float
    swept_until: float | None  # None until a sweep has been complete
    problem: str | None  # why the latest sweep was incomplete
    is_sweeping: bool
    may_sweep: bool
    may_explain: bool


def of_all(tx: Tx, engine: Engine, identity: Identity) -> list[Standing]:
    who = identity.caller
    every: list[AnyList] = [*lists.of(engine), *lists.former(tx, engine)]
    found = [_standing(tx, engine, who, each) for each in every if each.is_open_to(who)]
    return [each for each in found if each.is_listed or each.open]


def of_one(tx: Tx, engine: Engine, identity: Identity, tool: str) -> Standing:
    who = identity.caller
    return _standing(tx, engine, who, findings.list_for(tx, engine, who, tool))


def _standing(tx: Tx, engine: Engine, who: Principal, source: AnyList) -> Standing:
    schedule, is_home = sweeps_sql.schedule(tx, source.name), who.tenant == engine.home
    was_swept = schedule and schedule.swept_until > schedule.begins_at
    # The cause may name another tenant's items.
    problem = schedule and schedule.problem and (schedule.problem if is_home else "It failed.")
    is_listed = isinstance(source, SourceList)
    return Standing(
        name=source.name,
        is_listed=is_listed,
        tools=list(source.tools),
        owners=source.owners,
        open=findings_sql.counts(tx, findings.theirs(engine, who, source)),
        begins_at=schedule.begins_at if schedule else tx.now,
        swept_until=schedule.swept_until if schedule and was_swept else None,
        problem=problem if problem and is_listed else None,
        is_sweeping=is_listed and bool(sweeps_sql.unfinished(tx, source.name)),
        may_sweep=is_home and is_listed,
        may_explain=source.is_owned_by(who),
    )
