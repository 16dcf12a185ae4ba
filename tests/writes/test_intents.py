"""One intent has one effect, however an agent rewords or respells its retries."""

from datetime import datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel

import sayso
from sayso.values.documents import key
from tests.support import plain
from tests.support.bank import DAY, why
from tests.support.gates import sql

DUPLICATE = ("pending", "possible_duplicate")
SPELLINGS = ["01001", " 1001", "+1001", "1001.0", "#1001", "１００１", "1001\u200b", "1,001"]


class Order(sayso.Record):
    pass


class Line(BaseModel):
    amount: Decimal
    description: str = ""


def order(order_id: str) -> Order:
    return Order()


def refund(order_id: str, amount: sayso.Amount, note: str = "", ticket_id: str | None = None): ...


@pytest.fixture(params=[None, order], ids=["no target", "target"])
def shop(rig, request):
    def start(**config):
        tools = plain.toolset()
        saved = plain.logged(tools, refund, target=request.param)
        return plain.start(rig, tools, **config), saved

    return start


def test_a_reworded_refund_waits_for_a_person(rig, shop):
    call, saved = shop()
    first = call("refund", order_id="1001", amount=80, note="Damaged item")
    for note in ("Damaged item.", "Item arrived damaged", "Broken", "", "RMA-7"):
        again = call("refund", order_id="1001", amount="80.00", note=note)
        assert (why(again), first.id in again.reason.message) == (DUPLICATE, True)
    assert (first.state, len(saved)) == ("succeeded", 1)
    assert (rig.approve(again).state, len(saved)) == ("succeeded", 2)


def test_a_respelt_id_waits_for_a_person_at_any_age(rig, shop):
    call, saved = shop()
    call("refund", order_id="1001", amount=80)
    rig.pass_time(30 * DAY)
    for spelling in SPELLINGS:
        assert why(call("refund", order_id=spelling, amount=80)) == DUPLICATE, spelling
    assert len(saved) == 1


def test_an_optional_id_that_a_retry_adds_or_drops_hides_nothing(shop):
    call, saved = shop()
    call("refund", order_id="1", amount=80)
    call("refund", order_id="2", amount=80, ticket_id="T-1")
    assert why(call("refund", order_id="1", amount=80, ticket_id="T-1")) == DUPLICATE
    assert why(call("refund", order_id="2", amount=80)) == DUPLICATE
    assert len(saved) == 2


def test_other_work_runs_with_no_question(shop):
    call, saved = shop()
    calls = [("1001", 80), ("1002", 80), ("10010", 80), ("1001", 81), ("A-1001", 80)]
    ends = [call("refund", order_id=name, amount=amount, note="Late") for name, amount in calls]
    assert ([op.state for op in ends], len(saved)) == (["succeeded"] * 5, 5)


def test_every_spelling_of_an_id_counts_against_one_limit(rig, shop, request):
    per = "target" if request.node.callspec.params["shop"] else "arguments.order_id"
    limit = {"name": "order", "tools": ["refund"], "per": per, "window": "1d", "amount": "100.00"}
    call, saved = shop(limits=[limit | {"then": "refuse"}])
    assert call("refund", order_id="1001", amount=100).state == "succeeded"
    for amount, spelling in enumerate(SPELLINGS, 1):
        assert why(call("refund", order_id=spelling, amount=amount)) == ("refused", "limit_reached")
    assert [each.values["amount"] for each in saved] == ["100.00"]


def test_a_doubt_holds_its_target_under_every_spelling(rig, bank):
    bank.accounts["A"] = bank.accounts["a"]
    rig.start()
    bank.next(lambda apply: 1 / 0)
    assert rig.pay().state == "unknown"
    assert (why(rig.pay(41, "A")), bank.paid) == (("held", "target_in_doubt"), [])


def test_a_rejected_refund_is_not_paid_in_other_words(rig, bank):
    rig.start()
    asked = rig.pay(150, memo="Damaged")
    rig["fay"].reject(asked.id, asked.digest)
    rig.start(policy={"review": "never"})
    again = rig.pay(150, memo="It arrived damaged")
    assert (why(again), "rejected" in again.reason.message, bank.paid) == (DUPLICATE, True, [])


def test_an_edited_refund_is_not_paid_in_full_in_other_words(rig, bank):
    rig.start()
    asked = rig.pay(150, memo="Damaged")
    rig["fay"].edit(asked.id, asked.digest, {"amount": 50})
    rig.start(policy={"review": "never"})
    assert why(rig.pay(150, memo="It arrived damaged")) == DUPLICATE
    assert ("a", "150.00") not in bank.paid


def pay_invoice(vendor: str, lines: list[Line], pay_at: datetime): ...


def test_equal_numbers_and_times_at_any_depth_are_one_call(rig):
    tools = plain.toolset()
    saved = plain.logged(tools, pay_invoice)
    call = plain.start(rig, tools)

    def pay(amount="25.00", at="2031-03-01T10:00:00Z", vendor="Acme Ltd", **line):
        return call("pay_invoice", vendor=vendor, lines=[{"amount": amount, **line}], pay_at=at)

    first = pay()
    again = [pay("25.0"), pay(25), pay(at="2031-03-01T12:00:00.000+02:00")]
    assert [(op.id, op.replayed) for op in again] == [(first.id, True)] * 3
    assert why(pay(description="Paper")) == why(pay(vendor="ACME  LTD")) == DUPLICATE
    assert [each.values["lines"][0]["amount"] for each in saved] == ["25.00"]
    others = [pay("25.01"), pay(at="2031-04-01T10:00:00Z"), pay(vendor="Bolt Inc")]
    assert ([op.state for op in others], len(saved)) == (["succeeded"] * 3, 4)


def test_a_rejection_holds_for_another_spelling_of_a_number(rig):
    tools = plain.toolset()
    saved = plain.logged(tools, pay_invoice)
    plain.start(rig, tools, tools={"pay_invoice": {"callers": ["support"]}})

    def pay(amount, own_key):
        given = {"vendor": "V1", "lines": [{"amount": amount}], "pay_at": "2031-03-01T10:00:00Z"}
        return rig["agent"].call("pay_invoice", given, key=own_key)

    asked = pay("25.00", "one")
    assert pay("25.0", "one").id == asked.id
    rig["fay"].reject(asked.id, asked.digest)
    assert (why(pay(25, "two")), saved) == (("refused", "rejected"), [])


def test_money_is_known_without_an_amount_type(rig):
    def credit(customer: str, amount_cents: int, reason: str, idempotency_key: str): ...

    tools = plain.toolset()
    saved = plain.logged(tools, credit)
    call = plain.start(rig, tools)
    given = {"customer": "ann", "amount_cents": 500}
    call("credit", **given, reason="Late", idempotency_key="k1")
    assert why(call("credit", **given, reason="Delay", idempotency_key="k2")) == DUPLICATE
    other = call("credit", **given | {"customer": "bob"}, reason="Late", idempotency_key="k3")
    assert (other.state, len(saved)) == ("succeeded", 2)


def test_text_is_the_point_of_a_call_without_money(rig):
    def add_note(order_id: str, text: str): ...

    tools = plain.toolset()
    saved = plain.logged(tools, add_note)
    call = plain.start(rig, tools)
    for text in ("Called them", "Called them again"):
        assert call("add_note", order_id="7", text=text).state == "succeeded"
    assert why(call("add_note", order_id="007", text="Called them again")) == DUPLICATE
    assert len(saved) == 2


@pytest.mark.both_databases
def test_a_write_of_the_released_format_is_found_and_counted_under_every_spelling(rig):
    tools = plain.toolset()
    saved = plain.logged(tools, refund, target=order)
    limit = {"name": "order", "tools": ["refund"], "per": "target", "window": "1d", "count": 1}
    first = plain.start(rig, tools, limits=[limit])("refund", order_id="ORD-01", amount=80)
    rig.stop()
    # As format 10 left it: with no intent, and counted under the target's exact spelling.
    sql(rig.database, "UPDATE operations SET intent_core = NULL, intent_call = NULL")
    sql(rig.database, "UPDATE reservations SET bucket = ?", key("default", "target", first.target))
    call = plain.start(rig, tools, limits=[limit])
    assert call("refund", order_id="ORD-01", amount=80).id == first.id
    assert why(call("refund", order_id="ord-1", amount=80, note="Again")) == DUPLICATE
    assert why(call("refund", order_id="ORD-01", amount=5)) == ("pending", "limit_reached")
    assert len(saved) == 1


@pytest.mark.both_databases
def test_a_write_of_the_released_format_counts_its_whole_sum(rig):
    def hire(job_id: str, rate: sayso.Amount, hours: int): ...

    tools = plain.toolset()
    saved = plain.logged(tools, hire)
    limit = {"name": "day", "tools": ["hire"], "per": "tool", "window": "1d", "amount": "500.00"}
    plain.start(rig, tools, limits=[limit])("hire", job_id="J1", rate=40, hours=10)
    rig.stop()
    sql(rig.database, "UPDATE operations SET intent_core = NULL, intent_call = NULL")
    sql(rig.database, "UPDATE reservations SET units = units / 10")  # the rate alone
    call = plain.start(rig, tools, limits=[limit])
    assert why(call("hire", job_id="J2", rate=101, hours=1)) == ("pending", "limit_reached")
    assert (call("hire", job_id="J3", rate=100, hours=1).state, len(saved)) == ("succeeded", 2)
