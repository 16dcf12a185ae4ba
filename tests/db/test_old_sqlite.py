"""Long-lived Linux releases keep an old SQLite, and their Python uses it."""

import os
import re
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from sayso.db.sqlite.store import OLDEST
from sayso.values.errors import ConfigError
from tests.support.programs import ROOT, missing
from tests.support.stores import opened

# Between them they migrate a database, pay, sign in, and open every page.
SUITES = [
    "tests/released/test_databases.py",
    "tests/server/auth/test_passwords.py::test_an_invitation_works_once_and_leaves_only_a_hash",
    "tests/server/auth/test_every_page.py",
]
NEWER = re.compile(r"\bRETURNING \w|DROP COLUMN|\bMATERIALIZED\b|NULLS (FIRST|LAST)|FILTER \(|->>")


def test_an_older_one_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(ConfigError, match=r"needs 3\.26 or later"), opened(tmp_path / "a.db"):
        pass
    assert not (tmp_path / "a.db").exists()


def test_no_statement_has_words_that_only_newer_ones_know():
    files = [*Path(ROOT, "src").rglob("*_sql.py"), *Path(ROOT, "src").rglob("*.sql")]
    assert len(files) > 30
    assert [each.name for each in files if NEWER.search(each.read_text())] == []


@pytest.mark.slow
def test_the_gate_works_on_the_oldest():
    old, maps = Path(ROOT, ".cache/sqlite/lib/libsqlite3.so.0"), Path("/proc/self/maps")
    ours = re.search(r"/\S+/libsqlite3\.so\S*", maps.read_text()) if maps.exists() else None
    if not (old.exists() and ours):
        missing("An old SQLite cannot be loaded. Run scripts/install-test-programs on Linux.")
    # Python names a few newer functions, which the gate never calls. The second file has those.
    options = {"env": os.environ | {"LD_PRELOAD": f"{old} {ours[0]}"}, "cwd": ROOT, "text": True}
    ask = "import sqlite3; print(sqlite3.sqlite_version_info)"
    assert subprocess.check_output([sys.executable, "-c", ask], **options).strip() == str(OLDEST)
    command = [sys.executable, "-m", "pytest", "-q", "-k", "not postgres", *SUITES]
    ran = subprocess.run(command, capture_output=True, **options)
    assert ran.returncode == 0, ran.stdout[-4000:]
