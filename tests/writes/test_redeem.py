"""The gate's answer to a receiver that asks about a write."""

import httpx2
import pytest

from sayso.kernel.model.proposals import write_digest
from sayso.wire import routes
from tests.support.bank import down, why
from tests.support.books import FRIDAY, set_clock
from tests.support.gates import served


@pytest.fixture
def redeem(rig):
    gate = rig.start(guarded_by="receiver", fence=True)

    def ask(op, by=("receiver",), **values):
        parts = {"operation": op.id, "tenant": op.tenant, "tool": op.tool, "target": op.target}
        digest = write_digest(**parts, values=op.arguments | values, expected_version=1)
        reply = http.post(
            routes.REDEEM.path.format(id=op.id),
            json={"write_digest": digest},
            headers={"Authorization": f"Bearer {rig.token(*by)}"},
        )
        return reply.json().get("code", "yes")

    with served(gate.app) as url, httpx2.Client(base_url=url, trust_env=False) as http:
        yield ask


def test_only_the_named_receiver_redeems_and_only_the_write_in_flight(rig, redeem):
    assert redeem(rig.pay(150, "b")) == redeem(rig.pay(1, "c")) == "no_attempt"
    op, _ = rig.stall()
    assert redeem(op, ("agent",)) == redeem(op, ("receiver", "acme")) == "forbidden"
    assert (redeem(op, amount="41.00"), redeem(op)) == ("write_differs", "yes")
    halt = rig["admin"].halt("Stop")
    assert redeem(op) == "halted"
    rig["admin"].resume(halt.id)
    assert redeem(op) == "no_attempt"


def test_without_its_fence_only_an_unredeemed_attempt_can_be_closed(rig, bank, redeem):
    bank.on_fence = down
    bank.next(down, lambda apply: down(redeem(rig["agent"].operations().items[0])))
    unredeemed = rig.pay(1, "a")
    assert (why(unredeemed), redeem(unredeemed)) == (("failed", "not_applied"), "no_attempt")
    assert rig.pay(2, "b", wait=60).state == "unknown"


def test_a_write_whose_token_was_revoked_on_its_way_is_not_redeemed(rig, redeem):
    op, _ = rig.stall()
    rig["admin"].revoke_token(rig["admin"].tokens("agent")[0].id)
    assert redeem(op) == "token_revoked"


def test_a_write_that_left_in_time_is_redeemed_after_its_window_has_closed(rig, redeem):
    set_clock(rig, FRIDAY, "16:59")
    window = {"name": "days", "tools": ["pay"], "open": ["08:00-17:00"], "timezone": "CET"}
    rig.gates[-1]._project.config["windows"] = [window]
    rig.gates[-1].reload()
    op, _ = rig.stall()
    rig.pass_time(600, settle=False)
    assert redeem(op) == "yes"


def test_a_permit_that_is_not_accepted_redeems_nothing(live):
    live.write()
    gate = live.start(guarded_by="receiver", fence=True)
    op, _ = live.stall()
    live.write(access='permit (principal, action == Action::"pay", resource);')
    gate.reload()
    live["admin"].remove_role("agent", "support")
    parts = {"operation": op.id, "tenant": op.tenant, "tool": op.tool, "target": op.target}
    body = {"write_digest": write_digest(**parts, values=op.arguments, expected_version=1)}
    headers = {"Authorization": f"Bearer {live.token('receiver')}"}
    with served(gate.app) as url:
        path = routes.REDEEM.path.format(id=op.id)
        reply = httpx2.post(url + path, json=body, headers=headers, trust_env=False)
    assert "access_revoked" in reply.text
