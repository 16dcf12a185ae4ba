"""Real SQLite, run in line, with a say in what becomes of each commit."""

import asyncio
import sqlite3
import time
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, Literal

from bench.faults.clock import dice, tick
from sayso.db.base import Job, Listener, Store, T, Tx
from sayso.db.migrate import migrate
from sayso.db.sqlite.store import SqliteTx
from sayso.values.errors import Unavailable

Fate = Literal["crash before commit", "crash after commit", "commit fails", "commit unanswered"]
FATES: tuple[Fate, ...] = (
    "crash before commit",
    "crash after commit",
    "commit fails",
    "commit unanswered",
)


@cache
def _migrated() -> bytes:
    connection = sqlite3.connect(":memory:", isolation_level=None)
    migrate(SqliteTx(connection, 0.0))
    return connection.serialize()


class Database:
    """`fate` is asked before each commit that would change something."""

    def __init__(self, fate: Callable[[], Fate | None], crash: Callable[[], None]) -> None:
        self.connection = sqlite3.connect(":memory:", isolation_level=None)
        self.connection.deserialize(_migrated())
        self.connection.execute("PRAGMA foreign_keys = ON")
        self.fate, self.crash = fate, crash
        self.listeners: dict[Store, Listener] = {}


class InLine(Store):
    """Transactions run one at a time, as SQLite's do. Others run on the way there and back."""

    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database

    async def open(self, listener: Listener) -> None:
        self._database.listeners[self] = listener

    async def close(self) -> None:
        self._database.listeners.pop(self, None)

    def submit(self, job: Job) -> Awaitable[Any]:
        return self._read(job.body) if job.kind == "read" else self._write(job.body)

    async def _read(self, body: Callable[[Tx], T]) -> T:
        tick()
        result = body(SqliteTx(self._database.connection, time.time()))
        await _travel()
        return result

    async def _write(self, body: Callable[[Tx], T]) -> T:
        await _travel()
        tick()
        database, connection = self._database, self._database.connection
        tx, changes = SqliteTx(connection, time.time()), connection.total_changes
        connection.execute("BEGIN")
        try:
            result = body(tx)
            changed = connection.total_changes != changes
            fate = database.fate() if changed else None
            if fate not in ("crash before commit", "commit fails"):
                connection.execute("COMMIT")
        finally:
            connection.rollback()
        for store, listener in database.listeners.items():
            if changed and store is not self:
                listener(None)
        if fate in ("crash before commit", "crash after commit"):
            del database.listeners[self]
            database.crash()
        await _travel()
        if fate:
            raise Unavailable("The gate's database failed: the connection was lost.")
        for callback in tx.after_commit:
            callback()
        return result


async def _travel() -> None:
    roll = dice().random()
    await asyncio.sleep(roll * 50 if roll < 0.02 else roll / 200)
