"""An editor knows beforehand who must approve, and can put a slip right."""

import pytest

import sayso
from tests.support.inbox import send, words


def edit(visitor, op_id, amount, **more):
    form = visitor.page(f"/operations/{op_id}/edit")
    return send(visitor, form, "edit", **{"value.amount": amount}, **more)


def shown(page):
    return page.url.path.rpartition("/")[2]


@pytest.mark.parametrize("typed", ["$ 40.50", "40,50", "40.5 USD"])
def test_an_edit_that_needs_no_review_is_sent_at_once_as_it_was_typed(shop, visit, typed):
    op, reviewer = shop.refund("200.00"), visit("reviewer")
    new = shop["reviewer"].get(shown(edit(reviewer, op.id, typed)), wait=60)
    assert (new.state, shop.refunds()) == ("succeeded", [("5001", 40_50, "ACCT-5001")])


@pytest.mark.both_databases
def test_checking_an_edit_says_who_must_approve_and_changes_nothing(shop, visit):
    op, reviewer = shop.refund("200.00"), visit("reviewer")
    form = words(reviewer.page(f"/operations/{op.id}/edit"))
    assert "from someone in finance. Who can give that: second-reviewer." in form
    assert "it is sent at once" in words(edit(reviewer, op.id, "40", check="yes"))
    said = words(edit(reviewer, op.id, "800"))
    assert "2 people in finance. Nobody can complete that approval now." in said
    assert [it.id for it in shop["investigator"].operations().items] == [op.id]
    assert (shop["agent"].get(op.id).state, shop.requests()) == ("pending", 0)


def slip(shop, reviewer):
    op = shop.refund("200.00")
    page = send(reviewer, edit(reviewer, op.id, "800"), "edit", **{"value.amount": "800"})
    assert "Nobody can complete that approval now." in words(page)
    return op, page


def test_an_editor_corrects_their_edit_and_still_cannot_approve_it(shop, visit):
    _, page = slip(shop, reviewer := visit("reviewer"))
    new = shop["reviewer"].get(shown(edit(reviewer, shown(page), "180")))
    with pytest.raises(sayso.Forbidden):
        shop.approve(new)
    shop.reaches(shop.approve(new, "second-reviewer"), "succeeded")
    assert shop.refunds() == [("5001", 180_00, "ACCT-5001")]


def test_withdrawn_edits_leave_the_request_waiting_as_it_was(shop, visit):
    op, page = slip(shop, reviewer := visit("reviewer"))
    page = edit(reviewer, shown(page), "300")
    assert visit("second-reviewer").submit(f"/operations/{shown(page)}/unedit").status_code == 403
    page = send(reviewer, page, "unedit")
    back = shop["reviewer"].get(shown(page))
    assert (back.state, back.arguments, shop.requests()) == ("pending", op.arguments, 0)
    assert shop.refund("200.00").id == back.id
    send(reviewer, page, "approve")
    shop.reaches(back, "succeeded")
    assert shop.refunds() == [("5001", 200_00, "ACCT-5001")]


def test_the_edit_of_a_request_that_repeats_a_rejected_one_can_be_withdrawn(shop, visit):
    first = shop.refund("200.00")
    shop["reviewer"].reject(first.id, first.digest)
    again = shop["agent"].call(first.tool, first.arguments, repeat_of=first.id)
    edited = shop["reviewer"].edit(again.id, again.digest, {"amount": "210.00"})
    page = visit("reviewer").submit(f"/operations/{edited.id}/unedit")
    assert page.status_code == 200
    back = shop["reviewer"].get(shown(page))
    assert (back.reason.code, back.arguments) == ("repeat", first.arguments)


def test_withdrawing_an_edit_keeps_an_earlier_editor_from_approving(shop, visit):
    op, second = shop.refund("200.00"), visit("second-reviewer")
    first = shop["reviewer"].edit(op.id, op.digest, {"amount": "210.00"})
    last = shop["second-reviewer"].edit(first.id, first.digest, {"amount": "220.00"})
    back = shop["reviewer"].get(shown(second.submit(f"/operations/{last.id}/unedit")))
    assert back.arguments["amount"] == "210.00"
    with pytest.raises(sayso.Forbidden):
        shop.approve(back)


def test_an_editor_can_cancel_but_not_edit_once_their_role_is_gone(shop):
    op = shop.refund("200.00")
    new = shop["reviewer"].edit(op.id, op.digest, {"amount": "800.00"})
    other = shop.refund("200.00", "5002")
    other = shop["reviewer"].edit(other.id, other.digest, {"amount": "800.00"})
    assert shop["reviewer"].cancel(other.id).reason.code == "cancelled"
    shop["admin"].add_role("reviewer", "investigator")
    shop["admin"].remove_role("reviewer", "finance")
    with pytest.raises(sayso.Forbidden):
        shop["reviewer"].edit(new.id, new.digest, {"amount": "20.00"})
    assert shop.requests() == 0
