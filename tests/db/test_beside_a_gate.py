"""A newer release's commands, on the database of a gate that may still be running."""

from contextlib import contextmanager

import pytest

import sayso
from sayso.db import migrate
from sayso.node import cluster
from sayso.project import backups
from tests.support.desk import Desk
from tests.support.gates import sql

FORMAT = migrate.newest()
SMALL = {"order_id": "1", "amount": "1.00"}


@contextmanager
def newer_release():
    scripts = [*migrate.scripts(), "CREATE TABLE of_the_next_release (id TEXT)"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(migrate, "scripts", lambda: scripts)
        yield


def format_of(database):
    return sql(database, "SELECT MAX(number) FROM sayso_migrations")[0][0]


def test_enrol_does_not_upgrade_the_database_under_a_running_gate(database):
    old = Desk(database)
    with old.gate as gate:
        agent = gate.client(old.agent())
        with newer_release(), pytest.raises(sayso.ConfigError, match="earlier Sayso is running"):
            Desk(database).reviewer()
        assert (format_of(database), sql(database, "SELECT name FROM principals")) == (
            FORMAT,
            [("agent",)],
        )
        assert agent.call("refund", SMALL, wait=60).state == "succeeded"
    assert old.paid == ["1.00"]


def test_a_restore_in_place_does_not_upgrade_it_either(postgres_url):
    with Desk(postgres_url).gate, newer_release():
        with pytest.raises(sayso.ConfigError, match="earlier Sayso is running"):
            backups.mark_restored(backups.GateDatabase(postgres_url, "default"))
        assert (format_of(postgres_url), sql(postgres_url, "SELECT * FROM halts")) == (FORMAT, [])


@pytest.mark.parametrize("ending", ["stopped", "crashed"])
def test_a_program_that_enrols_before_it_starts_its_gate_can_be_upgraded(
    database, ending, monkeypatch
):
    with Desk(database).gate:
        pass
    if ending == "crashed":
        sql(database, "UPDATE rules SET nodes = 1")
        monkeypatch.setattr(cluster, "_ROLL_CALL_SECONDS", 0.2)
    with newer_release():
        new = Desk(database)
        token = new.agent()
        assert format_of(database) == FORMAT + 1
        with new.gate as gate:
            assert gate.client(token).call("refund", SMALL, wait=60).state == "succeeded"
    assert new.paid == ["1.00"]
