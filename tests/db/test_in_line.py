"""On SQLite, brief work runs on the event loop, unless that would hold the loop up."""

import asyncio
import sqlite3
import threading
import time
from contextlib import closing, contextmanager

import pytest

from sayso.values.errors import Unavailable
from tests.support.gates import sql
from tests.support.stores import STUCK_SECONDS, holding, note, notes, store_for, with_notes


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sayso.db"


@pytest.fixture
def node(path, monkeypatch):
    monkeypatch.setattr(
        "sayso.db.sqlite.lane._BRIEF_SECONDS", 3_600
    )  # however slow this machine is
    monkeypatch.setattr("sayso.db.sqlite.lane._STALL_SECONDS", 3_600)
    monkeypatch.setattr("sayso.db.sqlite.lane._WATCH_SECONDS", 3_600)  # the thread stays asleep
    with with_notes(path) as node:
        yield node


def is_on_the_loop(tx):
    return threading.current_thread().name != "sayso-sqlite"


@contextmanager
def locked_by_another_process(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@pytest.fixture
def committers(node):
    """The thread of each COMMIT."""
    names = []
    node.store._lanes[0]._connection.set_trace_callback(
        lambda statement: statement == "COMMIT" and names.append(threading.current_thread().name)
    )
    return names


def test_only_brief_work_runs_on_the_loop(node):
    store = node.store
    assert node.run(store.read_briefly(is_on_the_loop))
    assert node.run(store.write_briefly(is_on_the_loop))
    mixed = store.write_briefly(is_on_the_loop), store.write(is_on_the_loop)
    assert node.gather(*mixed) == [False, False]
    assert not node.read(is_on_the_loop)
    assert not node.write(is_on_the_loop)


def test_writes_that_come_together_share_a_commit_off_the_loop(node, committers):
    writes = [node.store.write_briefly(is_on_the_loop) for _ in range(3)]
    assert node.gather(*writes) == [True] * 3
    assert committers == ["sayso-sqlite"]


def test_writes_that_come_while_the_thread_works_share_the_next_commit(node, committers):
    writes = []
    with holding(node):
        for _ in range(3):
            writes.append(node.start(node.store.write_briefly(is_on_the_loop)))
            node.run(asyncio.sleep(0))  # each in a turn of its own
    assert [each.result(STUCK_SECONDS) for each in writes] == [True] * 3
    assert len(committers) == 2


def test_the_thread_finishes_a_group_that_holds_the_loop_up(node, committers, monkeypatch):
    monkeypatch.setattr("sayso.db.sqlite.lane._STALL_SECONDS", 0.01)

    def slow(tx):
        time.sleep(0.02)
        return note(str(len(notes(tx))))(tx), is_on_the_loop(tx)

    writes = [node.store.write_briefly(slow) for _ in range(3)]
    assert node.gather(*writes) == [("0", True), ("1", False), ("2", False)]
    assert len(committers) == 1


def test_a_long_queue_is_committed_in_parts_and_in_order(node, committers, monkeypatch):
    monkeypatch.setattr("sayso.db.sqlite.lane._LARGEST_GROUP", 4)

    def count_up(tx):
        return note(str(len(notes(tx))))(tx)

    writes = [node.store.write_briefly(count_up) for _ in range(9)]
    assert node.gather(*writes) == list("012345678")
    assert len(committers) == 3


def test_a_brief_write_is_committed_when_it_returns_or_undone_when_it_raises(node, path):
    def fail(tx):
        note("b")(tx)
        raise KeyError

    node.run(node.store.write_briefly(note("a")))
    assert sql(path, "SELECT text FROM notes") == [("a",)]
    with pytest.raises(KeyError):
        node.run(node.store.write_briefly(fail))
    assert node.run(node.store.read_briefly(notes)) == ["a"]


def test_the_loop_does_not_wait_for_another_process(node, path):
    with locked_by_another_process(path):
        write = node.start(node.store.write_briefly(note("a")))
        assert node.run(node.store.read_briefly(notes)) == []
        assert not write.done()
    assert write.result(STUCK_SECONDS) == "a"


def test_the_loop_does_not_wait_for_the_thread(node):
    with holding(node):
        write = node.start(node.store.write_briefly(notes))
        assert node.run(node.store.read_briefly(notes)) == []
    assert write.result(STUCK_SECONDS) == ["held"]


def test_slow_commits_move_off_the_loop(node, committers, monkeypatch):
    monkeypatch.setattr("sayso.db.sqlite.lane._BRIEF_SECONDS", 10)
    node.run(node.store.write_briefly(note("a")))
    node.store._lanes[0]._commit_seconds = 20
    assert node.run(node.store.write_briefly(is_on_the_loop))
    assert [name == "sayso-sqlite" for name in committers] == [False, True]


def test_slow_bodies_move_off_the_loop(node, monkeypatch):
    node.run(node.store.write_briefly(lambda tx: time.sleep(0.1)))
    monkeypatch.setattr("sayso.db.sqlite.lane._BRIEF_SECONDS", 0.005)
    assert not node.run(node.store.write_briefly(is_on_the_loop))


def test_writes_behind_a_lock_that_stays_do_not_each_wait_in_turn(node, path, monkeypatch):
    monkeypatch.setattr("sayso.db.sqlite.lane.BUSY_SECONDS", 0.2)
    monkeypatch.setattr("sayso.db.sqlite.lane._LARGEST_GROUP", 1)
    waits = []
    node.store._lanes[0]._connection.set_trace_callback(
        lambda statement: "busy_timeout" in statement and waits.append(int(statement.split()[-1]))
    )
    with locked_by_another_process(path):
        errors = node.together(*map(note, "abc"))
    assert ([type(error) for error in errors], waits) == ([Unavailable] * 3, [200, 50])
    assert node.together(note("d"), note("e")) == ["d", "e"]
    assert waits[-1] == 200


def test_ctrl_c_in_a_body_on_the_main_thread_reaches_the_host(path, monkeypatch):
    monkeypatch.setattr("sayso.db.sqlite.lane._WATCH_SECONDS", 3_600)
    with with_notes(path):
        store = store_for(path)

    def interrupted(tx):
        note("undone")(tx)
        raise KeyboardInterrupt

    with closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(store.open(lambda topic: None))
        try:
            write = loop.create_task(store.write_briefly(interrupted))
            with pytest.raises(KeyboardInterrupt):
                loop.run_until_complete(asyncio.wait([write]))
            with pytest.raises(Unavailable):
                loop.run_until_complete(write)
        finally:
            loop.run_until_complete(store.close())
    assert sql(path, "SELECT text FROM notes") == []
