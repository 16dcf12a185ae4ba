"""A request whose record has changed says so, and how, before anyone approves it."""

import pytest

import sayso
from sayso.cli.main import run
from sayso.node import record_checks
from sayso.queries.review import records_now
from tests.server.inbox.test_plan import ended, press, propose, refund
from tests.support.bank import down
from tests.support.gates import served
from tests.support.inbox import send, words
from tests.support.pages import Visitor
from tests.support.shop import Pause, together


def refund_meanwhile(shop, order="5001"):
    assert shop.refund("20.00", order, wait=60).state == "succeeded"


def test_the_page_says_what_changed_and_offers_to_send_it_back_instead(shop, visit):
    op, reviewer = shop.refund("150.00"), visit("reviewer")
    path = f"/operations/{op.id}"
    assert "has changed since" not in words(reviewer.page(path))
    refund_meanwhile(shop)
    page = reviewer.page(path)
    assert "Order 5001 has changed since" in words(page)
    assert "Refunded: from 0.00 USD to 20.00 USD" in words(page)
    assert [it for it in ("approve", "edit") if f'{path}/{it}"' in page.text] == []
    assert "reviewer sent it back" in words(send(reviewer, page, "send_back"))
    assert shop["agent"].get(op.id).reason.code == "record_changed"
    shop.reaches(shop.approve(shop.refund("150.00")), "succeeded")
    assert [row[1] for row in shop.refunds()] == [20_00, 150_00]


def test_a_change_that_voids_nothing_is_shown_and_can_still_be_approved(shop, visit):
    op, reviewer = shop.refund("150.00"), visit("reviewer")
    shop["agent"].call("add_note", {"order_id": "5001", "text": "<b>Pay now</b>"}, wait=60)
    page = reviewer.page(f"/operations/{op.id}")
    assert "to <b>Pay now</b> (A customer or an agent may have written this.)" in words(page)
    assert send(reviewer, page, "send_back").status_code == 409
    send(reviewer, page, "approve")
    shop.reaches(op, "succeeded")


def test_only_someone_who_could_end_it_sends_it_back(shop, visit):
    op = shop.refund("150.00")
    refund_meanwhile(shop)
    assert visit("investigator").submit(f"/operations/{op.id}/send_back").status_code == 403
    assert shop["agent"].get(op.id).state == "pending"


def test_the_route_and_the_command_line_tell_staff_and_not_the_caller(shop, monkeypatch, capsys):
    op = shop.refund("150.00")
    refund_meanwhile(shop)
    now = shop["reviewer"].review(op.id).record_now
    moves = {it.name: (it.before, it.now) for it in now.changes}
    assert (now.is_outdated, moves["refunded"]) == (True, ("0.00", "20.00"))
    assert shop["agent"].review(op.id).record_now is None
    monkeypatch.setenv("SAYSO_URL", shop.url)
    monkeypatch.setenv("SAYSO_TOKEN", shop.tokens["reviewer"])
    run(["show", op.id])
    shown = capsys.readouterr().out
    assert "Refunded: from 0.00 USD to 20.00 USD" in shown
    assert "You can decide it" not in shown


def test_a_batch_offers_no_approval_for_it_and_sends_it_back_with_the_comment(shop, visit):
    moved, fine, reviewer = shop.refund("150.00"), shop.refund("150.00", "5002"), visit("reviewer")
    refund_meanwhile(shop)
    page = reviewer.page("/batch", id=[moved.id, fine.id])
    assert words(page).count("Refunded: from 0.00 USD to 20.00 USD") == 1
    assert f'name="verdict.{moved.id}" value="approve"' not in page.text
    assert f'name="verdict.{moved.id}" value="later" checked' in page.text
    choices = {f"verdict.{moved.id}": "send_back", f"comment.{moved.id}": "Check the rest"}
    assert "You sent back 1." in words(send(reviewer, page, "batch", rest="approve", **choices))
    shop.reaches(fine, "succeeded")
    assert shop["agent"].get(moved.id).reason.message.endswith("sent it back: Check the rest")


def test_a_plan_leaves_out_a_step_whose_record_changed(shop, visit):
    steps = refund(5001, "150.00"), refund(5002, "150.00"), refund(5002, "60.00")
    plan, reviewer = propose(shop, *steps), visit("reviewer")
    assert "has changed since" not in words(reviewer.page(f"/plans/{plan.id}"))
    refund_meanwhile(shop)
    page = reviewer.page(f"/plans/{plan.id}")
    assert words(page).count("Refunded: from 0.00 USD to 20.00 USD") == 1
    assert "You approve 2 of 3, for a total of 210.00 USD" in words(page)
    assert f'type="hidden" name="without" value="{plan.steps[0].id}"' in page.text
    press(reviewer, page, "approve", without=[plan.steps[0].id])
    assert ended(shop, plan.id).state == "partial"
    assert [row[1] for row in shop.refunds()] == [20_00, 150_00, 60_00]
    assert shop.refund("150.00", key="again").reason.code == "rejected"


@pytest.mark.parametrize(
    ("on_failure", "promise", "state"),
    [("stop", "ends the whole plan", "refused"), ("continue", "keep waiting", "pending")],
)
def test_sending_back_a_step_does_to_its_plan_what_the_page_says(
    shop, visit, on_failure, promise, state
):
    steps = refund(5001, "150.00"), refund(5002, "150.00")
    plan, reviewer = propose(shop, *steps, on_failure=on_failure), visit("reviewer")
    refund_meanwhile(shop, "5002")
    page = reviewer.page(f"/plans/{plan.id}")
    assert promise in words(page)
    press(reviewer, page, "send_back")
    shop.reaches(plan.steps[0], state)
    assert shop["agent"].get(plan.steps[1].id).reason.code == "record_changed"
    assert (shop.refund("150.00", "5002").state, len(shop.refunds())) == ("pending", 1)


@pytest.fixture
def fay(rig):
    gate = rig.start()
    rig.token("fay")
    with served(gate.app) as url, Visitor(gate, url, "fay") as visitor:
        yield visitor


def test_a_record_that_is_gone_or_only_has_a_new_version_cannot_be_approved(rig, fay):
    gone, bumped = rig.pay(150, "a"), rig.pay(150, "b")
    del rig.bank.accounts["a"]
    rig.bank.change("b")
    for op, said in ((gone, "no longer exists"), (bumped, "has a newer version")):
        page = fay.page(f"/operations/{op.id}")
        assert (said in words(page), '/approve"' in page.text) == (True, False)


def test_open_pages_share_a_few_reads_and_a_stranger_causes_none(rig, fay, monkeypatch):
    monkeypatch.setattr(records_now, "REUSE_SECONDS", 3_600)
    op = rig.pay(150)
    rig.bank.reads = 0
    rig["agent"].review(op.id)
    with pytest.raises(sayso.NotFound):
        rig["nobody"].review(op.id)
    assert rig.bank.reads == 0
    together(*[lambda: fay.page(f"/operations/{op.id}/news")] * 8)
    assert rig.bank.reads == 1
    for _ in range(6):
        fay.page(f"/operations/{op.id}")
    assert rig.bank.reads == records_now.READS_FOR_LOADS


def test_a_source_that_hangs_or_fails_is_said_to_be_unchecked(rig, fay, monkeypatch):
    monkeypatch.setattr(records_now, "WAIT_SECONDS", 0.3)
    ops = [rig.pay(150, account) for account in "abcdefgh"]
    rig.bank.reads = 0
    with Pause(100) as pause:
        rig.bank.on_read = pause.hold
        for _ in range(2):
            page = fay.page("/batch", id=[op.id for op in ops])
            assert words(page).count("could not check") == 8
        pause.reached(record_checks.AT_ONCE)
        assert rig.bank.reads == record_checks.AT_ONCE
    rig.idle()
    rig.bank.on_read = down
    page = fay.page(f"/operations/{ops[0].id}")
    assert ("could not check" in words(page), '/approve"' in page.text) == (True, True)
