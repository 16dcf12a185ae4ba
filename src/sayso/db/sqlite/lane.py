"""One SQLite connection, and the thread that does whatever would hold up the event loop.

Jobs that wait together form a group, and share a transaction. Brief bodies run on the loop: on a
thread they would trade the GIL with it at every statement. The thread runs the other bodies, waits
for other processes' locks, and commits a group while the loop gathers the next.
"""

import asyncio
import math
import queue
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sayso.db.base import Job, Listener, Tx
from sayso.db.sqlite.log import Log
from sayso.values.errors import Unavailable

BUSY_SECONDS = 30

_LAST_SECONDS = 0.05
_LARGEST_GROUP = 64
_WATCH_SECONDS = 0.05
_BRIEF_SECONDS = 0.005  # as long as a busy thread keeps the GIL from the loop
_STALL_SECONDS = 0.05  # after this long on the loop, the thread does the rest of a group


class _Group:
    def __init__(self, jobs: list[Job]) -> None:
        self.jobs, self.unrun = jobs, deque(jobs)
        self.began_at: float | None = None
        self.has_ended = False


class Lane:
    """The one with a listener and a log is the one that writes."""

    def __init__(
        self,
        connection: sqlite3.Connection,
        now: Callable[[], float],
        new_tx: Callable[[sqlite3.Connection, float], Tx],
        listener: Listener | None = None,
        log: Log | None = None,
    ) -> None:
        self._connection, self._new_tx, self._listener = connection, new_tx, listener
        self._now, self._log, self._writes = now, log, listener is not None
        self._loop = asyncio.get_running_loop()
        self._gathering: list[Job] = []
        self._for_thread: queue.SimpleQueue[_Group | None] = queue.SimpleQueue()
        self._is_with_thread = False  # a group that it has yet to hand back
        self._in_use = threading.Lock()
        self._data_version: int | None = None
        self._watch_at = 0.0
        self._body_seconds = self._commit_seconds = 0.0  # of a brief job, lately
        self._busy_seconds: float = BUSY_SECONDS
        self._is_locked_out = False
        self.thread = threading.Thread(target=self._serve, name="sayso-sqlite", daemon=True)
        self.thread.start()

    def submit(self, job: Job) -> asyncio.Future[Any]:
        # Whatever else is submitted in this turn of the loop shares its commit.
        if not (self._gathering or self._is_with_thread):
            self._loop.call_soon(self._start_next)
        if job.is_urgent:
            self._gathering.insert(sum(each.is_urgent for each in self._gathering), job)
        else:
            self._gathering.append(job)
        return job.future

    def stop(self) -> None:
        """After the work that it has been given."""
        while self._gathering:
            self._for_thread.put(self._next_group())
        self._for_thread.put(None)

    def _next_group(self) -> _Group:
        # An urgent job is answered at its commit, so it shares that with no other.
        size = 1 if self._gathering[0].is_urgent else _LARGEST_GROUP
        jobs, self._gathering = self._gathering[:size], self._gathering[size:]
        return _Group(jobs)

    def _start_next(self) -> None:
        if self._is_with_thread or not self._gathering:
            return
        group = self._next_group()
        try:
            if self._body_seconds < _BRIEF_SECONDS and all(job.is_brief for job in group.jobs):
                self._advance(group, on_the_loop=True)
        finally:
            if group.has_ended:
                self._answer(group)
            else:
                self._is_with_thread = True
                self._for_thread.put(group)

    def _answer(self, group: _Group) -> None:
        self._is_with_thread = False
        for job in group.jobs:
            job.answer()
        if self._gathering:
            self._loop.call_soon(self._start_next)

    def _serve(self) -> None:
        with suppress(RuntimeError):  # the event loop has gone without closing the gate
            while group := self._wait_for_group():
                self._advance(group, on_the_loop=False)
                self._notice_others()
                # Last, so that the loop wakes to find this thread going to sleep.
                self._loop.call_soon_threadsafe(self._answer, group)
        with self._in_use:
            if self._log:
                self._log.close()
            self._connection.close()

    def _wait_for_group(self) -> _Group | None:
        while True:
            with suppress(queue.Empty):
                return self._for_thread.get(timeout=_WATCH_SECONDS if self._writes else None)
            self._notice_others()

    def _advance(self, group: _Group, *, on_the_loop: bool) -> None:
        """The thread takes it to its end, the loop as far as it can without waiting."""
        if not self._in_use.acquire(blocking=not on_the_loop):
            return
        try:
            if group.began_at is None and not self._begin(group, on_the_loop):
                return
            self._run(group, _STALL_SECONDS if on_the_loop else math.inf)
            # Writes that come together leave the loop work to do while the disk syncs.
            is_lone = len(group.jobs) == 1 and self._commit_seconds < _BRIEF_SECONDS
            if not group.unrun and (is_lone or not (on_the_loop and self._writes)):
                self._end(group)
        except BaseException as error:
            group.has_ended = True
            for job in group.jobs:
                job.error = _unavailable(error)
            with suppress(sqlite3.Error):  # the next transaction reports it
                self._connection.rollback()
            if not isinstance(error, sqlite3.Error | MemoryError):
                raise  # such as Ctrl-C, on the event loop
        finally:
            self._in_use.release()

    def _begin(self, group: _Group, on_the_loop: bool) -> bool:
        """False if another process is writing, which the loop does not wait for."""
        # While locked out, time in the queue counts, or each group would wait it out in turn.
        waited = time.monotonic() - group.jobs[0].asked_at if self._is_locked_out else 0
        busy_seconds = 0 if on_the_loop else max(BUSY_SECONDS - waited, _LAST_SECONDS)
        if self._writes and busy_seconds != self._busy_seconds:
            self._connection.execute(f"PRAGMA busy_timeout = {round(busy_seconds * 1000)}")
            self._busy_seconds = busy_seconds
        now = self._now()  # a read's snapshot is no older, so it must not claim to be newer
        try:
            self._connection.execute("BEGIN IMMEDIATE" if self._writes else "BEGIN")
        except sqlite3.OperationalError:
            if on_the_loop:
                return False
            self._is_locked_out = True
            raise
        group.began_at, self._is_locked_out = now, False
        return True

    def _run(self, group: _Group, most_seconds: float) -> None:
        assert group.began_at is not None
        is_shared, began = self._writes and len(group.jobs) > 1, time.monotonic()
        until = began + most_seconds
        while group.unrun and began < until:
            job = group.unrun.popleft()
            now = self._now() if self._writes else group.began_at
            self._run_job(job, self._new_tx(self._connection, now), is_shared)
            ended = time.monotonic()
            if job.is_brief:
                self._body_seconds += (ended - began - self._body_seconds) / 8
            began = ended

    def _run_job(self, job: Job, tx: Tx, is_shared: bool) -> None:
        """One body's failure undoes its own changes only. A lost transaction fails the group."""
        if is_shared:
            self._connection.execute("SAVEPOINT job")
        job.run(tx)
        # The other kinds, such as a broken constraint, are the body's own doing.
        if job.error and type(job.error) in (sqlite3.OperationalError, sqlite3.DatabaseError):
            if not self._connection.in_transaction:
                raise job.error
            job.error = _unavailable(job.error)
        if is_shared:
            if job.error:
                self._connection.execute("ROLLBACK TO job")
            self._connection.execute("RELEASE job")

    def _end(self, group: _Group) -> None:
        began, lone = time.monotonic(), group.jobs[0] if len(group.jobs) == 1 else None
        self._connection.execute("ROLLBACK" if lone and lone.error else "COMMIT")
        group.has_ended = True
        if self._log:
            self._log.checkpoint_if_full()
        if lone and lone.is_brief:
            self._commit_seconds += (time.monotonic() - began - self._commit_seconds) / 8

    def _notice_others(self) -> None:
        if not self._listener or time.monotonic() < self._watch_at:
            return
        self._watch_at = time.monotonic() + _WATCH_SECONDS
        with self._in_use, suppress(sqlite3.Error):  # the next transaction reports it
            (version,) = self._connection.execute("PRAGMA data_version").fetchone()
            if version != self._data_version:
                self._data_version = version
                self._loop.call_soon_threadsafe(self._listener, None)


def _unavailable(cause: BaseException) -> Unavailable:
    error = Unavailable(f"The gate's database failed: {cause}.")
    error.__cause__ = cause
    return error
