"""SQLite: one connection that writes, committing whatever waits as a group, and two that read."""

import asyncio
import os
import sqlite3
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sayso.db.base import NOT_RUNNING, Job, Listener, Row, Store, Tx
from sayso.db.migrate import create, known_format, migrate
from sayso.db.sqlite.lane import BUSY_SECONDS, Lane
from sayso.db.sqlite.log import Log
from sayso.values.errors import ConfigError, Unavailable

_WRITER_SETTINGS = (
    "synchronous = FULL",
    "fullfsync = ON",  # macOS otherwise stops at the drive's cache
    "foreign_keys = ON",
    "secure_delete = ON",  # or what retention erases would stay in free pages
    "temp_store = MEMORY",
    "cache_size = -16000",  # KiB
)

OLDEST = (3, 26, 0)  # the tests run on it, so that no statement needs a newer one

_creating = threading.Lock()


class SqliteTx(Tx):
    column_types = {"serial": "INTEGER PRIMARY KEY", "bytes": "BLOB"}  # noqa: RUF012

    def __init__(self, connection: sqlite3.Connection, now: float) -> None:
        super().__init__(now)
        self._connection = connection

    def run(self, sql: str, *values: object) -> sqlite3.Cursor:
        return self._connection.execute(sql, values)

    def rows(self, sql: str, *values: object) -> list[Row]:
        return self._connection.execute(sql, values).fetchall()

    def broadcast(self, topic: str) -> None:
        """SQLite has no channel. Other processes watch its `data_version` instead."""


class SqliteStore(Store):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        # The writer's and two readers'. A token's lookup must not wait behind a page's long read.
        self._lanes: tuple[Lane, Lane, Lane] | None = None

    async def open(self, listener: Listener) -> None:
        if sqlite3.sqlite_version_info < OLDEST:
            raise self._unusable(
                f"this Python has SQLite {sqlite3.sqlite_version}, and Sayso needs"
                f" {OLDEST[0]}.{OLDEST[1]} or later. Use a newer Python build, or PostgreSQL"
            )
        try:
            writer, readers, log = await asyncio.to_thread(_connect, self._path)
        except (OSError, sqlite3.Error) as error:
            raise self._unusable(getattr(error, "strerror", None) or error) from None
        reader, brief = (Lane(each, self._now, SqliteTx) for each in readers)
        self._lanes = Lane(writer, self._now, SqliteTx, listener, log), reader, brief
        try:
            await self.write(migrate if self.upgrades else create, alone=True)
        except BaseException as error:
            await self.close()
            if isinstance(error, Unavailable):
                raise self._unusable(error.__cause__) from None
            raise

    def _now(self) -> float:
        return self.clock.now(time.time() + self.skew_seconds)

    def _unusable(self, cause: object) -> ConfigError:
        return ConfigError(f"The database {self._path} cannot be opened: {cause}.")

    async def close(self) -> None:
        if not self._lanes:
            return
        (writer, *readers), self._lanes = self._lanes, None
        # The last connection to close moves the log into the database's own file. If all closed
        # at once, each could leave that to the other, and a copy of the file would lack commits.
        try:
            for reader in readers:
                reader.stop()
            for reader in readers:
                await asyncio.to_thread(reader.thread.join)
        finally:
            writer.stop()
        await asyncio.to_thread(writer.thread.join)

    def submit(self, job: Job) -> asyncio.Future[Any]:
        if not self._lanes:
            raise Unavailable(NOT_RUNNING)
        writer, reader, brief = self._lanes
        if job.kind == "read":
            return (brief if job.is_brief else reader).submit(job)
        return writer.submit(job)  # SQLite's one write lock stands for all of a job's locks


def _connect(path: Path) -> tuple[sqlite3.Connection, list[sqlite3.Connection], Log]:
    # Closing any descriptor of a file drops this process's locks on it, so open only a new one.
    with _creating:
        if not path.exists():
            # Whoever can write this file can approve anything.
            os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))
    # SQLite would open it for reading, and say nothing until the first write.
    if not os.access(path, os.W_OK):
        raise PermissionError("this user cannot write to it")
    with ExitStack() as on_failure:

        def connect(busy_seconds: float = BUSY_SECONDS) -> sqlite3.Connection:
            new = sqlite3.connect(
                path, timeout=busy_seconds, isolation_level=None, check_same_thread=False
            )
            on_failure.callback(new.close)
            return new

        writer, *readers = connect(), connect(), connect()
        # Before the journal mode, which would be a change to a copy of a newer database.
        if writer.execute("SELECT 1 FROM sqlite_master WHERE name = 'sayso_migrations'").fetchall():
            known_format(SqliteTx(writer, 0.0))
        _use_wal(writer)
        for setting in _WRITER_SETTINGS:
            writer.execute(f"PRAGMA {setting}")
        for reader in readers:
            reader.execute("PRAGMA query_only = ON")
        log = Log(writer, connect(0))
        on_failure.pop_all()
    return writer, readers, log


def _use_wal(connection: sqlite3.Connection) -> None:
    # Changing the journal mode does not wait for a lock, and two nodes may start together.
    for tries_left in reversed(range(100)):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not tries_left or error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(0.05)
