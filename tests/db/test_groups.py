"""Brief writes that come together share a transaction, and behave as if each had its own."""

import asyncio
import sqlite3
from contextlib import suppress

import psycopg
import pytest

from sayso.values.errors import Unavailable
from tests.support.gates import sql
from tests.support.programs import eventually
from tests.support.stores import STUCK_SECONDS, holding, note, notes, with_notes


@pytest.fixture
def node(database):
    with with_notes(database) as node:
        yield node


@pytest.fixture
def on_postgres(postgres_url):
    with with_notes(postgres_url) as node, with_notes(postgres_url) as other:
        yield node, other


def together(node, *bodies, locks=(), ahead=None):
    return node.gather(*(node.store.write_briefly(body, locks, ahead) for body in bodies))


def count_up(tx):
    return note(str(len(notes(tx))))(tx)


FAILURES = {
    "raises": lambda tx: 1 / 0,
    "raises after a lookup": lambda tx: (notes(tx), 1 / 0),
    "is refused after it has ended": note("own"),
    "is refused at a lookup": lambda tx: (note("own")(tx), notes(tx)),
    "is refused a large change": lambda tx: tx.run("UPDATE missing SET text = ?", "x" * 20_000),
    "is refused among many changes": lambda tx: [note(f"{n % 150}")(tx) for n in range(300)],
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_undoes_only_its_own_body_and_is_seen_by_none(node, failure):
    ran = []

    def failing(tx):
        tx.after_commit.append(lambda: ran.append(True))
        note("own")(tx)
        FAILURES[failure](tx)

    bodies = note("a"), failing, failing, note("b"), notes, failing
    first, one, two, second, seen, three = together(node, *bodies)
    kinds = ZeroDivisionError | Unavailable | sqlite3.Error | psycopg.Error
    assert [isinstance(error, kinds) for error in (one, two, three)] == [True] * 3
    assert [first, second] == seen == node.read(notes) == ["a", "b"]
    assert ran == []


def test_writes_that_share_a_lock_see_each_other_and_have_their_times_in_order(node):
    results = together(node, *[lambda tx: (tx.now, count_up(tx))] * 5, locks=["x"], ahead=notes)
    assert [text for _, text in results] == list("01234")
    assert [now for now, _ in results] == sorted({now for now, _ in results})


def test_groups_on_two_nodes_lose_no_update_and_never_deadlock(node, database):
    with with_notes(database) as other:
        orders = [(node, "xy"), (other, "yx"), (node, "yz"), (other, "zy")] * 25
        writes = [n.start(n.store.write_briefly(count_up, locks, notes)) for n, locks in orders]
        assert sorted(int(write.result(STUCK_SECONDS)) for write in writes) == list(range(100))


@pytest.mark.parametrize("lookup", [lambda tx: tx.rows("SELECT * FROM missing"), lambda tx: 1 / 0])
def test_a_lookup_that_fails_when_made_ahead_harms_no_other_job(node, lookup):
    for briefly in (node.store.read_briefly, node.store.write_briefly):
        error, seen = node.gather(briefly(lookup, ahead=lookup), briefly(notes, ahead=notes))
        assert (isinstance(error, Exception), seen) == (True, [])


def test_a_group_is_one_transaction_on_postgres(on_postgres):
    ids = together(on_postgres[0], *[lambda tx: tx.row("SELECT txid_current()")] * 20)
    assert len(set(ids[:16])) == len(set(ids[16:])) == 1 < len(set(ids))


def test_a_busy_lock_holds_up_only_the_writes_that_need_it(on_postgres):
    node, other = on_postgres

    async def submit():
        writes = [node.store.write_briefly(notes, [lock], notes) for lock in "xy"]
        return [asyncio.create_task(write) for write in writes]

    with holding(other, "x"):
        blocked, free = node.run(submit())
        assert node.run(asyncio.wait_for(free, None)) == []
        more = []
        for _ in range(20):  # more than there are threads
            more.append(node.start(node.store.write_briefly(notes, ["x"])))
            assert node.run(node.store.write_briefly(notes, ["y"])) == []
    assert node.run(asyncio.wait_for(blocked, None)) == ["held"]
    assert [each.result(STUCK_SECONDS) for each in more] == [["held"]] * 20


def test_a_group_that_is_stuck_on_a_row_does_not_hold_up_the_next(on_postgres, postgres_url):
    node, _ = on_postgres
    with psycopg.connect(postgres_url) as connection:
        connection.execute("INSERT INTO notes VALUES ('held')")
        stuck = node.start(node.store.write_briefly(note("held")))
        eventually(lambda: sql(postgres_url, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        assert together(node, note("a")) == ["a"]
    assert isinstance(stuck.exception(STUCK_SECONDS), psycopg.errors.UniqueViolation)


def test_a_group_waits_for_a_write_that_runs_alone(on_postgres, postgres_url):
    node, other = on_postgres
    with holding(other, alone=True):
        write = node.start(node.store.write_briefly(notes, ["x"], notes))
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
        eventually(lambda: write.done() or sql(postgres_url, waiting))
    assert write.result(STUCK_SECONDS) == ["held"]


def test_a_group_whose_connection_is_cut_fails_whole_and_runs_no_body_again(
    on_postgres, postgres_url
):
    node, runs = on_postgres[0], []

    def cut(tx):
        runs.append(True)
        (pid,) = tx.row("SELECT pg_backend_pid()")
        sql(postgres_url, "SELECT pg_terminate_backend(?, 60000)", pid)
        with suppress(psycopg.Error):
            notes(tx)

    errors = together(node, note("a"), cut, note("b"))
    assert [type(error) for error in errors] == [Unavailable] * 3
    assert (runs, node.read(notes)) == ([True], [])


def test_a_shared_commit_that_fails_acknowledges_none_of_its_writes(node):
    later = "REFERENCES notes (text) DEFERRABLE INITIALLY DEFERRED"
    node.write(lambda tx: tx.run(f"CREATE TABLE links (text TEXT {later})"))
    errors = together(node, note("a"), lambda tx: tx.run("INSERT INTO links VALUES ('nothing')"))
    assert [type(error) for error in errors] == [Unavailable] * 2
    assert together(node, notes) == [[]]
