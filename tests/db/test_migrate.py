import asyncio
from pathlib import Path

import pytest

from sayso.db import migrate
from sayso.values.errors import ConfigError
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
