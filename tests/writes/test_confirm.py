"""What the gate may conclude from each class of receiver."""

import pytest

import sayso
from tests.support.bank import DAY, HOUR, decline, down, lose_answer, why
from tests.support.gates import sql

ONCE = [("a", "40.00")]
UNKNOWN = ("unknown", "outcome_unknown")


def test_a_lost_answer_is_settled_by_the_source(rig, bank):
    rig.start()
    bank.next(lose_answer)
    op = rig.pay()
    assert (op.state, bank.paid, len(bank.requests)) == ("succeeded", ONCE, 1)
    assert op.evidence == [{"id": "0", "values": {"account_id": "a", "amount": "40.00"}}]


def test_a_receipt_is_not_evidence(rig, bank):
    rig.start()
    bank.next(lambda apply: {"status": "paid"})
    op = rig.pay()
    assert (why(op), op.evidence) == (("mismatch", "effect_missing"), None)
    bank.enter("a", "40.00", op.id)
    assert rig["owner"].recheck(op.id, wait=60).state == "succeeded"


def test_absent_stays_unknown_and_a_late_write_is_found(rig, bank):
    rig.start()
    late = []
    bank.next(lambda apply: down(late.append(apply)))
    op = rig.pay()
    rig.pass_time(30 * DAY)
    assert (why(rig.now(op)), len(bank.requests)) == (UNKNOWN, 1)
    assert rig.pay().id == op.id
    late[0]()
    rig.pass_time(HOUR)
    rig.reaches(op, "succeeded")
    assert (bank.paid, len(bank.requests)) == (ONCE, 1)


def test_a_moved_version_and_a_list_that_lags_are_no_proof_of_failure(rig, bank):
    rig.start(enforces_version=True)
    bank.next(lose_answer)
    bank.on_readback = lambda effects: []
    op = rig.pay()
    rig.pass_time(HOUR)
    assert (why(rig.now(op)), rig.pay().id) == (UNKNOWN, op.id)
    bank.on_readback = list
    rig.pass_time(HOUR)
    assert (rig.reaches(op, "succeeded").state, bank.paid) == ("succeeded", ONCE)


def test_a_fence_turns_absent_into_failed(rig, bank):
    rig.start(fence=True)
    bank.on_fence = down
    bank.next(down)
    op = rig.pay()
    assert why(op) == UNKNOWN
    bank.on_fence = lambda: None
    rig.pass_time(10)
    assert (why(rig.reaches(op, "failed")), bank.fenced) == (("failed", "not_applied"), {op.id})
    assert (rig.pay().state, bank.paid) == ("succeeded", ONCE)


def test_a_write_that_lands_just_before_the_fence_is_found(rig, bank):
    rig.start(fence=True)
    bank.next(lambda apply: down(setattr(bank, "on_fence", apply)))
    assert (rig.pay().state, bank.paid) == ("succeeded", ONCE)


def test_a_fence_of_a_newer_build_proves_nothing_about_an_older_send(rig, bank):
    rig.start()
    bank.next(down)
    op = rig.pay()
    rig.start(fence=True)
    rig.pass_time(HOUR)
    assert why(rig.now(op)) == UNKNOWN


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (sayso.Declined, "declined"),
        (sayso.RecordChanged, "record_changed"),
        (sayso.NotSent, "not_applied"),
    ],
)
@pytest.mark.short_lag
def test_a_definite_no_fails_with_its_reason(rig, bank, error, code):
    def refuse(apply):
        raise error("No funds")

    rig.start()
    bank.next(refuse)
    op = rig.pay()
    assert (why(op), "No funds" in op.summary, bank.paid) == (("failed", code), True, [])


def test_declined_is_not_believed_while_the_source_cannot_be_read(rig, bank):
    rig.start()
    bank.next(decline)
    bank.on_readback = down
    assert why(rig.pay()) == UNKNOWN


@pytest.mark.parametrize(
    "behaviour",
    [
        pytest.param(lambda bank, apply: decline(apply()), id="declined after writing"),
        pytest.param(lambda bank, apply: (apply(), apply()), id="twice"),
        pytest.param(lambda bank, apply: bank.enter("a", "4.00", bank.requests[0][0]), id="less"),
    ],
)
def test_a_source_that_contradicts_the_send_is_a_mismatch(rig, bank, behaviour):
    rig.start()
    bank.next(lambda apply: behaviour(bank, apply))
    op = rig.pay()
    assert (why(op), op.reason.responsible) == (("mismatch", "effect_differs"), "payments")
    rig.pass_time(HOUR)
    assert (rig.now(op).state, len(bank.requests)) == ("mismatch", 1)


@pytest.mark.parametrize("baseline", [True, False])
def test_an_earlier_identical_effect_proves_nothing(rig, bank, baseline):
    bank.labels_entries = not baseline
    bank.enter("a", "40.00")
    rig.start(readback={"baseline": baseline})
    late = []
    bank.next(lambda apply: down(late.append(apply)))
    op = rig.pay()
    if baseline:  # the gate has read the list, and so knows of the earlier one
        assert (why(op), bank.requests) == (("pending", "possible_duplicate"), [])
        op = rig.approve(op)
    assert why(op) == UNKNOWN
    late[0]()
    rig.pass_time(HOUR)
    assert [each["id"] for each in rig.reaches(op, "succeeded").evidence] == ["1"]


def test_nothing_is_sent_without_its_baseline(rig, bank):
    rig.start(readback={"baseline": True})
    bank.on_readback = down
    assert (why(rig.pay()), bank.requests) == (("held", "source_unavailable"), [])


def test_a_later_repeat_does_not_spoil_a_watched_baseline(rig, bank):
    bank.labels_entries = False
    rig.start(readback={"baseline": True, "watch": "1d"})
    first = rig.pay()
    assert rig.approve(rig.pay(repeat_of=first.id)).state == "succeeded"
    rig.pass_time(HOUR)
    assert rig.now(first).state == "succeeded"
    del bank.entries[0]
    rig.pass_time(HOUR)
    rig.reaches(first, "mismatch")


@pytest.mark.both_databases
def test_a_lagging_source_gets_its_time_from_the_end_of_the_send(rig, bank):
    rig.start(readback={"lag": "1h"}, timeout="1d")
    bank.on_readback = lambda effects: []
    op, go = rig.stall()
    with rig.frozen(rig.gates[0]):
        rig.pass_time(2 * HOUR, settle=False)
    go.set()
    rig.idle()
    assert rig.now(op).state == "running"
    rig.pass_time(HOUR / 2)
    assert why(rig.reaches(op, "unknown", "mismatch")) == ("unknown", "effect_pending")
    rig.pass_time(HOUR)
    assert why(rig.reaches(op, "mismatch")) == ("mismatch", "effect_missing")


@pytest.mark.parametrize(("status", "state"), [("applied", "succeeded"), ("failed", "failed")])
def test_a_pending_effect_is_followed_to_its_end(rig, bank, status, state):
    rig.start()
    bank.next(lambda apply: (apply(), bank.entries[0].update(status="pending")))
    op = rig.pay()
    assert why(op) == ("unknown", "effect_pending")
    bank.entries[0]["status"] = status
    rig.pass_time(HOUR)
    rig.reaches(op, state)


@pytest.mark.parametrize(("after", "state"), [(HOUR, "mismatch"), (2 * DAY, "succeeded")])
def test_a_success_is_watched_for_as_long_as_declared(rig, bank, after, state):
    rig.start(readback={"watch": "1d"})
    op = rig.pay()
    bank.on_readback = down
    rig.pass_time(after)
    assert rig.now(op).state == "succeeded"
    bank.entries[0]["status"], bank.on_readback = "failed", list
    rig.pass_time(HOUR)
    assert rig.reaches(op, state).state == state


def test_a_tool_without_a_readback_is_refused_unless_it_opts_in(rig, bank):
    rig.start(readback=None)
    assert (why(rig.pay()), bank.requests) == (("refused", "cannot_verify"), [])
    rig.start(readback=None, blind=True)
    op = rig.pay()
    assert (why(op), rig.pay().id, bank.paid) == (("unverified", "no_readback"), op.id, ONCE)


def test_a_blind_send_without_an_answer_is_never_repeated(rig, bank):
    rig.start(readback=None, blind=True, keyed_for="1d")
    bank.next(down)
    op = rig.pay()
    rig["owner"].recheck(op.id, wait=0)
    rig.pass_time(60)
    assert (why(rig.now(op)), len(bank.requests)) == (UNKNOWN, 1)


def test_readback_needs_the_permission_of_the_caller_or_the_verifier(rig, bank, tmp_path):
    rule = 'permit (principal in Role::"auditors", action == Action::"see_entries", resource);'
    (tmp_path / "access.cedar").write_text(rule)
    gate = rig.start(readback={"permission": "see_entries"}, policy={"verifier": "checker"})
    assert (why(rig.pay()), bank.requests) == (("refused", "cannot_verify"), [])
    gate.enrol("checker", "service", roles=["auditors"])
    op = rig.pay()
    assert [each.reader for each in rig["owner"].review(op.id).observations] == ["checker"]
    rig["admin"].disable("checker")
    assert (why(rig.pay(41)), bank.paid) == (("refused", "cannot_verify"), ONCE)


def test_a_claim_that_the_database_has_lost_is_not_written_back_from_memory(rig, bank):
    def fail_over(apply):
        apply()
        # The claim is gone, and a cancellation has taken its revision.
        sql(
            rig.database,
            "UPDATE operations SET state = 'refused', claimed_at = NULL, sends = NULL,"
            " lease_until = NULL, due_at = NULL, holds_target_until = NULL",
        )

    rig.start()
    bank.next(fail_over)
    assert (rig.pay().state, bank.paid) == ("refused", ONCE)
    assert sql(rig.database, "SELECT state, sends FROM operations") == [("refused", None)]
