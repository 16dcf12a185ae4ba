"""The project that Sayso is measured with: a production gate, a Cedar rule and a tool."""

import sqlite3
from contextlib import closing
from pathlib import Path

import sayso
from bench.speed.load import THRESHOLD_MINOR

_FILES = {
    "sayso.toml": 'database = "sayso.db"\n',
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


class Shop:
    """The source system is a dictionary, so that only the gate's own work is timed."""

    def __init__(self, folder: Path, *, asynchronous: bool) -> None:
        folder.mkdir(exist_ok=True)
        for name, text in _FILES.items():
            (folder / name).write_text(text)
        self._refunds: dict[str, list[sayso.Effect]] = {}
        self.gate = sayso.Gate(folder / "sayso.toml", toolsets=[self._toolset(asynchronous)])
        self.token = self.gate.enrol("agent", "agent", roles=["support"])
        self._owner = self.gate.enrol("owner", "person", roles=["payments"])

    def _toolset(self, asynchronous: bool) -> sayso.Toolset:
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

        tool = toolset.write(name="refund")(awaited_write if asynchronous else write)
        tool.readback(awaited_read if asynchronous else read)
        return toolset

    async def accept_build(self) -> None:
        owner = self.gate.async_client(self._owner)
        for tool in await owner.tools():
            await owner.accept_build(tool.name, tool.build, not_drilled="It is a benchmark.")

    def take_ledger(self) -> list[str]:
        refunds, self._refunds = self._refunds, {}
        return [order for order, effects in refunds.items() for _ in effects]


def arguments(order: str, amount_minor: int) -> dict[str, str]:
    return {"order_id": order, "amount": f"{amount_minor // 100}.{amount_minor % 100:02}"}


def successes(folder: Path) -> int:
    with closing(
        sqlite3.connect(f"{(folder / 'sayso.db').as_uri()}?mode=ro", uri=True)
    ) as database:
        query = "SELECT COUNT(*) FROM operations WHERE state = 'succeeded'"
        return int(database.execute(query).fetchone()[0])
