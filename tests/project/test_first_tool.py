"""The smallest useful project, embedded and over HTTP."""

import pytest

import sayso
from tests.support.gates import served


@pytest.fixture
def ledger():
    return []


@pytest.fixture
def gate(database, ledger):
    shop = sayso.Toolset("shop", owner="payments", currency="USD")

    @shop.write
    def refund(ctx: sayso.Attempt, order_id: str, amount: sayso.Amount) -> None:
        values = {"order_id": order_id, "amount": amount}
        ledger.append(sayso.Effect(values, operation_id=ctx.operation_id))

    @refund.readback
    def refunds() -> list[sayso.Effect]:
        return ledger

    config = {
        "environment": "development",
        "database": database,
        "tools": {"refund": {"callers": ["support"], "review": {"above": "100.00"}}},
    }
    with sayso.Gate(config, toolsets=[shop]) as gate:
        yield gate


@pytest.fixture(params=["embedded", "http"])
def connect(request, gate):
    if request.param == "embedded":
        yield gate.client
    else:
        with served(gate.app) as url:
            yield lambda token: sayso.Client(url, token)


@pytest.mark.both_databases
def test_a_small_refund_runs_alone_and_once(gate, connect, ledger):
    agent = connect(gate.enrol("agent", "agent", roles=["support"]))
    first = agent.call("refund", {"order_id": "1", "amount": 40}, wait=60)
    again = agent.call("refund", {"order_id": "1", "amount": "40.00"}, wait=60)
    assert (first.state, first.replayed) == ("succeeded", False)
    assert (again.id, again.replayed) == (first.id, True)
    assert [(each.operation_id, each.values["amount"].minor) for each in ledger] == [
        (first.id, 4000)
    ]


@pytest.mark.both_databases
def test_a_large_refund_is_sent_on_approval_without_the_agent(gate, connect, ledger):
    agent = connect(gate.enrol("agent", "agent", roles=["support"]))
    reviewer = connect(gate.enrol("reviewer", "person", roles=["payments"]))
    waiting = agent.call("refund", {"order_id": "1", "amount": "100.01"})
    assert (waiting.state, ledger) == ("pending", [])
    (listed,) = reviewer.operations(decidable=True).items
    assert reviewer.review(listed.id).open_seats == ["payments"]
    assert reviewer.approve(listed.id, listed.digest, wait=60).state == "succeeded"
    assert [each.operation_id for each in ledger] == [waiting.id]
