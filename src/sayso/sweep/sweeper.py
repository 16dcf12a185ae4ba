"""Sweeps each list at start-up, on its schedule and when asked, on one node at a time."""

import asyncio
from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.kernel.model.operations import FOREVER
from sayso.node.runtime import Engine, log, new_id, whereabouts
from sayso.outbox.announcements import Announcement, announce
from sayso.presentation import sweeps as words
from sayso.restore import forgotten
from sayso.sweep import findings_sql, gaps_sql, items_sql, lists, sweeps_sql
from sayso.sweep.lists import SourceList
from sayso.sweep.run import LEASE_SECONDS, Run, TakenOver
from sayso.sweep.sweeps_sql import Schedule, Sweep
from sayso.values.errors import Unavailable
from sayso.values.reasons import INVESTIGATOR
from sayso.wire.sweeps import FindingKind

IDLE_SECONDS = 2.0
FAILURES_TO_TELL = 4  # in a row, which takes about seven minutes

_FIRST_RETRY_SECONDS = 5.0
_GOODBYE_SECONDS = 1.0
_STOPPED = "The node that was sweeping stopped."


class Sweeper:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._loops: list[asyncio.Task[None]] = []

    def start(self) -> None:
        self._loops = [asyncio.create_task(self._serve(each)) for each in lists.of(self._engine)]

    async def stop(self) -> None:
        for loop in self._loops:
            loop.cancel()
        await asyncio.gather(*self._loops, return_exceptions=True)

    async def _serve(self, source: SourceList) -> None:
        engine, noted, failure = self._engine, None, None
        wake, locks = engine.sweep_is_due[source.name], sweeps_sql.lock(source.name)
        while True:
            wake.clear()
            source = lists.find(engine, source.name) or source  # its owner may have been replaced
            try:
                is_due = await engine.store.read(partial(_is_due, engine, source))
                if noted is not (past := engine.past):  # at start-up, and after a failover
                    await self._take_over_records(source)
                    await engine.store.write(partial(_begin_anew, engine, source), locks)
                    noted, is_due = past, True
                if is_due and (
                    sweep := await engine.store.write(partial(_take, engine, source), locks)
                ):
                    await self._make(source, sweep)
                    continue
            except (Unavailable, TakenOver):
                pass  # the worker reports a database that is down
            except Exception as error:  # whatever it was, the gate must keep sweeping
                if failure != (failure := whereabouts(error)):
                    log.error("The gate cannot sweep %s: %s", source.name, failure)
            with suppress(TimeoutError):
                async with asyncio.timeout(IDLE_SECONDS):
                    await wake.wait()

    async def _take_over_records(self, source: SourceList) -> None:
        """A list's name changes with its first tool. What was found and explained goes with it."""
        engine = self._engine
        if old := await engine.store.read(partial(_earlier_name, engine, source)):
            locks = [*sweeps_sql.lock(old), *sweeps_sql.lock(source.name)]
            await engine.store.write(partial(_rename, engine, source, old), locks)

    async def _make(self, source: SourceList, sweep: Sweep) -> None:
        engine, run = self._engine, Run(self._engine, source, sweep)
        locks = sweeps_sql.lock(source.name)
        renewing = asyncio.create_task(self._renew(source, run))
        try:
            problem = await run.make()
            counts = await engine.store.read(partial(items_sql.counts, sweep=sweep))
            ended = sweep._replace(
                listed=run.listed,
                matched=counts.get("matched", 0),
                by_staff=counts.get("staff", 0),
                problem=problem,
            )
            await engine.store.write(partial(_end, engine, source, ended), locks)
        except asyncio.CancelledError:
            with suppress(Unavailable, TimeoutError):  # or the next node waits for the lease
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    await engine.store.write(partial(_give_up, sweep.id), locks)
            raise
        finally:
            renewing.cancel()

    async def _renew(self, source: SourceList, run: Run) -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 3)
            with suppress(Unavailable):
                await self._engine.store.write(run.renew, sweeps_sql.lock(source.name))


def _is_due(engine: Engine, source: SourceList, tx: Tx) -> bool:
    forgotten.note_server(tx, engine)
    if waiting := sweeps_sql.unfinished(tx, source.name):
        return all((each.lease_until or 0.0) <= tx.now for each in waiting)
    schedule = sweeps_sql.schedule(tx, source.name)
    return schedule is not None and schedule.due_at <= tx.now


def _earlier_name(engine: Engine, source: SourceList, tx: Tx) -> str | None:
    if sweeps_sql.schedule(tx, source.name):
        return None
    former = lists.former(tx, engine)
    return next((it.name for it in former if it.tools.keys() & source.tools.keys()), None)


def _rename(engine: Engine, source: SourceList, old: str, tx: Tx) -> None:
    if _earlier_name(engine, source, tx) == old:  # or else another node was first
        for each in sweeps_sql.unfinished(tx, old):
            _give_up(each.id, tx)
        sweeps_sql.rename_list(tx, old, source.name)


def _begin_anew(engine: Engine, source: SourceList, tx: Tx) -> None:
    gaps_sql.note(tx, engine)
    tools, owners = " ".join(source.tools), " ".join(source.owners)
    schedule = sweeps_sql.schedule(tx, source.name)
    if schedule is None:
        begins_at = sweeps_sql.first_accepted_at(tx, list(source.tools))
        list_id = new_id("list", tx.now)
        schedule = Schedule(source.name, list_id, tools, owners, begins_at, begins_at, tx.now)
    sweeps_sql.save_schedule(tx, schedule._replace(tools=tools, owners=owners, due_at=tx.now))


def _take(engine: Engine, source: SourceList, tx: Tx) -> Sweep | None:
    """The sweep that this node is to make now, if no other node is making one."""
    waiting = sweeps_sql.unfinished(tx, source.name)
    if any((each.lease_until or 0.0) > tx.now for each in waiting):
        return None
    if sweeps_sql.schedule(tx, source.name) is None:  # a newer node has renamed the list
        _begin_anew(engine, source, tx)
    for each in waiting:
        if each.started_at:
            _end(engine, source, each._replace(problem=_STOPPED), tx)
    sweep = next((each for each in waiting if not each.started_at), None)
    schedule = sweeps_sql.schedule(tx, source.name)
    if sweep is None and schedule and schedule.due_at <= tx.now:
        since = schedule.next_since(source.listing.overlap_seconds)
        sweep = Sweep(new_id("sweep", tx.now), source.name, since, FOREVER, None)
    if sweep:
        sweep = sweep._replace(started_at=tx.now, lease_until=tx.now + LEASE_SECONDS)
        sweeps_sql.save(tx, sweep)
    return sweep


def _give_up(sweep_id: str, tx: Tx) -> None:
    """The schedule stays as it is, so the next node goes on from where this one began."""
    if (sweep := sweeps_sql.find(tx, sweep_id)) and sweep.ended_at is None:
        sweeps_sql.save(tx, sweep._replace(ended_at=tx.now, problem=_STOPPED))


def _end(engine: Engine, source: SourceList, sweep: Sweep, tx: Tx) -> None:
    if not sweeps_sql.renew(tx, sweep.id, sweep.listed, 0.0):
        return
    sweep = sweep._replace(ended_at=tx.now)
    sweeps_sql.save(tx, sweep)
    if sweep.is_complete:
        findings_sql.note_gone(tx, sweep)
    _move_schedule(tx, engine, source, sweep)
    news = _tell_of_findings(tx, engine, source, sweep)
    audit_sql.record(
        *(tx, engine.home, sweep.asked_by, "swept"),
        sweep=sweep.id,
        tools=list(source.tools),
        since=sweep.since,
        until=min(sweep.until, sweep.started_at or tx.now),
        complete=sweep.is_complete,
        matched=sweep.matched,
        by_staff=sweep.by_staff,
        staff=sorted(source.listing.staff),
        new_findings=news,
    )


def _move_schedule(tx: Tx, engine: Engine, source: SourceList, sweep: Sweep) -> None:
    schedule, listing = sweeps_sql.schedule(tx, source.name), source.listing
    assert schedule
    assert sweep.started_at
    # One that a person asked for stands in for the schedule's, if it covers as much.
    if sweep.since > schedule.next_since(listing.overlap_seconds) or sweep.until != FOREVER:
        return
    if sweep.is_complete:
        due_at = tx.now + listing.every_seconds
        moved = schedule._replace(swept_until=sweep.started_at, due_at=due_at)
        sweeps_sql.save_schedule(tx, moved._replace(failures=0, problem=None))
    else:
        failures = schedule.failures + 1
        pause = min(_FIRST_RETRY_SECONDS * 8 ** min(failures - 1, 8), listing.every_seconds)
        failed = schedule._replace(due_at=tx.now + pause, failures=failures, problem=sweep.problem)
        sweeps_sql.save_schedule(tx, failed)
        if failures == FAILURES_TO_TELL:
            title = f"The other system cannot be checked: {source.name}"
            text = "Until it can, a change that goes round the gate will not be noticed."
            _tell(tx, engine, source, engine.home, "sweep.incomplete", title, text)


def _tell_of_findings(tx: Tx, engine: Engine, source: SourceList, sweep: Sweep) -> int:
    """One message for all that is new. The home tenant's staff hear of every tenant's."""
    by_tenant: defaultdict[str, Counter[FindingKind]] = defaultdict(Counter)
    schedule = sweeps_sql.schedule(tx, source.name)
    assert schedule
    sweeps_sql.save_schedule(tx, schedule._replace(told_until=sweep.started_at or tx.now))
    for tenant, kind, count in findings_sql.news(tx, source.name, schedule.told_until):
        for each in {tenant, engine.home}:
            by_tenant[each][kind] += count
    for tenant, counts in by_tenant.items():
        title = f"The other system differs from what the gate sent: {source.name}"
        text = f"New: {words.counted(counts)}. Explain each, or halt the action."
        _tell(tx, engine, source, tenant, "sweep.findings", title, text)
    return by_tenant[engine.home].total()


def _tell(
    tx: Tx, engine: Engine, source: SourceList, tenant: str, event: str, title: str, text: str
) -> None:
    path, roles = f"/inbox/sweeps/{source.name}", [*source.owners, INVESTIGATOR]
    news = Announcement(event=event, title=title, text=text, path=path, roles=roles)
    announce(tx, engine, tenant, news)
    if tenant == engine.home:
        tx.after_commit.append(partial(log.warning, "%s. %s", title, text))
