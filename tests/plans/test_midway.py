"""What happens to the gate, to authority or to a record while a plan is under way."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import sayso
from sayso.db.postgres import tx as postgres_tx
from sayso.kernel import searches
from sayso.kernel.model.proposals import Snapshot
from sayso.kernel.planning.own_changes import Footprint, author
from tests.plans.support import codes, move, refund, ship, states
from tests.support.bank import Stall, code_of, decline, down, why
from tests.support.gates import sql
from tests.support.programs import eventually

ONE = {"per": "tenant", "window": "1d", "count": 1, "then": "refuse"}
ON_POSTGRES = pytest.mark.parametrize("database", ["postgres"], indirect=True)


def stalled(store, *, after=0, then=None):
    """The write that follows `after` others waits, and is then applied or handled by `then`."""
    stall = Stall()
    store.next(*[None] * after, lambda apply: stall(lambda: then(apply) if then else apply()))
    return stall


def held_after_one_step(desk, plan):
    stall = stalled(desk.store)
    desk.approve(plan, wait=0)
    assert stall.arrived.wait(60)
    halt = desk["admin"].halt("Checking")
    stall.go.set()
    desk.reaches(plan, "held")
    return halt


def test_a_new_build_midway_is_asked_about_once(desk):
    store = desk.start()
    plan = desk.propose(*(refund(order, 110) for order in (1, 2, 3, 4)))
    halt = held_after_one_step(desk, plan)
    desk.start(declares=True)
    desk["admin"].resume(halt.id)
    desk.rig.idle()
    assert (desk.approve(desk.now(plan)).state, len(store.made)) == ("succeeded", 4)


def test_a_step_that_is_slow_to_follow_a_new_build_holds_up_no_decision(desk, monkeypatch):
    store = desk.start()
    plan = desk.propose(*(refund(order, 110) for order in (1, 2, 3)))
    halt = held_after_one_step(desk, plan)
    monkeypatch.setattr(searches, "is_too_soon", lambda op, *rest: op.id == plan.steps[2].id)
    desk.start(declares=True)
    desk["admin"].resume(halt.id)
    desk.approve(desk.reaches(plan, "pending"), wait=0)
    desk.rig.reaches(plan.steps[1], "succeeded")
    assert len(store.made) == 2


def test_a_step_that_comes_to_the_checks_out_of_turn_is_not_sent(desk):
    """A new build has every step proposed afresh at once."""
    store = desk.start()
    store.next(down)
    plan = desk.reaches(desk.propose(ship(1), move(2, "B")), "held")
    desk.start(declares=True)
    assert (states(desk.now(plan)), store.sent) == (["unknown", "ready"], ["ship 1"])


def test_a_plan_that_an_older_node_stored_can_be_approved_after_another_look(desk):
    store = desk.start()
    plan = desk.propose(refund(1, 110), refund(2, 120))
    with pytest.MonkeyPatch.context() as patch:  # as if it was stored after this node had started
        patch.setattr("sayso.writes.sql.schedule_sql.wake_all", lambda tx, state: None)
        desk.start(declares=True)
    assert code_of(sayso.Conflict, desk.approve, plan) == "stale_digest"
    assert (desk.approve(desk.now(plan)).state, len(store.made)) == ("succeeded", 2)


def test_a_revoked_token_is_shown_on_every_step_and_asked_about_once(desk):
    store = desk.start()
    stall = stalled(store)
    plan = desk.propose(refund(1, 10), refund(2, 20), refund(3, 30), wait=0)
    assert stall.arrived.wait(60)
    (token,) = desk["admin"].tokens("agent")
    desk["admin"].revoke_token(token.id)
    stall.go.set()
    desk.rig.idle()
    assert codes(desk.now(plan)) == [None, "token_revoked", "token_revoked"]
    assert desk.approve(desk.now(plan)).state == "succeeded"


def test_a_stricter_policy_midway_is_asked_about_once(desk):
    store = desk.start()
    halt = desk["admin"].halt("Checking")
    plan = desk.propose(move(1, "B"), move(2, "B"), move(3, "B"))
    desk.start(tools={"set_address": {"review": "always"}})
    desk["admin"].resume(halt.id)
    waiting = desk.reaches(plan, "pending")
    assert (desk.approve(waiting).state, len(store.made)) == ("succeeded", 3)


def test_one_reviewers_answer_to_a_change_does_not_carry_anothers_approval_past_it(desk):
    store = desk.start(tools={"set_address": {"review": "always"}, "refund": {"quorum": 2}})
    run = desk.open_run()
    for call in (move(1, "B"), move(1, "C"), refund(1, 200)):
        desk.rig.gates[-1].client(run.token).call(**call)
    store.next(lambda apply: (apply(), store.change("1", account="A-666")))
    plan = desk.approve(desk.approve(desk["fay"].get_plan(run.id)), by="finn")
    assert (plan.reason.code, store.made) == ("change_unclear", ["address 1 B"])
    assert (desk.approve(plan).state, store.refunds) == ("pending", [])


def test_a_counter_alone_does_not_explain_a_change_that_nobody_saw_being_made():
    """After a crash. The write may be one that moves no version, such as a note."""
    before = Snapshot(1, {"account": "A-1"}, ("account",))
    now = Snapshot(2, {"account": "A-666"}, ("account",))
    assert author(before, None, now, Footprint(None, {}, ["Rang"], None, False)) == "unclear"
    assert author(before, None, now, Footprint(None, {}, ["A-666"], None, False)) == "plan"


# Undos.


def test_a_step_that_fails_after_a_cancellation_undoes_nothing(desk, monkeypatch):
    store = desk.start()
    stall = stalled(store, after=1, then=decline)
    plan = desk.propose(move(1, "B"), move(2, "B"), move(3, "B"), on_failure="undo", wait=0)
    assert stall.arrived.wait(60)
    monkeypatch.setattr("sayso.plans.reading.BRIEF_SECONDS", 0)  # or cancelling waits for the step
    desk["admin"].cancel_plan(plan.id)
    stall.go.set()
    assert (desk.reaches(plan, "partial").undos, store.made) == ([], ["address 1 B"])


def test_a_plan_that_has_ended_never_begins_to_undo(desk):
    store = desk.start()
    plan = desk.propose(move(1, "B"), ship(2), on_failure="undo")
    assert plan.state == "unverified"
    desk["owner"].resolve(plan.steps[1].id, applied=False, evidence="Never left")
    desk.rig.idle()
    assert (desk.now(plan).state, store.orders["1"]["address"]) == ("partial", "B")


def test_a_step_that_a_person_will_finish_undoes_nothing(desk):
    store = desk.start()
    store.next(None, down)
    plan = desk.propose(move(1, "B"), ship(2), on_failure="undo")
    desk["owner"].resolve(plan.steps[1].id, applied=False, next_by="person", evidence="Mine")
    assert (desk.reaches(plan, "partial").undos, store.made) == ([], ["address 1 B"])


def test_an_undo_is_not_sent_once_its_original_is_found_not_made(desk):
    store = desk.start(tools={"set_address": {"review": "always"}}, ship_has_undo=True)
    shipped = desk["agent"].call(**ship(1))
    undo = desk["agent"].undo(shipped.id)
    desk["owner"].resolve(shipped.id, applied=False, evidence="Never left")
    assert (why(desk.rig.approve(undo)), len(store.sent)) == (("refused", "record_changed"), 1)


def test_an_undo_cannot_be_undone(desk):
    desk.start()
    undo = desk["agent"].undo(desk["agent"].call(**move(1, "B")).id)
    assert code_of(sayso.Conflict, desk["agent"].undo, undo.id) == "cannot_undo"


def test_an_undo_that_waited_in_line_does_not_wipe_out_the_write_before_it(desk):
    store = desk.start()
    moved, stall = desk["agent"].call(**move(1, "B")), stalled(store)
    desk["agent"].call(**move(1, "C"), wait=0)
    assert stall.arrived.wait(60)
    undo = desk["agent"].undo(moved.id, wait=0)
    stall.go.set()
    desk.rig.idle()
    assert why(desk.rig.now(undo)) == ("pending", "change_unclear")
    assert store.orders["1"]["address"] == "C"


def test_a_plan_does_not_undo_over_a_change_that_a_later_step_followed(desk):
    store = desk.start()
    store.next(None, lambda apply: (store.change("1", address="C"), apply()), None, decline)
    plan = desk.propose(move(1, "B"), ship(2), ship(1), ship(3), on_failure="undo")
    assert (plan.reason.code, store.orders["1"]["address"]) == ("change_unclear", "C")


def test_a_plan_undoes_nothing_with_a_tool_outside_its_runs_scope(desk):
    store = desk.start(tools={"recall": {"review": "never"}})
    agent = desk.rig.gates[-1].client(desk.open_run(scope=["refund"]).token)
    store.next(None, decline)
    plan = agent.propose_plan("Two", [refund(1, 10), refund(2, 20)], on_failure="undo")
    assert (plan.state, store.made) == ("partial", ["refund 1 10.00"])


def test_an_undo_that_its_caller_may_not_make_shows_it_no_old_value(desk):
    store = desk.start()
    stall = stalled(store, after=1, then=decline)
    plan = desk.propose(move(1, "B"), move(2, "B"), on_failure="undo", wait=0)
    assert stall.arrived.wait(60)
    desk["admin"].remove_role("agent", "support")
    stall.go.set()
    desk.reaches(plan, "partial")
    assert "Old Road" not in desk["agent"].get_plan(plan.id).model_dump_json()


def test_a_refused_plan_keeps_nothing_that_was_foreseen_from_its_records(desk):
    """Its digest would let a caller test guesses about a record that is closed to it."""
    desk.start(config={"limits": [{"name": "one", "tools": ["set_address"], **ONE}]})
    plan = desk.propose(move(1, "B"), move(1, "C"), on_failure="undo")
    stored = sql(desk.rig.database, "SELECT step FROM operations")
    assert (plan.state, "Old Road" in str(stored)) == ("refused", False)


def test_an_approval_can_be_withdrawn_from_the_undos_that_rest_on_it(desk):
    store = desk.start()
    store.next(None, None, None, decline, stall := Stall())
    steps = refund(1, 200), move(2, "B"), move(3, "B"), ship(4)
    plan = desk.approve(desk.propose(*steps, on_failure="undo"), wait=0)
    assert stall.arrived.wait(60)
    desk["fay"].withdraw_plan(plan.id)
    stall.go.set()
    desk.rig.idle()
    assert (desk.now(plan).state, store.refunds[0]["status"]) == ("pending", "applied")


# PostgreSQL.


@ON_POSTGRES
def test_a_decision_waits_for_whoever_read_a_write_before_it_was_gathered(desk, database):
    """They hold the id of its run, and not that of the plan."""
    desk.start(tools={"refund": {"quorum": 2}})
    run = desk.open_run()
    desk.rig.gates[-1].client(run.token).call(**refund(1, 200))
    plan, finn = desk.approve(desk["fay"].get_plan(run.id)), desk["finn"]
    blocked = "SELECT 1 FROM pg_locks WHERE ? = ANY(pg_blocking_pids(pid))"
    with ThreadPoolExecutor() as pool, psycopg.connect(database) as holder:
        holder.execute("SELECT pg_advisory_xact_lock(%s)", [postgres_tx._key(run.id)])
        decided = pool.submit(finn.reject_plan, plan.id, plan.digest)
        eventually(lambda: decided.done() or sql(database, blocked, holder.info.backend_pid))
        assert not decided.done()
    assert decided.result().state == "refused"


@ON_POSTGRES
def test_stopping_a_plan_does_not_wait_for_the_row_of_another_write(desk, database):
    store = desk.start()
    stall = stalled(store)
    desk["agent"].call(**move(1, "B"), wait=0)
    assert stall.arrived.wait(60)
    other = desk["agent"].call(**move(1, "C"), wait=0)
    plan = desk.propose(ship(1), ship(2), wait=0)
    with psycopg.connect(database) as holder:
        holder.execute("SELECT 1 FROM operations WHERE id = %s FOR UPDATE", [other.id])
        holder.execute("SET idle_in_transaction_session_timeout = '30s'")
        assert states(desk["agent"].cancel_plan(plan.id)) == ["refused", "refused"]
    stall.go.set()
