import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import pytest

from sayso.values.errors import ConfigError, Unavailable
from tests.support.gates import sql
from tests.support.programs import ROOT
from tests.support.stores import note, notes, opened, with_notes


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sayso.db"


def refusal(path):
    before = set(threading.enumerate())
    with pytest.raises(ConfigError) as caught, opened(path):
        pass
    assert not [t for t in set(threading.enumerate()) - before if t.name == "sayso-sqlite"]
    assert str(path) in str(caught.value)
    return str(caught.value)


def test_commits_wait_for_the_disk(path):
    wanted = {"journal_mode": "wal", "synchronous": 2, "fullfsync": 1, "foreign_keys": 1}
    with opened(path) as node:
        assert node.write(lambda tx: {n: tx.row(f"PRAGMA {n}")[0] for n in wanted}) == wanted


def test_writes_made_together_share_a_commit(path):
    with with_notes(path) as node:
        results = node.together(note("a"), lambda tx: (notes(tx), sql(path, "SELECT * FROM notes")))
    assert results == ["a", (["a"], [])]


def test_only_its_owner_can_open_the_file_or_its_log(path):
    mask = os.umask(0)
    try:
        with opened(path):
            modes = {each.name: each.stat().st_mode & 0o777 for each in path.parent.iterdir()}
    finally:
        os.umask(mask)
    assert modes == dict.fromkeys(("sayso.db", "sayso.db-wal", "sayso.db-shm"), 0o600)


def test_a_file_that_is_no_database_is_refused_untouched(path):
    path.write_text("my only copy\n" * 100)
    assert "not a database" in refusal(path)
    assert path.read_text() == "my only copy\n" * 100


def test_a_folder_is_refused(tmp_path):
    assert "unable to open" in refusal(tmp_path)


def test_a_missing_folder_is_refused(tmp_path):
    assert "No such file or directory" in refusal(tmp_path / "missing" / "sayso.db")


def spoil(path, table):
    ((page,),) = sql(path, "SELECT rootpage FROM sqlite_master WHERE name = ?", table)
    ((size,),) = sql(path, "PRAGMA page_size")
    with path.open("rb+") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


def test_a_corrupt_file_is_refused(path):
    with opened(path):
        pass
    spoil(path, "sayso_migrations")
    assert "malformed" in refusal(path)


def test_corruption_that_is_met_later_is_named(path):
    with with_notes(path):
        pass
    spoil(path, "notes")
    with opened(path) as node, pytest.raises(Unavailable, match="malformed"):
        node.write(note("a"))


@pytest.mark.slow
def test_a_file_that_cannot_be_written_is_refused():
    # Root may write anything, so the store opens it as somebody else.
    script = (
        "import concurrent.futures.thread, os, sys; from tests.support.stores import *\n"
        "if os.geteuid() == 0: os.setuid(65534)\n"
        "with opened(sys.argv[1]): pass\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "sayso.db"
        with opened(path):
            path.chmod(0o444)
        path.parent.chmod(0o777)
        command = [sys.executable, "-c", script, path]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    last_line = result.stderr.splitlines()[-1]
    assert f"ConfigError: The database {path} cannot be opened" in last_line
    assert "cannot write" in last_line


def test_a_full_database_acknowledges_only_what_it_kept_and_recovers(path):
    with with_notes(path) as node:
        node.write(lambda tx: tx.rows("PRAGMA max_page_count = 1"))  # no more than it has
        first, large, last = node.together(note("a"), note("x" * 100_000), note("b"))
        assert isinstance(large, Unavailable)
        assert "full" in str(large)
        assert node.read(notes) == [each for each in (first, last) if isinstance(each, str)]
        node.write(lambda tx: tx.rows("PRAGMA max_page_count = 100000"))
        assert node.write(note("x" * 100_000)) in node.read(notes)


def test_nobody_can_commit_while_the_log_is_checkpointed(path):
    """Before SQLite 3.51.3, a commit at the start of a checkpoint can corrupt the file."""
    tries = []

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as other:
                try:
                    other.execute("INSERT INTO notes VALUES ('in between')")
                    tries.append("committed")
                except sqlite3.OperationalError as error:
                    tries.append(str(error))

    with with_notes(path) as node:
        assert node.write(lambda tx: tx.row("PRAGMA wal_autocheckpoint")) == (0,)
        node.write(lambda tx: tx._connection.set_trace_callback(try_to_write))
        node.write(note("x" * 5_000_000))
        assert path.stat().st_size > 5_000_000
        node.write(note("a"))
        assert Path(f"{path}-wal").stat().st_size < 5_000_000
    assert tries == ["database is locked"]


@pytest.mark.slow
def test_processes_that_share_a_file_lose_nothing_and_keep_its_log_short(path):
    script = (
        "import sys; from tests.support.stores import *\n"
        "with with_notes(sys.argv[1]) as node:\n"
        "    for n in range(200): node.write(note(f'{sys.argv[2]} {n} ' + 'x' * 50_000))\n"
    )
    with with_notes(path) as node:
        commands = ([sys.executable, "-c", script, path, name] for name in "abc")
        writers = [subprocess.Popen(command, cwd=ROOT) for command in commands]
        assert [each.wait() for each in writers] == [0, 0, 0]
        for text in ("one", "two"):
            node.write(note(text))
        assert Path(f"{path}-wal").stat().st_size < 5_000_000 < path.stat().st_size
    assert sql(path, "SELECT COUNT(*) FROM notes") == [(602,)]
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]
