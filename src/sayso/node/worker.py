"""The gate's own initiative: approved work, expiry, recovery and continued reading."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from contextvars import Context, copy_context
from dataclasses import replace
from functools import partial

from sayso.changes import path as change_path
from sayso.controls import accepting, rulebooks, samples
from sayso.db.base import NEWS_IS_DUE, WORK_IS_DUE, Tx
from sayso.identity import revocation
from sayso.identity.sign_in import passkeys
from sayso.kernel.lifecycle import UNSENT, State
from sayso.kernel.model.operations import Operation
from sayso.kernel.timing import LEASE_SECONDS
from sayso.node import admission, cluster, rules_sql, upgrade
from sayso.node.admission import Party
from sayso.node.rules_sql import InForce
from sayso.node.runtime import Engine, log, whereabouts
from sayso.plans import finish, plans_sql
from sayso.policy.compiled import Policy
from sayso.restore import forgotten, reconcile, restores_sql
from sayso.values.errors import Unavailable
from sayso.writes import facts, overdue, recover
from sayso.writes.sql import operations_sql, schedule_sql
from sayso.writes.sql.schedule_sql import Due, Scope

# Given a policy's digest, returns that policy if this node's files now hold it.
Reread = Callable[[str], Awaitable[Policy | None]]
Loaded = tuple[Operation, float]  # as a transaction saw it, and that transaction's time

_IDLE_SECONDS = 1.0  # for timers that another node set, and work that it left behind when it died
_DRAIN_SECONDS = 10.0
_REREAD_SECONDS = 5.0
_RETRY_SECONDS = 0.5
_BATCH = 500


class Worker:
    def __init__(self, engine: Engine, reread: Reread | None = None) -> None:
        self._engine, self._reread = engine, reread
        self._in_hand: dict[str, bool] = {}  # true if it fell due again meanwhile
        self._used: Counter[object] = Counter()
        self._full: list[Scope] = []
        self._is_taking = False
        self._stale_because: str | None = None
        self._reread_at = self._keep_time_at = 0.0
        self._others_wrote = asyncio.Event()
        self._loops: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        engine = self._engine
        await engine.store.open(self._heard)
        await engine.store.read(self._keep_time)
        await engine.store.read(partial(rulebooks.follow, engine=engine))
        if not engine.development:
            await engine.store.read(samples.require_real_database)
        await cluster.join(engine)
        await upgrade.complete_stored(engine)
        notices = await engine.store.write(self._review_stored, alone=True)
        notices += await engine.store.read(reconcile.notices)
        for notice in (*notices, *engine.policy.warnings, *passkeys.notices(engine)):
            log.warning("%s", notice)
        engine.take_up = partial(self._take_up, copy_context())
        loops = (self._renew_leases, self._sweep, self._wake_waiters)
        self._loops = [asyncio.create_task(loop()) for loop in loops]

    async def stop(self) -> None:
        engine = self._engine
        engine.waiters.close()
        for loop in self._loops[1:]:
            loop.cancel()
        # Leases are renewed until the sends in hand have ended. Whatever is cut off is recovered.
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while engine.tasks:
                    await asyncio.wait(engine.tasks)
        leftovers = [*self._loops, *engine.tasks]
        for task in leftovers:
            task.cancel()
        if leftovers:  # a tool may refuse to be cancelled
            await asyncio.wait(leftovers, timeout=_IDLE_SECONDS)
        await overdue.interrupt(engine)
        try:
            await engine.workshop.close()
            with suppress(TimeoutError):
                async with asyncio.timeout(_IDLE_SECONDS):
                    await overdue.renew(engine, overdue.AFTER_A_STOP_SECONDS)
            if engine.joined:
                with suppress(Unavailable, TimeoutError):  # without it, others only wait longer
                    async with asyncio.timeout(_IDLE_SECONDS):
                        await engine.store.write(partial(_leave, engine.joined))
        finally:
            await engine.store.close()

    def _review_stored(self, tx: Tx) -> list[str]:
        engine = self._engine
        revocation.catch_up(tx, engine)
        schedule_sql.wake_all(tx, State.HELD)  # a restart is a common way to clear the cause
        forgotten.note_server(tx, engine)
        # Look for pending writes in their source before anyone approves them a second time.
        schedule_sql.wake_all(tx, State.PENDING)
        plans_sql.wake_all_in_line(tx)
        stranded = [
            f"The project no longer has {name}, so its {count} unsent request(s) are on hold."
            " Put it back, or cancel them. See: sayso list --state held"
            for name, count in operations_sql.unsent_by_tool(tx)
            if name not in engine.tools and name not in engine.changes
        ]
        if engine.development:
            new = ", ".join(accepting.accept_unseen(tx, engine))
            accepted = f"Development: new builds are accepted automatically ({new})."
            return [*stranded, accepted] if new else stranded
        return stranded + [
            f"{name} is off until its owner, {tool.owner}, accepts it. See: sayso release --help"
            for name, tool in engine.tools.items()
            if not facts.is_accepted(tx, engine, name, tool.build)
        ]

    def _keep_time(self, tx: Tx) -> None:
        """The clock may have been set back before this node started, and so without its notice."""
        self._engine.store.clock.keep_up(tx.now, restores_sql.last_entry_at(tx))

    def _look_at_schedule(self, full: list[Scope], tx: Tx) -> tuple[InForce | None, float | None]:
        if tx.now >= self._keep_time_at:
            self._keep_time_at = tx.now + _IDLE_SECONDS
            self._keep_time(tx)
        return rules_sql.in_force(tx), schedule_sql.next_due(tx, full)

    def _heard(self, topic: str | None) -> None:
        engine = self._engine
        if topic in (WORK_IS_DUE, None):
            engine.work_is_due.set()
        if topic in (NEWS_IS_DUE, None):
            engine.news_is_due.set()
        if topic is None:
            self._others_wrote.set()
        else:
            engine.waiters.wake(topic)

    async def _wake_waiters(self) -> None:
        """Wake the waiters whose operations another process has moved."""
        engine = self._engine
        while await self._others_wrote.wait():
            self._others_wrote.clear()
            ids = engine.waiters.ids
            try:
                for start in range(0, len(ids), _BATCH):
                    batch = ids[start : start + _BATCH]
                    states = await engine.store.read(partial(operations_sql.states, ids=batch))
                    engine.waiters.wake_changed(batch, states)
            except Unavailable:
                self._others_wrote.set()  # nothing else will tell of what was missed
                await asyncio.sleep(_RETRY_SECONDS)

    async def _renew_leases(self) -> None:
        engine = self._engine
        while True:
            await asyncio.sleep(LEASE_SECONDS / 3)
            await overdue.renew(engine)
            ids = list(engine.sending)
            for start in range(0, len(ids), _BATCH):
                batch = ids[start : start + _BATCH]
                with suppress(Unavailable):
                    await engine.store.write(
                        partial(schedule_sql.renew_leases, ids=batch, lease_seconds=LEASE_SECONDS)
                    )

    async def _sweep(self) -> None:
        engine = self._engine
        while not engine.waiters.closed:
            engine.work_is_due.clear()
            try:
                pause = await self._start_due()
            except Exception as error:  # whatever it was, the gate must keep working
                log.error("The gate cannot read its schedule: %s", whereabouts(error))
                pause = _IDLE_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await engine.work_is_due.wait()

    async def _start_due(self) -> float:
        """Returns the seconds until there may be more."""
        store = self._engine.store
        full = self._full = [scope for scope in self._full if self._is_busy(scope)]
        current, due_in = await store.read(partial(self._look_at_schedule, full))
        if not await self._has_rules_in_force(current) or due_in is None:
            return _IDLE_SECONDS
        if due_in > 0:
            return min(due_in, _IDLE_SECONDS)
        self._is_taking = True
        try:
            taken, filled = await store.write(partial(_take, self._used.copy(), full))
        finally:
            self._is_taking = False
        self._full = [*full, *filled]
        for each in taken:
            self._start(each)
        return 0.0 if taken or filled else 0.02  # another node has them locked

    def _start(self, due: Due, loaded: Loaded | None = None) -> None:
        is_in_hand = due.id in self._in_hand
        self._in_hand[due.id] = is_in_hand
        if not is_in_hand:
            scopes = Party(due.tenant, due.tool).scopes
            self._used.update(scopes)
            task = self._engine.spawn(self._work_on(due.id, scopes, loaded))
            if loaded:  # its approver waits for this task, and need not keep reading the row
                self._engine.taken_up[due.id] = task

    def _take_up(self, own: Context, tx: Tx, op: Operation) -> bool:
        """If there is room, go on with a write that has just been approved once `tx` commits.

        That runs in the worker's `own` context, so a tool inherits nothing of the approver's.
        """
        due = Due(op.id, op.tenant, op.tool)
        if has_room := self._has_room(due):
            forgotten.note_server(tx, self._engine)
            tx.after_commit.append(partial(own.run, self._start_or_hand_back, due, (op, tx.now)))
        return has_room

    def _start_or_hand_back(self, due: Due, loaded: Loaded) -> None:
        engine = self._engine
        if self._has_room(due):  # others in the same commit may have taken it
            self._start(due, loaded)
        else:
            engine.spawn(engine.store.write(partial(_hand_back, engine, due.id)))

    def _has_room(self, due: Due) -> bool:
        """Not while the schedule is being served: nothing may overtake it, or take its room."""
        party = Party(due.tenant, due.tool)
        is_full = _full_share(self._used, party) or any(it in self._full for it in party.scopes)
        return not (is_full or self._is_taking or self._engine.waiters.closed)

    def _is_busy(self, scope: Scope) -> bool:
        """A share that was full is filled again once a quarter is free, and not one by one."""
        tenant, tool = scope
        if tenant is None:
            return 4 * self._used[scope] > 3 * admission.DUE_WORK.tool
        party = Party(tenant, tool or "")
        with_a_margin = {each: self._used[each] * 4 / 3 for each in party.scopes}
        return _full_share(with_a_margin, party) is not None

    async def _has_rules_in_force(self, current: InForce | None) -> bool:
        """Also logs when that changes, and answers a starting node that asks who is alive."""
        engine = self._engine
        why = cluster.difference(engine, current)
        if why and current and await self._catch_up(current):
            why = None
        if why != self._stale_because:
            if why:
                log.warning("%s Until then it sends no write.", why)
            else:
                log.info("This node has the rules in force again.")
            self._stale_because, self._reread_at = why, self._reread_at if why else 0.0
        if current and not why and (current.questioned or current.number != engine.joined):
            await engine.store.write(partial(cluster.count_in, engine=engine))
        return why is None

    async def _catch_up(self, current: InForce) -> bool:
        """Says whether this node has the rules in force after all."""
        engine = self._engine
        if await engine.store.read(rulebooks.holding) != engine.accepted:  # by another node
            follow = partial(rulebooks.follow, engine=engine)
            await engine.store.write(follow, alone=True)
        # This node may itself have changed them since `current` was read.
        if await engine.store.read(partial(cluster.is_current, engine=engine)):
            return True
        return await self._reread_policy(current)

    async def _reread_policy(self, current: InForce) -> bool:
        """Another node was reloaded, and the same files may have reached this one."""
        engine, now = self._engine, asyncio.get_running_loop().time()
        if not self._reread or current.rules.code != engine.rules.code or now < self._reread_at:
            return False
        self._reread_at = now + _REREAD_SECONDS
        policy = await self._reread(current.rules.files)
        if policy is None:
            return False
        is_in_force: bool = await engine.store.write(
            partial(_switch_policy, engine, policy), alone=True
        )
        if is_in_force:
            self._reread_at = 0.0
            log.info("This node has read the policy that another put in force.")
        return is_in_force

    async def _work_on(
        self, operation_id: str, scopes: tuple[object, ...], loaded: Loaded | None
    ) -> Operation | None:
        """Returns the operation as its last step stored it, where that is known."""
        engine, latest = self._engine, None
        try:
            latest = await _step(engine, operation_id, loaded)
            while self._in_hand[operation_id] and not engine.waiters.closed:
                self._in_hand[operation_id] = False
                latest = await _step(engine, operation_id, None)
        except Unavailable:
            if engine.waiters.closed:  # so that another node need not wait for the lease
                await engine.store.write(partial(_hand_back, engine, operation_id))
        finally:
            del self._in_hand[operation_id]
            engine.taken_up.pop(operation_id, None)
            self._used.subtract(scopes)
            if not all(map(self._is_busy, self._full)):
                engine.work_is_due.set()
        return latest


def _leave(number: int, tx: Tx) -> None:
    rules_sql.leave(tx, number)
    tx.broadcast(WORK_IS_DUE)  # for the timers that only this node knew of


def _hand_back(engine: Engine, operation_id: str, tx: Tx) -> None:
    schedule_sql.hand_back(tx, operation_id)
    engine.announce_work(tx)


def _switch_policy(engine: Engine, policy: Policy, tx: Tx) -> bool:
    current = rules_sql.in_force(tx)
    if not (current and current.rules.files in policy.digests):
        return False
    rulebooks.follow(tx, engine, replace(engine.files, policy=policy))
    return current.rules == engine.rules


def _full_share(used: Mapping[object, float], party: Party) -> Scope | None:
    """What to pass over in the schedule. Never a whole tenant: each tool has places of its own."""
    level = admission.DUE_WORK.lack(used, party, admission.OWN_PLACES)
    return None if level is None else (None if level == 1 else party.tenant, party.tool)


def _take(used: Counter[object], full: list[Scope], tx: Tx) -> tuple[list[Due], list[Scope]]:
    """What is due and has room, and the shares that turned out to have none."""
    taken, filled = [], {}
    for each in schedule_sql.due(tx, admission.DUE_WORK.tool, full):
        party = Party(each.tenant, each.tool)
        if over := _full_share(used, party):
            filled[over] = True
        else:
            used.update(party.scopes)
            taken.append(each)
    # Each falls due again after the lease, in case this node dies before it gets there.
    schedule_sql.put_off(tx, [each.id for each in taken], LEASE_SECONDS)
    return taken, list(filled)


async def _step(engine: Engine, operation_id: str, loaded: Loaded | None) -> Operation | None:
    """It returns after any send, so that a slow receiver gets no more than its tool's share."""
    if operation_id.startswith("plan_"):
        await finish.attend(engine, operation_id)
        return None
    op, now = loaded or await engine.store.read_briefly(partial(_read, engine, operation_id))
    if op.is_change:
        return await change_path.advance(engine, op.id)
    if op.step and await finish.is_in_line(engine, op):
        return None
    if op.state in UNSENT:
        return await forgotten.advance(engine, op, now)
    if op.state in (State.REFUSED, State.RESOLVED) and op.due_at is not None:
        await forgotten.look_after_stop(engine, op)
    elif op.due_at is not None and op.id not in engine.sending and (op.lease_until or 0.0) <= now:
        await recover.recover(engine, op, now)
    return None


def _read(engine: Engine, operation_id: str, tx: Tx) -> Loaded:
    op = operations_sql.get(tx, operation_id)
    if op.state in UNSENT:
        forgotten.note_server(tx, engine)
    return op, tx.now
