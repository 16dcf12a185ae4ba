"""On SQLite, brief work runs on the event loop, unless that would hold the loop up."""

import asyncio
import sqlite3
import threading
import time
from contextlib import closing, contextmanager

import pytest

from tests.support.gates import sql
from tests.support.stores import STUCK_SECONDS, holding, note, notes, with_notes


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sayso.db"


@pytest.fixture
def node(path, monkeypatch):
    monkeypatch.setattr("sayso.store.sqlite._BRIEF_SECONDS", 3_600)  # however slow this machine is
    monkeypatch.setattr("sayso.store.sqlite._WATCH_SECONDS", 3_600)  # the thread stays asleep
    with with_notes(path) as node:
        yield node


def is_on_the_loop(tx):
    return threading.current_thread().name != "sayso-sqlite"


@contextmanager
def locked_by_another_process(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def test_only_brief_work_that_comes_alone_runs_on_the_loop(node):
    store = node.store

    async def two():
        return await asyncio.gather(*(store.write_briefly(is_on_the_loop) for _ in range(2)))

    assert node.run(store.read_briefly(is_on_the_loop))
    assert node.run(store.write_briefly(is_on_the_loop))
    assert node.run(two()) == [False, False]
    assert not node.read(is_on_the_loop)
    assert not node.write(is_on_the_loop)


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


def test_slow_commits_move_off_the_loop(node, monkeypatch):
    node.run(node.store.write_briefly(lambda tx: time.sleep(0.1)))
    monkeypatch.setattr("sayso.store.sqlite._BRIEF_SECONDS", 0.005)
    assert not node.run(node.store.write_briefly(is_on_the_loop))
