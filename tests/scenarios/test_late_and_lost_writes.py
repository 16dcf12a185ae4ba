"""Replies that get lost, and writes that arrive after the gate has looked for them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest

REFUND = {"order_id": "5001", "amount": "40.00", "destination": "ACCT-5001"}
PAID = [("5001", 40_00, "ACCT-5001")]


def add_note(shop):
    """A note has no version check, so only the redemption and the fence can stop a late one."""
    return shop["agent"].call("add_note", {"order_id": "5001", "text": "Called."}, wait=60)


@contextmanager
def stuck(shop, moment, at_fence=lambda arrive: None):
    """The next write times out for the gate while the shop still holds it.

    Yields a function that lets it go on, and returns the shop's late reply.
    """
    late = []

    def arrive():
        pause.end()
        return late[0].result()

    def impatient(ask, method, *steps, **more):
        if steps[-1] == "fence":
            at_fence(arrive)
        elif method == "POST" and not late:
            late.append(thread.submit(ask, method, *steps, **more))
            pause.reached()
            raise httpx2.ReadTimeout("no reply")
        return ask(method, *steps, **more)

    with ThreadPoolExecutor(1) as thread, shop.paused(moment) as pause, shop.intercepted(impatient):
        yield arrive


@pytest.mark.parametrize("retried", [False, True], ids=["alone", "retried"])
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_write_that_was_called_failed_cannot_land_later(shop, moment, retried):
    with stuck(shop, moment) as arrive:
        first = add_note(shop)
        assert (first.state, first.reason.code, first.reason.retry) == (
            "failed",
            "not_applied",
            True,
        )
        if retried:
            assert add_note(shop).state == "succeeded"
        assert arrive().json()["code"] == "fenced"
    assert (shop.requests(), shop.notes()) == (1 + retried, ["Called."] * retried)
    assert shop.ledger("SELECT 1 FROM notes WHERE operation_id = ?", first.id) == []


def test_a_write_cannot_slip_in_after_the_last_readback_and_before_the_verdict(shop):
    readbacks, late = [], []

    def watching(ask, method, *steps, **more):
        reply = ask(method, *steps, **more)
        if steps[0] == "changes":
            readbacks.append(reply.json())
            if len(readbacks) == 2:
                late.append(arrive().json().get("code"))
        return reply

    def fence_is_down(arrive):
        raise httpx2.ConnectError("down")

    with stuck(shop, "before", fence_is_down) as arrive, shop.intercepted(watching):
        assert add_note(shop).state == "failed"
    assert (readbacks, late, shop.requests(), shop.notes()) == ([[], []], ["no_attempt"], 1, [])


def test_a_write_that_lands_between_the_readback_and_the_fence_is_a_success(shop):
    with stuck(shop, "after", at_fence=lambda arrive: arrive()):
        assert add_note(shop).state == "succeeded"
    assert (shop.requests(), shop.notes()) == (1, ["Called."])


def test_a_redeemed_write_that_cannot_be_fenced_stays_unknown_until_it_lands(shop):
    def down(arrive):
        raise httpx2.ConnectError("no fence")

    with stuck(shop, "after", at_fence=down) as arrive:
        operation = add_note(shop)
        shop.pass_time(30 * 86_400)  # waiting proves nothing
        assert shop["agent"].recheck(operation.id, wait=0.2).state == "unknown"
        assert (add_note(shop).id, shop.notes()) == (operation.id, [])
        assert arrive().status_code == 200
        shop.pass_time(15)
        shop.reaches(operation, "succeeded")
    assert (shop.requests(), shop.notes()) == (1, ["Called."])


@pytest.mark.parametrize("fault", ["drop_reply", "error_after_write"])
def test_readback_settles_a_write_whose_reply_was_spoiled(shop, fault):
    shop.fault(fault)
    operation = shop.refund("40.00", wait=60)
    assert (operation.state, operation.result) == ("succeeded", None)
    assert [each.outcome for each in shop["investigator"].review(operation.id).attempts] == ["lost"]
    assert shop.refund("40.00").id == operation.id
    assert (shop.requests(), shop.refunds()) == (1, PAID)
    assert shop.refund("1.00", wait=60).result is not None  # only the next write is spoiled


def test_a_false_receipt_holds_its_target_until_the_owner_records_a_finding(shop):
    shop.fault("claim_success")
    false = shop.refund("10.00", wait=60)
    behind = shop.refund("40.00")
    assert (false.state, behind.state, behind.reason.code) == (
        "mismatch",
        "held",
        "target_in_doubt",
    )
    assert (shop.requests(), shop.refunds()) == (1, [])
    shop["admin"].resolve(false.id, applied=False, evidence="The ledger has no such refund.")
    shop.reaches(behind, "succeeded")
    assert shop.direct("/refunds", false.id, REFUND | {"amount": "10.00"}).status_code == 403
    assert (shop.requests(), shop.refunds()) == (3, PAID)


def test_an_earlier_identical_refund_is_no_proof_of_a_later_one(shop):
    first = shop.refund("40.00", wait=60)
    shop.fault("claim_success")
    second = shop.approve(shop.refund("40.00", repeat_of=first.id), wait=60)
    assert (second.state, shop.requests(), shop.refunds()) == ("mismatch", 2, PAID)


@pytest.mark.parametrize("event", ["halt", "revocation", "restart"])
def test_readback_goes_on_after(shop, event):
    shop.fault("readback_down")
    operation = shop.refund("40.00", wait=60)
    assert operation.state == "unknown"
    if event == "halt":
        shop["admin"].halt("Stop everything.")
    elif event == "revocation":
        shop["admin"].remove_role("clerk", "support")
        shop["admin"].disable("agent")
    else:
        shop.restart()
    shop.fault("none")
    shop.pass_time(15)
    shop.reaches(operation, "succeeded")
    last = shop["investigator"].review(operation.id).observations
    assert {each.reader for each in last} == {"verifier"}
    assert (shop.requests(), shop.refunds()) == (1, PAID)


def test_wrong_direct_calls_in_an_operations_name_do_not_spoil_it(shop):
    operation = shop.refund("200.00")
    right = REFUND | {"amount": "200.00"}
    assert shop.direct("/refunds", operation.id, right).json()["code"] == "no_attempt"
    with shop.paused("before") as pause:
        shop.approve(operation, wait=0)
        pause.reached()
        replies = [
            shop.direct("/refunds", operation.id, right | {"amount": "200.01"}),
            shop.direct("/refunds", operation.id, right | {"destination": "ACCT-9"}),
            shop.direct("/refunds", operation.id, right | {"order_id": "5002"}),
            shop.direct("/refunds", operation.id, right, version=2),
            shop.direct("/refunds", operation.id, right, version=None),
            shop.direct("/notes", operation.id, {"order_id": "5001", "text": "Approved."}),
        ]
        assert [each.json()["code"] for each in replies] == ["write_differs"] * 6
        assert shop.http.post(f"/operations/{operation.id}/fence").status_code == 401
    assert shop["agent"].get(operation.id, wait=60).state == "succeeded"
    assert (shop.requests(), shop.refunds(), shop.notes()) == (
        8,
        [("5001", 200_00, "ACCT-5001")],
        [],
    )


def test_an_exact_copy_that_overtakes_the_gates_request_is_the_one_effect(shop):
    with shop.paused("before") as pause:
        operation = shop.refund("40.00", wait=0)
        pause.reached()
        copy = shop.direct("/refunds", operation.id, REFUND)
    done = shop["agent"].get(operation.id, wait=60)
    assert (done.state, done.result) == ("succeeded", copy.json())
    assert (shop.requests(), shop.refunds()) == (2, PAID)
