"""Make a statement of a period: sweep, seal, sum up, judge, lay out and sign."""

import asyncio
from collections.abc import Sequence
from functools import partial

from sayso.audit import notes, proofs, sealing
from sayso.audit.notes import Checkpoint, PrivateKey
from sayso.db.base import Tx
from sayso.identity import credentials
from sayso.kernel.model.operations import CHANGE_PREFIX
from sayso.kernel.model.principals import Identity, Principal
from sayso.node import cluster
from sayso.node.runtime import Engine
from sayso.statements import files, log, printing, remarks, sources, statements_sql
from sayso.statements.changes import ROUTINE, Changes
from sayso.statements.pacing import give_way
from sayso.statements.period import Period, asked_for
from sayso.statements.writes import CLAIMS, ToolWrites, is_first_claim
from sayso.sweep import findings, lists
from sayso.sweep.lists import SourceList
from sayso.values import moments
from sayso.values.errors import Conflict, Forbidden
from sayso.values.reasons import INVESTIGATOR
from sayso.wire import statements as wire
from sayso.wire.proofs import CheckpointRequest
from sayso.wire.requests import MAX_WAIT_SECONDS
from sayso.wire.sweeps import NewSweep, OneSweep


async def statement(
    engine: Engine, identity: Identity, request: wire.NewStatement
) -> wire.PeriodStatement:
    who = identity.caller
    _require_investigator(who)
    period = await period_of(engine, who.tenant, request)
    if request.sweep and who.tenant == engine.home:  # a sweep reads every tenant's items
        for source in lists.of(engine):
            await _sweep(engine, identity, period, source)
    made = await of_period(engine, period, who.name)
    # That may have taken minutes, in which they may have lost the role.
    _require_investigator(
        await engine.store.read(lambda tx: credentials.current(tx, identity).caller)
    )
    return made


def _require_investigator(who: Principal) -> None:
    if not who.acts_as(INVESTIGATOR):
        raise Forbidden(f"Only the role {INVESTIGATOR} may ask for a statement.")


async def period_of(engine: Engine, tenant: str, request: wire.NewStatement) -> Period:
    return asked_for(tenant, request, await engine.store.read(lambda tx: tx.now))


async def _sweep(engine: Engine, identity: Identity, period: Period, source: SourceList) -> None:
    """The schedule looks only at recent dates, so it misses an item that was backdated."""
    since, until = (moments.utc(each).isoformat() for each in (period.since, period.until))
    it = await findings.start(
        engine, identity, NewSweep(tool=source.name, since=since, until=until)
    )
    while not it.ended_at:
        cluster.require_running(engine)
        it = await findings.show(engine, identity, OneSweep(id=it.id, wait=MAX_WAIT_SECONDS))


async def of_period(engine: Engine, period: Period, made_by: str) -> wire.PeriodStatement:
    store, tenant = engine.store, period.tenant
    signed = (await proofs.checkpoint_of(engine, tenant, CheckpointRequest())).checkpoint
    by = await sealing.signer(engine)
    head = Checkpoint.parse(notes.opened(signed, by.known[-1:]))
    numbers = await store.read(partial(log.reach, period=period, head=head))
    writes, changes = await _sum_up(engine, period, head, numbers)
    accounts = await _accounts(engine, period, writes)
    general = remarks.in_order(
        remarks.on_the_gate(
            period,
            await store.read(partial(log.time_of, tenant=tenant, number=0)),
            await log.restores(store, period, range(numbers.start, head.size)),
            is_home=tenant == engine.home,
            is_live=not engine.development,
        ),
        remarks.on_changes(changes),
    )
    figures = wire.Figures(
        tenant=tenant,
        since=period.local(period.since),
        until=period.local(period.until),
        timezone=period.zone.key,
        made_at=period.local(await store.read(lambda tx: tx.now)),
        made_by=made_by,
        verdict=remarks.verdict([*general, *(it for each in accounts for it in each.remarks)]),
        remarks=general,
        accounts=accounts,
        changes=changes.listed,
        checkpoint=signed,
    )
    return await asyncio.to_thread(_signed, figures, by.key)


async def _sum_up(
    engine: Engine, period: Period, head: Checkpoint, numbers: range
) -> tuple[dict[str, ToolWrites], Changes]:
    writes = {name: ToolWrites(name, it) for name, it in engine.tools.items() if it.is_write}
    changes = Changes(period.zone)
    async for batch in log.entries(engine.store, period, head, numbers):
        await give_way(engine)
        claims = {it.number: it.detail for it in batch if it.event in CLAIMS}
        ids = [str(it.operation_id) for it in batch if it.number in claims]
        grants = [it["grant"] for it in claims.values() if it.get("grant")]
        ops, makers = await engine.store.read(partial(_look_up, ids, grants))
        for entry in batch:
            if entry.event not in ROUTINE:
                changes.add(entry)
            elif detail := claims.get(entry.number):
                op = ops.get(str(entry.operation_id))
                if op is None:
                    lost = f"The operation {entry.operation_id} was deleted from the database."
                    raise Conflict(f"{lost} The gate signs no statement of it.", code="log_altered")
                if op.tool.startswith(CHANGE_PREFIX):
                    changes.add_operation(op, entry, detail)
                elif op.is_write and is_first_claim(op, entry, detail):
                    if op.tool not in writes:
                        writes[op.tool] = ToolWrites(op.tool, None)
                    writes[op.tool].add(op, entry, detail, makers)
    changes.end()
    return writes, changes


def _look_up(
    ids: Sequence[str], grants: Sequence[str], tx: Tx
) -> tuple[dict[str, statements_sql.Sent], dict[str, str]]:
    return statements_sql.sent(tx, ids), statements_sql.grant_makers(tx, grants)


async def _accounts(
    engine: Engine, period: Period, writes: dict[str, ToolWrites]
) -> list[wire.Account]:
    """Those that can be swept come first."""
    accounts, others = [], dict(writes)
    for source in lists.of(engine):
        swept = await sources.read(engine, period, source)
        accounts.append(_account(period, swept, [others.pop(name) for name in source.tools]))
    for former in await engine.store.read(partial(lists.former, engine=engine)):
        swept = await sources.read(engine, period, former)
        if swept.open.count or swept.explained.count:
            theirs = [others.pop(name) for name in former.tools if name in others]
            accounts.append(_account(period, swept, theirs or [ToolWrites(former.name, None)]))
    return accounts + [_account(period, None, [others[name]]) for name in sorted(others)]


def _account(period: Period, swept: sources.Swept | None, writes: list[ToolWrites]) -> wire.Account:
    said = remarks.in_order(
        remarks.on_source(period, swept),
        *map(remarks.on_writes, writes),
        remarks.on_both(swept, writes),
    )
    return wire.Account(
        tools=[each.name for each in writes],
        verdict=remarks.verdict(said),
        remarks=said,
        source=swept.shown if swept else None,
        writes=[each.shown for each in writes],
        doubts=[it for each in writes for it in each.doubts],
    )


def _signed(figures: wire.Figures, key: PrivateKey) -> wire.PeriodStatement:
    line = files.comment(figures.model_dump(mode="json"))
    reference = files.reference(line.encode())
    html = files.signed(key, line, printing.page(figures, reference))
    return wire.PeriodStatement(figures=figures, reference=reference, html=html)
