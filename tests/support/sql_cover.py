"""`pytest --sql-cover` lists the SQL in src that ran on SQLite and never on PostgreSQL.

Beside each statement it names a test that runs it. Mark that test `both_databases`.
"""

import re
import sys
from functools import wraps
from pathlib import Path

import pytest

import sayso
from sayso.db.postgres.tx import PostgresTx, _JobTx
from sayso.db.sqlite.store import SqliteTx

PACKAGE = str(Path(sayso.__file__).parent)
_OWN_DIALECT = ("ALTER", "CREATE", "PRAGMA")
_seen = set()


def _shape(sql):
    """The same for statements that differ only in their values, or in how many they have."""
    text = " ".join(sql.replace(PostgresTx.skip_locked, "").split())
    text = re.sub(r"(?<!IS )(?<!NOT )NULL", "?", text)
    return re.sub(r"(, \(\?\))+", "", re.sub(r"(, \?)+", "", text))


def _watched(method, database):
    @wraps(method)
    def watch(tx, sql, *values, **named):
        caller = sys._getframe(1)
        while caller.f_code.co_name in ("watch", "run", "rows", "row"):  # they call each other
            caller = caller.f_back
        file = caller.f_code.co_filename
        if file.startswith(PACKAGE) and not sql.lstrip().startswith(_OWN_DIALECT):
            _seen.add((database, f"{file[len(PACKAGE) + 1 :]}: {_shape(sql)}"))
        return method(tx, sql, *values, **named)

    return watch


def pytest_sessionstart():
    for kind in (SqliteTx, PostgresTx, _JobTx):
        for name in {"run", "rows"} & set(vars(kind)):
            database = "sqlite" if kind is SqliteTx else "postgres"
            setattr(kind, name, _watched(vars(kind)[name], database))


@pytest.fixture(autouse=True)
def _report_sql(record_property):
    """Reports are how a worker's findings reach the process that prints."""
    yield
    while _seen:
        record_property(*_seen.pop())


def pytest_terminal_summary(terminalreporter):
    tests = {"sqlite": {}, "postgres": {}}
    for report in terminalreporter.getreports(""):
        for database, statement in report.user_properties:
            tests[database].setdefault(statement, report.nodeid)
    missed = sorted(tests["sqlite"].keys() - tests["postgres"].keys())
    terminalreporter.section(
        f"{len(missed)} of {len(tests['sqlite'])} statements ran only on SQLite"
    )
    for statement in missed:
        terminalreporter.line(f"{statement}\n    {tests['sqlite'][statement]}")
