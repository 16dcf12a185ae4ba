"""Each condition of a redemption, by itself."""

import json

import pytest

import sayso
from sayso.kernel.model.proposals import write_digest
from sayso.wire import routes
from tests.support.bank import down
from tests.support.gates import sends, sql

GUARDED = {"guarded_by": "receiver", "fence": True}


def redeem(rig, op, by="receiver", gate=None):
    parts = {"operation": op.id, "tenant": op.tenant, "tool": op.tool, "target": op.target}
    fields = {
        "id": op.id,
        "write_digest": write_digest(**parts, values=op.arguments, expected_version=1),
    }
    gate = gate or rig.gates[-1]
    client = gate.async_client(rig.token(by) if by in ("receiver", "agent") else by)
    try:
        gate._block(lambda engine: client._send(routes.REDEEM, **fields))
    except sayso.SaysoError as error:
        return error.code
    return "yes"


@pytest.mark.both_databases
def test_a_node_whose_policy_was_replaced_redeems_nothing(rig):
    old = rig.start(**GUARDED)
    op, _ = rig.stall()
    rig.start(beside=True, policy={"review": "always"}, **GUARDED)
    assert (redeem(rig, op, gate=old), redeem(rig, op)) == ("stale_rules", "review_required")


def test_an_agent_with_the_receivers_name_redeems_nothing(rig):
    rig.start(**GUARDED | {"guarded_by": "agent"})
    op, _ = rig.stall()
    assert redeem(rig, op, by="agent") == "forbidden"


def test_a_receiver_redeems_only_for_its_own_tools(rig):
    tools = sayso.Toolset("other", owner="payments")
    other = tools.write(name="other", guarded_by="neighbour")(lambda: None)

    @other.readback(shows={"done": True})
    def nothing():
        return []

    other.fence(lambda: None)
    gate = rig.start(toolsets=[rig.bank.toolset(**GUARDED), tools])
    op, _ = rig.stall()
    assert redeem(rig, op, by=gate.enrol("neighbour", "service")) == "no_attempt"
    assert redeem(rig, op) == "yes"


def test_a_receiver_that_is_disabled_during_its_request_redeems_nothing(rig, monkeypatch):
    engine = rig.start(**GUARDED)._home()[1]
    op, _ = rig.stall()
    find = engine.find

    async def find_late(operation_id):
        sql(rig.database, "UPDATE principals SET disabled = 1 WHERE name = 'receiver'")
        return await find(operation_id)

    monkeypatch.setattr(engine, "find", find_late)
    assert redeem(rig, op) == "unauthenticated"


def test_an_operation_that_a_person_resolved_cannot_be_redeemed(rig):
    rig.start(**GUARDED)
    rig.bank.next(down)
    rig.bank.on_readback = down
    op = rig.pay()
    rig["owner"].resolve(op.id, applied=False, evidence="It is not in the ledger.")
    assert redeem(rig, op) == "no_attempt"


def test_a_closed_attempt_cannot_be_redeemed(rig):
    rig.start(**GUARDED)
    rig.bank.next(down)
    rig.bank.on_readback = down
    op = rig.pay()
    closed = [send | {"closed_at": send["claimed_at"]} for send in sends(rig.database)]
    sql(rig.database, "UPDATE operations SET sends = ?", json.dumps(closed))
    assert (op.state, redeem(rig, op)) == ("unknown", "no_attempt")


def test_a_proposal_that_is_altered_after_the_claim_cannot_be_redeemed(rig):
    rig.start(**GUARDED)
    op, _ = rig.stall()
    sql(rig.database, "UPDATE operations SET body = ?", b"{}")
    assert redeem(rig, op) == "proposal_altered"
