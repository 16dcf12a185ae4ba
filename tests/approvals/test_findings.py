"""A finding of "not applied" never leads to a second payment. The bank's entries are the judge."""

import threading
from dataclasses import replace

import pytest

import sayso
from sayso.node import vitals_sql
from sayso.writes import overdue
from sayso.writes.sql import schedule_sql
from tests.support.bank import DAY, HOUR, Stall, code_of, down, why
from tests.support.gates import engine_of, sql
from tests.support.programs import eventually


def not_applied(rig, op, next_by=None):
    return rig["owner"].resolve(op.id, applied=False, evidence="No entry.", next_by=next_by)


def lost(rig, **declared):
    rig.start(**declared)
    rig.bank.next(down)
    return rig.reaches(rig.pay(), "unknown")


def test_a_change_that_is_left_to_the_agent_is_made_by_its_retry(rig, bank):
    found = not_applied(rig, lost(rig), "agent")
    assert (found.reason.retry, "Nobody makes it by hand" in found.summary) == (True, True)
    assert (rig.pay().state, bank.paid) == ("succeeded", [("a", "40.00")])


def test_a_change_that_a_person_makes_by_hand_is_not_made_by_a_retry(rig, bank):
    op = lost(rig)
    assert "owner finishes it by hand. Use the till." in not_applied(rig, op, "person").summary
    again = rig.pay()
    assert (again.id, again.reason.retry, "by hand" in again.summary) == (op.id, False, True)
    for retry in (rig.pay(key="new"), rig.pay(memo="Reworded"), rig.pay(by="other-agent")):
        assert why(retry) == ("pending", "possible_duplicate")
        assert "making it by hand" in retry.reason.message
    assert len(bank.requests) == 1


@pytest.mark.parametrize("later", [0, 30 * DAY])
def test_where_a_finding_names_nobody_a_retry_waits_for_a_reviewer(rig, bank, later):
    not_applied(rig, lost(rig))
    rig.pass_time(later)
    again = rig.pay()
    assert (why(again), bank.paid) == (("pending", "possibly_done"), [])
    assert (rig.approve(again).state, bank.paid) == ("succeeded", [("a", "40.00")])


def test_the_reviewer_of_a_waiting_copy_hears_that_a_person_has_taken_the_change_on(rig, bank):
    op = lost(rig)
    copy = rig.pay(key="new")
    assert why(copy) == ("held", "target_in_doubt")
    not_applied(rig, op, "person")
    assert "making it by hand" in rig.reaches(copy, "pending").reason.message
    assert bank.paid == []


def test_a_value_that_a_person_will_set_is_not_set_by_a_retry(rig):
    tools, card, sent = sayso.Toolset("cards", owner="payments"), {"frozen": False}, []

    @tools.write()
    def freeze(card_id: str):
        sent.append(card_id)
        down()

    def read_card(card_id: str):
        return card

    freeze.sets({"frozen": True}, read=read_card)
    policy = {"freeze": {"callers": ["support"], "review": "never"}}
    rig.start(toolsets=[tools], config={"tools": policy})
    op = rig.reaches(rig["agent"].call("freeze", {"card_id": "7"}), "unknown")
    not_applied(rig, op, "person")
    again = rig["agent"].call("freeze", {"card_id": "7"})
    assert (why(again), sent) == (("pending", "possibly_done"), ["7"])


def test_only_a_change_that_was_not_applied_is_left_to_anyone(rig):
    op = lost(rig)
    with pytest.raises(sayso.InvalidInput, match="next_by"):
        rig["owner"].resolve(op.id, applied=True, evidence="There.", next_by="agent")
    assert code_of(sayso.InvalidInput, not_applied, rig, op, "somebody")


@pytest.mark.parametrize(
    ("statuses", "state"),
    [(["applied"], "succeeded"), (["pending"], "unknown"), (["applied"] * 2, "mismatch")],
)
def test_it_is_refused_if_the_source_shows_the_change_by_then(
    rig, bank, monkeypatch, statuses, state
):
    op = lost(rig)
    monkeypatch.setattr(schedule_sql, "next_due", lambda *ignored: None)  # the finding comes first
    rig.idle()
    for status in statuses:
        bank.enter("a", "40.00", op.id)
        bank.entries[-1]["status"] = status
    assert code_of(sayso.Conflict, not_applied, rig, op, "agent") == "source_shows_it"
    assert (rig.now(op).state, rig.pay().id, len(bank.requests)) == (state, op.id, 1)


def test_a_reading_that_ends_after_the_finding_does_not_end_the_search(rig, bank):
    op, began, go = lost(rig), threading.Event(), threading.Event()

    def slow_once(effects):
        bank.on_readback = list
        began.set()
        assert go.wait(60)
        return effects

    rig.idle()
    bank.on_readback = slow_once
    rig.pass_time(60, settle=False)
    assert began.wait(60)
    not_applied(rig, op, "agent")
    go.set()
    rig.idle()
    bank.enter("a", "40.00", op.id)
    rig.pass_time(HOUR)
    assert (rig.now(op).state, rig.pay().id, len(bank.entries)) == ("succeeded", op.id, 1)


def test_it_is_refused_while_the_receiver_has_it_in_its_queue(rig, bank):
    def queue(apply):
        raise sayso.Accepted("Queued")

    rig.start()
    bank.next(queue)
    op = rig.reaches(rig.pay(), "unknown")
    assert code_of(sayso.Conflict, not_applied, rig, op, "agent") == "in_flight"
    rig.pass_time(2 * HOUR)
    assert not_applied(rig, op, "agent").state == "resolved"


def test_a_write_that_turns_up_after_the_finding_answers_the_retry(rig, bank):
    op = lost(rig)
    not_applied(rig, op, "agent")
    bank.enter("a", "40.00", op.id)
    rig.pass_time(10)
    again = rig.pay()
    assert (again.id, again.state, len(bank.paid)) == (op.id, "succeeded", 1)
    assert not rig["admin"].reconciliation().active
    assert any("No entry." in each.detail for each in rig["owner"].review(op.id).observations)


def timed_out(rig, **declared):
    """A write whose thread has outlasted the timeout, and the event that lets it go on."""
    rig.start(timeout="1s", **declared)
    op, go = rig.stall()
    return rig.reaches(op, "unknown"), go


@pytest.mark.both_databases
def test_it_is_refused_on_every_node_while_the_call_still_runs(rig, bank):
    op, go = timed_out(rig)
    assert code_of(sayso.Conflict, not_applied, rig, op, "agent") == "in_flight"
    rig.start(timeout="1s", beside=True)
    assert code_of(sayso.Conflict, not_applied, rig, op, "agent") == "in_flight"
    (first,) = sql(rig.database, "SELECT alive_until FROM overdue_calls")[0]
    rig.pass_time(HOUR)
    renewed = "SELECT 1 FROM overdue_calls WHERE alive_until > ?"
    eventually(lambda: sql(rig.database, renewed, first + HOUR - 60))
    assert code_of(sayso.Conflict, not_applied, rig, op, "person") == "in_flight"
    assert rig.pay().id == op.id
    go.set()
    rig.reaches(op, "succeeded")  # at once, although its next reading was minutes away
    assert bank.paid == [("a", "40.00")]


def test_it_is_refused_for_a_blind_tool_too(rig):
    op, _ = timed_out(rig, readback=None, blind=True)
    assert code_of(sayso.Conflict, not_applied, rig, op, "agent") == "in_flight"


def test_it_is_refused_until_the_source_has_had_time_to_show_a_call_that_ended_well(rig, bank):
    op, go = timed_out(rig, readback={"lag": "10m"})
    bank.on_readback = lambda effects: []
    go.set()
    eventually(lambda: not engine_of(rig.gates[-1]).overdue)
    rig.pass_time(300)
    assert code_of(sayso.Conflict, not_applied, rig, op, "agent") == "in_flight"


def test_it_is_taken_once_the_call_has_ended_without_a_write(rig, bank):
    rig.start(timeout="1s")
    go = threading.Event()
    bank.next(lambda apply: (go.wait(60), down()))
    op = rig.reaches(rig.pay(wait=0), "unknown")
    go.set()
    eventually(lambda: not engine_of(rig.gates[-1]).overdue)
    rig.idle()
    not_applied(rig, op, "agent")
    assert (rig.pay().state, bank.paid) == ("succeeded", [("a", "40.00")])


def test_a_call_that_outlives_its_gate_still_counts_for_a_while(rig, bank):
    rig.start(timeout="1s")
    bank.next(stall := Stall())
    op = rig.reaches(rig.pay(wait=0), "unknown")
    try:
        rig.start(timeout="1s")
        rig.pass_time(2 * overdue.LEASE_SECONDS)
        assert code_of(sayso.Conflict, not_applied, rig, op, "agent") == "in_flight"
        rig.pass_time(overdue.AFTER_A_STOP_SECONDS)
        assert not_applied(rig, op).state == "resolved"
    finally:
        stall.go.set()


def test_what_the_source_has_taken_and_not_finished_is_not_counted_as_unknown(rig, bank):
    lost(rig)
    bank.on_readback = lambda effects: [replace(each, status="pending") for each in effects]
    assert why(rig.pay(40, "b")) == ("unknown", "effect_pending")
    counts = rig.gates[-1]._block(lambda engine: engine.store.read(vitals_sql.open_operations))
    sizes = {state: each.size for (_, state), each in counts.items()}
    assert sizes == {"unknown": 1, "settling": 1}
