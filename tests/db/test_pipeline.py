"""On PostgreSQL, statements travel together and lookups are made ahead."""

import threading
from collections import Counter
from contextlib import suppress

import psycopg
import pytest

from sayso.db.postgres import pipeline
from sayso.db.postgres.tx import Shared
from sayso.values.errors import Unavailable
from tests.support.bank import Rig
from tests.support.gates import sql
from tests.support.programs import eventually
from tests.support.stores import STUCK_SECONDS, holding, note, notes, with_notes


@pytest.fixture
def node(postgres_url):
    with with_notes(postgres_url) as node:
        yield node


@pytest.fixture
def trips(monkeypatch):
    """The texts of the statements in each batch."""
    seen, exchange = [], pipeline.Pipeline._exchange

    def noting(self, batch):
        seen.append([each.shape[0].decode() for each in batch])
        return exchange(self, batch)

    monkeypatch.setattr(pipeline.Pipeline, "_exchange", noting)
    return seen


def alone(node, body):
    """That lane has one thread, so the pool need not grow."""
    return node.write(body, alone=True)


def test_a_write_with_its_lookups_named_takes_two_round_trips(node, trips):
    def body(tx):
        return notes(tx), note("a")(tx), note("b")(tx)

    assert node.run(node.store.write_briefly(body, ["x"], notes)) == ([], "a", "b")
    assert [batch[-1].split()[0] for batch in trips] == ["SELECT", "COMMIT"]
    assert node.read(notes) == ["a", "b"]


def test_jobs_that_come_together_share_their_round_trips_and_their_lookups(node, trips):
    def adding(text):
        return node.store.write_briefly(lambda tx: (notes(tx), note(text)(tx)), [text], notes)

    assert node.gather(*map(adding, "abc")) == [([], "a"), ([], "b"), ([], "c")]
    assert node.gather(*(node.store.read_briefly(notes, notes) for _ in "abc")) == [list("abc")] * 3
    assert [batch.count("SELECT text FROM notes") for batch in trips] == [1, 0, 1, 0]


def test_a_lookup_made_ahead_sees_what_the_last_holder_of_the_lock_committed(node, postgres_url):
    with with_notes(postgres_url) as other:
        with holding(node, "x"):
            later = other.start(other.store.write_briefly(notes, ["x"], notes))
            eventually(lambda: sql(postgres_url, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        assert later.result(STUCK_SECONDS) == ["held"]


@pytest.mark.parametrize(
    "change", [note("a"), lambda tx: tx.rows("INSERT INTO notes VALUES ('a') RETURNING text")]
)
def test_a_body_sees_its_own_change_and_not_the_answer_from_before_it(node, change):
    write = node.store.write_briefly(lambda tx: (change(tx), notes(tx))[1], (), notes)
    assert node.run(write) == ["a"]


def test_a_lookup_with_other_values_is_not_given_the_answer(node):
    def finding(text):
        return lambda tx: tx.rows("SELECT text FROM notes WHERE text = ?", text)

    node.together(note("a"), note("b"))
    assert node.run(node.store.read_briefly(finding("b"), finding("a"))) == [("b",)]


def test_a_change_that_is_refused_beside_the_commit_is_not_acknowledged(node):
    ran = []

    def body(tx):
        tx.after_commit.append(lambda: ran.append(True))
        for text in "aba":
            note(text)(tx)

    with pytest.raises(psycopg.errors.UniqueViolation):
        node.write(body)
    assert node.read(notes) == ran == []


def test_what_a_failed_body_left_unsent_is_never_sent(node):
    with pytest.raises(ZeroDivisionError):
        node.write(lambda tx: (note("undone")(tx), 1 / 0))
    for _ in range(20):  # so that its connection is used again
        assert node.write(notes) == []


def test_a_statement_that_a_failure_kept_from_being_prepared_still_runs(node):
    def body(tx):
        tx.run("SELECT 1 / 0")
        for number in range(pipeline._USES_TO_PREPARE):
            note(str(number))(tx)

    for _ in range(20):
        with suppress(psycopg.errors.DivisionByZero):
            node.write(body)
    writes = map(node.store.write_briefly, [body, *map(note, "abcde")])
    assert node.gather(*writes)[1:] == node.read(notes) == list("abcde")


def test_prepared_statements_do_not_pile_up(node, monkeypatch):
    monkeypatch.setattr(pipeline, "_MOST_SHAPES", 10)

    def body(tx, number):
        for _ in range(pipeline._USES_TO_PREPARE):
            assert tx.row(f"SELECT {number}") == (number,)
        return tx.row("SELECT COUNT(*) FROM pg_prepared_statements")[0]

    counts = [alone(node, lambda tx, n=number: body(tx, n)) for number in range(100)]
    assert 1 < max(counts) <= 12


def test_a_large_statement_travels_alone(node, trips):
    node.write(lambda tx: tx.run("CREATE TABLE pages (body BYTEA)"))
    page = bytes(range(256)) * 40_000  # more than a socket takes at once

    def body(tx):
        note("before")(tx)
        tx.run("INSERT INTO pages VALUES (?)", page)
        return note("after")(tx)

    node.write(body)
    assert ["INSERT INTO pages VALUES ($1)"] in trips
    assert node.read(lambda tx: tx.rows("SELECT body FROM pages")) == [(page,)]


@pytest.mark.parametrize(
    "value", [None, 7, 2**40, 0.1 + 0.2, 1e15, "'; --?%s $1", "返金", b"\0\xff"]
)
def test_a_value_comes_back_as_it_went_when_prepared_too(node, value):
    found = node.read(lambda tx: [tx.row("SELECT ?", value) for _ in range(5)])
    assert found == [(value,)] * 5


def test_a_plain_write_takes_seven_round_trips(postgres_url, monkeypatch):
    """As the sizing note says. A lookup that is added to the claim belongs in its `ahead` too."""
    counts, exchange, begin = Counter(), pipeline.Pipeline._exchange, Shared.__init__

    def beginning(shared, statements, jobs, skew):
        statements.is_counted = jobs[0].is_brief  # the gate's own chores are not
        begin(shared, statements, jobs, skew)

    def counting(self, batch):
        counts[self.is_counted] += 1
        return exchange(self, batch)

    rig = Rig(postgres_url, monkeypatch)
    try:
        rig.start()
        rig.pay(1, "a")
        monkeypatch.setattr(pipeline.Pipeline, "is_counted", False, raising=False)
        monkeypatch.setattr(Shared, "__init__", beginning)
        monkeypatch.setattr(pipeline.Pipeline, "_exchange", counting)
        assert rig.pay(2, "b").state == "succeeded"
    finally:
        rig.stop()
    assert counts[True] == 6


@pytest.mark.parametrize("size", [100, 9_000, 200_000])
def test_a_node_that_freezes_while_it_sends_loses_its_locks(node, postgres_url, monkeypatch, size):
    frozen, thaw, put = threading.Event(), threading.Event(), pipeline.Pipeline._put_unprepared
    node.write(lambda tx: tx.run("CREATE TABLE pages (body TEXT)"))

    def freezing(self, statement):
        put(self, statement)
        if b"pages" in statement.shape[0]:
            frozen.set()
            thaw.wait(STUCK_SECONDS)

    def body(tx):
        tx.rows("SELECT set_config('idle_in_transaction_session_timeout', '500ms', true)")
        tx.run("INSERT INTO pages VALUES (?)", "x" * size)

    monkeypatch.setattr(pipeline.Pipeline, "_put_unprepared", freezing)
    write = node.start(node.store.write(body))
    try:
        assert frozen.wait(STUCK_SECONDS)
        assert node.start(node.store.write(note("halt"), alone=True)).result(20) == "halt"
    finally:
        thaw.set()
    assert isinstance(write.exception(STUCK_SECONDS), Unavailable)
    assert sql(postgres_url, "SELECT * FROM pages") == []


def test_half_of_an_interrupted_batch_is_never_committed(node, monkeypatch):
    put = pipeline.Pipeline._put

    def failing(self, statement):
        if b"second" in statement.values:
            raise MemoryError
        return put(self, statement)

    def body(tx):
        note("first")(tx)
        note("second")(tx)
        with suppress(MemoryError):
            notes(tx)

    monkeypatch.setattr(pipeline.Pipeline, "_put", failing)
    error = node.start(node.store.write(body)).exception(STUCK_SECONDS)
    assert (node.read(notes), type(error)) == ([], Unavailable)
