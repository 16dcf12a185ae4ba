import pytest

import sayso
from sayso.tools.toolset import declarations
from tests.plans.support import Order, codes, move, refund, ship
from tests.support.bank import DAY, code_of, decline, why


@pytest.mark.both_databases
def test_an_undo_is_gated_and_linked_both_ways(desk):
    store = desk.start()
    agent = desk["agent"]
    paid = agent.call(**refund(1, 40))
    undo = agent.undo(paid.id)
    assert (undo.state, undo.undoes, undo.arguments["refund_id"]) == ("pending", paid.id, "r0")
    assert (agent.get(paid.id).undone_by, agent.undo(paid.id).id) == (None, undo.id)
    assert desk.rig.approve(undo).state == "succeeded"
    desk.rig.pass_time(DAY)  # the source now shows the refund as failed, which is no alarm
    paid = agent.get(paid.id)
    assert (paid.state, paid.undone_by) == ("succeeded", undo.id)
    assert paid.summary.startswith("It was made, and then undone")
    assert (agent.undo(paid.id).id, store.made) == (undo.id, ["refund 1 40.00", "recall r0"])


def test_a_retry_of_what_was_undone_is_not_told_that_it_is_done(desk):
    store = desk.start()
    desk.rig.approve(desk["agent"].undo(desk["agent"].call(**refund(1, 40)).id))
    store.refunds[0]["status"] = "applied"  # as in books that keep both entries
    assert why(desk["agent"].call(**refund(1, 40))) == ("pending", "possible_duplicate")


def test_an_undo_that_failed_can_be_asked_for_again(desk):
    store = desk.start()
    moved = desk["agent"].call(**move(1, "B"))
    store.next(decline)
    assert desk["agent"].undo(moved.id).state == "failed"
    assert desk["agent"].get(moved.id).undone_by is None
    assert desk["agent"].undo(moved.id).state == "succeeded"
    assert store.orders["1"]["address"] == "1 Old Road"


def test_putting_back_a_value_over_a_later_one_waits_for_a_person(desk):
    store = desk.start()
    moved = desk["agent"].call(**move(1, "B"))
    store.change("1", address="C")
    assert why(desk["agent"].undo(moved.id)) == ("pending", "change_unclear")


def test_an_undo_needs_the_askers_own_permission(desk):
    store = desk.start()
    paid, moved = (desk["agent"].call(**each) for each in (refund(1, 40), move(2, "B")))
    assert why(desk["fay"].undo(paid.id)) == ("refused", "not_permitted")
    code_of(sayso.NotFound, desk["other-agent"].undo, paid.id)
    desk["admin"].remove_role("agent", "support")
    code_of(sayso.Forbidden, desk["agent"].undo, moved.id)  # its arguments hold the old address
    assert len(store.sent) == 2


def test_an_agent_learns_no_old_value_from_an_undo_that_its_person_may_not_ask_for(desk):
    store = desk.start()
    agent = desk.rig.gates[-1].client(desk.open_run().token)
    moved = agent.call(**move(1, "B"))
    desk["admin"].remove_role("olga", "support")
    assert code_of(sayso.Forbidden, agent.undo, moved.id) == "not_permitted"
    assert "Old Road" not in agent.operations().model_dump_json()
    assert len(store.sent) == 1


def test_a_run_learns_no_old_value_from_an_undo_outside_its_scope(desk):
    store = desk.start()
    runs = desk.open_run(), desk.open_run(scope=["refund"])
    wide, narrow = (desk.rig.gates[-1].client(each.token) for each in runs)
    moved = wide.call(**move(1, "B"))
    assert code_of(sayso.Forbidden, narrow.undo, moved.id) == "out_of_scope"
    assert "Old Road" not in narrow.operations().model_dump_json()
    assert len(store.sent) == 1


def test_only_a_write_that_was_made_and_declares_an_undo_has_one(desk):
    desk.start()
    for call in (refund(1, 500), ship(2), {"tool": "look", "arguments": {"order_id": "1"}}):
        op = desk["agent"].call(**call)
        assert code_of(sayso.Conflict, desk["agent"].undo, op.id) == "cannot_undo"


@pytest.mark.both_databases
def test_a_plan_undoes_itself_in_reverse_order_on_its_one_approval(desk):
    store = desk.start()
    store.next(None, None, None, decline)
    steps = refund(1, 200), move(1, "B"), refund(2, 20), refund(3, 30), refund(4, 40)
    plan = desk.approve(desk.propose(*steps, on_failure="undo"))
    assert (plan.state, plan.made, plan.reason.code) == ("undone", {}, "declined")
    assert store.made[3:] == ["recall r1", "address 1 1 Old Road", "recall r0"]
    assert [step.undone_by for step in plan.steps[:3]] == [op.id for op in reversed(plan.undos)]
    assert "Made and then undone: steps 1 to 3. Not made: step 4." in plan.summary


def test_an_undo_that_nobody_approved_with_the_plan_waits(desk):
    store = desk.start()
    store.next(None, None, decline)
    plan = desk.propose(refund(1, 10), refund(2, 20), refund(3, 30), on_failure="undo")
    assert (plan.state, len(store.made)) == ("pending", 2)
    assert desk.approve(plan).state == "undone"


def test_a_step_without_an_undo_stays_made(desk):
    store = desk.start()
    store.next(None, None, decline)
    plan = desk.propose(move(1, "B"), ship(2), refund(3, 30), on_failure="undo")
    assert (plan.state, store.made[2:]) == ("partial", ["address 1 1 Old Road"])


def test_a_plan_does_not_undo_over_someone_elses_change(desk):
    store = desk.start()
    store.next(None, None, lambda apply: (store.change("1", address="C"), decline(apply)))
    plan = desk.propose(move(1, "B"), move(2, "B"), refund(3, 30), on_failure="undo")
    assert [why(op) for op in plan.undos] == [("succeeded", None), ("refused", "record_changed")]
    assert (plan.state, store.orders["1"]["address"]) == ("partial", "C")
    assert codes(plan) == [None, None, "declined"]


def test_an_undo_does_not_go_on_approvals_from_before_a_change_that_the_plan_took_in(desk):
    store = desk.start()
    store.next(lambda apply: (apply(), store.change("1", account="A-666")), None, decline)
    plan = desk.propose(refund(1, 200), refund(1, 110), refund(2, 120), on_failure="undo")
    asked = desk.approve(plan)
    assert (asked.reason.code, len(store.made)) == ("change_unclear", 1)
    undoing = desk.approve(asked)
    assert (undoing.state, store.made[2:]) == ("pending", ["recall r1"])
    assert (desk.approve(undoing).state, store.made[3:]) == ("undone", ["recall r0"])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"undo": "unfreze"}, "Did you mean 'unfreeze'"),
        ({"undo": "look"}, "a tool that writes"),
        ({"undo": "freeze"}, "to undo itself"),
        ({"undo": "unfreeze"}, "unfreeze needs why"),
        ({"undo": "unfreeze", "undo_arguments": {"wyh": "x"}}, "Did you mean 'why'"),
        ({"undo": "unfreeze", "undo_arguments": {"why": "{record.nope}"}}, "must be a fixed"),
        ({"undo": "unfreeze", "undo_arguments": {"why": "As {order_id}"}}, "must be a fixed"),
        ({"undo_arguments": {"why": "x"}}, "needs undo"),
    ],
)
def test_an_undo_that_could_not_be_called_does_not_load(options, said):
    tools = sayso.Toolset("cards", owner="payments")

    def order(order_id: str) -> Order | None: ...

    @tools.write(target=order, **options)
    def freeze(order_id: str): ...

    @tools.write
    def unfreeze(order_id: str, why: str): ...

    @tools.read
    def look(order_id: str): ...

    with pytest.raises(sayso.ConfigError, match=said):
        declarations([tools])


def test_a_write_that_changed_nothing_is_not_undone(rig):
    """Or a plan that failed would lift a hold that somebody else had placed."""
    tools, holds = sayso.Toolset("books", owner="payments"), {"1": True, "2": False}

    def read(invoice_id: str):
        return {"held": holds.get(invoice_id, False)}

    @tools.write(undo="release")
    def hold(invoice_id: str):
        if invoice_id not in holds:
            raise sayso.Declined("No such invoice")
        holds[invoice_id] = True

    @tools.write()
    def release(invoice_id: str):
        holds[invoice_id] = False

    hold.sets({"held": True}, read=read)
    release.sets({"held": False}, read=read)
    alone = {"callers": ["support"], "review": "never"}
    rig.start(toolsets=[tools], config={"tools": {"hold": alone, "release": alone}})
    steps = [{"tool": "hold", "arguments": {"invoice_id": name}} for name in "123"]
    plan = rig["agent"].propose_plan("Hold them", steps, on_failure="undo", wait=60)
    assert holds == {"1": True, "2": False}
    assert code_of(sayso.Conflict, rig["agent"].undo, plan.steps[0].id) == "cannot_undo"
