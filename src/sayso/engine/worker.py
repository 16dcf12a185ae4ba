"""The gate's own initiative: approved work, expiry, recovery and continued reading."""

import asyncio
from contextlib import suppress
from functools import partial

from sayso.core.errors import Unavailable
from sayso.core.lifecycle import UNSENT, State
from sayso.core.operations import Operation, Send
from sayso.engine import cases, dispatch, release, verify
from sayso.engine.runtime import LEASE_SECONDS, Engine, log, whereabouts
from sayso.store import operations, schedule, trail
from sayso.store.base import Tx

_MOST_IN_HAND = 128
_IDLE_SECONDS = 1.0  # for work that another node left behind when it died
_DRAIN_SECONDS = 10.0
_BATCH = 500


class Worker:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._in_hand: dict[str, bool] = {}  # true if it fell due again meanwhile
        self._others_wrote = asyncio.Event()
        self._loops: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        engine = self._engine
        await engine.store.open(self._heard)
        notices = await engine.store.write(self._take_stock, alone=True)
        for notice in (*notices, *engine.policy.warnings):
            log.warning("%s", notice)
        loops = (self._renew_leases, self._sweep, self._relay)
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
        await asyncio.gather(*leftovers, return_exceptions=True)
        for pool in engine.threads.values():
            pool.shutdown(wait=False, cancel_futures=True)
        await engine.store.close()

    def _take_stock(self, tx: Tx) -> list[str]:
        """Policy or builds may have changed since waiting work was last looked at."""
        engine = self._engine
        for state in (State.PENDING, State.HELD):
            schedule.wake_all(tx, state)
        if engine.development:
            new = ", ".join(release.accept_unseen(tx, engine))
            return [f"Development: new builds are accepted automatically ({new})."] if new else []
        return [
            f"{name} is off until its owner, {tool.owner}, runs: sayso tools accept {name}"
            for name, tool in engine.tools.items()
            if not cases.is_accepted(tx, engine, name, tool.build)
        ]

    def _heard(self, operation_id: str | None) -> None:
        if operation_id:
            self._engine.waiters.wake(operation_id)
        else:
            self._others_wrote.set()

    async def _relay(self) -> None:
        """Wake the waiters whose operations another process has moved."""
        engine = self._engine
        while await self._others_wrote.wait():
            self._others_wrote.clear()
            ids = engine.waiters.ids
            for start in range(0, len(ids), _BATCH):
                with suppress(Unavailable):
                    read = partial(operations.states, ids=ids[start : start + _BATCH])
                    engine.waiters.wake_changed(await engine.store.read(read))

    async def _renew_leases(self) -> None:
        engine = self._engine
        while True:
            await asyncio.sleep(LEASE_SECONDS / 3)
            ids = list(engine.sending)
            for start in range(0, len(ids), _BATCH):
                batch = ids[start : start + _BATCH]
                with suppress(Unavailable):
                    await engine.store.write(
                        partial(schedule.renew_leases, ids=batch, lease_seconds=LEASE_SECONDS)
                    )

    async def _sweep(self) -> None:
        engine = self._engine
        while True:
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
        store, room = self._engine.store, _MOST_IN_HAND - len(self._in_hand)
        due_in = await store.read(schedule.next_due)
        if due_in is None or due_in > 0 or not room:
            return min(due_in, _IDLE_SECONDS) if due_in and due_in > 0 else _IDLE_SECONDS
        ids = await store.write(lambda tx: schedule.take_due(tx, room, LEASE_SECONDS))
        for operation_id in ids:
            is_in_hand = operation_id in self._in_hand
            self._in_hand[operation_id] = is_in_hand
            if not is_in_hand:
                self._engine.spawn(self._attend(operation_id))
        return 0.0 if ids else 0.02  # another node has them locked

    async def _attend(self, operation_id: str) -> None:
        try:
            await _step(self._engine, operation_id)
            while self._in_hand[operation_id] and not self._engine.waiters.closed:
                self._in_hand[operation_id] = False
                await _step(self._engine, operation_id)
        finally:
            if len(self._in_hand) == _MOST_IN_HAND:
                self._engine.work_is_due.set()
            del self._in_hand[operation_id]


async def _step(engine: Engine, operation_id: str) -> None:
    def read(tx: Tx) -> tuple[Operation, list[Send], float]:
        return operations.get(tx, operation_id), trail.sends(tx, operation_id), tx.now

    op, sends, now = await engine.store.read(read)
    if op.state in UNSENT:
        await dispatch.advance(engine, op, now)
    elif op.due_at is not None and op.id not in engine.sending and (op.lease_until or 0.0) <= now:
        seen = await verify.look(engine, op, sends, now)
        op = await engine.change(op, lambda tx, op: verify.settle(tx, engine, op, seen))
        if seen.finding and seen.finding.verdict == "absent":
            await dispatch.resend(engine, op, seen.sends, now)
