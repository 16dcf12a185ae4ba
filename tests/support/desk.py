"""A small refund desk with its ledger in memory, for tests of the ways in."""

from contextlib import contextmanager
from typing import Any

import sayso
from tests.support.stores import with_tables


def config(database, **tools):
    return {"environment": "development", "database": str(database), "tools": tools}


class Desk:
    """`refund` waits for the role payments above 100.00; `echo` returns what it is given."""

    def __init__(self, database):
        self.ledger = []
        tools = sayso.Toolset("desk", owner="payments", currency="USD")

        @tools.write
        def refund(ctx: sayso.Attempt, order_id: str, amount: sayso.Amount) -> None:
            values = {"order_id": order_id, "amount": amount}
            self.ledger.append(sayso.Effect(values, operation_id=ctx.operation_id))

        @refund.readback
        def refunds() -> list[sayso.Effect]:
            return list(self.ledger)

        @tools.read
        async def echo(value: Any = None, count: int = 0) -> Any:
            return [value, count]

        settings = config(
            database,
            refund={"callers": ["support"], "review": {"above": "100.00"}},
            echo={"callers": ["support"]},
        )
        self.gate = sayso.Gate(settings, toolsets=[tools])

    @property
    def paid(self):
        return [str(effect.values["amount"]) for effect in self.ledger]

    def agent(self):
        return self.gate.enrol("agent", "agent", roles=["support"])

    def reviewer(self):
        return self.gate.enrol("reviewer", "person", roles=["payments"])


@contextmanager
def agent_of(toolset, folder):
    """A client that may call each of these tools, with no review."""
    tools = {
        name: {"callers": ["support"], **({"review": "never"} if tool.is_write else {})}
        for name, tool in toolset._declarations.items()
    }
    database = with_tables(folder / "sayso.db")
    with sayso.Gate(config(database, **tools), toolsets=[toolset]) as gate:
        yield gate.client(gate.enrol("agent", "agent", roles=["support"]))
