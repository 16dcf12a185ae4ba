"""Agents, reviewers and an administrator at work, who note every answer that they get."""

import asyncio
import itertools
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from functools import partial

import httpx2

import sayso
from bench.faults.history import Told

_AGENTS = 8
_TIMEOUT_SECONDS = 5
_MOST_TRIES = 100
_SHOP_FAULTS = ("error_after_write", "readback_down", "records_down")


class Traffic:
    def __init__(self, url: str, shop_url: str, tokens: Mapping[str, str], seed: int) -> None:
        self._url, self._shop_url, self._tokens = url, shop_url, tokens
        self._dice, self._numbers = random.Random(seed), itertools.count()
        self.told: list[Told] = []
        self.errors: Counter[str] = Counter()
        self.bugs: list[str] = []
        self.is_over = False

    async def run(self) -> None:
        """Until `is_over`."""
        async with AsyncExitStack() as stack:

            async def repeat(
                step: Callable[[sayso.AsyncClient], Awaitable[None]], who: str
            ) -> None:
                client = sayso.AsyncClient(self._url, self._tokens[who], timeout=_TIMEOUT_SECONDS)
                await stack.enter_async_context(client)
                while not self.is_over:
                    with self._answered():
                        await step(client)
                    await asyncio.sleep(self._dice.uniform(0.02, 0.2))

            await asyncio.gather(
                *(repeat(self._refund, "agent") for _ in range(_AGENTS)),
                *(repeat(partial(self._review, n), n) for n in ("reviewer", "second-reviewer")),
                repeat(self._govern, "admin"),
                self._spoil(),
            )

    @contextmanager
    def _answered(self) -> Iterator[None]:
        try:
            yield
        except sayso.SaysoError as error:
            is_lost = "did not answer (" in error.message
            self.errors["no answer" if is_lost else error.code] += 1
            if error.status == 500:
                self.bugs.append(f"A request failed: {error}")

    async def _insist(self, ask: Callable[[], Awaitable[object]]) -> None:
        for _ in range(_MOST_TRIES):
            with self._answered():
                await ask()
                return
            await asyncio.sleep(0.2)

    async def _refund(self, agent: sayso.AsyncClient) -> None:
        dice, key = self._dice, f"call-{next(self._numbers)}"
        order = dice.randint(5001, 5004 if dice.random() < 0.1 else 5200)  # a few are fought over
        cents = dice.randint(100_01, 150_00) if dice.random() < 0.15 else dice.randint(1, 30_00)
        arguments = {"order_id": str(order), "amount": f"{cents // 100}.{cents % 100:02}"}
        arguments["destination"] = f"ACCT-{order}"
        sent_key = key if dice.random() < 0.7 else None

        async def call() -> None:
            op = await agent.call("issue_refund", arguments, key=sent_key, wait=0.5)
            self.told.append(Told(op.state, op.id, key=sent_key))

        for _ in range(2 if dice.random() < 0.1 else 1):
            await self._insist(call)

    async def _review(self, name: str, reviewer: sayso.AsyncClient) -> None:
        waiting = (await reviewer.operations(state="pending", limit=10)).items
        for op in self._dice.sample(waiting, min(len(waiting), 3)):
            with self._answered():
                if self._dice.random() < 0.1:
                    await reviewer.reject(op.id, op.digest)
                    self.told.append(Told("refused", op.id, {"actor": name}))
                else:
                    await reviewer.approve(op.id, op.digest, wait=0)
                    self.told.append(Told("approved", op.id, {"actor": name}))
        await asyncio.sleep(0.3)

    async def _govern(self, admin: sayso.AsyncClient) -> None:
        async def lift() -> None:
            for halt in await admin.halts():
                await admin.resume(halt.id)
                self.told.append(Told("resumed", None, {"halt": halt.id}))

        await asyncio.sleep(self._dice.uniform(1, 4))
        is_halt = self._dice.random() < 0.4
        who, role = self._dice.choice([("agent", "support"), ("reviewer", "finance")])
        with self._answered():
            if is_halt:
                self.told.append(Told("halted", None, {"halt": (await admin.halt("Chaos")).id}))
            else:
                await admin.remove_role(who, role)
                self.told.append(Told("role_revoked", None, {"principal": who, "role": role}))
        await asyncio.sleep(0.3)
        await self._insist(lift if is_halt else lambda: admin.add_role(who, role))

    async def restore(self) -> None:
        """Lift what is left: a halt that got no answer may have been thrown late."""
        async with sayso.AsyncClient(self._url, self._tokens["admin"]) as admin:
            for halt in await admin.halts():
                await admin.resume(halt.id)

    async def _spoil(self) -> None:
        async with httpx2.AsyncClient(base_url=self._shop_url, trust_env=False, timeout=60) as shop:
            while not self.is_over:
                await asyncio.sleep(self._dice.uniform(1, 4))
                for fault in (self._dice.choice(_SHOP_FAULTS), "none"):
                    await shop.post("/faults", json={"next": fault})
                    await asyncio.sleep(0.4)
