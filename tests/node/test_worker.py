"""Several gates on one database, and gates that stop."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import sayso
from tests.support.bank import HOUR, down, why
from tests.support.gates import engine_of, sql
from tests.support.programs import eventually

pytestmark = pytest.mark.both_databases


def at_once(rig, name, calls):
    """Spread over the gates. Returns what each call returned or raised."""
    clients = [gate.client(rig.token(name)) for gate in rig.gates]
    with ThreadPoolExecutor(len(calls)) as threads:
        futures = [threads.submit(c, clients[i % len(clients)]) for i, c in enumerate(calls)]
    return [future.exception() or future.result() for future in futures]


def paying(amount, account_id="a", **options):
    return lambda it: it.call("pay", {"account_id": account_id, "amount": amount}, **options)


@pytest.fixture
def pair(rig):
    def start(**options):
        return rig.start(**options), rig.start(beside=True, **options)

    return start


@pytest.mark.parametrize(
    ("declared", "meanwhile", "after", "paid"),
    [
        pytest.param({}, "unknown", "succeeded", 1, id="observable"),
        pytest.param({"keyed_for": "1d"}, "succeeded", "succeeded", 1, id="keyed"),
        pytest.param({"fence": True}, "failed", "failed", 0, id="fenced"),
        pytest.param({"readback": None, "blind": True}, "unknown", "unverified", 1, id="blind"),
    ],
)
def test_another_gate_takes_over_and_the_slow_sender_does_no_harm(
    rig, bank, declared, meanwhile, after, paid
):
    slow = rig.start(**declared)
    op, go = rig.stall()
    with rig.frozen(slow):
        rig.start(beside=True, **declared)
        rig.pass_time(10)
        rig.reaches(op, meanwhile)
    go.set()
    rig.idle(slow)
    assert (rig.reaches(op, after).state, len(bank.entries)) == (after, paid)
    assert len(bank.requests) == 1 + bank.keyed


def test_a_write_that_landed_before_the_crash_is_found(rig, bank):
    crashed = rig.start()
    op, _ = rig.stall()
    bank.enter("a", "40.00", op.id)
    with rig.frozen(crashed):
        rig.start(beside=True)
        rig.pass_time(10)
        rig.reaches(op, "succeeded")
        assert len(bank.requests) == 1


def test_a_send_is_left_alone_while_its_lease_lasts(rig, bank, monkeypatch):
    monkeypatch.setattr("sayso.kernel.timing.LEASE_SECONDS", HOUR)
    sender = rig.start(fence=True)
    op, go = rig.stall()
    with rig.frozen(sender):
        rig.start(beside=True, fence=True)
        sql(rig.database, "UPDATE operations SET due_at = 1")
        rig.pass_time(60)
        assert (rig.now(op).state, bank.fenced) == ("running", set())
    go.set()
    rig.reaches(op, "succeeded")


def test_a_living_sender_renews_its_lease(rig, monkeypatch):
    monkeypatch.setattr("sayso.node.worker.LEASE_SECONDS", 0.1)
    rig.start()
    rig.stall()
    first = sql(rig.database, "SELECT lease_until FROM operations")
    eventually(lambda: sql(rig.database, "SELECT lease_until FROM operations") != first)


def test_a_reading_from_before_the_answer_is_no_mismatch(rig, bank):
    reading, resume = threading.Event(), threading.Event()

    def stale(effects):
        bank.on_readback = down
        reading.set()
        assert resume.wait(60)
        return effects

    slow = rig.start()
    op, go = rig.stall()
    bank.on_readback = stale
    with rig.frozen(slow):
        rig.start(beside=True)
        rig.pass_time(10, settle=False)
        assert reading.wait(60)
    go.set()
    rig.reaches(op, "unknown")
    resume.set()
    rig.idle()
    assert rig.now(op).state == "unknown"


def test_stopping_lets_a_send_finish(rig, bank):
    rig.start()
    op, _ = rig.stall()
    rig.start()
    assert [each.outcome for each in rig["owner"].review(op.id).attempts] == ["acknowledged"]


@pytest.mark.parametrize("key", [None, "one"])
def test_the_same_call_at_two_gates_is_one_write(rig, bank, pair, key):
    pair()
    replies = at_once(rig, "agent", [paying(40, key=key, wait=60)] * 12)
    assert len({op.id for op in replies}) == sum(not op.replayed for op in replies) == 1
    assert ({op.state for op in replies}, len(bank.requests)) == ({"succeeded"}, 1)


def test_invented_keys_at_two_gates_are_one_write(rig, bank, pair):
    pair(target=False)
    replies = at_once(rig, "agent", [paying(40, key=f"k{n}", wait=0) for n in range(8)])
    ends = sorted(why(rig.reaches(op, "pending", "succeeded")) for op in replies)
    assert ends == [("pending", "possible_duplicate")] * 7 + [("succeeded", None)]
    assert len(bank.requests) == 1


def test_one_key_with_two_contents_at_once_is_one_write(rig, bank, pair):
    pair()
    replies = at_once(rig, "agent", [paying(40, each, key="k", wait=60) for each in "abcdefgh"])
    assert sum(isinstance(each, sayso.Conflict) for each in replies) == 7
    assert len(bank.requests) == 1


def test_writes_to_one_target_from_two_gates_all_land(rig, bank, pair):
    pair(enforces_version=True)
    replies = at_once(rig, "agent", [paying(amount, wait=60) for amount in range(1, 11)])
    assert [op.state for op in replies] == ["succeeded"] * 10
    assert [version for _, _, version in bank.requests] == list(range(1, 11))


def test_a_limit_holds_under_calls_at_two_gates(rig, bank, pair):
    limit = {"name": "cap", "tools": ["pay"], "window": "1d", "amount": "120", "then": "refuse"}
    pair(config={"limits": [limit]})
    replies = at_once(rig, "agent", [paying(40, each, wait=60) for each in "abcdefgh"])
    assert (sum(op.state == "refused" for op in replies), len(bank.requests)) == (5, 3)


def test_racing_decisions_have_one_outcome(rig, bank, pair):
    pair()
    for account_id in "abc":
        op = rig.pay(150, account_id)
        verdicts = [sayso.Client.approve] * 3 + [sayso.Client.reject] * 2
        replies = at_once(
            rig, "fay", [lambda c, v=v, op=op: v(c, op.id, op.digest) for v in verdicts]
        )
        assert all(isinstance(each, sayso.Operation | sayso.Conflict) for each in replies)
        was_rejected = any(isinstance(each, sayso.Operation) for each in replies[3:])
        rig.reaches(op, "refused" if was_rejected else "succeeded")
        assert bank.paid.count((account_id, "150.00")) == (0 if was_rejected else 1)


@pytest.mark.parametrize("at", [0, 1], ids=["another gate", "the same gate"])
def test_a_waiter_hears_of_a_decision(rig, pair, at):
    gate = pair()[at]
    op = rig.pay(150)
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(gate.client(rig.token("agent")).get, op.id, wait=60)
        eventually(lambda: engine_of(gate).waiters.ids)
        rig["fay"].reject(op.id, op.digest)
        assert why(waiting.result()) == ("refused", "rejected")
    assert engine_of(gate).waiters.ids == []


def test_an_idle_gate_does_not_keep_reading(rig, bank):
    rig.start()
    bank.next(down)
    rig.pay(1), rig.pay(2), rig.pay(150, "b")
    rig.pass_time(HOUR)
    due = sql(rig.database, "SELECT due_at - changed_at FROM operations")
    assert all(seconds > HOUR + 600 for (seconds,) in due)
