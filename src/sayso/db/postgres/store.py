"""PostgreSQL: advisory locks order the writes, and brief jobs share their transactions.

A pooler must be in session mode, because transaction mode breaks LISTEN, session settings and
prepared statements. The tests use PgBouncer.

The server takes a frozen node's locks away after 15 seconds. It cannot if the node froze between
two packets of a statement over 8 KiB, or while it received an answer too large for the socket's
buffers. That node keeps its locks until it wakes or dies.
"""

import asyncio
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.errors import DuplicatePreparedStatement, InvalidSqlStatementName
from psycopg_pool import ConnectionPool, PoolTimeout

from sayso.db.base import NOT_RUNNING, Job, Kind, Listener, Store, Tx
from sayso.db.migrate import create, migrate
from sayso.db.postgres.lane import Lane
from sayso.db.postgres.news import News
from sayso.db.postgres.pipeline import Pipeline
from sayso.db.postgres.tx import Demoted, Shared
from sayso.values.errors import ConfigError, Unavailable

# Threads, each with a connection. Apart, so that neither a read nor a halt queues behind writes.
_LANES: dict[Kind, int] = {"read": 4, "write": 8, "alone": 1}
_WAIT_SECONDS = 10
_LAST_SECONDS = 0.05
_TRIES = 3

# With a host's 0, times would come back rounded, and the audit log would seem to be changed.
_EXACT_FLOATS = "SET extra_float_digits = 3"
_SESSION = (
    f"{_EXACT_FLOATS};"
    # A claim must survive a power cut, whatever the server's default is.
    "SELECT set_config('synchronous_commit', 'on', false)"
    " WHERE current_setting('synchronous_commit') = 'off';"
    # A node that freezes inside a transaction must not keep its locks.
    "SET idle_in_transaction_session_timeout = '15s'"
)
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
_SHARED_SESSION = (DuplicatePreparedStatement, InvalidSqlStatementName)
_NOT_THE_BODYS_DOING = (psycopg.OperationalError, psycopg.InternalError, *_SHARED_SESSION)

Connection = psycopg.Connection[Any]


class _Pipelined(Connection):
    @cached_property
    def statements(self) -> Pipeline:
        return Pipeline(self)


class PostgresStore(Store):
    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = url
        self._node = secrets.token_hex(4)
        self._closed = threading.Event()
        self._is_down = False
        self._lanes: dict[Kind, Lane] = {}

    async def open(self, listener: Listener) -> None:
        # After a failover, a name or a list of hosts may still lead to the former primary.
        address = _address(self._url, target_session_attrs="read-write")
        self._news = News(address, self._node, listener)
        listening = await asyncio.to_thread(_reach, self._news.connect)
        self._pool = ConnectionPool(
            address,
            connection_class=_Pipelined,
            min_size=1,
            max_size=sum(_LANES.values()),
            timeout=_WAIT_SECONDS,
            # Its pauses between tries double, so start afresh before they outlast the outage.
            reconnect_timeout=_WAIT_SECONDS / 2,
            kwargs={"autocommit": True, "prepare_threshold": None},
            configure=_configure,
            open=True,
        )
        self._lanes = {kind: Lane(size, self._run) for kind, size in _LANES.items()}
        listen = partial(self._news.listen, listening, self._closed)
        threading.Thread(target=listen, name="sayso-listen", daemon=True).start()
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
        lanes, self._lanes = self._lanes, {}
        if lanes:
            await asyncio.gather(*(lane.close() for lane in lanes.values()))
            await asyncio.to_thread(self._pool.close)

    def awaiting(self, operation_id: str) -> AbstractContextManager[None]:
        return self._news.awaiting(operation_id)

    def submit(self, job: Job) -> asyncio.Future[Any]:
        if not self._lanes:
            raise Unavailable(NOT_RUNNING)
        return self._lanes[job.kind].submit(job)

    def _now(self, reading: float, as_of: float | None) -> float:
        return self.clock.now(reading + self.skew_seconds, as_of)

    def _run(self, jobs: list[Job]) -> list[Job]:
        """Leaves each job with its result or its error, but for those that it returns unrun."""
        try:
            left_out = self._transact(jobs)
        except BaseException as error:
            self._is_down = self._is_down or isinstance(error, PoolTimeout)
            # A commit that was cut off may have happened, so no body runs again.
            for job in jobs:
                job.error = _unavailable(error)
            return []
        for job in jobs:
            if isinstance(job.error, _NOT_THE_BODYS_DOING):
                job.error = _unavailable(job.error)
        return left_out

    def _transact(self, jobs: list[Job]) -> list[Job]:
        until = jobs[0].asked_at + _WAIT_SECONDS
        for _ in range(_TRIES):
            if self._closed.is_set():  # or closing would wait out an outage once for each caller
                raise Unavailable(NOT_RUNNING)
            # In an outage time in the queue counts, or each caller would wait it out in turn.
            left = until - time.monotonic() if self._is_down else _WAIT_SECONDS
            shared = None
            try:
                with self._pool.connection(max(left, _LAST_SECONDS)) as connection:
                    self._is_down = False
                    shared = Shared(connection.statements, jobs, self._now)
                    shared.finish(self._node)
                    return shared.left_out
            except Demoted:
                self._is_down = True
                self._pool.drain()
                self._news.reconnect()
            except psycopg.OperationalError as error:
                if shared or isinstance(error, PoolTimeout):
                    raise
                # No body has run, so another connection can be tried. After a restart all are dead.
                self._pool.check()
        raise Unavailable("The gate's database does not answer.")


@contextmanager
def connected(url: str, *statements: str, autocommit: bool = False) -> Iterator[Connection]:
    """One connection for work beside the gate. It begins with these statements."""
    try:
        with _reach(partial(psycopg.connect, _address(url), autocommit=autocommit)) as connection:
            for statement in (*statements, _EXACT_FLOATS):
                connection.execute(statement.encode())
            yield connection
    except psycopg.Error as error:
        raise ConfigError(f"PostgreSQL failed: {_first_line(error)}.") from None


def _reach(connect: Callable[[], Connection]) -> Connection:
    try:
        return connect()
    except (psycopg.Error, UnicodeError) as error:  # the second is for a host name that is none
        raise ConfigError(f"PostgreSQL cannot be reached: {_first_line(error)}.") from None


def _unavailable(error: BaseException) -> Unavailable:
    """The server's message is left out, as it may quote a value."""
    if isinstance(error, Unavailable):
        return Unavailable(error.message)
    cause = type(error).__name__
    if isinstance(error, _SHARED_SESSION):
        cause = "others share its sessions. A pooler in front of it must be in session mode"
    return Unavailable(f"The gate's database failed: {cause}.")


def _address(url: str, **defaults: str) -> str:
    # A raw @ or / ends a password early. The rest would be taken for a host, and shown in errors.
    after_user = re.sub(r"^[^@/]*@", "", url.partition("://")[2])
    if "@" not in re.sub(r"\?\w+=.*", "", after_user):
        with suppress(psycopg.Error, ValueError):  # their messages quote the URL
            return make_conninfo("", **_DEFAULTS | defaults | conninfo_to_dict(url) | _UTF8)
    raise ConfigError(
        "The database URL is not a valid PostgreSQL URL."
        " In a name or a password, write @ as %40, / as %2F and % as %25."
    )


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".")


def require_utf8(tx: Tx) -> None:
    (encoding,) = tx.rows("SHOW server_encoding")[0]
    if encoding not in ("UTF8", "SQL_ASCII"):  # the second stores any bytes as they come
        raise ConfigError(f"The database's encoding is {encoding}. Sayso needs one made with UTF8.")


def _prepare(tx: Tx, upgrades: bool) -> None:
    require_utf8(tx)
    if upgrades:
        migrate(tx)
    else:
        create(tx)


def _configure(connection: Connection) -> None:
    connection.execute(_SESSION, prepare=False)
