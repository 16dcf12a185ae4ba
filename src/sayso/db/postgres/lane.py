"""Which of a node's jobs go to PostgreSQL next, and which of them share a transaction."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sayso.db.base import NOT_RUNNING, Job
from sayso.values.errors import Unavailable

_LARGEST_GROUP = 16  # small enough that under load the node works on one, and the server on another
_PATIENCE_SECONDS = 0.05


class Lane:
    """Brief jobs gather until they fill a group, or the group before them has ended or is slow.

    Any other job runs by itself. `transact` runs on a thread, and returns the jobs that it left
    out because their locks were busy.
    """

    def __init__(self, threads: int, transact: Callable[[list[Job]], list[Job]]) -> None:
        self._threads, self._transact = ThreadPoolExecutor(threads, "sayso-postgres"), transact
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[Job, None] = {}  # in their order
        self._running: dict[asyncio.Future[list[Job]], list[Job]] = {}
        self._latest: list[Job] | None = None  # the group behind which the next one gathers
        self._patience: asyncio.TimerHandle | None = None
        self._is_due = self._is_closed = False

    def submit(self, job: Job) -> asyncio.Future[Any]:
        self._waiting[job] = None
        self._start_soon()
        return job.future

    async def close(self) -> None:
        self._is_closed = True
        self._start(list(self._waiting))
        await asyncio.to_thread(self._threads.shutdown)

    def _start_soon(self) -> None:
        """Whatever else is submitted in this turn of the loop can join the group."""
        if self._waiting and not self._is_due:
            self._is_due = True
            self._loop.call_soon(self._start_next)

    def _start_next(self) -> None:
        # The database's locks decide who writes. A job also waits here for this node's earlier
        # jobs with one of its locks, so that one busy record cannot take every thread.
        taken = {lock for jobs in self._running.values() for job in jobs for lock in job.locks}
        group, self._is_due = [], False
        for job in list(self._waiting):
            is_free = taken.isdisjoint(job.locks)
            if is_free and job.is_brief:
                group.append(job)
                continue
            taken.update(job.locks)
            if is_free:
                self._start([job])
        if len(group) >= _LARGEST_GROUP or (group and not self._latest):
            self._stop_gathering()
            self._latest = group[:_LARGEST_GROUP]
            self._patience = self._loop.call_later(_PATIENCE_SECONDS, self._stop_gathering)
            self._start(self._latest)

    def _stop_gathering(self) -> None:
        if self._patience:
            self._patience.cancel()
        self._latest = None
        self._start_soon()

    def _start(self, jobs: list[Job]) -> None:
        for job in jobs:
            self._waiting.pop(job, None)
            if self._is_closed:
                job.error = Unavailable(NOT_RUNNING)
                job.answer()
        if jobs and not self._is_closed:
            ending = self._loop.run_in_executor(self._threads, self._transact, jobs)
            ending.add_done_callback(self._end)
            self._running[ending] = jobs

    def _end(self, ending: asyncio.Future[list[Job]]) -> None:
        jobs, left_out = self._running.pop(ending), ending.result()
        for job in jobs:
            if job in left_out:
                job.is_brief = False  # so that this time it waits for its locks
            else:
                job.answer()
        self._start(left_out)
        if jobs is self._latest:
            self._stop_gathering()
        self._start_soon()
