"""Resending, and writes that meet on one target."""

import pytest

from sayso import Conflict
from sayso.presentation.history import timeline
from sayso.writes import claim
from tests.support.bank import DAY, HOUR, down, why
from tests.support.gates import sql

pytestmark = pytest.mark.both_databases


def unanswered(rig, amount=40):
    """A keyed write that was lost. The source stays unreadable until `wake`."""
    rig.bank.next(down)
    rig.bank.on_readback = down
    op = rig.pay(amount)
    op = rig.approve(op) if op.state == "pending" else op
    assert op.state == "unknown"
    return op


def wake(rig, after=10):
    rig.idle()
    rig.pass_time(after)
    rig.bank.on_readback = list
    rig.pass_time(10)


def test_a_keyed_write_is_resent_as_it_was(rig, bank):
    rig.start(keyed_for="1d")
    op = unanswered(rig, 150)
    wake(rig)
    rig.reaches(op, "succeeded")
    assert bank.requests == [(op.id, op.arguments, 1)] * 2
    assert bank.paid == [("a", "150.00")]
    assert [each.event for each in rig["owner"].review(op.id).history].count("resent") == 1


def test_resending_gives_up(rig, bank):
    rig.start(keyed_for="1d")
    bank.next(*[down] * 10)
    op = rig.pay()
    for _ in range(6):
        rig.pass_time(HOUR)
    assert (rig.now(op).state, len(bank.requests)) == ("unknown", 3)


@pytest.mark.short_lag
def test_an_acknowledged_write_is_not_resent(rig, bank):
    rig.start(keyed_for="1d", readback={"lag": "1h"})
    bank.next(lambda apply: "Queued")
    op = rig.pay()
    rig.pass_time(60)
    assert (rig.now(op).state, len(bank.requests)) == ("unknown", 1)


OBSTACLES = {
    "retention": lambda rig: rig.pass_time(DAY - 30),
    "halt": lambda rig: rig["owner"].halt("Stop", tool="pay"),
    "revocation": lambda rig: rig["admin"].remove_role("agent", "support"),
    "record": lambda rig: rig.bank.change("a"),
    "build": lambda rig: rig.start(keyed_for="1d", code=["2"]),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_nothing_is_resent_past_an_obstacle(rig, bank, obstacle):
    rig.start(keyed_for="1d")
    op = unanswered(rig)
    OBSTACLES[obstacle](rig)
    wake(rig, after=0)
    assert rig["owner"].review(op.id).observations[-1].verdict == "absent"
    assert (rig.now(op).state, len(bank.requests)) == ("unknown", 1)


def test_a_resend_needs_a_live_approval(rig, bank):
    rig.start(keyed_for="1d")
    op = unanswered(rig, 150)
    wake(rig, after=2 * HOUR)
    assert (rig.now(op).state, len(bank.requests)) == ("unknown", 1)


def test_nothing_is_resent_once_a_person_has_taken_over_a_copy(rig, bank):
    rig.start(keyed_for="1d", target=False)
    op = unanswered(rig)
    rig["fay"].take_over(rig.pay(key="copy").id)
    bank.enter("a", "40.00")
    wake(rig)
    assert (rig.now(op).state, bank.paid) == ("unknown", [("a", "40.00")])
    assert stopped_resends(rig, op) == ["possible_duplicate"]


def stopped_resends(rig, op):
    history = rig["owner"].review(op.id).history
    return [each.detail["code"] for each in history if each.event == "resend_stopped"]


def test_the_log_gives_each_cause_that_stopped_a_resend_once(rig, bank):
    rig.start(keyed_for="1d")
    op = unanswered(rig)
    halt = rig["owner"].halt("Stop", tool="pay")
    wake(rig)
    rig.pass_time(HOUR)
    assert stopped_resends(rig, op) == ["halted"]
    rig["admin"].remove_role("agent", "support")
    rig["owner"].resume(halt.id)
    for _ in range(2):
        rig.pass_time(HOUR)
    assert (stopped_resends(rig, op), len(bank.requests)) == (["halted", "access_revoked"], 1)
    told = [each.text for each in timeline(rig["owner"].review(op.id))]
    assert "The gate checked again, and did not send it again. A halt covers it." in told


def test_a_resend_does_not_count_against_its_own_limit(rig, bank):
    limit = {"name": "one", "tools": ["pay"], "window": "1d", "count": 1, "then": "refuse"}
    rig.start(keyed_for="1d", config={"limits": [limit]})
    op = unanswered(rig)
    wake(rig)
    rig.reaches(op, "succeeded")


def test_writes_to_one_target_go_in_turn(rig, bank):
    rig.start(enforces_version=True)
    _, go = rig.stall(1)
    line = [rig.pay(amount, wait=0) for amount in (2, 3, 4)]
    assert {why(op) for op in line} == {("ready", "target_busy")}
    assert rig.pay(5, "b").state == "succeeded"
    go.set()
    for op in line:
        rig.reaches(op, "succeeded")
    assert sorted(bank.paid)[:4] == [("a", f"{amount}.00") for amount in (1, 2, 3, 4)]


def test_the_end_of_a_write_wakes_the_next_in_line(rig, bank, monkeypatch):
    monkeypatch.setattr("sayso.kernel.timing.LEASE_SECONDS", DAY)
    rig.start()
    _, go = rig.stall(1)
    cancelled, last = rig.pay(2, wait=0), rig.pay(3, wait=0)
    rig["agent"].cancel(cancelled.id)
    go.set()
    rig.reaches(last, "succeeded")
    assert bank.paid == [("a", "1.00"), ("a", "3.00")]


def test_a_reading_that_another_write_overtook_is_taken_again(rig, bank):
    def overtake():
        bank.on_read = lambda: None
        assert rig.pay(1).state == "succeeded"

    rig.start(enforces_version=True)
    rig.token("agent")
    bank.on_read = overtake
    assert rig.pay(2).state == "succeeded"
    assert [version for _, _, version in bank.requests] == [1, 2]


def test_a_role_granted_during_a_call_does_not_skip_the_checks(rig, bank, monkeypatch):
    rig.start()
    admin = rig.gates[0].async_client(rig.token("admin"))
    commit = claim.commit

    async def grant_first(*arguments):
        await admin.add_role("stranger", "support")
        return await commit(*arguments)

    monkeypatch.setattr("sayso.writes.claim.commit", grant_first)
    op = rig.pay(5000, "acme-1", by="stranger")
    assert (why(op), bank.reads, bank.requests) == (("refused", "not_permitted"), 0, [])


def test_a_change_sees_the_stored_bytes_and_not_those_that_were_read_before(rig, database):
    gate = rig.start()
    op = rig.pay(150)
    earlier = gate._block(lambda engine: engine.find(op.id))
    assert earlier.content
    sql(database, "UPDATE operations SET body = ?", earlier.proposal.body.replace(b"150.", b"950."))
    assert gate._block(lambda engine: engine.change(earlier, lambda tx, op: op.content)) is None


@pytest.mark.parametrize("column", ["body", "caller"])
def test_an_altered_proposal_is_never_sent(rig, bank, database, column):
    rig.start()
    op = rig.pay(150)
    rig.token("other-agent")
    with rig.frozen(rig.gates[0]):
        if column == "body":
            ((body,),) = sql(database, "SELECT body FROM operations")
            sql(database, "UPDATE operations SET body = ?", bytes(body).replace(b"150.", b"950."))
        else:
            sql(database, "UPDATE operations SET caller = 'other-agent'")
    with pytest.raises(Conflict, match="altered in the gate's database"):
        rig.approve(op)
    assert (why(rig.now(op)), bank.requests) == (("refused", "proposal_altered"), [])
