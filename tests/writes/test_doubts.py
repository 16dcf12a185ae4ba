"""Doubts that must not be shed, and declarations that the gate finds to be untrue."""

import pytest

import sayso
from tests.support.bank import DAY, Account, decline, down, why


@pytest.mark.parametrize("ending", ["cancelled while held", "cancelled after", "expired"])
def test_calling_again_does_not_shed_the_doubt_that_staff_did_a_held_write(rig, bank, ending):
    rig.start()
    halt = rig["admin"].halt("Stop")
    op = rig.pay()
    bank.enter("a", "40.00")
    if ending == "cancelled while held":
        rig["agent"].cancel(op.id)
    rig["admin"].resume(halt.id)
    if ending == "expired":
        rig.reaches(op, "pending")
        rig.pass_time(DAY + 1)
    if ending == "cancelled after":
        rig["agent"].cancel(rig.reaches(op, "pending").id)
    rig.pass_time(2 * DAY)
    again = rig.pay()
    assert (why(again), again.replayed) == (("pending", "possibly_done"), False)
    assert bank.paid == [("a", "40.00")]


def test_an_edit_does_not_shed_the_doubt_that_staff_did_a_held_write(rig, bank):
    rig.start()
    halt = rig["admin"].halt("Stop")
    op = rig.pay()
    bank.enter("a", "40.00")
    rig["admin"].resume(halt.id)
    op = rig.reaches(op, "pending")
    for memo in ("Reworded", "And again"):
        op = rig["ivy"].edit(op.id, op.digest, {"memo": memo}, wait=0)
        assert why(op) == ("pending", "possibly_done")
    assert bank.paid == [("a", "40.00")]


def test_another_spelling_of_a_record_is_no_record(rig):
    class Named(sayso.Record):
        number: str

    def order(number: str) -> Named:
        return Named(number=str(int(number)))

    tools, sent = sayso.Toolset("shop", owner="payments"), []

    @tools.write(target=order, blind=True)
    def close(number: str):
        sent.append(number)

    policy = {"close": {"callers": ["support"], "review": "never"}}
    rig.start(toolsets=[tools], config={"tools": policy})
    for spelling in ("07", " 7", "7"):
        rig["agent"].call("close", {"number": spelling}, wait=60)
    assert sent == ["7"]


def test_a_guarded_receiver_that_never_asks_the_gate_is_found_out(rig, bank):
    rig.start(guarded_by="receiver", fence=True)
    assert why(rig.pay(wait=60)) == ("mismatch", "not_redeemed")


def test_a_late_write_to_a_route_without_its_guard_is_fenced(rig, bank):
    rig.start(guarded_by="receiver", fence=True)
    late = []
    bank.next(lambda apply: (late.append(apply), down()))
    assert rig.pay(wait=60).state == "failed"
    with pytest.raises(sayso.Declined):
        late[0]()
    assert bank.paid == []


def test_an_approval_counts_again_once_its_role_is_back(rig, bank):
    rig.start(policy={"quorum": 2})
    op = rig.pay(500)
    rig.approve(op, "fay")
    rig["admin"].remove_role("fay", "finance")
    assert rig.approve(op, "finn").state == "pending"
    rig["admin"].add_role("fay", "finance")
    rig.reaches(op, "succeeded")
    assert bank.paid == [("a", "500.00")]


def test_a_write_that_never_got_a_thread_has_failed_and_starves_nothing(rig, bank, monkeypatch):
    monkeypatch.setattr("sayso.node.workshop._THREADS", 1)
    rig.start(timeout="1s")
    rig.stall(40, "a")
    assert why(rig.reaches(rig.pay(40, "b"), "failed", "unknown")) == ("failed", "not_applied")
    assert rig["agent"].call("holder", {"account_id": "c"}, wait=60).result == "ann"
    assert len(bank.requests) == 1


def test_a_declined_write_has_failed_although_someone_else_made_another_change(rig, bank):
    rig.start(readback={"baseline": True})
    bank.next(lambda apply: (bank.enter("a", "7.00"), decline(apply)))
    assert why(rig.pay(wait=60)) == ("failed", "declined")


def test_a_version_that_is_not_there_cannot_be_enforced(rig, bank):
    rig.start(enforces_version=True)
    bank.accounts["a"] = Account()
    op = rig.pay(wait=60)
    assert (op.state, "has no version" in op.summary, bank.requests) == ("held", True, [])


def test_an_edit_is_not_sent_against_a_record_that_its_editor_never_saw(rig, bank):
    rig.start()
    op = rig.pay(150)
    rig.pay(10, wait=60)
    with pytest.raises(sayso.Conflict, match="changed after this was proposed"):
        rig["fay"].edit(op.id, op.digest, {"amount": 90}, wait=60)
    assert (rig.now(op).state, bank.paid) == ("pending", [("a", "10.00")])
