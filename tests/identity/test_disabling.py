import pytest

import sayso
from sayso.identity import disabling
from tests.support import gates


@pytest.mark.both_databases
@pytest.mark.parametrize("name", ["agent", "clerk"])
def test_disabling_refuses_all_that_waits_and_enabling_brings_none_back(shop, monkeypatch, name):
    monkeypatch.setattr(disabling, "_AT_ONCE", 2)
    waiting, approved = shop.refund("200.00"), shop.refund("300.00", "5002")
    steps = [{"tool": "release_hold", "arguments": {"invoice_id": f"INV-{n}"}} for n in (1, 2, 3)]
    plan = shop["agent"].propose_plan("Three", steps)
    shop.enrol("bot", "agent", roles=["support"])
    others = shop.refund("200.00", "5004", caller="bot")
    halt = shop["admin"].halt("Stop")
    held = shop.refund("10.00", "5003")
    shop.approve(approved)

    shop["admin"].disable(name)
    for op in (waiting, approved, held, *plan.steps):
        now = shop["investigator"].get(op.id)
        assert (now.state, now.reason.code) == ("refused", "access_revoked")
    assert [it.held for it in shop["admin"].halts()] == [0]

    shop["admin"].enable(name)
    shop["admin"].resume(halt.id)
    with pytest.raises(sayso.Conflict):
        shop.approve(waiting)
    assert shop.approve(others, wait=60).state == "succeeded"
    assert ([order for order, _, _ in shop.refunds()], shop.releases()) == (["5004"], [])


def test_enabling_first_refuses_what_an_interrupted_disabling_left(shop):
    waiting = shop.refund("200.00")
    gates.sql(shop.database, "UPDATE principals SET disabled = 1 WHERE name = 'agent'")
    shop["admin"].enable("agent")
    assert shop["agent"].get(waiting.id).state == "refused"


@pytest.mark.both_databases
def test_it_reaches_what_an_agent_handed_down_whatever_its_name(shop):
    for name in ("a!b", "ab"):
        shop.enrol(name, "agent", roles=["support"])
    op = shop.refund("200.00")
    gates.sql(shop.database, "UPDATE operations SET delegators = ?", '["a!b"]')
    shop["admin"].disable("ab")
    assert shop["investigator"].get(op.id).state == "pending"
    shop["admin"].disable("a!b")
    assert shop["investigator"].get(op.id).reason.code == "access_revoked"
