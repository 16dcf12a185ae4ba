"""Whoever decides a payment hears of every copy that may have been paid, however it got there."""

import pytest

from tests.support.bank import DAY, HOUR, down, why
from tests.support.books import MONDAY, SATURDAY, set_clock
from tests.writes.test_windows import hours

DOUBTED = ("pending", "possible_duplicate")


def given_up(rig, op, next_by="agent"):
    rig.reaches(op, "unknown")
    rig.pass_time(60)
    return rig["owner"].resolve(op.id, applied=False, evidence="No entry.", next_by=next_by)


def turns_up(rig, op, amount):
    rig.bank.enter("a", amount, op.id)
    rig.pass_time(HOUR)
    assert rig.now(op).state == "succeeded"


def edit(rig, op, amount):
    return rig["finn"].edit(op.id, op.digest, {"amount": amount}, wait=0)


@pytest.mark.both_databases
def test_a_retry_that_waits_for_its_window_stops_when_the_first_turns_up(rig, bank):
    set_clock(rig, SATURDAY, "10:00")
    rig.start(config=hours(open=["Sat 10:00-10:30", "Mon 08:00-17:00"]))
    bank.next(down)
    first = rig.pay()
    rig.pass_time(HOUR)
    given_up(rig, first)
    retry = rig.pay()
    assert why(retry) == ("held", "window_closed")
    turns_up(rig, first, "40.00")
    asked = rig.now(retry)
    set_clock(rig, MONDAY, "08:00:01")
    assert (len(bank.paid), why(asked)) == (1, DOUBTED)


@pytest.mark.parametrize("next_by", ["agent", None])
@pytest.mark.parametrize("is_edited", [False, True])
def test_the_approvals_of_a_retry_end_when_the_first_turns_up(rig, bank, next_by, is_edited):
    rig.start(target=False, policy={"quorum": 2})
    bank.next(down)
    first = rig.approve(rig.approve(rig.pay(500)), "ivy")
    given_up(rig, first, next_by)
    retry = edit(rig, rig.pay(500), 450) if is_edited else rig.pay(500)
    rig.approve(retry)
    turns_up(rig, first, "500.00")
    assert "turned up" in rig.now(retry).reason.message
    assert (rig.approve(retry, "ivy").state, len(bank.paid)) == ("pending", 1)


def test_a_retry_is_not_resent_once_the_first_has_turned_up(rig, bank):
    rig.start(target=False, keyed_for="1d")
    halts = []

    def lose_and_halt(apply):
        halts.append(rig["admin"].halt("Stop"))  # so that nothing is resent yet
        down()

    bank.next(lose_and_halt, lose_and_halt)
    given_up(rig, first := rig.pay())
    rig["admin"].resume(halts.pop().id)
    retry = rig.reaches(rig.pay(), "unknown")
    turns_up(rig, first, "40.00")
    rig["admin"].resume(halts.pop().id)
    rig.pass_time(HOUR)
    assert (rig.now(retry).state, len(bank.paid)) == ("unknown", 1)


@pytest.mark.parametrize("edits", [[30], [300, 30]])
def test_a_late_retry_hears_that_its_edit_was_paid(rig, bank, edits):
    rig.start()
    halt = rig["admin"].halt("Stop")
    op = rig.pay()
    for amount in edits:
        op = edit(rig, op, amount)
    rig["admin"].resume(halt.id)
    rig.reaches(op, "succeeded")
    rig.pass_time(2 * DAY)
    retry = rig.pay()
    assert (why(retry), bank.paid) == (DOUBTED, [("a", "30.00")])
    assert op.id in retry.reason.message


def test_a_late_retry_is_new_work_if_its_edit_came_to_nothing(rig):
    rig.start()
    rig["agent"].cancel(edit(rig, rig.pay(500), 450).id)
    rig.pass_time(2 * DAY)
    assert why(rig.pay(500)) == ("pending", "review_required")


@pytest.mark.both_databases
def test_a_copy_that_was_edited_and_paid_is_news_to_the_first(rig, bank):
    rig.start(target=False)
    first = rig.pay(500)
    paid = rig.approve(edit(rig, rig.pay(500, memo="Again"), 450))
    asked = rig.approve(first)
    assert (why(asked), bank.paid) == (DOUBTED, [("a", "450.00")])
    assert paid.id in asked.reason.message
    assert rig.approve(asked).state == "succeeded"


@pytest.mark.parametrize("is_rejected", [False, True])
@pytest.mark.parametrize("is_by_hand", [False, True])
def test_a_copy_that_was_not_paid_does_not_hide_one_that_may_have_been(
    rig, bank, is_by_hand, is_rejected
):
    rig.start()
    bank.next(*[down] * is_by_hand)
    first = given_up(rig, rig.pay(), None) if is_by_hand else rig.pay()
    rig.pass_time(2 * DAY)
    second = rig.pay(memo="Again")
    if is_rejected:
        rig["fay"].reject(second.id, second.digest, comment="Say why")
    assert first.id in rig.pay(memo="Once more").reason.message


def test_a_copy_that_was_held_and_dropped_is_news_to_the_first(rig, bank):
    rig.start(target=False)
    first = rig.pay(500)
    halt = rig["admin"].halt("Stop")
    copy = rig.pay(500, memo="Again")
    bank.enter("a", "500.00")
    rig["agent"].cancel(copy.id)
    rig["admin"].resume(halt.id)
    asked = rig.approve(first)
    assert (why(asked), len(bank.paid)) == (DOUBTED, 1)
    assert "by hand" in asked.reason.message
    assert rig.approve(asked).state == "succeeded"
