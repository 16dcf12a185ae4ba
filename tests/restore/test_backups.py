"""Backing up, restoring and moving: all of it, or nothing."""

import gzip
import shutil
import stat
from pathlib import Path

import pytest

import sayso
from sayso.db import dumps, migrate, tables
from tests.support.bank import Rig
from tests.support.gates import sql

pytestmark = pytest.mark.both_databases

RECORDED = Path(__file__).parents[1] / "released" / "databases" / "format-10.jsonl"


def place(database):
    return database if database.startswith("postgres") else Path(database)


def contents(database):
    with tables.snapshot(place(database)) as it:
        names = tables.layout(dumps.format_of(it)).items()
        return {table: sorted(it.read(table, columns), key=repr) for table, columns in names}


def is_untouched(database):
    if database.startswith("postgres"):
        return not sql(database, "SELECT 1 FROM pg_tables WHERE schemaname = 'public'")
    return not list(Path(database).parent.glob(f"*{Path(database).name}*"))


def test_a_backup_is_of_one_moment_while_the_gate_writes(rig, host, monkeypatch):
    rig.start()
    rig.pay(1)
    lines, amounts = dumps.lines, iter(range(2, 100))

    def with_writes_between_tables(items):
        for line in lines(items):
            if line.startswith((b'{"table":"operations"', b'{"table":"audit",')):
                assert rig.pay(next(amounts)).state == "succeeded"
            yield line

    monkeypatch.setattr(dumps, "lines", with_writes_between_tables)
    code, printed = host.run(rig.database, "backup", backup := host.folder / "a backup")
    assert (code, stat.S_IMODE(backup.stat().st_mode), len(rig.bank.paid)) == (0, 0o600, 3)
    assert "The audit key and the project's files are not in it" in printed
    host.do(new := host.new_database(like=rig.database), "restore", backup)
    found = contents(new)
    assert len(found["operations"]) == 1
    assert sql(new, "SELECT COUNT(DISTINCT operation_id) FROM audit") == [(1,)]
    assert new.startswith("postgres") or stat.S_IMODE(Path(new).stat().st_mode) == 0o600


def test_nothing_is_written_over(rig, host):
    rig.start()
    rig.pay()
    rig.stop()
    backup = host.back_up(rig.database)
    before = backup.read_bytes(), contents(rig.database)
    assert host.run(rig.database, "backup", backup)[0] == 5
    assert host.run(rig.database, "restore", backup)[0] == 5
    assert (backup.read_bytes(), contents(rig.database)) == before


def test_a_log_that_was_left_behind_is_not_replayed_into_the_restored_file(host):
    (host.folder / "sayso.db-wal").write_bytes(b"another database's pages")
    code, printed = host.run("sayso.db", "restore", RECORDED)
    assert (code, "sayso.db-wal" in printed.replace("\n", "")) == (5, True)


def rewritten(change):
    return b"".join(dumps.lines(change(list(dumps.read(RECORDED)))))


def spoilt():
    whole = RECORDED.read_bytes()
    packed, lines = gzip.compress(whole), whole.splitlines(keepends=True)
    middle = len(packed) // 2
    yield b"", "is not a file that"
    yield b"SQLite format 3\0" + bytes(5000), "is not a file that"
    for damaged in (
        *(packed[:middle], packed[:-1], packed + b"more", b"".join(lines[:-1]), lines[0]),
        packed[:middle] + bytes([packed[middle] ^ 1]) + packed[middle + 1 :],
        *(whole.replace(b'"finance"', b'"admin"'), b"".join(lines[:20] + lines[21:])),
    ):
        yield damaged, "is damaged or cut short"
    yield rewritten(lambda it: [it[0] | {"database_format": 999}, *it[1:]]), "Upgrade Sayso"
    yield rewritten(lambda it: [it[0] | {"database_format": 9}, *it[1:]]), "first release"
    yield rewritten(lambda it: [it[0] | {"database_format": 11}, *it[1:]]), "not those of format 11"
    yield rewritten(lambda it: [*it, {"table": "other", "columns": []}]), "not those of format 10"


@pytest.mark.empty_database
def test_a_bad_backup_is_refused_and_changes_nothing(database, host):
    for content, cause in spoilt():
        (file := host.folder / "bad").write_bytes(content)
        code, printed = host.run(database, "restore", file, "--json")
        assert (code, cause in printed, is_untouched(database)) == (2, True, True), printed


def test_a_backup_is_no_database(rig, host):
    rig.start()
    backup = host.back_up(rig.database)
    before = backup.read_bytes()
    with pytest.raises(sayso.ConfigError, match="not a database"):
        rig.start(config={"database": str(backup)})
    assert backup.read_bytes() == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["backup", "x"], "There is no database"),
        (["backup", "no/such/folder/x"], "cannot be written"),
        (["restore"], "either a backup file or --in-place"),
        (["restore", "x", "--in-place"], "either a backup file or --in-place"),
        (["restore", "x"], "cannot be read"),
        (["restore", "--in-place"], "There is no database"),
        (["move", "x"], "There is no database"),
    ],
)
def test_a_slip_is_named_and_leaves_no_file(host, monkeypatch, words, cause):
    monkeypatch.chdir(host.folder)
    code, printed = host.run("sayso.db", *words, "--json")
    assert (code, cause in printed) == (2, True), printed
    assert [each.name for each in host.folder.iterdir()] == ["host.toml"]


@pytest.mark.empty_database
def test_tables_of_later_migrations_are_taken_in(database, host, monkeypatch):
    later = "CREATE TABLE aaa (id {serial}, run_id TEXT REFERENCES runs (id), data {bytes})"
    scripts = [*migrate.scripts(), later]
    monkeypatch.setattr(migrate, "scripts", lambda: scripts)
    host.do(database, "restore", RECORDED)
    sql(database, "INSERT INTO aaa (run_id, data) SELECT id, ? FROM runs", b"\0\xff")
    new = host.new_database(like=database)
    host.do(new, "restore", host.back_up(database))
    sql(new, "INSERT INTO aaa (data) VALUES (?)", b"")
    assert sql(new, "SELECT id, data FROM aaa ORDER BY id") == [(1, b"\0\xff"), (2, b"")]


def test_a_move_to_postgres_loses_nothing_and_closes_the_old_file(host, postgres_url, monkeypatch):
    monkeypatch.chdir(host.folder)
    rig = Rig(old := str(host.folder / "sayso.db"), monkeypatch)
    try:
        rig.start()
        paid, waiting = rig.pay(memo="Größe\t42 \\N 🧾\n"), rig.pay(150, "b")
        kept = rig["investigator"].audit_checkpoint().checkpoint
        code, printed = host.run(postgres_url, "move", old, "--json")
        assert (code, "Stop the gate first" in printed) == (5, True)
        assert is_untouched(postgres_url)
        rig.stop()
        before = contents(old)

        assert host.do(postgres_url, "move", old) == {"operations": 2, "halt": None}
        after = contents(postgres_url)
        assert [row[5] for row in after["audit"] if row not in before["audit"]] == ["moved"]
        after["audit"] = [row for row in after["audit"] if row[5] != "moved"]
        assert after == before
        with pytest.raises(sayso.ConfigError, match="was moved"):
            rig.start()

        rig.database = postgres_url
        rig.start()
        assert rig.pay(memo=paid.arguments["memo"]).id == paid.id
        assert rig.approve(waiting).state == rig.pay(1, "c").state == "succeeded"
        assert rig.bank.paid == [("a", "40.00"), ("b", "150.00"), ("c", "1.00")]
        assert rig["investigator"].audit_checkpoint(since=int(kept.split("\n")[1])).consistency
    finally:
        rig.stop()
    assert host.do("again.db", "move", old)["halt"]  # by now it is only a backup


def test_the_doctor_says_where_a_moved_database_went(host):
    host.do("old.db", "restore", RECORDED)
    host.do("new.db", "move", host.folder / "old.db")
    printed = host.run("old.db", "doctor", "--json")[1]
    assert ("was moved" in printed, "Upgrade Sayso" in printed) == (True, False)


def test_a_move_that_fails_leaves_the_old_file_in_service(host, postgres_url):
    with tables.empty(old := host.folder / "old.db") as target:
        dumps.load(target, dumps.read(RECORDED))
    shutil.copy(old, copy := host.folder / "copy.db")
    sql(postgres_url, "CREATE TABLE operations (theirs TEXT)")
    assert host.run(postgres_url, "move", old)[0] == 2
    assert contents(str(old)) == contents(str(copy))
