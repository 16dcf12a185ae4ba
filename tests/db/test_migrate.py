import asyncio
from pathlib import Path

import pytest

from sayso.db import migrate
from sayso.values.errors import ConfigError
from sayso.writes.sql import observations_sql, operations_sql
from tests.support.gates import sql
from tests.support.stores import is_postgres, opened, store_for

FORMAT = migrate.newest()


def tables(database):
    query = "SELECT name FROM sqlite_master WHERE type = 'table'"
    if is_postgres(database):
        query = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    return {row[0] for row in sql(database, query)}


def test_nodes_that_start_together_migrate_once(database):
    async def start_four():
        stores = [store_for(database) for _ in range(4)]
        opening = (store.open(lambda _: None) for store in stores)
        outcomes = await asyncio.gather(*opening, return_exceptions=True)
        await asyncio.gather(*(store.close() for store in stores))
        return outcomes

    assert asyncio.run(start_four()) == [None] * 4
    applied = sql(database, "SELECT number FROM sayso_migrations ORDER BY number")
    assert applied == [(number,) for number in range(migrate.OLDEST, FORMAT + 1)]


@pytest.mark.parametrize(
    ("number", "advice"), [(FORMAT + 1, "Upgrade Sayso"), (9, "opens format 10 and later")]
)
def test_a_format_that_is_too_new_or_too_old_is_refused_untouched(database, number, advice):
    def contents():
        rows = {table: sql(database, f"SELECT * FROM {table}") for table in tables(database)}
        return rows, is_postgres(database) or Path(database).read_bytes()

    with opened(database):
        sql(database, "DELETE FROM sayso_migrations")
        sql(database, "INSERT INTO sayso_migrations VALUES (?)", number)
    before = contents()
    with pytest.raises(ConfigError, match=f"format {number}.*{advice}"), opened(database):
        pass
    assert contents() == before


def test_a_copy_of_a_newer_file_keeps_its_journal_mode(tmp_path):
    path = str(tmp_path / "copy.db")
    sql(path, "CREATE TABLE sayso_migrations AS SELECT ? AS number", FORMAT + 1)
    before = Path(path).read_bytes()
    with pytest.raises(ConfigError, match="It is untouched"), opened(path):
        pass
    assert Path(path).read_bytes() == before


def test_an_upgrade_that_fails_at_its_end_leaves_the_old_format_whole(database, monkeypatch):
    released = migrate.scripts()
    monkeypatch.setattr(migrate, "scripts", lambda: released[:1])
    with opened(database):
        insert = "INSERT INTO principals (tenant, name, kind, roles, disabled)"
        sql(database, f"{insert} VALUES ('a', 'ann', 'person', '', 0)")
    before = tables(database)
    monkeypatch.setattr(migrate, "scripts", lambda: [*released, "DELETE FROM principals; BROKEN"])
    with pytest.raises(ConfigError, match="BROKEN"), opened(database):
        pass
    assert tables(database) == before
    monkeypatch.undo()
    with opened(database):
        assert sql(database, "SELECT name FROM principals") == [("ann",)]
        assert sql(database, "SELECT MAX(number) FROM sayso_migrations") == [(FORMAT,)]


def test_a_migration_that_fails_leaves_nothing_behind(database):
    sql(database, "CREATE TABLE audit (of_another_program TEXT)")
    with pytest.raises(ConfigError, match=r"audit.* already exists"), opened(database):
        pass
    assert tables(database) == {"audit"}


def test_an_upgrade_turns_off_only_the_builds_whose_last_report_is_a_breach(database, monkeypatch):
    released = migrate.scripts()[:1]
    reports = {"broken": ["drilled", "breached"], "mended": ["breached", "drilled"], "bare": []}
    insert = (
        "INSERT INTO drill_reports (tool, build, release_label, standing, responses, offered_by,"
        " offered_at) VALUES ('pay', ?, '1', ?, '{}', 'olga', 0)"
    )
    with monkeypatch.context() as patch:
        patch.setattr(migrate, "scripts", lambda: released)
        with opened(database):
            for build, standings in reports.items():
                sql(database, "INSERT INTO builds VALUES ('pay', ?, '1', 'olga', 0)", build)
                for standing in standings:
                    sql(database, insert, build, standing)
    with opened(database):
        assert sql(database, "SELECT build FROM builds ORDER BY build") == [("bare",), ("mended",)]


def test_an_upgrade_brings_each_operation_its_own_attempts_in_order(database, monkeypatch):
    names = [f"op_{number:03}" for number in range(120)]  # more than one batch
    released = migrate.scripts()[:1]
    with monkeypatch.context() as patch:
        patch.setattr(migrate, "scripts", lambda: released)
        with opened(database) as node:
            node.write(lambda tx: [store_in_format_10(tx, name) for name in names])
    sql(database, "UPDATE attempts SET baseline = '[' WHERE operation_id = 'op_000'")  # damaged
    with opened(database) as node:
        for op in node.read(lambda tx: operations_sql.many(tx, names[1:])):
            assert [(send.number, send.digest) for send in op.sends] == [(1, op.id), (2, op.id)]
            assert (op.sends[1].claimed_at, op.sends[1].redeemable) == (1798613502.6914945, False)
            assert (op.proposal.number, op.proposal.body) == (2, f"{op.id} 2".encode())
            seen = node.read(lambda tx, op=op: observations_sql.observations(tx, op, 10))
            assert [each.detail for each in seen] == [f"{op.id} 1", f"{op.id} 2"]
    replaced = sql(database, "SELECT operation_id, number FROM replaced_proposals ORDER BY 1")
    assert replaced == [(name, 1) for name in names]


def store_in_format_10(tx, name):
    tx.run(
        "INSERT INTO operations (id, tenant, initiator, caller, tool, is_write, subject, call_key,"
        " effect_key, created_at, proposal_number, digest, state, changed_at, claimed_at)"
        " VALUES (?, 'a', 'ann', 'ann', 'pay', 1, '', '', '', 1, 2, '', 'unknown', 1, 1)",
        name,
    )
    for number in (1, 2):
        text = f"{name} {number}"
        tx.run("INSERT INTO proposals VALUES (?, ?, '', ?, NULL, 1)", name, number, text.encode())
        tx.run(
            "INSERT INTO attempts (operation_id, number, digest, authority, claimed_at, redeemable)"
            " VALUES (?, ?, ?, '{}', 1798613502.6914945, 0)",
            *(name, 3 - number, name),
        )
        tx.run(
            "INSERT INTO observations (operation_id, observed_at, reader, verdict, detail, effects)"
            " VALUES (?, 1, 'ann', 'absent', ?, '[]')",
            *(name, text),
        )
