import pytest

import sayso
from sayso.queries import stopped
from sayso.server.oversight import attention
from tests.support.oversight import (
    HOSTILE,
    forbidden_refund,
    held_note,
    linked,
    older,
    outsider,
    unknown_refund,
    visit,
    words,
)


@pytest.mark.both_databases
def test_each_person_gets_the_stopped_work_that_they_may_see_most_urgent_first(shop):
    assert shop.refund("1.00", "5010", wait=60).state == "succeeded"
    waiting = shop.refund("200.00", "5011")
    rejected, stale = shop.release(), shop.refund("200.00", "5012")
    shop["reviewer"].reject(rejected.id, rejected.digest)
    shop.refund("2.00", "5012", wait=60)
    assert shop.approve(stale, wait=60).reason.code == "record_changed"
    attack = forbidden_refund(shop, HOSTILE)

    def unreachable(ask, method, *steps, **more):
        if method == "POST":
            raise sayso.NotSent("the shop took no connection")
        return ask(method, *steps, **more)

    with shop.intercepted(unreachable):
        failed = shop.refund("3.00", "5013", wait=60)
    shop.fault("claim_success")
    false = shop.refund("4.00", "5014", wait=60)
    unknown, held = unknown_refund(shop, "5015"), held_note(shop)
    still_open = [false.id, unknown.id, held.id]
    shop.enrol("nobody", "person")

    reviewer, owner = (visit(shop, name).page("/attention") for name in ("reviewer", "admin"))
    assert linked(reviewer) == linked(owner) == [*still_open, failed.id, stale.id]
    investigator = visit(shop, "investigator").page("/attention")
    assert linked(investigator) == [*still_open, failed.id, attack.id, stale.id]
    assert "<script>alert" not in investigator.text
    assert "\u202e" not in investigator.text
    assert linked(visit(shop, "nobody").page("/attention")) == []
    assert linked(outsider(shop, "admin", "investigator", "finance").page("/attention")) == []

    assert "By hand Add the note in the shop's back office." in words(reviewer)
    # The agent may retry the rest, so no other item says how to make the change by hand.
    assert "Retrying can help" in failed.summary
    assert words(owner).count("back office") == 1
    actions = ("Check again", "Do it by hand", "Record a finding")
    offered = [
        [words(page).count(it) for it in actions] for page in (owner, reviewer, investigator)
    ]
    assert offered == [[3, 1, 2], [3, 1, 0], [3, 0, 0]]

    shop["agent"].cancel(waiting.id)
    shop.pass_time(8 * 86_400)
    assert linked(visit(shop, "investigator").page("/attention")) == still_open


@pytest.mark.both_databases
def test_paging_gets_past_work_that_is_out_of_sight(shop, monkeypatch):
    monkeypatch.setattr(stopped, "_MOST_OPERATIONS", 4)
    monkeypatch.setattr(attention, "_ALONE", 2)
    taken = [shop.refund("200.00", order) for order in ("5001", "5002", "5003")]
    for op in taken:
        shop["reviewer"].take_over(op.id)
    for number in range(4):
        forbidden_refund(shop, f"ACCT-X{number}")
    reviewer = visit(shop, "reviewer")
    pages = [reviewer.page("/attention", state="refused")]
    assert "Nothing here needs attention" not in pages[0].text
    while link := older(pages[-1]):
        pages.append(reviewer.get(link))
    assert [linked(page) for page in pages] == [[], [taken[2].id, taken[1].id], [taken[0].id]]


def failed_refund(shop, amount="30.00"):
    def unreachable(ask, method, *steps, **more):
        if method == "POST":
            raise sayso.NotSent("the shop took no connection")
        return ask(method, *steps, **more)

    with shop.intercepted(unreachable):
        op = shop.refund(amount)
        return shop.reaches(shop.approve(op) if op.state == "pending" else op, "failed")


def test_a_failure_leaves_the_list_once_its_retry_is_paid(shop):
    failed, admin = failed_refund(shop), visit(shop, "admin")
    assert linked(page := admin.page("/attention")) == [failed.id]
    assert "back office" not in page.text
    paid = shop.refund("30.00", wait=60)
    assert (len(shop.refunds()), linked(admin.page("/attention"))) == (1, [])
    settled = admin.page("/attention", show="settled")
    assert linked(settled) == [failed.id, paid.id]
    assert "the same change was made. Do not make it by hand" in words(settled)


def test_a_failure_points_to_its_retry_while_that_waits_and_once_it_is_taken_over(shop):
    failed, admin = failed_refund(shop, "200.00"), visit(shop, "admin")
    retry = shop.refund("200.00")
    assert linked(page := admin.page("/attention")) == [failed.id, retry.id]
    assert "is still open. Do not make it by hand" in words(page)
    shop["reviewer"].take_over(retry.id)
    assert linked(page := admin.page("/attention")) == [retry.id]
    assert "reviewer has taken this on. Do not make it by hand as well" in words(page)
    assert "without its approval" in words(visit(shop, "reviewer").page("/attention"))


def test_the_way_to_do_it_by_hand_is_shown_only_for_what_may_be_done(shop):
    shop["admin"].halt("Stop")
    large, admin = shop.refund("200.00"), visit(shop, "admin")
    page = words(admin.page("/attention"))
    assert ("it needs approval" in page, "By hand" in page, "Do it by" in page) == (1, 0, 0)
    shop["agent"].cancel(large.id)
    small = shop.refund("20.00", "5002")
    assert "By hand" in words(admin.page("/attention"))
    shop["admin"].take_over(small.id)
    assert "By hand" in words(admin.page("/attention"))
    assert "By hand" not in words(visit(shop, "reviewer").page("/attention"))


@pytest.mark.both_databases
def test_closing_an_item_is_on_record_and_changes_nothing_else(shop):
    failed, held = failed_refund(shop), held_note(shop)
    admin, close = visit(shop, "admin"), f"/attention/{failed.id}/close"
    shop.enrol("nobody", "person")
    assert visit(shop, "nobody").submit(close).status_code == 404
    assert admin.submit(f"/attention/{held.id}/close").status_code == 409
    for _ in range(2):
        assert linked(admin.submit(close, comment="Rang the customer")) == [held.id]
    settled = words(visit(shop, "reviewer").page("/attention", show="settled"))
    assert ("admin closed this" in settled, "Rang the customer" in settled) == (True, True)
    closings = [it for it in shop["investigator"].audit().items if it.event == "closed"]
    assert [(it.actor, it.operation_id) for it in closings] == [("admin", failed.id)]
    assert (shop["agent"].get(failed.id).state, shop.refunds()) == ("failed", [])


def test_nobody_is_told_to_redo_a_change_that_was_made_later_and_undone(shop):
    shop.ledger("INSERT INTO suspended_staff VALUES ('shop', 'reviewer')")
    failed = shop.reaches(shop.approve(shop.release()), "failed")
    made = shop.approve(shop.release(), "second-reviewer", wait=60)
    undo = shop["agent"].undo(made.id)
    undo = shop.approve(undo, "second-reviewer") if undo.state == "pending" else undo
    shop.reaches(undo, "succeeded")
    settled = visit(shop, "admin").page("/attention", show="settled")
    assert linked(settled) == [failed.id, made.id]
    assert "was made, and then undone. Do not make it by hand" in words(settled)
