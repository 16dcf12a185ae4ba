"""Through PgBouncer, over TLS."""

import pytest

from sayso.values.errors import Unavailable
from tests.support.bank import Rig
from tests.support.gates import sql
from tests.support.pooler import pooled
from tests.support.programs import eventually
from tests.support.stores import opened

pytestmark = pytest.mark.slow


def test_two_nodes_work_in_session_mode(postgres_url, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pooled(postgres_url) as url:
        rig = Rig(url, monkeypatch)
        try:
            rig.start()
            waiting = [rig.pay(150 + number, name) for number, name in enumerate("abcdefgh")]
            rig.start(beside=True)
            assert [rig.approve(op, wait=60).state for op in waiting] == ["succeeded"] * 8
        finally:
            rig.stop()
    assert rig.bank.paid == [(name, f"{150 + n}.00") for n, name in enumerate("abcdefgh")]


def test_news_and_large_values_pass_in_session_mode(postgres_url):
    page = bytes(range(256)) * 40_000
    with pooled(postgres_url) as url, opened(url) as node, opened(url) as other:
        node.write(lambda tx: tx.run("CREATE TABLE pages (body BYTEA)"))
        with node.awaiting("op_1"):
            insert = "INSERT INTO pages VALUES (?)"
            other.write(lambda tx: (tx.run(insert, page), tx.broadcast("op_1")))
            assert eventually(lambda: node.heard) == ["op_1"]
        assert node.read(lambda tx: tx.rows("SELECT body FROM pages")) == [(page,)]
    assert sql(postgres_url, "SELECT length(body) FROM pages") == [(len(page),)]


def test_in_transaction_mode_no_node_runs_the_statement_of_another(postgres_url):
    answers, errors = set(), set()
    with pooled(postgres_url, "transaction", 1) as url, opened(url) as one, opened(url) as two:
        for node, word in [(one, "one"), (two, "two")] * 100:
            try:
                answers.add((word, *node.read(lambda tx, word=word: tx.row(f"SELECT '{word}'"))))
            except Unavailable as error:
                errors.add(str(error))
    assert answers == {("one", "one"), ("two", "two")}
    assert len(errors) == 1
    assert "session mode" in errors.pop()
