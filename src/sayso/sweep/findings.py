"""Ask for a sweep, read what sweeps have found, and explain it."""

import asyncio
from datetime import datetime
from functools import partial

from sayso.audit import audit_sql
from sayso.db.base import Tx, load
from sayso.identity import credentials
from sayso.kernel.model.operations import FOREVER
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine, new_id
from sayso.sweep import findings_sql, lists, sweeps_sql
from sayso.sweep.findings_sql import Choice, Finding
from sayso.sweep.lists import AnyList, SourceList
from sayso.sweep.sweeps_sql import Sweep
from sayso.values import moments
from sayso.values.errors import Conflict, Forbidden, InvalidInput, NotFound, did_you_mean
from sayso.values.reasons import INVESTIGATOR
from sayso.wire import replies
from sayso.wire import sweeps as wire
from sayso.wire.requests import MAX_WAIT_SECONDS

_MOST_QUEUED = 10
_POLL_SECONDS = 0.05


async def start(engine: Engine, identity: Identity, request: wire.NewSweep) -> wire.Sweep:
    source = _list_to_sweep(engine, identity.caller, request.tool)
    since = moments.seconds(request.since) if request.since else 0.0
    until = moments.seconds(request.until) if request.until else FOREVER
    if since >= until:
        raise InvalidInput("must be later than since.", field="until")

    def queue(tx: Tx) -> Sweep:
        queued = [each for each in sweeps_sql.unfinished(tx, source.name) if not each.started_at]
        if same := [each for each in queued if (each.since, each.until) == (since, until)]:
            return same[0]
        if len(queued) >= _MOST_QUEUED:
            raise Conflict(f"{len(queued)} sweeps of {source.name} are waiting already.")
        sweep = Sweep(new_id("sweep", tx.now), source.name, since, until, identity.caller.name)
        sweeps_sql.save(tx, sweep)
        tx.after_commit.append(engine.sweep_is_due[source.name].set)
        return sweep

    sweep = await engine.store.write(queue, sweeps_sql.lock(source.name))
    return await show(engine, identity, wire.OneSweep(id=sweep.id, wait=request.wait))


async def show(engine: Engine, identity: Identity, request: wire.OneSweep) -> wire.Sweep:
    loop, find = asyncio.get_running_loop(), partial(_stored, engine, identity, request.id)
    deadline, pause = loop.time() + min(request.wait or 0.0, MAX_WAIT_SECONDS), _POLL_SECONDS
    while True:
        source, sweep = await engine.store.read(find)
        if sweep.ended_at or loop.time() >= deadline or engine.waiters.closed:
            return await engine.store.read(partial(_report, engine, identity.caller, source, sweep))
        await asyncio.sleep(pause := min(1.2 * pause, 10 * _POLL_SECONDS))


def _stored(engine: Engine, identity: Identity, sweep_id: str, tx: Tx) -> tuple[SourceList, Sweep]:
    who, sweep = credentials.current(tx, identity).caller, sweeps_sql.find(tx, sweep_id)
    source = lists.find(engine, sweep.list_name) if sweep else None
    if not (sweep and source and source.is_open_to(who) and who.tenant == engine.home):
        raise NotFound("There is no such sweep, or it is not yours to see.")
    return source, sweep


def _report(engine: Engine, who: Principal, source: SourceList, sweep: Sweep, tx: Tx) -> wire.Sweep:
    seen = _seen_by(sweep)
    counts = findings_sql.counts(tx, seen)
    first = {
        kind: findings_sql.page(tx, seen._replace(kind=kind), None, wire.MOST_FINDINGS)
        for kind in counts
    }
    return wire.Sweep(
        id=sweep.id,
        tools=list(source.tools),
        since=_time(sweep.since),
        until=_time(sweep.until),
        started_at=_time(sweep.started_at),
        ended_at=_time(sweep.ended_at),
        listed=sweep.listed,
        complete=sweep.is_complete,
        clean=sweep.is_complete and not counts,
        problem=sweep.problem,
        matched=sweep.matched,
        by_staff=sweep.by_staff,
        explained=sum(findings_sql.counts(tx, seen._replace(is_explained=True)).values()),
        open={kind: counts.get(kind, 0) for kind in wire.KINDS},
        **{kind: [shown(each, who.tenant) for each in first.get(kind, ())] for kind in wire.KINDS},
    )


def _seen_by(sweep: Sweep) -> Choice:
    """Nothing until it has ended."""
    until = sweep.until if sweep.ended_at else sweep.since
    return Choice(sweep.list_name, since=sweep.since, until=until, seen_from=sweep.started_at)


async def listing(
    engine: Engine, identity: Identity, request: wire.FindingsRequest
) -> replies.Page[wire.SweepFinding]:
    who = identity.caller

    def read(tx: Tx) -> list[Finding]:
        choice = theirs(engine, who, list_for(tx, engine, who, request.tool))
        if request.sweep:
            choice = _seen_by(_stored(engine, identity, request.sweep, tx)[1])
        choice = choice._replace(kind=request.kind, is_explained=request.explained)
        return findings_sql.page(tx, choice, request.cursor, request.limit + 1)

    found = await engine.store.read(read)
    items = [shown(each, who.tenant) for each in found[: request.limit]]
    cursor = items[-1].id if len(found) > len(items) else None
    return replies.Page[wire.SweepFinding](items=items, next=cursor)


async def explain(
    engine: Engine, identity: Identity, request: wire.NewExplanation
) -> wire.Explained:
    source = await engine.store.read(lambda tx: list_for(tx, engine, identity.caller, request.tool))
    if bool(request.findings) == bool(request.before):
        raise InvalidInput("choose some findings, or else all before a time.", field="findings")
    ids = sorted(set(request.findings))
    before = moments.seconds(request.before) if request.before else FOREVER

    def record(tx: Tx) -> int:
        who = credentials.current(tx, identity).caller
        if not (who.kind == "person" and source.is_owned_by(who)):
            owners = " or ".join(source.owners)
            raise Forbidden(f"Only a person with the role {owners} may explain these findings.")
        choice = theirs(engine, who, source)._replace(ids=ids, until=before)
        count = findings_sql.explain(tx, choice, who.name, request.comment)
        if count < max(len(ids), 1):
            problem = "one of these findings is not open" if ids else "no open finding is that old"
            raise Conflict(f"Nothing was explained: {problem}.", code="not_open")
        which = {"findings": ids} if ids else {"before": before}
        said = audit_sql.naming(statement=request.comment)
        detail = {"tools": list(source.tools), "count": count, **which, **said}
        audit_sql.record(tx, who.tenant, who.name, "explained", **detail)
        return count

    return wire.Explained(explained=await engine.store.write(record, sweeps_sql.lock(source.name)))


def list_for(tx: Tx, engine: Engine, who: Principal, name: str) -> AnyList:
    """The list whose findings go by this name, even if it can no longer be swept."""
    source = lists.named(tx, engine, name)
    return source if source and source.is_open_to(who) else _current_list(engine, who, name)


def _current_list(engine: Engine, who: Principal, name: str) -> SourceList:
    tool, source = engine.tools.get(name), lists.find(engine, name)
    if source and source.is_open_to(who):
        return source
    # Only someone who may sweep a tool learns which names exist.
    tools = [tool] if tool else engine.tools.values()
    if not (who.acts_as(INVESTIGATOR) or any(who.acts_as(each.owner) for each in tools)):
        raise Forbidden("Sweeps are for investigators and for the tool's owner.")
    if tool is None:
        hint = did_you_mean(name, engine.tools)
        raise InvalidInput(f"no tool is named {name!r}.{hint}", field="tool")
    message = f"{name} has no listing, so it cannot be swept. See docs/guides/audit.md to add one."
    raise InvalidInput(message, field="tool", code="no_listing")


def _list_to_sweep(engine: Engine, who: Principal, name: str) -> SourceList:
    source = _current_list(engine, who, name)
    if who.tenant != engine.home:
        raise Forbidden(f"A sweep reads every tenant's items, so only {engine.home} may start one.")
    return source


def theirs(engine: Engine, who: Principal, source: AnyList) -> Choice:
    """The home tenant's staff answer for the whole source, so no finding is hidden from them."""
    return Choice(source.name, None if who.tenant == engine.home else who.tenant)


def shown(it: Finding, to_tenant: str) -> wire.SweepFinding:
    """Of another tenant's finding, nothing that its agents or its people have written."""
    fields, is_own = it._asdict(), it.tenant == to_tenant
    fields["values"] = load(it.content) if is_own else None
    if not is_own:
        fields |= dict.fromkeys(("made_by", "explanation"))
    for name in ("made_at", "found_at", "gone_at", "closed_at"):
        fields[name] = None if fields[name] is None else moments.utc(fields[name])
    return wire.SweepFinding.model_validate(fields)


def _time(moment: float | None) -> datetime | None:
    return moments.utc(moment) if moment and moment != FOREVER else None
