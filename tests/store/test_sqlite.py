import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from sayso.core.errors import ConfigError, Unavailable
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
