import pytest

import sayso
from tests.plans.support import codes, move, refund, states
from tests.support.bank import DAY, HOUR, Stall, code_of, lose_answer

STEPS = refund(1, 200), move(2, "2 New Road"), refund(3, 150)


@pytest.mark.both_databases
def test_one_approval_sends_every_step_in_order(desk):
    store = desk.start()
    plan = desk.propose(*STEPS)
    assert (plan.state, plan.totals, store.sent) == ("pending", {"USD": "350.00"}, [])
    done = desk.approve(plan)
    assert (done.state, done.digest) == ("succeeded", plan.digest)
    assert store.made == ["refund 1 200.00", "address 2 2 New Road", "refund 3 150.00"]
    for step in done.steps:
        assert desk["fay"].review(step.id).attempts[0].authority["approvers"] == ["fay"]


def test_the_digest_covers_the_steps_their_order_and_what_a_failure_does(desk):
    store = desk.start()
    plan, *others = (
        desk.propose(*STEPS),
        desk.propose(*reversed(STEPS)),
        desk.propose(*STEPS, on_failure="continue"),
    )
    for digest in (plan.steps[0].digest, *(each.digest for each in others)):
        assert code_of(sayso.Conflict, desk["fay"].approve_plan, plan.id, digest) == "stale_digest"
    assert store.sent == []


@pytest.mark.parametrize(
    ("who", "error"),
    [
        ("ivys-agent", sayso.Forbidden),
        ("ivy", sayso.Forbidden),
        ("olga", sayso.Forbidden),
        ("admin", sayso.Forbidden),
        ("nobody", sayso.NotFound),
        (("fay", "acme"), sayso.NotFound),
    ],
)
def test_only_a_reviewer_who_had_no_hand_in_it_decides(desk, who, error):
    store = desk.start()
    plan = desk.propose(*STEPS, by="ivys-agent")
    for options in ({}, {"without": [plan.steps[0].id]}):
        code_of(error, desk.approve, plan, by=who, **options)
    code_of(error, desk[who].reject_plan, plan.id, plan.digest)
    assert (states(desk.now(plan)), store.sent) == (["pending"] * 3, [])


def test_another_agent_cannot_see_a_plan(desk):
    desk.start()
    code_of(sayso.NotFound, desk["other-agent"].get_plan, desk.propose(*STEPS).id, wait=30)


def test_a_step_cannot_be_approved_or_edited_by_itself(desk):
    store = desk.start()
    step = desk.propose(*STEPS).steps[0]
    assert code_of(sayso.Conflict, desk["fay"].approve, step.id, step.digest) == "in_a_plan"
    edit = step.id, step.digest, {"amount": "5"}
    assert code_of(sayso.Conflict, desk["fay"].edit, *edit) == "in_a_plan"
    assert store.sent == []


@pytest.mark.both_databases
def test_leaving_a_step_out_rejects_it_and_approves_exactly_the_rest(desk):
    store = desk.start()
    plan = desk.propose(*STEPS)
    done = desk.approve(plan, without=[plan.steps[0].id], comment="Paid last week")
    assert (done.state, codes(done)) == ("partial", ["rejected", None, None])
    assert (done.totals, done.made) == ({"USD": "150.00"},) * 2
    assert store.made == ["address 2 2 New Road", "refund 3 150.00"]
    assert "Rejected: step 1. Made: steps 2 and 3." in done.summary
    assert "Paid last week" in done.reason.message
    assert desk["agent"].call(**STEPS[0]).reason.code == "rejected"


def test_only_its_own_steps_can_be_left_out(desk):
    store = desk.start()
    plan, other = desk.propose(*STEPS), desk["agent"].call(**refund(5, 500))
    code_of(sayso.InvalidInput, desk.approve, plan, without=[other.id])
    assert (desk["fay"].get(other.id).state, store.sent) == ("pending", [])


def test_a_second_reviewer_cannot_bring_back_what_the_first_left_out(desk):
    store = desk.start(tools={"refund": {"quorum": 2}})
    plan = desk.propose(*STEPS)
    assert desk.approve(plan, without=[plan.steps[2].id]).state == "pending"
    desk.approve(plan, by="finn")
    assert store.made == ["refund 1 200.00", "address 2 2 New Road"]


def test_a_plan_is_one_item_among_what_waits(desk):
    desk.start()
    plan = desk.propose(*STEPS)
    assert [op.plan for op in desk["fay"].operations(decidable=True).items] == [plan.id]


def test_a_plan_that_nobody_decides_expires_whole(desk):
    store = desk.start()
    plan = desk.propose(*STEPS)
    desk.rig.pass_time(DAY + 1)
    assert (desk.reaches(plan, "refused").reason.code, store.sent) == ("request_expired", [])
    assert code_of(sayso.Conflict, desk.approve, plan) == "not_pending"


def paused_at_the_first_step(desk, plan):
    desk.store.next(stall := Stall())
    desk.approve(plan, wait=0)
    assert stall.arrived.wait(60)
    return stall.go


def test_a_withdrawn_approval_stops_the_steps_that_are_not_yet_claimed(desk):
    store = desk.start()
    plan = desk.propose(*STEPS)
    go = paused_at_the_first_step(desk, plan)
    desk["fay"].withdraw_plan(plan.id)
    go.set()
    assert states(desk.reaches(plan, "pending")) == ["succeeded", "pending", "pending"]
    assert (desk.approve(plan, by="finn").state, len(store.made)) == ("succeeded", 3)


def test_each_step_has_its_authority_checked_at_its_own_claim(desk):
    store = desk.start()
    plan = desk.propose(*STEPS)
    go = paused_at_the_first_step(desk, plan)
    desk["admin"].remove_role("agent", "support")
    go.set()
    assert codes(desk.reaches(plan, "partial")) == [None, "access_revoked", "plan_stopped"]
    assert store.sent == ["refund 1 200.00"]


def test_a_halt_holds_a_plan_between_two_steps(desk):
    store = desk.start()
    plan = desk.propose(*STEPS)
    go = paused_at_the_first_step(desk, plan)
    halt = desk["admin"].halt("Checking")
    go.set()
    assert (desk.reaches(plan, "held").reason.code, len(store.sent)) == ("halted", 1)
    desk["admin"].resume(halt.id)
    desk.reaches(plan, "succeeded")


@pytest.mark.parametrize("whole", [True, False])
def test_cancelling_stops_the_rest_and_undoes_nothing(desk, whole, monkeypatch):
    """Or an agent could drop one step from what was approved, and keep the next."""
    store = desk.start()
    plan = desk.propose(*STEPS, on_failure="undo")
    go = paused_at_the_first_step(desk, plan)
    monkeypatch.setattr("sayso.plans.reading.BRIEF_SECONDS", 0)  # or cancelling waits for the step
    if whole:
        desk["admin"].cancel_plan(plan.id)
    else:
        desk["agent"].cancel(plan.steps[1].id)
    go.set()
    assert desk.reaches(plan, "partial").reason.code == "cancelled"
    assert store.sent == ["refund 1 200.00"]


def test_approvals_that_ran_out_midway_are_asked_for_once(desk):
    store = desk.start()
    plan = desk.propose(*STEPS)
    store.is_listable = False
    store.next(lose_answer)
    assert desk.approve(plan).state == "held"
    desk.rig.pass_time(HOUR + 60)
    store.is_listable = True
    desk.rig.pass_time(60)
    waiting = desk.reaches(plan, "pending")
    assert (waiting.reason.code, len(store.made)) == ("approval_expired", 1)
    assert (desk.approve(waiting).state, len(store.made)) == ("succeeded", 3)


def in_a_run(desk, *calls):
    run = desk.open_run()
    return run, [desk.rig.gates[-1].client(run.token).call(**each) for each in calls]


@pytest.mark.both_databases
def test_the_writes_that_wait_in_a_run_are_decided_at_once_and_sent_in_order(desk):
    store = desk.start(tools={"set_address": {"review": "always"}})
    run, calls = in_a_run(desk, refund(1, 300), move(1, "B"), refund(2, 200), refund(1, 150))
    waiting = desk["fay"].get_plan(run.id)
    assert ([op.id for op in waiting.steps], waiting.totals) == (
        [op.id for op in calls],
        {"USD": "650.00"},
    )
    done = desk.approve(waiting, without=[calls[2].id])
    assert states(done) == ["succeeded", "succeeded", "refused", "succeeded"]
    assert store.made == ["refund 1 300.00", "address 1 B", "refund 1 150.00"]
    assert desk["fay"].get(calls[0].id).plan == done.id != run.id


def test_a_write_that_joins_the_run_later_is_not_approved_unseen(desk):
    store = desk.start()
    run, _ = in_a_run(desk, refund(1, 300), refund(2, 200))
    shown = desk["fay"].get_plan(run.id)
    desk.rig.gates[-1].client(run.token).call(**refund(3, 900))
    assert (code_of(sayso.Conflict, desk.approve, shown), store.sent) == ("stale_digest", [])
    code_of(sayso.NotFound, desk["olga"].get_plan, run.id)


def test_a_second_reviewer_is_still_told_the_sum_that_called_for_them(desk):
    desk.start(tools={"refund": {"quorum": 2}})
    plan = desk.propose(refund(1, 60), refund(2, 60))
    waiting = desk.approve(plan, without=[plan.steps[1].id])
    assert (waiting.state, waiting.totals) == ("pending", {"USD": "60.00"})
    assert "come to 120.00 USD" in waiting.reason.message
