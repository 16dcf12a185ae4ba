"""What the engine assumes of a store, on both databases."""

import asyncio
import sqlite3
import subprocess
import sys
import time

import psycopg
import pytest

from sayso.values.errors import Unavailable
from tests.support.gates import sql
from tests.support.programs import ROOT, eventually
from tests.support.stores import STUCK_SECONDS, holding, is_postgres, note, notes, with_notes


@pytest.fixture
def node(database):
    with with_notes(database) as node:
        yield node


def failing(error):
    def body(tx):
        note("undone")(tx)
        raise error

    return body


def test_a_failing_body_undoes_only_itself(node, database):
    error = ValueError("no")
    assert node.together(note("a"), failing(error), note("b")) == ["a", error, "b"]
    assert sql(database, "SELECT text FROM notes ORDER BY text") == [("a",), ("b",)]


@pytest.mark.parametrize("statement", ["SELECT * FROM missing", "INSERT INTO notes VALUES ('own')"])
def test_a_refused_statement_undoes_only_its_own_body(node, statement):
    first, error, last = node.together(
        note("a"), lambda tx: (note("own")(tx), tx.run(statement)), note("b")
    )
    assert isinstance(error, Unavailable | sqlite3.Error | psycopg.Error)
    assert [first, last] == node.read(notes) == ["a", "b"]


@pytest.mark.parametrize("kind", [StopIteration, SystemExit])
def test_no_kind_of_exception_leaves_a_caller_hanging(node, kind):
    first, error, last = node.together(note("a"), failing(kind()), note("b"))
    assert kind.__name__ in str(error)
    assert [first, last] == node.read(notes) == ["a", "b"]


def test_a_read_cannot_write(node):
    with pytest.raises(Unavailable):
        node.read(note("a"))
    assert node.read(notes) == []


def test_a_read_sees_one_moment(node, database):
    def body(tx):
        before = notes(tx)
        sql(database, "INSERT INTO notes VALUES ('meanwhile')")
        return before, notes(tx)

    assert node.read(body) == ([], [])
    assert node.read(notes) == ["meanwhile"]


def test_a_read_neither_waits_for_an_open_write_nor_sees_it(node):
    with holding(node, alone=True):
        assert node.read(notes) == []
    assert node.read(notes) == ["held"]


def test_a_percent_sign_is_plain_sql(node):
    node.write(note("abc"))
    assert node.read(lambda tx: tx.rows("SELECT text FROM notes WHERE text LIKE 'a%'")) == [
        ("abc",)
    ]


def test_writes_that_share_a_lock_lose_no_update(node, database):
    def count_up(tx):
        note(str(len(notes(tx))))(tx)

    with with_notes(database) as other:
        orders = [(node, ["x", "y"]), (other, ["y", "x"])] * 30
        for write in [n.start(n.store.write(count_up, locks)) for n, locks in orders]:
            write.result(STUCK_SECONDS)
    assert node.read(notes) == sorted(map(str, range(60)))


@pytest.mark.parametrize(
    ("first", "second"), [("lock", "lock"), ("alone", "plain"), ("plain", "alone")]
)
def test_a_write_waits_for_the_one_that_excludes_it(node, database, first, second):
    def locks(kind):
        return ["x"] * (kind == "lock")

    with with_notes(database) as other:
        with holding(node, *locks(first), alone=first == "alone"):
            later = other.start(other.store.write(notes, locks(second), alone=second == "alone"))
            if is_postgres(database):
                waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
                eventually(lambda: later.done() or sql(database, waiting))
            else:  # SQLite does not show who waits, so give it the chance to overtake
                with pytest.raises(TimeoutError):
                    later.result(0.1)
        assert later.result(STUCK_SECONDS) == ["held"]


def test_after_commit_runs_on_the_loop_once_others_can_see_the_change(node, database):
    seen = []

    def look():
        seen.append((asyncio.get_running_loop(), sql(database, "SELECT text FROM notes")))

    def body(tx):
        tx.after_commit.append(look)
        note("a")(tx)

    node.write(body)
    assert seen == [(node.loop, [("a",)])]


def test_after_commit_does_not_run_for_a_body_that_failed(node):
    ran = []

    def body(tx):
        tx.after_commit.append(lambda: ran.append("failed"))
        raise ValueError

    node.together(body, lambda tx: tx.after_commit.append(lambda: ran.append("committed")))
    assert ran == ["committed"]


def test_a_commit_that_fails_is_not_acknowledged(node):
    later = "REFERENCES notes (text) DEFERRABLE INITIALLY DEFERRED"
    node.write(lambda tx: tx.run(f"CREATE TABLE links (text TEXT {later})"))
    ran = []

    def body(tx):
        tx.after_commit.append(lambda: ran.append(True))
        tx.run("INSERT INTO links VALUES ('nothing')")

    with pytest.raises((Unavailable, psycopg.IntegrityError)):
        node.write(body)
    assert node.write(lambda tx: tx.rows("SELECT * FROM links")) == ran == []


def test_a_callback_that_fails_holds_up_nobody(node):
    results = node.together(lambda tx: tx.after_commit.append(lambda: 1 / 0), note("a"))
    assert results == [None, "a"]


def test_a_caller_that_gives_up_holds_up_nobody(node):
    async def scene():
        gone, kept = (asyncio.create_task(node.store.write(note(text))) for text in "ab")
        await asyncio.sleep(0)
        gone.cancel()
        return await kept

    assert node.run(scene()) == "b"


def test_a_change_by_another_process_is_heard(node, database):
    script = (
        "import sys; from tests.support.stores import *\n"
        "with opened(sys.argv[1]) as node:\n"
        "    print(flush=True); input()\n"
        "    node.write(lambda tx: (note('a')(tx), tx.broadcast('op_1')))\n"
    )
    command = [sys.executable, "-c", script, database]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    read_on_hearing = []
    with subprocess.Popen(command, cwd=ROOT, **pipes) as other, node.awaiting("op_1"):
        other.stdout.readline()
        node.on_hearing = lambda _: read_on_hearing.extend(sql(database, "SELECT * FROM notes"))
        other.communicate(b"\n")
    assert other.returncode == 0
    eventually(lambda: ("a",) in read_on_hearing)
    assert node.heard[-1] == ("op_1" if is_postgres(database) else None)


def test_closing_answers_everyone_truthfully(node, database):
    with holding(node, alone=True):
        writes = [node.start(node.store.write(note(str(number)))) for number in range(30)]
        closing = node.start(node.store.close())
        with pytest.raises(Unavailable, match="not running"):
            node.write(note("late"))
    closing.result(STUCK_SECONDS)
    errors = [write.exception(STUCK_SECONDS) for write in writes]
    assert all(error is None or isinstance(error, Unavailable) for error in errors)
    acknowledged = {write.result() for write in writes if not write.exception()}
    assert {row[0] for row in sql(database, "SELECT text FROM notes")} == {"held", *acknowledged}


def test_closing_in_the_same_turn_as_a_write_answers_it(node):
    async def stall():
        time.sleep(0.05)  # noqa: ASYNC251  the store's threads get to stop before the turn ends

    async def scene():
        work = node.store.write(note("a")), node.store.close(), stall()
        return await asyncio.gather(*work, return_exceptions=True)

    written, *_ = node.run(scene())
    assert written == "a" or isinstance(written, Unavailable)
