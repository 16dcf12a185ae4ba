"""Plans and undos on the demo, over HTTP, judged by the shop's ledger."""

import pytest

from tests.support.programs import eventually


def refund(order, amount):
    arguments = {"order_id": str(order), "amount": amount, "destination": f"ACCT-{order}"}
    return {"tool": "issue_refund", "arguments": arguments}


def note(order, text):
    return {"tool": "add_note", "arguments": {"order_id": str(order), "text": text}}


def release(invoice="INV-1"):
    return {"tool": "release_hold", "arguments": {"invoice_id": invoice}}


def hold(invoice="INV-1"):
    return {"tool": "place_hold", "arguments": {"invoice_id": invoice}}


def approved(shop, steps, *, wait=60, **options):
    plan = shop["agent"].propose_plan("A task", steps, **options)
    assert plan.state == "pending", plan.summary
    return shop["reviewer"].approve_plan(plan.id, plan.digest, wait=wait)


def states(plan):
    return [step.state for step in plan.steps]


def sent(shop):
    return [row[0] for row in shop.ledger("SELECT operation_id FROM write_requests ORDER BY id")]


def invoice(shop, name="INV-1"):
    return shop.ledger("SELECT on_hold, version FROM invoices WHERE id = ?", name)[0]


def test_two_refunds_and_a_note_on_one_order_take_one_approval_and_are_sent_in_order(shop):
    steps = [refund(5001, "80.00"), note(5001, "Two items came back."), refund(5001, "70.00")]
    plan = approved(shop, steps)
    assert (plan.state, plan.totals) == ("succeeded", {"USD": "150.00"})
    assert sent(shop) == [step.id for step in plan.steps]
    assert ([row[1] for row in shop.refunds()], shop.notes()) == (
        [80_00, 70_00],
        ["Two items came back."],
    )
    assert shop["agent"].propose_plan("The same again", steps).id == plan.id


def test_a_plan_releases_holds_and_releases_one_invoice(shop):
    plan = approved(shop, [release(), hold(), release()])
    assert (plan.state, invoice(shop)) == ("succeeded", (0, 4))
    assert sent(shop) == [step.id for step in plan.steps]
    assert shop.ledger("SELECT operation_id FROM holds") == [(plan.steps[1].id,)]


def test_a_plan_that_fails_undoes_itself_on_its_one_approval(shop):
    shop.ledger("UPDATE invoices SET on_hold = 0 WHERE id = 'INV-3'")  # so the shop declines it
    steps = [release(f"INV-{number}") for number in (1, 2, 3, 4)]
    plan = approved(shop, steps, on_failure="undo")
    assert (plan.state, states(plan)) == ("undone", ["succeeded", "succeeded", "failed", "refused"])
    assert shop.releases() == ["INV-1", "INV-2"]
    holds = shop.ledger("SELECT invoice_id, operation_id FROM holds ORDER BY id")
    assert holds == [("INV-2", plan.steps[1].undone_by), ("INV-1", plan.steps[0].undone_by)]
    assert shop.ledger("SELECT id FROM invoices WHERE NOT on_hold") == [("INV-3",)]


def test_an_undo_waits_for_finance_and_the_release_can_then_be_made_again(shop):
    made = shop.approve(shop.release(), wait=60)
    undo = shop["agent"].undo(made.id)
    assert (undo.tool, undo.state, undo.reason.responsible) == ("place_hold", "pending", "finance")
    assert (shop["agent"].undo(made.id).id, invoice(shop)) == (undo.id, (0, 2))
    assert (shop.approve(undo, wait=60).state, invoice(shop)) == ("succeeded", (1, 3))
    original = shop["agent"].get(made.id)
    assert (original.state, original.undone_by, undo.undoes) == ("succeeded", undo.id, made.id)
    assert (shop.approve(shop.release(), wait=60).state, invoice(shop)) == ("succeeded", (0, 4))


def spoil_the_second_write(shop, fault):
    def wrapper(ask, method, *steps, **more):
        if (method, steps) == ("POST", ("refunds",)) and shop.requests() == 1:
            shop.fault(fault)
        return ask(method, *steps, **more)

    return shop.intercepted(wrapper)


THREE = [refund(5001, amount) for amount in ("50.00", "60.00", "70.00")]


@pytest.mark.parametrize("fault", ["drop_reply", "error_after_write", "readback_down"])
def test_a_plan_goes_on_once_the_shop_shows_a_step_whose_reply_was_spoilt(shop, fault):
    with spoil_the_second_write(shop, fault):
        plan = approved(shop, THREE)
    if fault == "readback_down":
        assert (plan.state, states(plan)) == ("held", ["succeeded", "unknown", "ready"])
        assert shop.requests() == 2
        shop.fault("none")
    eventually(lambda: shop["agent"].get_plan(plan.id).state == "succeeded")
    assert [row[1] for row in shop.refunds()] == [50_00, 60_00, 70_00]
    assert sent(shop) == [step.id for step in plan.steps]


def test_a_plan_is_held_at_a_step_that_the_shop_only_claims_to_have_made(shop):
    with spoil_the_second_write(shop, "claim_success"):
        plan = approved(shop, THREE)
    shop.reaches(plan.steps[1], "mismatch")
    plan = shop["agent"].get_plan(plan.id)
    assert (plan.state, plan.made, plan.reason.responsible) == ("held", {"USD": "50.00"}, "admin")
    assert (shop.requests(), [row[1] for row in shop.refunds()]) == (2, [50_00])


def test_a_plan_waits_while_the_shop_cannot_read_its_records(shop):
    with shop.paused("after") as first:
        plan = approved(shop, THREE, wait=0)
        first.reached()
        shop.fault("records_down")
    plan = shop["agent"].get_plan(plan.id, wait=60)
    assert (plan.state, plan.reason.code, shop.requests()) == ("held", "source_unavailable", 1)
    shop.fault("none")
    eventually(lambda: shop["agent"].get_plan(plan.id).state == "succeeded")
    assert [row[1] for row in shop.refunds()] == [50_00, 60_00, 70_00]


def test_someone_elses_change_between_two_steps_on_one_order_stops_the_plan(shop):
    def wrapper(ask, method, *steps, **more):
        if (method, steps) == ("POST", ("notes",)):
            shop.ledger("UPDATE orders SET version = version + 1 WHERE id = '5001'")
        return ask(method, *steps, **more)

    steps = [
        refund(5001, "80.00"),
        note(5002, "Called."),
        refund(5001, "70.00"),
        note(5002, "Done."),
    ]
    with shop.intercepted(wrapper):
        plan = approved(shop, steps)
    assert (plan.state, plan.made) == ("partial", {"USD": "80.00"})
    assert [step.reason.code for step in plan.steps[2:]] == ["record_changed", "plan_stopped"]
    assert (shop.requests(), shop.refunds()) == (2, [("5001", 80_00, "ACCT-5001")])
