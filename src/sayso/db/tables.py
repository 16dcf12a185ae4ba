"""Whole tables, streamed out of one database and into another of either kind."""

import os
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from graphlib import TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sayso.db.base import Row, Store, marks
from sayso.db.files import sync_folder
from sayso.db.migrate import migrate
from sayso.db.sqlite.store import SqliteTx
from sayso.values.errors import ConfigError, Conflict

if TYPE_CHECKING:
    from sayso.db.postgres.store import Connection

Layout = dict[str, list[str]]  # the columns of each table

_NOT_EMPTY = "Nothing was changed: this works only on an empty database."


def layout(format_number: int) -> Layout:
    """What the migrations up to this one make. A table comes after those that it refers to."""
    with closing(sqlite3.connect(":memory:")) as connection:
        tx = SqliteTx(connection, 0.0)
        migrate(tx, format_number)
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
        needs = {
            name: sorted({key[2] for key in tx.rows(f"PRAGMA foreign_key_list({name})")} - {name})
            for (name,) in tx.rows(f"{query} AND name <> 'sayso_migrations' ORDER BY name")
        }
        return {
            name: [column[1] for column in tx.rows(f"PRAGMA table_info({name})")]
            for name in TopologicalSorter(needs).static_order()
        }


class _Sqlite:
    def __init__(self, connection: sqlite3.Connection) -> None:
        now = time.time() + Store.skew_seconds
        self._connection, self.tx = connection, SqliteTx(connection, now)

    def has(self, table: str) -> bool:
        return bool(self.tx.rows("SELECT 1 FROM sqlite_master WHERE name = ?", table))

    def read(self, table: str, columns: Sequence[str]) -> Iterator[Row]:
        return iter(self._connection.execute(f"SELECT {', '.join(columns)} FROM {table}"))

    def fill(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        insert = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks(columns)})"
        self._connection.executemany(insert, rows)


class _Postgres:
    def __init__(self, connection: "Connection") -> None:
        from sayso.db.postgres import tx as postgres_tx

        now = connection.execute(postgres_tx.NOW).fetchall()[0][0] + Store.skew_seconds
        self._connection, self.tx = connection, postgres_tx.PostgresTx(connection, now)

    def has(self, table: str) -> bool:
        return bool(self.tx.rows("SELECT to_regclass(?) IS NOT NULL", table)[0][0])

    def read(self, table: str, columns: Sequence[str]) -> Iterator[Row]:
        with self._connection.cursor(f"all_{table}") as cursor:  # named, so it streams
            cursor.itersize = 500
            yield from cursor.execute(f"SELECT {', '.join(columns)} FROM {table}".encode())

    def fill(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        # One statement, so a row may come before the row of this table that it refers to.
        statement = f"COPY {table} ({', '.join(columns)}) FROM STDIN".encode()
        with self._connection.cursor() as cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row(row)
        for column in columns:
            (sequence,) = self.tx.rows("SELECT pg_get_serial_sequence(?, ?)", table, column)[0]
            if sequence:
                after = f"COALESCE(MAX({column}), 0) + 1"
                self.tx.run(f"SELECT setval(?, {after}, false) FROM {table}", sequence)


Tables = _Sqlite | _Postgres  # a database, inside one transaction


def snapshot(database: Path | str) -> AbstractContextManager[Tables]:
    """As it was at one moment. It changes nothing, and no write waits for it."""
    if isinstance(database, Path):
        return _sqlite(database, "ro", "BEGIN")
    return _postgres(database, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")


def alone(database: Path | str) -> AbstractContextManager[Tables]:
    """To change it, with no other write under way. A SQLite file must be open nowhere else."""
    if isinstance(database, Path):
        settings = ["locking_mode = EXCLUSIVE", "synchronous = FULL", "fullfsync = ON"]
        settings.append("secure_delete = ON")  # or a migration leaves copies that retention misses
        return _sqlite(database, "rw", *(f"PRAGMA {each}" for each in settings), "BEGIN EXCLUSIVE")
    from sayso.db.postgres.tx import EVERYTHING

    durably, lock = "SET synchronous_commit = on", f"SELECT pg_advisory_xact_lock({EVERYTHING})"
    return _postgres(database, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED", durably, lock)


@contextmanager
def empty(database: Path | str) -> Iterator[Tables]:
    """To fill it. Unless the block ends well, nothing is left behind."""
    if isinstance(database, Path):
        # SQLite would replay another database's log into the new file.
        for path in (database, Path(f"{database}-wal"), Path(f"{database}-journal")):
            if path.exists() and path.stat().st_size:
                raise Conflict(f"{path} holds data. {_NOT_EMPTY} Move it away.", code="not_empty")
        with new_file(database) as draft, alone(draft) as tables:
            yield tables
        return
    from sayso.db.postgres.store import require_utf8

    with alone(database) as tables:
        if tables.has("sayso_migrations"):
            message = f"A gate has used this PostgreSQL database. {_NOT_EMPTY} Create a new one."
            raise Conflict(message, code="not_empty")
        require_utf8(tables.tx)
        yield tables


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """A private draft, which gets this name once it is whole. It replaces no data."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with closing(os.fdopen(os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))) as file:
            yield draft
            os.fsync(file.fileno())
        if path.exists() and (path.stat().st_size or not path.is_file()):
            raise Conflict(f"{path} exists already, and was left as it is.", code="exists")
        draft.replace(path)
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
    sync_folder(path.parent)


@contextmanager
def _sqlite(path: Path, mode: str, *begin: str) -> Iterator[Tables]:
    if not path.is_file():
        raise ConfigError(f"There is no database at {path}.")
    address = f"{path.absolute().as_uri()}?mode={mode}"
    try:
        with closing(
            sqlite3.connect(address, timeout=2, uri=True, isolation_level=None)
        ) as connection:
            for statement in begin:
                connection.execute(statement)
            yield _Sqlite(connection)
            connection.commit()
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            message = f"{path} is in use. Stop the gate first. Nothing was changed."
            raise Conflict(message, code="in_use") from None
        raise ConfigError(f"SQLite failed, and nothing was changed: {error}.") from None


@contextmanager
def _postgres(url: str, *begin: str) -> Iterator[Tables]:
    from sayso.db.postgres.store import connected

    with connected(url, *begin) as connection:
        yield _Postgres(connection)
