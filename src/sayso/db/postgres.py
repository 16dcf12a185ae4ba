"""PostgreSQL: advisory locks order the writes, and LISTEN carries changes between nodes."""

import asyncio
import hashlib
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic
from weakref import WeakValueDictionary

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.errors import DuplicatePreparedStatement, InvalidSqlStatementName
from psycopg_pool import ConnectionPool, PoolTimeout

from sayso.db.base import Ahead, Listener, Store, T, Tx, run_body
from sayso.db.migrate import create, migrate
from sayso.db.postgres_tx import CHANNEL, Pipelined, PipelinedTx, Step
from sayso.values.errors import ConfigError, Unavailable

# A thread and a connection each. Apart, so that neither a read nor a halt queues behind writes.
_LANES = {"read": 4, "write": 8, "alone": 1}
_WAIT_SECONDS = 10
_LAST_SECONDS = 0.05
_TRIES = 3
_EVERYTHING = 0x5341_5953_4F00_0001

_SESSION = (
    # A claim must survive a power cut, whatever the server's default is.
    "SELECT set_config('synchronous_commit', 'on', false)"
    " WHERE current_setting('synchronous_commit') = 'off';"
    # A node that freezes inside a transaction must not keep its locks.
    "SET idle_in_transaction_session_timeout = '15s'"
)
_NOW = "SELECT extract(epoch FROM clock_timestamp())::float8"
# A read's snapshot is no older than its BEGIN, so it must not claim to be newer.
_READ: list[Step] = [
    ("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", ()),
    ("SELECT extract(epoch FROM transaction_timestamp())::float8", ()),
]
# The URL may set its own. Without these, a server that vanishes is waited for for hours.
_DEFAULTS: dict[str, Any] = {
    "application_name": "sayso",
    "connect_timeout": _WAIT_SECONDS,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_UTF8 = {"client_encoding": "UTF8"}

Connection = psycopg.Connection[Any]


@dataclass(slots=True)
class _Job(Generic[T]):
    body: Callable[[Tx], T]
    steps: list[Step]
    ahead: Ahead
    asked_at: float


class _NotBegun(Exception):
    """Nothing of the body ran, so it is safe to try another connection."""


class PostgresStore(Store):
    def __init__(self, url: str) -> None:
        self._url = url
        self._node = secrets.token_hex(4)
        self._closed = threading.Event()
        self._is_down = False
        self._pool: ConnectionPool[Pipelined] | None = None
        self._turns: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    async def open(self, listener: Listener) -> None:
        self._loop, self._listener = asyncio.get_running_loop(), listener
        self._address = _address(self._url)
        try:
            listening = await asyncio.to_thread(self._connect_listener)
        except (psycopg.Error, UnicodeError) as error:
            raise ConfigError(f"PostgreSQL cannot be reached: {_first_line(error)}.") from None
        self._threads = {
            lane: ThreadPoolExecutor(size, "sayso-postgres") for lane, size in _LANES.items()
        }
        self._pool = ConnectionPool(
            self._address,
            connection_class=Pipelined,
            min_size=1,
            max_size=sum(_LANES.values()),
            timeout=_WAIT_SECONDS,
            # Its pauses between tries double, so start afresh before they outlast the outage.
            reconnect_timeout=_WAIT_SECONDS / 2,
            kwargs={"autocommit": True, "prepare_threshold": None},
            configure=_configure,
            open=True,
        )
        threading.Thread(
            target=self._listen, args=(listening,), name="sayso-listen", daemon=True
        ).start()
        try:
            await self.write(partial(_prepare, upgrades=self.upgrades), alone=True)
        except BaseException as error:
            await self.close()
            if isinstance(error, psycopg.Error):
                problem = _first_line(error)
                raise ConfigError(f"The gate's tables cannot be made: {problem}.") from None
            raise

    async def close(self) -> None:
        self._closed.set()
        if pool := self._pool:
            for threads in self._threads.values():
                await asyncio.to_thread(threads.shutdown)
            await asyncio.to_thread(pool.close)
            self._pool = None

    async def read(self, body: Callable[[Tx], T]) -> T:
        return await self.read_briefly(body)

    async def read_briefly(self, body: Callable[[Tx], T], ahead: Ahead = None) -> T:
        return await self._submit("read", _Job(body, _READ, ahead, time.monotonic()))

    async def write(
        self, body: Callable[[Tx], T], locks: Iterable[str] = (), *, alone: bool = False
    ) -> T:
        return await self._write(body, locks, alone, None)

    async def write_briefly(
        self, body: Callable[[Tx], T], locks: Iterable[str] = (), ahead: Ahead = None
    ) -> T:
        return await self._write(body, locks, False, ahead)

    async def _write(
        self, body: Callable[[Tx], T], locks: Iterable[str], alone: bool, ahead: Ahead
    ) -> T:
        # Each statement after the locks must see what their last holder committed.
        steps: list[Step] = [("BEGIN ISOLATION LEVEL READ COMMITTED", ())]
        steps.append(
            (f"SELECT pg_advisory_xact_lock{'' if alone else '_shared'}(?)", (_EVERYTHING,))
        )
        # Taken in one order, so that no two writes wait for each other.
        keys = sorted(set(map(_number, locks)))
        steps += [("SELECT pg_advisory_xact_lock(?)", (key,)) for key in keys]
        job = _Job(body, [*steps, (_NOW, ())], ahead, time.monotonic())
        async with AsyncExitStack() as turns:
            # The database's locks decide. These keep one busy record from taking every thread.
            for key in keys:
                await turns.enter_async_context(self._turns.setdefault(key, asyncio.Lock()))
            return await self._submit("alone" if alone else "write", job)

    async def _submit(self, lane: str, job: _Job[T]) -> T:
        if self._closed.is_set() or self._pool is None:
            raise Unavailable("The gate is not running.")
        return await self._loop.run_in_executor(self._threads[lane], self._run, self._pool, job)

    def _run(self, pool: ConnectionPool[Pipelined], job: _Job[T]) -> T:
        until = job.asked_at + _WAIT_SECONDS
        for _ in range(_TRIES):
            if self._closed.is_set():  # or closing would wait out an outage once for each caller
                raise Unavailable("The gate is not running.")
            try:
                # In an outage time in the queue counts, or each caller would wait it out in turn.
                left = until - time.monotonic() if self._is_down else _WAIT_SECONDS
                with pool.connection(max(left, _LAST_SECONDS)) as connection:
                    self._is_down = False
                    return self._transact(connection, job)
            except _NotBegun:
                pool.check()  # the server restarted, so the other connections are dead too
            except (DuplicatePreparedStatement, InvalidSqlStatementName):
                raise Unavailable(
                    "The gate's database failed: others share its sessions."
                    " A pooler in front of it must be in session mode."
                ) from None
            except (psycopg.OperationalError, psycopg.InternalError) as error:
                self._is_down = self._is_down or isinstance(error, PoolTimeout)
                # A commit that was cut off may have happened, so the body does not run again.
                raise Unavailable(f"The gate's database failed: {type(error).__name__}.") from None
        raise Unavailable("The gate's database does not answer.")

    def _transact(self, connection: Pipelined, job: _Job[T]) -> T:
        tx = PipelinedTx(connection, self._node)
        try:
            tx.begin(job.steps, job.ahead, self.skew_seconds)
        except psycopg.OperationalError:
            raise _NotBegun from None
        result = run_body(job.body, tx)
        tx.commit()
        for callback in tx.after_commit:
            self._loop.call_soon_threadsafe(callback)
        return result

    def _connect_listener(self) -> Connection:
        connection = psycopg.connect(self._address, autocommit=True)
        connection.execute(f"LISTEN {CHANNEL}")
        return connection

    def _listen(self, connection: Connection) -> None:
        with suppress(RuntimeError):  # the event loop has gone without closing the gate
            while not self._closed.is_set():
                try:
                    if connection.closed:
                        connection = self._connect_listener()
                        self._loop.call_soon_threadsafe(self._listener, None)
                    for notice in connection.notifies(timeout=0.2):
                        node, _, topic = notice.payload.partition(" ")
                        if node != self._node:
                            self._loop.call_soon_threadsafe(self._listener, topic or None)
                except psycopg.Error:
                    connection.close()
                    self._closed.wait(0.5)
        connection.close()


def _address(url: str) -> str:
    # A raw @ or / ends a password early. The rest would be taken for a host, and shown in errors.
    after_user = re.sub(r"^[^@/]*@", "", url.partition("://")[2])
    if "@" not in re.sub(r"\?\w+=.*", "", after_user):
        with suppress(psycopg.Error, ValueError):  # their messages quote the URL
            return make_conninfo("", **_DEFAULTS | conninfo_to_dict(url) | _UTF8)
    raise ConfigError(
        "The database URL is not a valid PostgreSQL URL."
        " In a name or a password, write @ as %40, / as %2F and % as %25."
    )


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".")


def _prepare(tx: Tx, upgrades: bool) -> None:
    (encoding,) = tx.rows("SHOW server_encoding")[0]
    if encoding not in ("UTF8", "SQL_ASCII"):  # the second stores any bytes as they come
        raise ConfigError(f"The database's encoding is {encoding}. Sayso needs one made with UTF8.")
    if upgrades:
        migrate(tx)
    else:
        create(tx)


def _configure(connection: Connection) -> None:
    connection.execute(_SESSION, prepare=False)


def _number(lock: str) -> int:
    return int.from_bytes(hashlib.blake2b(lock.encode(), digest_size=7).digest())
