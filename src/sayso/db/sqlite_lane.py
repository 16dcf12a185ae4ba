"""One SQLite connection, and the thread that does whatever would hold up the event loop.

Brief bodies run on the loop: on a thread they would trade the GIL with it at every statement.
"""

import asyncio
import math
import queue
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from sayso.db.base import Listener, T, Tx, run_body
from sayso.db.sqlite_log import Log
from sayso.values.errors import Unavailable

BUSY_SECONDS = 30

_LAST_SECONDS = 0.05
_LARGEST_GROUP = 64
_WATCH_SECONDS = 0.05
_BRIEF_SECONDS = 0.005  # as long as a busy thread keeps the GIL from the loop
_STALL_SECONDS = 0.05  # after this long on the loop, the thread does the rest of a group


@dataclass(slots=True)
class _Job:
    body: Callable[[Tx], Any]
    future: asyncio.Future[Any]
    is_brief: bool
    asked_at: float
    result: Any = None
    error: Exception | None = None
    tx: Tx | None = None


class _Group:
    """Jobs that share a transaction."""

    def __init__(self, jobs: list[_Job]) -> None:
        self.jobs, self.is_brief = jobs, all(job.is_brief for job in jobs)
        self.unrun = deque(jobs)
        self.began_at: float | None = None
        self.has_ended = False


class Lane:
    """The one with a listener and a log is the one that writes. `new_tx` is given the time."""

    def __init__(
        self,
        connection: sqlite3.Connection,
        new_tx: Callable[[float], Tx],
        listener: Listener | None,
        log: Log | None,
    ) -> None:
        self._connection, self._new_tx, self._listener = connection, new_tx, listener
        self._log, self._writes = log, listener is not None
        self._loop = asyncio.get_running_loop()
        self._gathering: list[_Job] = []
        self._waiting: queue.SimpleQueue[_Group | None] = queue.SimpleQueue()
        self._data_version: int | None = None
        self._watch_at = 0.0
        self._in_use = threading.Lock()
        self._with_thread = 0  # groups that it has yet to answer
        self._body_seconds = self._commit_seconds = 0.0  # of a brief job, lately
        self._busy_seconds: float = BUSY_SECONDS
        self._is_locked_out = False
        self.thread = threading.Thread(target=self._serve, name="sayso-sqlite", daemon=True)
        self.thread.start()

    def submit(self, body: Callable[[Tx], T], *, is_brief: bool = False) -> asyncio.Future[T]:
        # Whatever else is submitted in this turn of the loop shares its commit.
        if not self._gathering:
            self._loop.call_soon(self._start_next)
        job = _Job(body, self._loop.create_future(), is_brief, time.monotonic())
        self._gathering.append(job)
        return job.future

    def stop(self) -> None:
        """After the work that it has been given."""
        while self._gathering:
            self._hand_over(self._next_group())
        self._waiting.put(None)

    def _next_group(self) -> _Group:
        jobs, self._gathering = self._gathering[:_LARGEST_GROUP], self._gathering[_LARGEST_GROUP:]
        return _Group(jobs)

    def _start_next(self) -> None:
        if self._with_thread or not self._gathering:
            return
        group = self._next_group()
        try:
            self._do_in_line(group)
        finally:
            if group.has_ended:
                self._deliver(group)
            else:
                self._hand_over(group)

    def _do_in_line(self, group: _Group) -> None:
        """As much of it as is quick."""
        is_quick = group.is_brief and self._body_seconds < _BRIEF_SECONDS
        if not (is_quick and self._in_use.acquire(blocking=False)):
            return
        try:
            with self._failing_together(group):
                self._run(group, on_the_loop=True)
                # Writes that come together leave the loop work to do while the disk syncs.
                is_alone = len(group.jobs) == 1 and self._commit_seconds < _BRIEF_SECONDS
                if not group.unrun and (is_alone or not self._writes):
                    self._end(group)
        finally:
            self._in_use.release()

    def _hand_over(self, group: _Group) -> None:
        self._with_thread += 1
        self._waiting.put(group)

    def _take_back(self, group: _Group) -> None:
        self._with_thread -= 1
        self._deliver(group)

    def _deliver(self, group: _Group) -> None:
        for job in group.jobs:
            if job.tx and not job.error:
                for callback in job.tx.after_commit:
                    self._loop.call_soon(callback)  # one that fails then stops no other
            if job.future.cancelled():
                continue
            if job.error:
                job.future.set_exception(job.error)
            else:
                job.future.set_result(job.result)
        if self._gathering:
            self._loop.call_soon(self._start_next)

    def _serve(self) -> None:
        with suppress(RuntimeError):  # the event loop has gone without closing the gate
            while group := self._wait_for_group():
                with self._in_use, self._failing_together(group):
                    self._run(group, on_the_loop=False)
                    self._end(group)
                self._notice_others()
                # Last, so that the loop wakes to find this thread going to sleep.
                self._loop.call_soon_threadsafe(self._take_back, group)
        with self._in_use:
            if self._log:
                self._log.close()
            self._connection.close()

    def _wait_for_group(self) -> _Group | None:
        while True:
            with suppress(queue.Empty):
                return self._waiting.get(timeout=_WATCH_SECONDS if self._writes else None)
            self._notice_others()

    @contextmanager
    def _failing_together(self, group: _Group) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            group.has_ended = True
            for job in group.jobs:
                job.error = _unavailable(error)
            with suppress(sqlite3.Error):  # the next transaction reports it
                self._connection.rollback()
            if not isinstance(error, sqlite3.Error | MemoryError):
                raise  # such as Ctrl-C, on the event loop

    def _run(self, group: _Group, *, on_the_loop: bool) -> None:
        """The loop does nothing while another process is writing, and stops if it takes long."""
        if group.began_at is None:
            # A read's snapshot is no older than this moment, so it must not claim to be newer.
            asked_at = time.time()
            if not self._begin(0 if on_the_loop else self._patience(group)):
                return
            group.began_at = asked_at
        is_shared, began = self._writes and len(group.jobs) > 1, time.monotonic()
        until = began + _STALL_SECONDS if on_the_loop else math.inf
        while group.unrun and began < until:
            job = group.unrun.popleft()
            self._run_job(
                job, self._new_tx(time.time() if self._writes else group.began_at), is_shared
            )
            ended = time.monotonic()
            if job.is_brief:
                self._body_seconds += (ended - began - self._body_seconds) / 8
            began = ended

    def _end(self, group: _Group) -> None:
        began, is_alone = time.monotonic(), len(group.jobs) == 1
        self._connection.execute("ROLLBACK" if is_alone and group.jobs[0].error else "COMMIT")
        group.has_ended = True
        if self._log:
            self._log.checkpoint_if_full()
        if is_alone and group.is_brief:
            self._commit_seconds += (time.monotonic() - began - self._commit_seconds) / 8

    def _patience(self, group: _Group) -> float:
        # While locked out, time in the queue counts, or each group would wait it out in turn.
        waited = time.monotonic() - group.jobs[0].asked_at if self._is_locked_out else 0
        return max(BUSY_SECONDS - waited, _LAST_SECONDS)

    def _begin(self, busy_seconds: float) -> bool:
        if self._writes and busy_seconds != self._busy_seconds:
            self._connection.execute(f"PRAGMA busy_timeout = {round(busy_seconds * 1000)}")
            self._busy_seconds = busy_seconds
        try:
            self._connection.execute("BEGIN IMMEDIATE" if self._writes else "BEGIN")
        except sqlite3.OperationalError:
            if busy_seconds:
                self._is_locked_out = True
                raise
            return False
        self._is_locked_out = False
        return True

    def _run_job(self, job: _Job, tx: Tx, is_shared: bool) -> None:
        """One body's failure undoes its own changes only. A lost transaction fails the group."""
        connection = self._connection
        if is_shared:
            connection.execute("SAVEPOINT job")
        try:
            job.result, job.tx = run_body(job.body, tx), tx
        except Exception as error:
            # The other kinds, such as a broken constraint, are the body's own doing.
            is_ours = type(error) in (sqlite3.OperationalError, sqlite3.DatabaseError)
            if is_ours and not connection.in_transaction:
                raise
            job.error = _unavailable(error) if is_ours else error
            if is_shared:
                connection.execute("ROLLBACK TO job")
        if is_shared:
            connection.execute("RELEASE job")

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
