"""What the four examples share: a ledger, an embedded gate, and a person who approves."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import sayso

LEDGER: list[dict] = []  # stands in for a payment system
REQUEST = "Refund 250.00 of order 7731."
CALL = {"order_id": "7731", "amount": "250.00"}  # what each scripted model asks for


def refund(ctx: sayso.Attempt, order_id: str, amount: sayso.Amount) -> str:
    """Refund part or all of an order."""
    LEDGER.append({"order_id": order_id, "amount": amount, "operation": ctx.operation_id})
    return "Refunded."


def saved_refunds() -> list[sayso.Effect]:
    return [sayso.Effect(row, operation_id=row["operation"]) for row in LEDGER]


@contextmanager
def embedded(gated) -> Iterator[sayso.Client]:
    """Start a gate with the wrapped tools. Yields the client of someone in finance."""
    with tempfile.TemporaryDirectory() as folder:
        config = {
            "environment": "development",
            "database": f"{folder}/sayso.db",
            "hosts": {"app": {}},
            "review": {"reviewers": "finance"},
            "tools": {"refund": {"callers": ["support"], "review": {"above": "100.00"}}},
        }
        with sayso.Gate(config, toolsets=[gated.toolset]) as gate:
            gate.enrol("clerk", "person", roles=["support"])
            token = gate.enrol("agent", "agent", roles=["support"], acts_for="clerk")
            gated.connect(gate, token, host=gate.enrol("app", "service"))
            yield gate.client(gate.enrol("reviewer", "person", roles=["finance"]))
    print("Ledger:", [f"{row['amount']} for order {row['order_id']}" for row in LEDGER])


def approve(reviewer: sayso.Client, waiting) -> None:
    """A person would do this in the inbox, minutes or hours later."""
    for call in waiting:
        operation = reviewer.get(call.operation)
        print("Waiting:", operation.tool, operation.arguments, f"with {len(LEDGER)} refunds made")
        reviewer.approve(operation.id, operation.digest)
