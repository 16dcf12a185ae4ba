"""Which of a node's jobs go to PostgreSQL next, and which of them share a transaction."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from sayso.db.jobs import Job, not_running

# With two savepoints a job at most, a group stays within the 64 that PostgreSQL tracks cheaply.
_LARGEST_GROUP = 32
_PATIENCE_SECONDS = 0.05  # after this long, the next group starts beside a slow one


class Lane:
    """Brief jobs gather while one group runs, and form the next. Any other job runs by itself.

    `transact` runs on a thread, and returns the jobs whose locks were busy.
    """

    def __init__(self, threads: int, transact: Callable[[list[Job]], list[Job]]) -> None:
        self._threads, self._transact = ThreadPoolExecutor(threads, "sayso-postgres"), transact
        self._loop = asyncio.get_running_loop()
        self._waiting: list[Job] = []
        self._running: list[list[Job]] = []
        self._awaited: list[Job] | None = None  # the group behind which the next one gathers
        self._is_due = self._is_closed = False

    def submit(self, job: Job) -> asyncio.Future[Any]:
        self._waiting.append(job)
        if not (job.is_brief and self._awaited):
            self._start_soon()
        return job.future

    async def close(self) -> None:
        self._is_closed = True
        waiting, self._waiting = self._waiting, []
        self._start(waiting)
        await asyncio.to_thread(self._threads.shutdown)

    def _start_soon(self) -> None:
        """Whatever else is submitted in this turn of the loop can join the group."""
        if not self._is_due:
            self._is_due = True
            self._loop.call_soon(self._start_next)

    def _start_next(self) -> None:
        # The database's locks decide who writes. A job also waits here for this node's earlier
        # jobs with one of its locks, so that one busy record cannot take every thread.
        taken = {key for jobs in self._running for job in jobs for key in job.locks}
        waiting, self._waiting, self._is_due = self._waiting, [], False
        group: list[Job] = []
        for job in waiting:
            is_free = taken.isdisjoint(job.locks)
            if is_free and job.is_brief and not self._awaited and len(group) < _LARGEST_GROUP:
                group.append(job)
                continue
            taken.update(job.locks)
            if is_free and not job.is_brief:
                self._start([job])
            else:
                self._waiting.append(job)
        if group:
            self._awaited = group
            timer = self._loop.call_later(_PATIENCE_SECONDS, self._stop_awaiting, group)
            self._start(group, timer)

    def _start(self, jobs: list[Job], timer: asyncio.TimerHandle | None = None) -> None:
        if self._is_closed:
            for job in jobs:
                job.error = not_running()
                job.answer()
        elif jobs:
            self._running.append(jobs)
            ending = self._loop.run_in_executor(self._threads, self._transact, jobs)
            ending.add_done_callback(partial(self._end, jobs, timer))

    def _end(
        self, jobs: list[Job], timer: asyncio.TimerHandle | None, ending: asyncio.Future[list[Job]]
    ) -> None:
        self._running.remove(jobs)
        left_out = ending.result()
        for job in jobs:
            if job in left_out:
                job.is_brief = False  # so that this time it waits for its locks
            else:
                job.answer()
        self._start(left_out)
        if timer:
            timer.cancel()
        self._stop_awaiting(jobs)

    def _stop_awaiting(self, jobs: list[Job]) -> None:
        if self._awaited is jobs:
            self._awaited = None
        if self._waiting:
            self._start_soon()
