"""SQLite: one thread that writes, committing whatever is waiting as a group, and one that reads."""

import asyncio
import os
import queue
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sayso.core.errors import ConfigError, Unavailable
from sayso.store.base import Listener, Store, T, Tx
from sayso.store.migrate import migrate

_BUSY_SECONDS = 30
_LARGEST_GROUP = 128
_WATCH_SECONDS = 0.05


class SqliteTx(Tx):
    column_types = {"serial": "INTEGER PRIMARY KEY", "bytes": "BLOB"}  # noqa: RUF012

    def __init__(self, connection: sqlite3.Connection, now: float) -> None:
        super().__init__(now)
        self._connection = connection

    def run(self, sql: str, *values: object) -> sqlite3.Cursor:
        return self._connection.execute(sql, values)

    def broadcast(self, operation_id: str) -> None:
        """SQLite has no channel. Other processes watch its `data_version` instead."""


@dataclass(slots=True)
class _Job:
    body: Callable[[Tx], Any]
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None
    tx: Tx | None = None


class SqliteStore(Store):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._writes: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._reads: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._data_version: int | None = None

    async def open(self, listener: Listener) -> None:
        self._loop, self._listener = asyncio.get_running_loop(), listener
        try:
            writer, reader = await asyncio.to_thread(self._connect)
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(f"The database {self._path} cannot be opened: {error}.") from None
        for jobs, connection in ((self._writes, writer), (self._reads, reader)):
            thread = threading.Thread(
                target=self._serve, args=(jobs, connection), name="sayso-sqlite", daemon=True
            )
            thread.start()
            self._threads.append(thread)
        await self.write(migrate, alone=True)

    def _connect(self) -> tuple[sqlite3.Connection, sqlite3.Connection]:
        # Whoever can write this file can approve anything.
        if not self._path.exists():
            os.close(os.open(self._path, os.O_CREAT | os.O_RDONLY, 0o600))
        writer, reader = (
            sqlite3.connect(
                self._path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            for _ in range(2)
        )
        _use_wal(writer)
        for setting in ("synchronous = FULL", "fullfsync = ON", "foreign_keys = ON"):
            writer.execute(f"PRAGMA {setting}")
        writer.execute("PRAGMA temp_store = MEMORY")
        # Only the writer checkpoints: before SQLite 3.51.3, two that do can corrupt the log.
        reader.execute("PRAGMA query_only = ON")
        return writer, reader

    async def close(self) -> None:
        threads, self._threads = self._threads, []
        for jobs, thread in reversed(list(zip((self._writes, self._reads), threads, strict=False))):
            jobs.put(None)
            await asyncio.to_thread(thread.join)

    async def read(self, body: Callable[[Tx], T]) -> T:
        return await self._submit(self._reads, body)

    async def write(
        self, body: Callable[[Tx], T], locks: Iterable[str] = (), *, alone: bool = False
    ) -> T:
        return await self._submit(self._writes, body)  # the file's one write lock covers them all

    def _submit(
        self, jobs: queue.SimpleQueue[_Job | None], body: Callable[[Tx], T]
    ) -> asyncio.Future[T]:
        if not self._threads:
            raise Unavailable("The gate is not running.")
        job = _Job(body, self._loop.create_future())
        jobs.put(job)
        return job.future

    def _serve(self, jobs: queue.SimpleQueue[_Job | None], connection: sqlite3.Connection) -> None:
        writes = jobs is self._writes
        stopping = False
        while not stopping:
            waiting = _take(jobs, _WATCH_SECONDS if writes else None)
            group = [job for job in waiting if job]
            stopping = len(group) < len(waiting)
            try:
                if group:
                    self._transact(connection, group, writes)
                if writes:
                    self._notice_others(connection)
            except sqlite3.Error:
                pass  # the next transaction reports it to someone who is waiting
            except RuntimeError:
                stopping = True  # the event loop has gone without closing the gate
        connection.close()

    def _transact(self, connection: sqlite3.Connection, group: list[_Job], writes: bool) -> None:
        try:
            # A read's snapshot is no older than this moment, so it must not claim to be newer.
            began_at = time.time()
            connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            for job in group:
                now = (time.time() if writes else began_at) + self.skew_seconds
                _run(connection, job, SqliteTx(connection, now), writes)
            connection.execute("COMMIT")
        except sqlite3.Error as error:
            for job in group:
                job.error = Unavailable(f"The gate's database failed: {error}.")
        self._loop.call_soon_threadsafe(_deliver, group)
        if connection.in_transaction:
            connection.execute("ROLLBACK")

    def _notice_others(self, connection: sqlite3.Connection) -> None:
        (version,) = connection.execute("PRAGMA data_version").fetchone()
        if version != self._data_version:
            self._data_version = version
            self._loop.call_soon_threadsafe(self._listener, None)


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


def _take(jobs: queue.SimpleQueue[_Job | None], timeout: float | None) -> list[_Job | None]:
    try:
        waiting = [jobs.get(timeout=timeout)]
    except queue.Empty:
        return []
    while len(waiting) < _LARGEST_GROUP and not jobs.empty():
        waiting.append(jobs.get())
    return waiting


def _run(connection: sqlite3.Connection, job: _Job, tx: Tx, writes: bool) -> None:
    """One body's failure undoes its own changes only. The database's fails the whole group."""
    if writes:
        connection.execute("SAVEPOINT job")
    try:
        job.result, job.tx = job.body(tx), tx
    except sqlite3.OperationalError:
        raise
    except Exception as error:
        job.error = error
        if writes:
            connection.execute("ROLLBACK TO job")
    if writes:
        connection.execute("RELEASE job")


def _deliver(group: list[_Job]) -> None:
    for job in group:
        if job.tx and not job.error:
            for callback in job.tx.after_commit:
                callback()
        if job.future.cancelled():
            continue
        if job.error:
            job.future.set_exception(job.error)
        else:
            job.future.set_result(job.result)
