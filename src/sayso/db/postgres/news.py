"""How PostgreSQL's nodes tell each other of changes, with LISTEN and NOTIFY.

Commits that notify take turns, so a changed operation is announced only if someone waits for it.
A node that waits holds a shared advisory lock for it. A writer tries to take that lock for itself:

- If it cannot, someone may be waiting, so it notifies.
- If it can, no node gets the lock until the change is committed. A node looks at the operation
  again whenever it has got the lock, and so finds the change.
"""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg

from sayso.db.base import NEWS_IS_DUE, WORK_IS_DUE, Listener

_POLL_SECONDS = 0.05  # the longest that a new wait goes without its lock
_RETRY_SECONDS = 0.5

# Operations share 256 locks, so that a crowd of waiters cannot fill the server's table of locks.
_LOCK = f"{0x5341_5953}, hashtext(topic) & 255"
_TOPICS = "FROM unnest(string_to_array({}, ' ')) topic"
_HOLD = f"SELECT topic {_TOPICS.format('%s')} WHERE pg_try_advisory_lock_shared({_LOCK})"
_RELEASE = f"SELECT pg_advisory_unlock_shared({_LOCK}) {_TOPICS.format('%s')}"
# Takes the sender's name, and topics with spaces between them.
TELL = (
    f"SELECT pg_notify('sayso', ?::text || ' ' || topic) {_TOPICS.format('?')}"
    f" WHERE topic IN ('{WORK_IS_DUE}', '{NEWS_IS_DUE}') OR NOT pg_try_advisory_xact_lock({_LOCK})"
)


class News:
    """A node's listening connection, which has a thread to itself."""

    def __init__(self, address: str, node: str, listener: Listener) -> None:
        self._address, self._node, self._listener = address, node, listener
        self._loop = asyncio.get_running_loop()
        self._waits: dict[object, str] = {}
        self._is_misplaced = False

    @contextmanager
    def awaiting(self, operation_id: str) -> Iterator[None]:
        self._waits[wait := object()] = operation_id
        try:
            yield
        finally:
            del self._waits[wait]

    def connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(self._address, autocommit=True, prepare_threshold=None)
        connection.execute("LISTEN sayso")
        return connection

    def reconnect(self) -> None:
        """From any thread. A former primary keeps its connections, and has no news."""
        self._is_misplaced = True

    def listen(self, connection: psycopg.Connection[Any], closed: threading.Event) -> None:
        held: set[str] = set()
        with suppress(RuntimeError):  # the event loop has gone without closing the gate
            while not closed.is_set():
                try:
                    if connection.closed or self._is_misplaced:
                        self._is_misplaced = False
                        connection.close()
                        connection, held = self.connect(), set()
                        self._hear(None)
                    held = self._hold_locks(connection, held)
                    for notice in connection.notifies(timeout=_POLL_SECONDS):
                        node, _, topic = notice.payload.partition(" ")
                        if node != self._node:
                            self._hear(topic or None)
                except psycopg.Error:
                    connection.close()
                    closed.wait(_RETRY_SECONDS)
        connection.close()

    def _hold_locks(self, connection: psycopg.Connection[Any], held: set[str]) -> set[str]:
        """One for each awaited operation. If a writer has it just now, the next round gets it."""
        awaited, taken = set(self._waits.copy().values()), set()
        if ended := held - awaited:
            connection.execute(_RELEASE.encode(), [" ".join(ended)])
        if new := awaited - held:
            taken = {topic for (topic,) in connection.execute(_HOLD.encode(), [" ".join(new)])}
        for operation_id in taken:
            self._hear(operation_id)  # nobody was told of a change before this moment
        return held & awaited | taken

    def _hear(self, topic: str | None) -> None:
        self._loop.call_soon_threadsafe(self._listener, topic)
