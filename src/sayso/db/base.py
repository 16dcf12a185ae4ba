"""What the engine may assume of either database."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import pydantic_core

T = TypeVar("T")
Row = tuple[Any, ...]

# Told what another process changed: an operation's id, one of the two topics below, or None if
# that is not known.
Listener = Callable[[str | None], None]
WORK_IS_DUE, NEWS_IS_DUE = "work", "news"


class Tx(ABC):
    """One transaction. `now` is read once, after its locks are held."""

    def __init__(self, now: float) -> None:
        self.now = now
        self.after_commit: list[Callable[[], None]] = []

    @abstractmethod
    def run(self, sql: str, *values: object) -> Any:
        """Parameters are written as `?`. Returns a cursor.

        It may be sent, and so fail, as late as the next lookup or the commit.
        """

    def rows(self, sql: str, *values: object) -> list[Row]:
        rows: list[Row] = self.run(sql, *values).fetchall()
        return rows

    def row(self, sql: str, *values: object) -> Row | None:
        rows = self.rows(sql, *values)
        return rows[0] if rows else None

    @abstractmethod
    def broadcast(self, topic: str) -> None:
        """Tell other processes, on commit, that an operation changed or something fell due."""

    skip_locked = ""
    column_types: dict[str, str]


# Makes the lookups that a body will begin with, so that a server can answer them all at once.
# It may not be run at all, and if it is, it is given no rows.
Ahead = Callable[[Tx], object] | None


class Store(ABC):
    """Runs transactions, on any thread. A body holds locks, so it only does SQL."""

    # Added to the clock. Tests move it to pass time without waiting.
    skew_seconds = 0.0
    # Whether `open` upgrades an older format. A new database gets its tables either way.
    upgrades = True

    @abstractmethod
    async def open(self, listener: Listener) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def read(self, body: Callable[[Tx], T]) -> T:
        """Sees everything that was committed before it began."""

    @abstractmethod
    async def write(
        self, body: Callable[[Tx], T], locks: Iterable[str] = (), *, alone: bool = False
    ) -> T:
        """Returns once durably committed.

        Writes that share a lock run in turn. One that runs `alone` overlaps with no other, which
        is how a revocation or a halt is ordered against every claim.
        """

    async def read_briefly(self, body: Callable[[Tx], T], ahead: Ahead = None) -> T:
        """For a body that looks up a few rows by key, which may cost less than a thread does."""
        return await self.read(body)

    async def write_briefly(
        self, body: Callable[[Tx], T], locks: Iterable[str] = (), ahead: Ahead = None
    ) -> T:
        """The same, for a body that changes one operation."""
        return await self.write(body, locks)


def run_body(body: Callable[[Tx], T], tx: Tx) -> T:
    """Whatever goes wrong in it comes out as an exception that can be handed to its caller."""
    try:
        return body(tx)
    except BaseException as error:
        is_exit = isinstance(error, KeyboardInterrupt | SystemExit)
        if is_exit and threading.current_thread() is threading.main_thread():
            raise  # a signal's handler, which speaks to the host
        # A future cannot carry StopIteration, and a panic in an extension is no Exception.
        if isinstance(error, StopIteration) or not isinstance(error, Exception):
            raise RuntimeError(f"A transaction raised {type(error).__name__}.") from error
        raise


def dump(value: object) -> str | None:
    return None if value is None else pydantic_core.to_json(value).decode()


def load(text: str | None, kind: Callable[..., Any] | None = None) -> Any:
    if text is None:
        return None
    value = pydantic_core.from_json(text)
    return kind(**value) if kind else value


def marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))
