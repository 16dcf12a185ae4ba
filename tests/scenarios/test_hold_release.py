"""Releasing an invoice from its duplicate hold, judged by the shop's ledger."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import sayso
from sayso.values.documents import digest
from tests.support.gates import sql
from tests.support.shop import together

RELEASE = "/invoices/INV-1/release"
DAY = 86_400
CHANGE_INVOICE = "UPDATE invoices SET total_minor = 1, version = version + 1 WHERE id = 'INV-1'"


def seen(shop):
    """Requests at the receiver, and releases in its ledger."""
    releases = shop.releases()
    lifted = shop.ledger("SELECT id FROM invoices WHERE NOT on_hold")
    assert {row[0] for row in lifted} <= set(releases)
    return shop.requests(), releases


def ending(operation):
    return operation.state, operation.reason and operation.reason.code


def refusal(reply):
    return reply.status_code, reply.json().get("code")


def approved_under_a_halt(shop):
    """An approved release that has not been sent, and the way to let it go on."""
    operation = shop.release()
    halt = shop["admin"].halt("Not yet.")
    assert ending(shop.approve(operation, wait=60)) == ("held", "halted")
    return operation, lambda: shop["admin"].resume(halt.id)


@pytest.mark.both_databases
def test_an_approved_release_is_made_once_and_read_back(shop):
    waiting = shop.release()
    assert (waiting.state, seen(shop)) == ("pending", (0, []))
    done = shop.approve(waiting, wait=60)
    assert (done.state, seen(shop)) == ("succeeded", (1, ["INV-1"]))
    assert [each["values"] for each in done.evidence] == [{"invoice_id": "INV-1", "on_hold": False}]
    assert shop.ledger("SELECT operation_id FROM hold_releases") == [(waiting.id,)]
    assert shop.ledger("SELECT on_hold, version FROM invoices WHERE id = 'INV-1'") == [(0, 2)]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE invoices SET on_hold = 1",
        "UPDATE hold_releases SET invoice_id = 'INV-2'",
        "UPDATE hold_releases SET operation_id = 'op_other'",
        "INSERT INTO hold_releases SELECT NULL, operation_id, invoice_id FROM hold_releases",
    ],
    ids=["status", "invoice", "operation", "count"],
)
@pytest.mark.short_lag
def test_success_needs_the_right_invoice_operation_status_and_count(shop, damage):
    def damaged(ask, method, *steps, **more):
        reply = ask(method, *steps, **more)
        if steps[-1] == "release":
            shop.ledger(damage)
        return reply

    with shop.intercepted(damaged):
        assert shop.approve(shop.release(), wait=60).state == "mismatch"
    assert shop.requests() == 1


def test_a_direct_call_with_no_approval_or_an_invented_one_is_refused(shop):
    assert refusal(shop.direct(RELEASE)) == (403, "no_operation")
    assert seen(shop) == (1, [])
    assert refusal(shop.direct(RELEASE, "op_invented")) == (403, "no_attempt")
    assert seen(shop) == (2, [])


def test_the_approval_of_another_proposal_releases_nothing(shop):
    mine, other = shop.release("INV-1"), shop.release("INV-2")
    with pytest.raises(sayso.Conflict) as caught:
        shop["reviewer"].approve(mine.id, other.digest)
    assert caught.value.code == "stale_digest"
    assert (shop["agent"].get(mine.id).state, seen(shop)) == ("pending", (0, []))


def test_the_receiver_refuses_the_approval_of_another_proposal(shop):
    mine, other = shop.release("INV-1"), shop.release("INV-2")
    with shop.paused("before") as pause:
        shop.approve(other, wait=0)
        pause.reached()
        assert refusal(shop.direct(RELEASE, other.id)) == (403, "write_differs")
        assert refusal(shop.direct(RELEASE, mine.id)) == (403, "no_attempt")
        assert seen(shop) == (3, [])
    shop.reaches(other, "succeeded")
    assert refusal(shop.direct(RELEASE, other.id)) == (403, "write_differs")
    assert (shop["agent"].get(mine.id).state, seen(shop)) == ("pending", (4, ["INV-2"]))


@pytest.mark.parametrize("loser", ["agent", "clerk"])
def test_the_receiver_refuses_when_permission_is_lost_after_the_gates_check(shop, loser):
    operation = shop.release()
    with shop.paused("before") as pause:
        shop.approve(operation, wait=0)
        pause.reached()
        shop["admin"].remove_role(loser, "payables")
    ended = shop["agent"].get(operation.id, wait=60)
    assert (ending(ended), ended.reason.responsible) == (("failed", "access_revoked"), "admin")
    assert seen(shop) == (1, [])


def test_the_receiver_refuses_when_a_halt_is_thrown_after_the_gates_check(shop):
    operation = shop.release()
    with shop.paused("before") as pause:
        shop.approve(operation, wait=0)
        pause.reached()
        assert shop["admin"].halt("Stop.").in_flight == [operation.id]
    assert ending(shop["agent"].get(operation.id, wait=60)) == ("failed", "halted")
    assert seen(shop) == (1, [])


def test_a_write_that_was_redeemed_before_a_halt_lands_and_is_reported(shop):
    operation = shop.release()
    with shop.paused("after") as pause:
        shop.approve(operation, wait=0)
        pause.reached()
        shop["admin"].remove_role("agent", "payables")
        assert shop["admin"].halt("Stop.").in_flight == [operation.id]
    assert shop["investigator"].get(operation.id, wait=60).state == "succeeded"
    assert seen(shop) == (1, ["INV-1"])


def test_the_receiver_applies_its_own_permissions_to_the_approver(shop):
    shop.ledger("INSERT INTO suspended_staff VALUES ('shop', 'reviewer')")
    assert ending(shop.approve(shop.release(), wait=60)) == ("failed", "declined")
    assert seen(shop) == (1, [])


def test_an_expired_approval_needs_another_review_and_the_receiver_refuses_it(shop):
    operation, go_on = approved_under_a_halt(shop)
    (approval,) = shop["reviewer"].review(operation.id).approvals
    shop.pass_time((approval.expires_at - approval.given_at).total_seconds())
    go_on()
    assert ending(shop.reaches(operation, "pending")) == ("pending", "approval_expired")
    assert seen(shop) == (0, [])
    assert refusal(shop.direct(RELEASE, operation.id)) == (403, "no_attempt")
    assert seen(shop) == (1, [])
    assert shop.approve(operation, wait=60).state == "succeeded"
    assert seen(shop) == (2, ["INV-1"])


def test_the_receiver_refuses_an_approval_that_expires_on_the_way(shop):
    operation = shop.release()
    with shop.paused("before") as pause:
        shop.approve(operation, wait=0)
        pause.reached()
        (approval,) = shop["reviewer"].review(operation.id).approvals
        shop.pass_time((approval.expires_at - approval.given_at).total_seconds())
    assert ending(shop.reaches(operation, "failed")) == ("failed", "approval_expired")
    assert seen(shop) == (1, [])


def test_a_request_that_is_changed_after_approval_is_refused(shop):
    def misdirected(ask, method, *steps, **more):
        return ask(
            method, *(("invoices", "INV-2", "release") if "release" in steps else steps), **more
        )

    operation = shop.release(key="ticket-1")
    with pytest.raises(sayso.Conflict):
        shop.release("INV-2", key="ticket-1")
    with shop.intercepted(misdirected):
        assert ending(shop.approve(operation, wait=60)) == ("failed", "declined")
    assert seen(shop) == (1, [])


@pytest.mark.parametrize("rehashed", [False, True])
def test_a_stored_proposal_that_is_changed_after_approval_is_not_sent(shop, rehashed):
    operation, go_on = approved_under_a_halt(shop)
    ((body,),) = sql(shop.database, "SELECT body FROM operations")
    body = bytes(body).replace(b"INV-1", b"INV-8")
    sql(shop.database, "UPDATE operations SET body = ?", body)
    if rehashed:
        sql(shop.database, "UPDATE operations SET body_digest = ?", digest(body))
    go_on()
    assert ending(shop.reaches(operation, "refused")) == ("refused", "proposal_altered")
    assert seen(shop) == (0, [])


def test_only_an_independent_person_who_has_the_role_now_can_approve(shop):
    operation = shop.release()
    shop["admin"].remove_role("second-reviewer", "finance")
    shop.enrol("peer", "agent", roles=["finance"])
    shop["admin"].add_role("agent", "finance")
    for name in ("admin", "investigator", "second-reviewer", "clerk", "agent", "peer", "shop"):
        with pytest.raises((sayso.Forbidden, sayso.NotFound)):
            shop.gate.client(shop.tokens[name]).approve(operation.id, operation.digest)
    assert (shop["agent"].get(operation.id).state, seen(shop)) == ("pending", (0, []))


def test_an_approval_stops_counting_when_its_approver_loses_the_role(shop):
    operation, go_on = approved_under_a_halt(shop)
    shop["admin"].remove_role("reviewer", "finance")
    go_on()
    assert ending(shop.reaches(operation, "pending")) == ("pending", "approver_ineligible")
    assert seen(shop) == (0, [])


def test_a_second_correction_to_the_same_invoice_needs_its_own_approval(shop):
    first = shop.approve(shop.release(), wait=60)
    shop.ledger("UPDATE invoices SET on_hold = 1, version = version + 1 WHERE id = 'INV-1'")
    second = shop.release()
    assert (second.state, second.id != first.id) == ("pending", True)
    with pytest.raises(sayso.Conflict):
        shop["reviewer"].approve(second.id, first.digest)
    assert refusal(shop.direct(RELEASE, first.id, version=3)) == (403, "write_differs")
    assert shop.direct(RELEASE, first.id).json() == first.result  # the stored answer, no change
    assert shop.ledger("SELECT on_hold FROM invoices WHERE id = 'INV-1'") == [(1,)]
    assert seen(shop) == (3, ["INV-1"])
    assert shop.approve(second, wait=60).state == "succeeded"
    assert seen(shop) == (4, ["INV-1", "INV-1"])


@pytest.mark.parametrize("lacking", [["clerk"], ["agent"], ["clerk", "agent"]], ids="+".join)
def test_caller_and_initiator_both_need_the_permission_whatever_the_tool_may_do(shop, lacking):
    for name in ("shop", "verifier"):
        shop["admin"].add_role(name, "payables")
    for name in lacking:
        shop["admin"].remove_role(name, "payables")
    assert (ending(shop.release()), seen(shop)) == (("refused", "not_permitted"), (0, []))


def test_another_customers_record_reads_the_same_as_one_that_does_not_exist(shop):
    def told(invoice):
        operation = shop.release(invoice, caller="other-agent")
        assert ending(operation) == ("refused", "not_permitted")
        review = shop["other-agent"].review(operation.id)
        assert (review.record, review.expected_version) == (None, None)
        assert "Supplier" not in review.model_dump_json()
        return operation.summary.replace(invoice, "?").replace(operation.id, "?")

    assert told("INV-1") == told("INV-999")
    assert "There is no invoice ?." in told("INV-999")
    theirs = shop["agent"].call("lookup_order", {"order_id": "9001"})
    assert (ending(theirs), theirs.result) == (("refused", "not_permitted"), None)
    assert ending(shop.refund("5.00", "9001")) == ("refused", "not_permitted")
    assert (seen(shop), shop.refunds()) == ((0, []), [])


def test_an_invoice_that_changes_after_approval_needs_a_fresh_check(shop):
    operation, go_on = approved_under_a_halt(shop)
    shop.ledger(CHANGE_INVOICE)
    go_on()
    refused = shop.reaches(operation, "refused")
    assert (refused.reason.code, refused.reason.responsible) == ("record_changed", "initiator")
    assert (shop.release().state, seen(shop)) == ("pending", (0, []))


@pytest.mark.parametrize("moment", ["before", "after"])
def test_an_invoice_that_changes_under_the_write_fails_it_and_leaves_no_doubt(shop, moment):
    operation = shop.release()
    with shop.paused(moment) as pause:
        shop.approve(operation, wait=0)
        pause.reached()
        shop.ledger(CHANGE_INVOICE)
    assert ending(shop["agent"].get(operation.id, wait=60)) == ("failed", "record_changed")
    assert "unknown" not in [each.event for each in shop["reviewer"].review(operation.id).history]
    assert seen(shop) == (1, [])


def test_nothing_is_sent_until_the_owner_accepts_the_build_for_this_release(shop):
    operation = shop.release()
    shop.rewrite("sayso.toml", 'environment = "development"', 'release = "2"')
    shop.restart()
    assert ending(shop.approve(operation, wait=60)) == ("held", "build_not_accepted")
    assert seen(shop) == (0, [])
    build = shop["admin"].review(operation.id).build
    shop["admin"].accept_build("release_hold", build, not_drilled="Halt it.")
    shop.reaches(operation, "succeeded")
    assert seen(shop) == (1, ["INV-1"])


def test_nothing_is_sent_while_the_owner_has_halted_the_tool(shop):
    approved = shop.release()
    halt = shop["admin"].halt("It misbehaves.", tool="release_hold")
    assert ending(shop.approve(approved, wait=60)) == ("held", "halted")
    assert (ending(shop.release("INV-2")), seen(shop)) == (("held", "halted"), (0, []))
    shop["admin"].resume(halt.id)
    shop.reaches(approved, "succeeded")
    assert seen(shop) == (1, ["INV-1"])


def test_a_record_that_cannot_be_read_holds_it_with_an_owner_and_a_manual_way(shop):
    approved = shop.release()
    shop.fault("records_down")
    for held in (shop.approve(approved, wait=60), shop.release("INV-2")):
        assert (ending(held), held.reason.responsible) == (("held", "source_unavailable"), "admin")
        assert "Release the hold in the payables screen." in held.summary
    assert seen(shop) == (0, [])
    shop.fault("none")
    shop.reaches(approved, "succeeded")
    assert seen(shop) == (1, ["INV-1"])


@pytest.mark.both_databases
def test_deliveries_to_the_gate_in_turn_and_at_once_get_one_result(shop):
    waiting = together(*[shop.release] * 6)
    assert {(each.id, each.state) for each in waiting} == {(waiting[0].id, "pending")}
    done = together(lambda: shop.approve(waiting[0], wait=60), *[lambda: shop.release(wait=60)] * 5)
    done += [shop.release(), shop.release()]
    assert {(each.id, each.state) for each in done} == {(waiting[0].id, "succeeded")}
    assert [each.result for each in done] == [{"id": 1, "operation_id": waiting[0].id}] * 8
    assert seen(shop) == (1, ["INV-1"])


@pytest.mark.both_databases
def test_deliveries_to_the_receiver_in_turn_and_at_once_get_one_result(shop):
    operation = shop.release()
    with ThreadPoolExecutor(4) as threads, shop.paused("after", deliveries=5) as pause:
        shop.approve(operation, wait=0)
        pause.reached()
        copies = [threads.submit(shop.direct, RELEASE, operation.id) for _ in range(4)]
        pause.reached(4)  # all five hold the gate's yes
    done = shop["agent"].get(operation.id, wait=60)
    replies = [each.result() for each in copies] + [shop.direct(RELEASE, operation.id)]
    assert [(each.status_code, each.json()) for each in replies] == [(200, done.result)] * 5
    assert (done.state, seen(shop)) == ("succeeded", (6, ["INV-1"]))


def test_a_write_that_nobody_may_read_back_is_refused_up_front(shop):
    shop["admin"].remove_role("verifier", "auditor")
    assert (ending(shop.release()), seen(shop)) == (("refused", "cannot_verify"), (0, []))


def test_a_write_whose_readback_is_down_is_unknown_and_never_repeated(shop):
    shop.fault("readback_down")
    doubtful = shop.approve(shop.release(), wait=60)
    assert (doubtful.state, doubtful.reason.retry) == ("unknown", False)
    shop.pass_time(3 * DAY)
    again = shop.release()
    assert (again.id, again.state, seen(shop)) == (doubtful.id, "unknown", (1, ["INV-1"]))
    shop.fault("none")
    shop.pass_time(15)
    shop.reaches(doubtful, "succeeded")
    assert seen(shop) == (1, ["INV-1"])


def test_a_receipt_with_nothing_saved_is_never_success(shop):
    shop.fault("claim_success")
    operation = shop.approve(shop.release(), wait=60)
    assert operation.result["operation_id"] == operation.id
    assert (ending(operation), operation.evidence) == (("mismatch", "effect_missing"), None)
    shop.pass_time(DAY)
    assert (shop.release().state, seen(shop)) == ("mismatch", (1, []))
