"""What one node does reaches the others at once, by the database's clock."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import sayso
from sayso.node import cluster
from sayso.writes.sql import operations_sql
from tests.support.bank import DAY, Rig, code_of, why
from tests.support.gates import engine_of, sql
from tests.support.notify import HOOK_SECRET, Endpoint, Notifying
from tests.support.programs import eventually

pytestmark = pytest.mark.both_databases

FIRST_LISTENER = (
    "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
    " AND query ~ '^(LISTEN sayso|SELECT topic)' ORDER BY backend_start LIMIT 1"
)


@pytest.fixture
def on_postgres(postgres_url, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    rig = Rig(postgres_url, monkeypatch)
    yield rig
    rig.stop()


def deafen(gate):
    """From now on its own sweep and outbox do nothing, as if it had died after each commit."""
    gate._block(_deafen)


async def _deafen(engine):
    engine.work_is_due.set = engine.news_is_due.set = lambda: None
    engine.take_up = lambda tx, op: False


def test_approved_work_is_taken_up_by_another_node(rig, bank, no_polling):
    rig.start()
    deafen(rig.start(beside=True))
    op = rig.pay(150)
    assert (rig.approve(op, wait=30).state, len(bank.requests)) == ("succeeded", 1)


def test_work_that_a_lifted_halt_frees_is_taken_up_by_another_node(rig, no_polling):
    rig.start()
    deafen(rig.start(beside=True))
    halt = rig["admin"].halt("A moment")
    op = rig.pay()
    rig["admin"].resume(halt.id)
    rig.reaches(op, "succeeded")


def test_news_is_sent_by_another_node(database, monkeypatch, no_polling):
    monkeypatch.setenv("HOOK", HOOK_SECRET)
    rig = Notifying(database, monkeypatch)
    with Endpoint() as endpoint:
        try:
            rig.notify({"webhooks": endpoint.settings()}, people=["agent"])
            deaf = rig.notify({"webhooks": endpoint.settings()}, people=[], beside=True)
            deafen(deaf)
            rig.pay(500)
            assert eventually(endpoint.heard, 30) == [("operation.pending", "first")]
        finally:
            rig.stop()


def test_what_was_missed_while_not_listening_is_made_up(on_postgres, no_polling, monkeypatch):
    rig, may_listen = on_postgres, threading.Event()
    cut_off = rig.start()
    deafen(rig.start(beside=True))
    rejected, approved = rig.pay(150), rig.pay(151, "b")
    store, states, failures = (
        engine_of(cut_off).store,
        operations_sql.states,
        [sayso.Unavailable("")],
    )
    connect = store._news.connect
    store._news.connect = lambda: (may_listen.wait(60), connect())[1]

    def fail_once(tx, ids):
        if failures:
            raise failures.pop()
        return states(tx, ids)

    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(cut_off.client(rig.token("agent")).get, rejected.id, wait=30)
        eventually(
            lambda: any(w.seen for w in engine_of(cut_off).waiters._watches.get(rejected.id, ()))
        )
        sql(rig.database, f"SELECT pg_terminate_backend(({FIRST_LISTENER}), 30000)")
        rig["fay"].reject(rejected.id, rejected.digest)
        assert rig.approve(approved, wait=0.3).state == "ready"
        monkeypatch.setattr(operations_sql, "states", fail_once)
        may_listen.set()
        assert (why(waiting.result()), failures) == (("refused", "rejected"), [])
    rig.reaches(approved, "succeeded")


@pytest.mark.parametrize("days", [-400, 400])
def test_a_node_with_a_wrong_clock_goes_by_the_databases(on_postgres, monkeypatch, days):
    rig, real = on_postgres, time.time
    rig.start(fence=True)
    waiting = rig.pay(150, "b")
    running, go = rig.stall()
    with monkeypatch.context() as wrong:
        wrong.setattr(time, "time", lambda: real() + days * DAY)
        wrong.setattr(time, "time_ns", lambda: int(time.time() * 1e9))
        rig.start(beside=True, fence=True)
        assert (rig.now(running).state, rig.bank.fenced) == ("running", set())
        assert rig.approve(waiting).state == "succeeded"
        middle = rig.pay(1, "c")
    go.set()
    last = rig.pay(2, "c")
    listed = [op.id for op in rig["investigator"].operations().items]
    assert listed == [last.id, middle.id, running.id, waiting.id]
    [(drift,)] = sql(rig.database, "SELECT MAX(recorded_at) - MIN(recorded_at) FROM audit")
    assert drift < DAY


def test_a_stopping_node_finishes_its_write_and_leaves_the_rest_to_others(rig, bank, no_polling):
    leaving, reading, read = rig.start(), threading.Event(), threading.Event()
    running, go = rig.stall()
    approved = rig.pay(150, "b")
    bank.on_read = lambda: (reading.set(), read.wait(60))
    rig.approve(approved, wait=0)
    assert reading.wait(60)
    bank.on_read = lambda: None
    sql(rig.database, "UPDATE operations SET due_at = due_at + 3600 WHERE state = 'ready'")
    rig.token("investigator")
    agent, stopping = leaving.client(rig.token("agent")), threading.Thread(target=leaving.__exit__)
    stopping.start()
    assert "stopping" in eventually(lambda: leaving._block(cluster.why_not_ready))
    assert code_of(sayso.Unavailable, agent.call, "pay", {"account_id": "c", "amount": 1})
    read.set()
    eventually(lambda: len(engine_of(leaving).tasks) == 1)
    assert (rig.now(approved).state, len(bank.requests)) == ("ready", 1)
    rig.start(beside=True)
    go.set()
    stopping.join()
    leaving._own_thread = SimpleNamespace(set_result=id), leaving._own_thread[1]
    assert rig.now(running).state == "succeeded"
    rig.reaches(approved, "succeeded")
