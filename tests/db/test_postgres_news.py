"""On PostgreSQL, a change is announced only to those who wait, and no wake-up is lost."""

import threading
from contextlib import ExitStack

import pytest

from sayso.db.base import NEWS_IS_DUE, WORK_IS_DUE
from sayso.db.postgres import news
from tests.support.gates import sql
from tests.support.programs import eventually
from tests.support.stores import STUCK_SECONDS, note, opened, with_notes

LOCKS = (
    "SELECT COUNT(*) FROM pg_locks WHERE locktype = 'advisory'"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)


@pytest.fixture
def nodes(postgres_url):
    with with_notes(postgres_url) as node, opened(postgres_url) as other:
        yield node, other


def telling(*topics):
    return lambda tx: [tx.broadcast(topic) for topic in topics]


def test_only_what_is_awaited_or_due_is_announced(nodes):
    node, other = nodes
    with node.awaiting("op_awaited"):
        other.write(telling("op_unawaited", "op_awaited", NEWS_IS_DUE))
        other.write(telling(WORK_IS_DUE))
        eventually(lambda: WORK_IS_DUE in node.heard)
    assert sorted(node.heard) == sorted(["op_awaited", NEWS_IS_DUE, WORK_IS_DUE])


def test_only_committed_changes_of_other_nodes_are_announced(nodes):
    node, other = nodes
    node.write(telling(NEWS_IS_DUE))
    other.together(lambda tx: (tx.broadcast(NEWS_IS_DUE), 1 / 0))
    other.write(telling(WORK_IS_DUE))
    assert eventually(lambda: node.heard) == [WORK_IS_DUE]


def test_a_wait_that_begins_just_before_an_unannounced_commit_is_woken_after_it(
    nodes, postgres_url, monkeypatch
):
    (node, other), seen = nodes, []
    decided, tried, hold = threading.Event(), threading.Event(), news.News._hold_locks

    def change(tx):
        note("changed")(tx)
        tx.run(news.TELL, "other", "op_1").fetchall()  # as if its commit were slow
        decided.set()
        tried.wait(STUCK_SECONDS)

    def holding(news, connection, held):
        is_waiting = bool(news._waits)
        held = hold(news, connection, held)
        if is_waiting:
            node.run(node.store.read(lambda tx: None))  # the loop has heard whatever there was
            tried.set()
        return held

    monkeypatch.setattr(news.News, "_hold_locks", holding)
    node.on_hearing = lambda _: seen.append(sql(postgres_url, "SELECT text FROM notes"))
    write = other.start(other.store.write(change))
    assert decided.wait(STUCK_SECONDS)
    with node.store.awaiting("op_1"):
        write.result(STUCK_SECONDS)
        assert eventually(lambda: seen) == [[("changed",)]]


def test_a_wait_goes_on_when_another_for_the_same_operation_ends(nodes):
    node, other = nodes
    with node.awaiting("op_1"):
        with node.store.awaiting("op_1"), node.awaiting("op_2"):
            pass
        with node.awaiting("op_3"):  # by now the locks are up to date
            other.write(telling("op_1"))
            assert eventually(lambda: node.heard) == ["op_1"]


def test_a_crowd_holds_few_locks_and_gives_them_back(nodes, postgres_url):
    node, _ = nodes
    with ExitStack() as waits:
        for number in range(2_000):
            waits.enter_context(node.store.awaiting(f"op_{number}"))
        eventually(lambda: len(node.heard) == 2_000)
        assert sql(postgres_url, LOCKS) <= [(256,)]
    eventually(lambda: sql(postgres_url, LOCKS) == [(0,)])
