"""Transactions on the service's own connection: sqlite3, psycopg 3 or Django's."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from typing import Any

# Runs a statement whose parameters are written as `?`, and returns its first row.
Run = Callable[..., tuple[Any, ...] | None]


@contextmanager
def transaction(connection: Any, *, writes: bool = True) -> Iterator[Run]:
    """Commits on leaving, whether or not the connection is set to commit each statement."""
    is_sqlite = isinstance(connection, sqlite3.Connection)

    def run(statement: str, *values: object) -> tuple[Any, ...] | None:
        with closing(connection.cursor()) as cursor:
            cursor.execute(statement if is_sqlite else statement.replace("?", "%s"), values)
            rows = cursor.fetchall() if cursor.description else []
        if not rows:
            return None
        return tuple(rows[0].values() if isinstance(rows[0], dict) else rows[0])

    if is_sqlite:
        with _sqlite(connection, writes):
            yield run
    elif hasattr(connection, "in_atomic_block"):
        with import_module("django.db.transaction").atomic(using=connection.alias):
            yield run
    elif hasattr(connection, "pgconn") and hasattr(connection, "__enter__"):
        with connection.transaction():
            yield run
        connection.commit()  # after an earlier statement, that block was only a savepoint
    else:
        raise TypeError(
            f"{type(connection).__name__} is not a sqlite3, psycopg or Django connection."
            " With another, call Incoming.redeem and keep the table of operations yourself."
        )


@contextmanager
def _sqlite(connection: sqlite3.Connection, writes: bool) -> Iterator[None]:
    if not connection.in_transaction:
        connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
    # From Python 3.12, commit() does nothing on a connection with autocommit=True.
    by_statement = getattr(connection, "autocommit", None) is True
    try:
        yield
    except BaseException:
        connection.execute("ROLLBACK") if by_statement else connection.rollback()
        raise
    connection.execute("COMMIT") if by_statement else connection.commit()
