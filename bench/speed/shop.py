"""The project that Sayso is measured with: a production gate, a Cedar rule and a tool."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

import sayso
from bench.speed.load import LARGE_MINOR, THRESHOLD_MINOR, Invalid, amount_of, in_tasks
from sayso.audit import sealing

_FILES = {
    "access.cedar": """
        @id("support-may-refund")
        permit (principal in Role::"support", action, resource);
    """,
    "review.cedar": f"""
        @id("small-refunds")
        permit (principal, action == Action::"refund", resource)
        when {{ context.args.amount.lessThanOrEqual(decimal("{THRESHOLD_MINOR / 100:.2f}")) }};
    """,
}
# As real tools have. The rule reads both the call and the record, so Cedar is asked every time.
_WITH_A_RECORD = {
    "access.cedar": """
        @id("no-more-than-was-paid")
        forbid (principal, action == Action::"refund", resource)
        when { context.args.amount.greaterThan(resource.paid) };
    """,
    "sayso.toml": """
        [[limits]]
        name = "refunds-per-order"
        tools = ["refund"]
        per = "target"
        window = "1d"
        amount = "300.00"
    """,
}


class Order(sayso.Record):
    account: sayso.Trusted[str]
    paid: sayso.Trusted[sayso.Amount]
    notes: str


async def order(order_id: str) -> Order:
    return Order(version=1, account=f"account-{order_id}", paid=sayso.Amount("1000.00"), notes="")


class Shop:
    """The source system is a dictionary, so that only the gate's own work is timed."""

    def __init__(
        self,
        folder: Path,
        *,
        asynchronous: bool,
        database: str = "sayso.db",
        has_record: bool = False,
    ) -> None:
        folder.mkdir(exist_ok=True)
        extras = _WITH_A_RECORD if has_record else {}
        for name, text in {**_FILES, "sayso.toml": f"database = {json.dumps(database)}"}.items():
            (folder / name).write_text(text + extras.get(name, ""))
        self._refunds: dict[str, list[sayso.Effect]] = {}
        toolset = self._toolset(asynchronous, has_record)
        self.gate = sayso.Gate(folder / "sayso.toml", toolsets=[toolset])
        self.token = self.gate.enrol("agent", "agent", roles=["support"])
        self._owner = self.gate.enrol("owner", "person", roles=["payments"])

    def _toolset(self, asynchronous: bool, has_record: bool) -> sayso.Toolset:
        toolset = sayso.Toolset("shop", owner="payments", currency="USD")

        def write(ctx: sayso.Attempt, order_id: str, amount: sayso.Amount) -> None:
            values = {"order_id": order_id, "amount": amount}
            effect = sayso.Effect(values, operation_id=ctx.operation_id)
            self._refunds.setdefault(order_id, []).append(effect)

        def read(order_id: str) -> list[sayso.Effect]:
            return self._refunds.get(order_id, [])

        async def awaited_write(ctx: sayso.Attempt, order_id: str, amount: sayso.Amount) -> None:
            write(ctx, order_id, amount)

        async def awaited_read(order_id: str) -> list[sayso.Effect]:
            return read(order_id)

        declare = toolset.write(name="refund")
        if has_record:
            declare = toolset.write(name="refund", target=order, writes=["refunds"])
        tool = declare(awaited_write if asynchronous else write)
        tool.readback(awaited_read if asynchronous else read)
        return toolset

    async def accept_build(self) -> None:
        owner = self.gate.async_client(self._owner)
        for tool in await owner.tools():
            await owner.accept_build(tool.name, tool.build, not_drilled="It is a benchmark.")

    async def call(self, orders: Sequence[str], callers: int, amount_minor: int) -> list[float]:
        client = self.gate.async_client(self.token)
        return await in_tasks(
            lambda order: client.call("refund", arguments(order, amount_minor)), orders, callers
        )

    async def approve(self, orders: Sequence[str]) -> list[float]:
        """Times each from its approval to its result."""
        agent, owner = self.gate.async_client(self.token), self.gate.async_client(self._owner)
        latencies = []
        for order in orders:
            pending = await agent.call("refund", arguments(order, LARGE_MINOR))
            began = time.perf_counter()
            done = await owner.approve(pending.id, pending.digest)
            latencies.append(time.perf_counter() - began)
            if done.state != "succeeded":
                raise Invalid(f"An approval came back as {done.state}.")
        return latencies

    async def seal(self) -> None:
        await self.gate._run(sealing.catch_up)

    async def ids(self, state: str) -> list[str]:
        query = "SELECT id FROM operations WHERE state = ?"
        rows = await self.gate._run(lambda it: it.store.read(lambda tx: tx.rows(query, state)))
        return [row[0] for row in rows]

    async def successes(self) -> int:
        query = "SELECT COUNT(*) FROM operations WHERE state = 'succeeded'"
        rows = await self.gate._run(lambda it: it.store.read(lambda tx: tx.rows(query)))
        return int(rows[0][0])

    def take_ledger(self) -> list[str]:
        refunds, self._refunds = self._refunds, {}
        return [order for order, effects in refunds.items() for _ in effects]


def arguments(order: str, amount_minor: int) -> dict[str, str]:
    whole, cents = divmod(amount_of(order, amount_minor), 100)
    return {"order_id": order, "amount": f"{whole}.{cents:02}"}
