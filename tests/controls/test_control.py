"""Halts."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

import sayso
from sayso.writes import claim
from tests.support.bank import HOUR, code_of, decline, down, why
from tests.support.programs import eventually

pytestmark = pytest.mark.both_databases

ACME = {"by": ("agent", "acme"), "account_id": "acme-1"}


@pytest.mark.parametrize(
    ("by", "scope", "stopped"),
    [
        ("admin", {}, {"agent", "other agent", "read", "acme"}),
        ("admin", {"tenant": "acme"}, {"acme"}),
        (("admin", "acme"), {}, {"acme"}),
        (("owner", "acme"), {"tool": "pay"}, {"acme"}),
        ("owner", {"tool": "pay"}, {"agent", "other agent", "acme"}),
        ("owner", {"build": "current"}, {"agent", "other agent", "acme"}),
        ("olga", {"agent": "agent"}, {"agent", "read"}),
    ],
)
def test_a_halt_stops_its_scope_and_nothing_else(rig, bank, by, scope, stopped):
    rig.start()
    rig.token("agent"), rig.token("agent", "acme")
    if "build" in scope:
        scope = {"build": rig["owner"].tools()[0].build}
    halt = rig[by].halt("Stop", **scope)
    calls = {
        "agent": rig.pay(),
        "other agent": rig.pay(40, "b", by="other-agent"),
        "read": rig["agent"].call("holder", {"account_id": "a"}),
        "acme": rig.pay(**ACME),
    }
    assert {name for name, op in calls.items() if why(op)[1] == "halted"} == stopped
    assert len(bank.requests) == 3 - len(stopped - {"read"})
    rig[by].resume(halt.id)
    eventually(lambda: len(bank.entries) == 3)


def test_a_halt_on_a_build_ends_with_that_build(rig):
    rig.start()
    rig["owner"].halt("Bug", build=rig["owner"].tools()[0].build)
    op = rig.pay()
    rig.start(code=["fixed"])
    rig.reaches(op, "succeeded")


def test_every_halt_must_be_lifted_and_they_outlast_a_restart(rig, bank):
    rig.start()
    first, second = rig["admin"].halt("One"), rig["owner"].halt("Two", tool="pay")
    op = rig.pay()
    rig["admin"].resume(first.id)
    rig.start()
    assert ("Two" in rig.now(op).summary, bank.requests) == (True, [])
    rig["admin"].resume(second.id)
    rig.reaches(op, "succeeded")


def test_a_halt_thrown_while_the_record_is_read_still_counts(rig, bank):
    rig.start()
    admin = rig["admin"]
    bank.on_read = lambda: admin.halt("Stop")
    assert (why(rig.pay()), bank.requests) == (("held", "halted"), [])


def test_a_halt_waits_for_a_claim_that_has_passed_its_checks(rig, bank, monkeypatch):
    checked, go, real = threading.Event(), threading.Event(), claim.claim

    def slow_claim(*arguments):
        checked.set()
        assert go.wait(60)
        return real(*arguments)

    rig.start()
    admin, _ = rig["admin"], rig["agent"]
    monkeypatch.setattr(claim, "claim", slow_claim)
    bank.next(down)
    with ThreadPoolExecutor(2) as threads:
        paying = threads.submit(rig.pay)
        assert checked.wait(60)
        halting = threads.submit(admin.halt, "Stop")
        wait([halting], timeout=0.2)  # its chance to overtake
        go.set()
    assert halting.result().in_flight == [paying.result().id]


def test_a_halt_names_what_may_still_land_and_readback_goes_on(rig, bank):
    rig.start()
    bank.next(decline, down)
    _, lost, _ = rig.pay(1, "a"), rig.pay(2, "b"), rig.pay(3, "c")
    running, go = rig.stall(4, "d")
    assert rig["admin"].halt("Stop").in_flight == sorted([lost.id, running.id])
    assert [each.in_flight for each in rig["admin", "acme"].halts()] == [[]]
    go.set()
    bank.enter("b", "2.00", lost.id)
    rig.reaches(running, "succeeded")
    rig.pass_time(HOUR)
    rig.reaches(lost, "succeeded")
    assert rig["admin"].halts()[0].in_flight == []


def test_who_may_not_throw_a_halt(rig):
    gate = rig.start()
    rig.token("other-agent")
    robot = gate.client(gate.enrol("robot", "agent", roles=["admin", "payments"]))
    for client, scope in [
        (robot, {"tool": "pay"}),
        (rig["fay"], {"tool": "pay"}),
        (rig["owner"], {}),
        (rig["olga"], {"agent": "other-agent"}),
        (rig["admin", "acme"], {"tenant": "default"}),
    ]:
        assert code_of(sayso.Forbidden, client.halt, "Stop", **scope)
    assert code_of(sayso.Forbidden, robot.halts)
    for name in ("tool", "build", "agent", "tenant"):
        assert code_of(sayso.InvalidInput, rig["admin"].halt, "Stop", **{name: "misspelt"})
    assert rig["admin"].halts() == []


def test_who_may_not_lift_a_halt(rig):
    gate = rig.start()
    rig.token("agent"), rig.token("admin", "acme")
    on_acme = rig["admin"].halt("Stop", tenant="acme")
    on_agent = rig["admin"].halt("Stop", agent="agent")
    assert [each.id for each in rig["admin", "acme"].halts()] == [on_acme.id]
    assert code_of(sayso.Forbidden, rig["admin", "acme"].resume, on_acme.id)
    assert code_of(sayso.NotFound, rig["admin", "acme"].resume, on_agent.id)
    for name in ("owner", "olga", "agent"):
        assert code_of(sayso.Forbidden, rig[name].resume, on_agent.id)
    gate.client(gate.enrol("second", "person", roles=["admin"])).remove_role("admin", "admin")
    assert code_of(sayso.Forbidden, rig["admin"].resume, on_agent.id)
    assert len(rig["owner"].halts()) == 2
