"""What a halt promises: it holds all that it names, and nothing that it holds is lost."""

import pytest

import sayso
from sayso.kernel.pauses import Pause, seconds_gained
from tests.support.oversight import visit
from tests.support.programs import eventually
from tests.support.shop import Shop

DAY = 86_400
PAID = ("5001", 1000, "ACCT-5001")


def step(order, amount="150.00"):
    arguments = {"order_id": order, "amount": amount, "destination": f"ACCT-{order}"}
    return {"tool": "issue_refund", "arguments": arguments}


def test_a_halt_on_a_person_holds_what_agents_ask_for_them(shop):
    halt = shop["admin"].halt("Their account was taken over", agent="clerk")
    held = shop.refund("10.00")
    assert (held.state, held.reason.code, shop.refunds()) == ("held", "halted", [])
    assert [it.held for it in shop["admin"].halts()] == [1]
    shop["admin"].resume(halt.id)
    shop.reaches(held, "succeeded")
    assert shop.refunds() == [PAID]


@pytest.mark.both_databases
@pytest.mark.parametrize(("name", "lookalike"), [("a!b", "ab"), ("a_b", "axb")])
def test_a_halt_counts_the_held_writes_of_exactly_its_agent(shop, name, lookalike):
    for each in (name, lookalike):
        shop.enrol(each, "agent", roles=["support"])
        shop["admin"].halt("Stop", agent=each)
    shop.refund("10.00", caller=name)
    assert {it.agent: it.held for it in shop["admin"].halts()} == {name: 1, lookalike: 0}


def test_a_halt_that_could_hold_nothing_is_refused_with_the_cause(tmp_path):
    shop = Shop(tmp_path / "demo")
    with (shop.folder / "sayso.toml").open("a") as settings:
        settings.write("\n[hosts.portal]\n")
    with shop:
        shop.enrol("nora", "person")
        shop.enrol("portal", "service", roles=["support"])
        for scope, cause in [
            ({"agent": "nora"}, "would stop nothing"),
            ({"agent": "portal"}, "would not hold their requests"),
            ({"agent": "agnet"}, "Did you mean 'agent'"),
            ({"tool": "issue_refunds"}, "Did you mean 'issue_refund'"),
        ]:
            with pytest.raises(sayso.InvalidInput, match=cause):
                shop["admin"].halt("Stop", **scope)
        assert shop["admin"].halts() == []


def test_the_same_halt_asked_for_twice_is_one(shop):
    first, second = (shop["admin"].halt("Stop", tool="add_note") for _ in range(2))
    assert [it.id for it in shop["admin"].halts()] == [first.id] == [second.id]


@pytest.mark.both_databases
def test_no_request_expires_during_a_halt_and_an_old_approval_is_asked_for_again(shop):
    waiting, approved = shop.refund("200.00", "5002"), shop.refund("300.00", "5003")
    halt = shop["admin"].halt("Stop", tool="issue_refund")
    held, elsewhere = shop.refund("10.00"), shop.release()
    assert shop.approve(approved).state == "held"
    shop.pass_time(30 * DAY)
    assert shop.reaches(elsewhere, "refused").reason.code == "request_expired"
    eventually(lambda: waiting.id in visit(shop, "reviewer").page().text)
    shop["admin"].resume(halt.id)
    shop.reaches(held, "succeeded")
    assert shop.reaches(approved, "pending").reason.code == "approval_expired"
    for op in (waiting, approved):
        assert shop.approve(op, wait=60).state == "succeeded"
    assert sorted(order for order, _, _ in shop.refunds()) == ["5001", "5002", "5003"]


def test_the_clock_goes_on_from_where_it_stopped(shop):
    op = shop.refund("200.00")
    allowed = (op.expires_at - op.created_at).total_seconds()
    shop.pass_time(allowed / 2)
    halt = shop["admin"].halt("Stop")
    shop.pass_time(10 * DAY)
    shop["admin"].resume(halt.id)
    shop.pass_time(allowed / 4)
    assert shop["agent"].get(op.id).state == "pending"
    shop.pass_time(allowed / 4 + 1)
    assert shop.reaches(op, "refused").reason.code == "request_expired"


@pytest.mark.both_databases
def test_a_plan_outlasts_a_halt_on_one_of_its_tools(shop):
    release = {"tool": "release_hold", "arguments": {"invoice_id": "INV-1"}}
    plan = shop["agent"].propose_plan("Two things", [step("5001"), release])
    halt = shop["admin"].halt("Stop", tool="issue_refund")
    shop["reviewer"].approve_plan(plan.id, plan.digest, wait=0)
    shop.reaches(plan.steps[0], "held")
    shop.pass_time(30 * DAY)
    shop["admin"].resume(halt.id)
    assert shop.reaches(plan.steps[0], "pending").reason.code == "approval_expired"
    again = shop["reviewer"].get_plan(plan.id)
    assert shop["reviewer"].approve_plan(plan.id, again.digest, wait=60).state == "succeeded"
    assert (len(shop.refunds()), shop.releases()) == (1, ["INV-1"])


@pytest.mark.parametrize(
    ("pauses", "gained"),
    [
        ([(0, 50, False)], 0),  # before its clock began
        ([(50, 130, False)], 30),
        ([(110, 150, False), (120, 170, False), (125, 130, False)], 60),
        ([(200, 900, True)], 0),  # it had run out
        ([(190, 300, False), (305, 400, False)], 205),
        ([(199, 900, True)], 760),  # a minute is left for as long as the halt lasts
    ],
)
def test_only_halted_time_is_given_back(pauses, gained):
    assert seconds_gained([Pause(*each) for each in pauses], 100, 200) == gained
