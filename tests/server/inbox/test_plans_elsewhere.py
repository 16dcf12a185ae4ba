"""Plans and undos in the queue, in a batch, on an operation's page and on the oversight pages."""

import re

import pytest

from sayso.approvals import queue
from sayso.queries.oversight import review_health
from tests.server.inbox.test_plan import ended, propose, refund
from tests.server.inbox.test_queue import use
from tests.support import payables
from tests.support.inbox import hidden, listed, send, words


def cards(page):
    return re.findall(r'href="/inbox/plans/(\w+)"', page.text)


def approve_together(reviewer, *operations):
    page = reviewer.page("/batch", id=[op.id for op in operations])
    return send(reviewer, page, "batch", rest="approve")


@pytest.mark.both_databases
def test_a_plan_is_one_card_before_and_after_an_approval(shop, visit):
    plan = propose(shop, *(refund(order, "90.00") for order in range(5001, 5013)))
    single, reviewer = shop.refund("900.00", "5020"), visit("reviewer")
    page = reviewer.page()
    assert (cards(page), listed(page)) == ([plan.id], [single.id])
    assert "A plan of 12 steps: issue refund, for 1,080.00 USD" in words(page)
    assert cards(reviewer.page(q="5012")) == [plan.id]
    shop.approve(single)
    shop["reviewer"].approve_plan(plan.id, plan.digest, without=[plan.steps[0].id])
    page = reviewer.page()
    assert "for 990.00 USD" in words(page)
    assert (cards(page), listed(page), single.id in page.text) == ([plan.id], [], True)


def test_the_writes_of_a_run_are_one_card_on_one_page_of_the_queue(shop, visit, monkeypatch):
    monkeypatch.setattr(queue, "PAGE_SIZE", 1)
    run, reviewer = shop["clerk"].open_run("agent"), visit("reviewer")
    shop.tokens["in-run"] = run.token
    first = shop.refund("150.00", "5001", caller="in-run")
    assert listed(reviewer.page()) == [first.id]
    other = shop.refund("150.00", "5002")
    last = shop.refund("150.00", "5003", caller="in-run")
    page = reviewer.page()
    assert (cards(page), listed(page)) == ([run.id], [])
    page = reviewer.get(re.search(r'href="([^"]*after=[^"]*)"', page.text)[1])
    assert (cards(page), listed(page), "Show the next" in page.text) == ([], [other.id], False)
    assert cards(reviewer.page(q="5003")) == [run.id]
    assert f"/operations/{last.id}" in reviewer.page(f"/plans/{run.id}").text


@pytest.mark.both_databases
def test_a_batch_is_sent_in_the_order_of_proposal_and_may_share_a_record(shop, visit):
    writes = [shop.refund("110.00"), shop.refund("130.00", "5002"), shop.refund("120.00")]
    for_two = shop.refund("800.00", "5003")
    page = approve_together(visit("reviewer"), for_two, *reversed(writes))
    assert "You approved 4" in words(page)
    assert ended(shop, *cards(page)).state == "succeeded"
    assert [row[1] for row in shop.refunds()] == [110_00, 130_00, 120_00]
    waiting = shop["agent"].get(for_two.id)
    assert (waiting.state, waiting.plan) == ("pending", None)


def test_a_batch_goes_on_after_a_failure_and_leaves_out_what_went_stale(shop, visit):
    stale, *writes = (shop.refund("150.00", order) for order in ("5001", "5002", "5003"))
    reviewer = visit("reviewer")
    page = reviewer.page("/batch", id=[op.id for op in (stale, *writes)])
    shop.ledger("UPDATE orders SET version = version + 1 WHERE id = '5002'")
    page = send(reviewer, page, "batch", rest="approve", **{f"grounds.{stale.id}": "other"})
    assert "1 could not be decided" in words(page)
    assert ended(shop, *cards(page)).state == "partial"
    assert shop.refunds() == [("5003", 150_00, "ACCT-5003")]
    assert shop["agent"].get(stale.id).state == "pending"


def test_neither_a_batch_nor_a_steps_page_approves_a_plan(shop, visit):
    plan, reviewer = propose(shop), visit("reviewer")
    page = reviewer.page(f"/operations/{plan.steps[0].id}")
    assert set(cards(page)) == {plan.id}
    assert not re.search(r'/(approve|edit|grant)"', page.text)
    ids = [op.id for op in plan.steps]
    assert "Confirm" not in reviewer.page("/batch", id=ids).text
    form = {"id": ids, "rest": "approve"}
    for op in plan.steps:
        shown = hidden(reviewer.page(f"/operations/{op.id}"), "reject")
        form |= {f"{name}.{op.id}": shown[name] for name in ("digest", "grounds")}
    assert "3 could not be decided" in words(reviewer.submit("/batch", **form))
    assert (shop["agent"].get_plan(plan.id).state, shop.requests()) == ("pending", 0)


def test_an_undo_is_shown_first_asked_for_and_linked_both_ways(shop, visit):
    op = shop.approve(shop.release(), wait=60)
    clerk, reviewer, path = visit("clerk"), visit("reviewer"), f"/operations/{op.id}"
    assert "Undo it" not in reviewer.page(path).text  # who may not place a hold
    page = clerk.page(path)
    assert "Place hold: invoice id INV-1" in words(page)
    assert send(clerk, page, "undo", call="another").status_code == 409
    page = send(clerk, page, "undo")
    undo = shop["clerk"].get(page.url.path.rpartition("/")[2])
    assert (undo.state, undo.undoes, path in page.text) == ("pending", op.id, True)
    assert '/edit"' not in page.text
    page = clerk.page(path)
    assert ("See the undo" in page.text, "Undo it" in page.text) == (True, False)
    shop.approve(undo, wait=60)
    assert shop.ledger("SELECT on_hold FROM invoices WHERE id = 'INV-1'") == [(1,)]
    page = clerk.page(path)
    assert f'/operations/{undo.id}">See what undid it' in page.text
    assert re.search(r'class="badge[^>]*>Undone<', page.text)
    assert "It was undone." in words(page)


def test_a_plan_that_stopped_short_is_listed_once(shop, visit):
    steps = [refund(order, "50.00") for order in range(5001, 5013)]
    refused = propose(shop, *steps, refund(5020, "5.00", "ACCT-9"), refund(5021, "5.00", "ACCT-9"))
    halted = propose(shop, *steps[:4])
    shop.pass_time(3 * 86_400)
    ended(shop, halted.id)
    for path in ("/attention", "/refused"):
        page = visit("investigator").page(path)
        assert (cards(page), page.text.count("<article")) == ([halted.id, refused.id], 2)
    assert visit("investigator").page("/refused.csv").text.count("op_") == 18
    assert "Plan made" in words(visit("investigator").page("/audit", kind="planned"))


@pytest.mark.both_databases
def test_review_health_counts_a_plan_and_its_decision_once(rig, monkeypatch):
    monkeypatch.setattr(review_health, "_BATCH", 2)
    payables.start(rig, policy={"quorum": 2})
    plan = rig["agent"].propose_plan("Payments", payables.run_of(5))
    rig["fay"].approve_plan(plan.id, plan.digest, without=[plan.steps[0].id])
    rig["finn"].approve_plan(plan.id, plan.digest, wait=60)
    figures = use(rig, review_health.report, 7, "admin").figures
    assert figures.overall.interruptions == 1
    assert figures.overall.verdicts == {"edited": 1, "approved": 1}
    assert len(figures.by_cause) == 1


def test_an_undo_offers_no_undo_of_its_own(shop, visit):
    op = shop.approve(shop.release(), wait=60)
    undo = shop.approve(shop["clerk"].undo(op.id), wait=60)
    assert undo.state == "succeeded"
    assert "Undo it" not in visit("clerk").page(f"/operations/{undo.id}").text
