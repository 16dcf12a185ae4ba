"""Holds, limits and builds: work that is looked at afresh."""

import pytest

import sayso
from tests.support.bank import DAY, HOUR, code_of, decline, down, why

PRODUCTION = {"environment": "production"}


def limited(rig, **limit):
    limit = {"name": "cap", "tools": ["pay"], "window": "1h", "then": "refuse", **limit}
    return rig.start(config={"limits": [limit]})


def accept(rig, by="owner"):
    (tool,) = (each for each in rig["owner"].tools() if each.name == "pay")
    return rig[by].accept_build("pay", tool.build, not_drilled="Halt it.")


def test_a_held_write_says_so_if_it_lacks_its_approval(rig, bank):
    rig.start()
    approved = rig.pay(150)
    rig["admin"].halt("Stop")
    rig.approve(approved, wait=0)
    assert rig.reaches(approved, "held").reason.next_step.endswith(
        "takes it over, then does it by hand: Use the till."
    )
    unapproved = rig.pay(150, "b")
    bank.on_read = down
    for op in (unapproved, rig.pay(40, "c")):  # the rules were never asked about the second
        assert "the approval that it still lacks, and only then" in op.reason.next_step
        assert rig["fay"].review(op.id).advice.text.count("by hand") == 1
    assert "has not been approved" in rig["fay"].take_over(unapproved.id).reason.next_step
    assert "has not been approved" not in rig["fay"].take_over(approved.id).reason.next_step


def test_a_held_write_goes_ahead_if_its_record_stood_still(rig, bank):
    rig.start()
    halt = rig["admin"].halt("Stop")
    op = rig.pay()
    assert (why(op), bank.requests) == (("held", "halted"), [])
    assert op.reason.next_step.endswith("by hand: Use the till.")
    rig["admin"].resume(halt.id)
    rig.reaches(op, "succeeded")


@pytest.mark.parametrize("doubt", ["moved", "no version", "no target"])
def test_a_held_write_that_may_have_been_done_by_hand_goes_to_a_person(rig, bank, doubt):
    if doubt == "no version":
        bank.change("a", version=None)
        bank.keeps_versions = False
    rig.start(target=doubt != "no target")
    halt = rig["admin"].halt("Stop")
    op = rig.pay()
    bank.change("a")
    rig["admin"].resume(halt.id)
    op = rig.reaches(op, "pending", "succeeded")
    assert (why(op), bank.requests) == (("pending", "possibly_done"), [])
    assert rig.approve(op).state == "succeeded"


def test_an_approval_from_before_a_hold_does_not_answer_the_recheck(rig, bank):
    rig.start(target=False)
    op = rig.pay(150)
    halt = rig["admin"].halt("Stop")
    rig.approve(op)
    rig["admin"].resume(halt.id)
    assert why(rig.reaches(op, "pending", "succeeded")) == ("pending", "possibly_done")


def test_an_outage_holds_an_approved_write_until_it_ends(rig, bank):
    rig.start()
    op = rig.pay(150)
    bank.on_read = down
    assert (why(rig.approve(op)), bank.requests) == (("held", "source_unavailable"), [])
    bank.on_read = lambda: None
    rig.pass_time(10)
    rig.reaches(op, "succeeded")


def test_a_call_made_in_an_outage_learns_later_that_the_record_is_a_strangers(rig, bank):
    rig.start()
    bank.on_read = down
    op = rig.pay(40, "acme-1")
    bank.on_read = lambda: None
    rig.pass_time(10)
    assert (why(rig.reaches(op, "refused")), bank.requests) == (("refused", "not_permitted"), [])


def test_a_hold_for_an_outage_expires(rig, bank):
    rig.start()
    bank.on_read = down
    op = rig.pay()
    rig.pass_time(DAY + 1)
    assert why(rig.reaches(op, "refused")) == ("refused", "request_expired")


@pytest.mark.both_databases
def test_a_doubt_holds_its_target_until_it_is_settled(rig, bank):
    rig.start()
    bank.next(down)
    doubtful, behind = rig.pay(1), rig.pay(2)
    assert (why(behind), rig.pay(3, "b").state) == (("held", "target_in_doubt"), "succeeded")
    rig["owner"].resolve(doubtful.id, applied=False, evidence="Not on the statement")
    rig.reaches(behind, "succeeded")
    assert bank.paid == [("b", "3.00"), ("a", "2.00")]


def test_a_retry_that_a_limit_refuses_hears_of_the_payment_that_filled_it(rig, bank):
    limited(rig, amount="100.00")
    paid = rig.pay(60, memo="Damaged item")
    retry, other = rig.pay(60, memo="Item arrived damaged"), rig.pay(70)
    assert why(retry) == why(other) == ("refused", "limit_reached")
    assert (paid.id in retry.summary, paid.id in other.summary) == (True, False)
    assert len(bank.entries) == 1


def test_a_sum_is_exact_and_rolls(rig, bank):
    limited(rig, amount="100.00")
    assert [rig.pay(each).state for each in ("60", "40.01", "40")] == [
        *("succeeded", "refused", "succeeded")
    ]
    assert why(rig.pay("0.01")) == ("refused", "limit_reached")
    rig.pass_time(HOUR + 1)
    assert (rig.pay(100).state, len(bank.entries)) == ("succeeded", 3)


@pytest.mark.parametrize(
    ("per", "same", "other"),
    [
        ("tool", {"by": ("agent", "acme"), "account_id": "acme-1"}, None),
        ("tenant", {"by": "other-agent"}, {"by": ("agent", "acme"), "account_id": "acme-1"}),
        ("agent", {"account_id": "b"}, {"by": "ivy"}),
        ("initiator", {"by": "ivy"}, {"by": "agent"}),
        ("target", {"by": "agent"}, {"account_id": "b"}),
        ("arguments.memo", {"by": "agent", "account_id": "b"}, {"memo": "x"}),
    ],
)
def test_a_count_is_kept_per_dimension(rig, per, same, other):
    limited(rig, count=1, per=per)
    usual = {"by": "ivys-agent"}
    assert rig.pay(1, **usual).state == "succeeded"
    assert why(rig.pay(2, **usual | same)) == ("refused", "limit_reached")
    assert other is None or rig.pay(3, **usual | other).state == "succeeded"


def test_past_a_limit_its_own_reviewers_decide(rig, bank):
    limited(rig, count=1, then="review", reviewers="payments")
    rig.pay(1)
    op = rig.pay(2)
    assert why(op) == ("pending", "limit_reached")
    assert code_of(sayso.Forbidden, rig.approve, op) == "not_a_reviewer"
    assert rig.approve(op, "owner").state == "succeeded"


def test_a_limit_is_checked_again_after_approval(rig, bank):
    limited(rig, amount="200")
    op = rig.pay(150)
    assert rig.pay(60, "b").state == "succeeded"
    assert (why(rig.approve(op)), bank.paid) == (("refused", "limit_reached"), [("b", "60.00")])


def test_a_limit_counts_what_may_have_landed_and_not_what_failed(rig, bank):
    limited(rig, count=1)
    bank.next(decline, down)
    assert rig.pay(1).state == "failed"
    doubtful = rig.pay(2)
    assert (doubtful.state, rig.pay(3, "b").state) == ("unknown", "refused")
    rig["owner"].resolve(doubtful.id, applied=False, evidence="Not on the statement")
    assert rig.pay(3, "b").state == "succeeded"


@pytest.mark.both_databases
def test_a_new_build_voids_approvals_and_proposes_afresh(rig, bank):
    rig.start(policy={"quorum": 2})
    old = rig.pay(150)
    rig.approve(old)
    rig.start(policy={"quorum": 2}, code=["2"])
    assert code_of(sayso.Conflict, rig.approve, old, "finn") == "stale_digest"
    new = rig.now(old)
    assert (rig.approve(new, "finn").state, bank.requests) == ("pending", [])
    assert rig.approve(new, "fay").state == "succeeded"


@pytest.mark.both_databases
def test_what_an_old_node_proposed_before_an_upgrade_can_be_decided(rig, bank):
    old_node = rig.start()
    old = rig.pay(150)
    rig.start(beside=True, code=["2"])
    with rig.frozen(old_node):
        assert code_of(sayso.Conflict, rig.approve, old) == "stale_digest"
        assert rig.approve(rig.now(old)).state == "succeeded"


def test_a_build_that_cannot_take_the_arguments_refuses_them(rig, bank):
    tools = sayso.Toolset("bank", owner="payments", currency="USD")

    @tools.write(blind=True)
    def pay(account_id: str, amount: sayso.Amount, memo: str = "", express: bool = True):
        bank.requests.append(express)

    rig.start(target=False)
    op = rig.pay(150)
    rig.start(toolsets=[tools], config={"tools": {"pay": {"callers": ["support"]}}})
    assert (why(rig.reaches(op, "refused")), bank.requests) == (("refused", "tool_changed"), [])


def test_work_outlives_the_removal_of_its_tool(rig, bank):
    rig.start()
    bank.next(down)
    doubtful, waiting = rig.pay(), rig.pay(150, "b")
    rig.start(toolsets=[], config={"tools": {}})
    rig.pass_time(HOUR)
    assert why(rig.reaches(waiting, "held")) == ("held", "build_not_accepted")
    assert rig["admin"].review(doubtful.id).operation.state == "unknown"
    bank.enter("a", "40.00", doubtful.id)
    rig.start(code=["2"])
    rig.pass_time(HOUR)
    rig.reaches(doubtful, "succeeded")
    assert rig.approve(rig.reaches(waiting, "pending")).state == "succeeded"


@pytest.mark.both_databases
def test_work_goes_on_when_a_node_brings_its_tool_back(rig, bank):
    full = rig.start()
    op = rig.pay(150)
    with rig.frozen(full):
        bare = rig.start(beside=True, toolsets=[], config={"tools": {}})
        rig.reaches(op, "held")
    rig.gates.reverse()
    with rig.frozen(bare):
        full.reload()
        rig.reaches(op, "pending")


def test_production_runs_only_what_the_owner_accepted_for_this_release(rig, bank):
    rig.start()  # what development accepted by itself does not count
    gate = rig.start(config=PRODUCTION)
    op = rig.pay()
    assert why(op) == ("held", "build_not_accepted")
    for name in ("admin", "agent", ("owner", "acme")):
        assert code_of(sayso.Forbidden, accept, rig, name) == "forbidden"
    robot = gate.client(gate.enrol("robot", "service", roles=["payments"]))
    assert code_of(sayso.Forbidden, robot.accept_build, "pay", robot.tools()[0].build)
    assert code_of(sayso.Conflict, rig["owner"].accept_build, "pay", "other") == "stale_build"
    assert (bank.requests, accept(rig).accepted_by) == ([], "owner")
    rig.reaches(op, "succeeded")
    rig.start(config=PRODUCTION | {"release": "2"})
    assert why(rig.pay(41)) == ("held", "build_not_accepted")
    rig.start(config=PRODUCTION, code=["2"])
    assert (why(rig.pay(42)), len(bank.requests)) == (("held", "build_not_accepted"), 1)
