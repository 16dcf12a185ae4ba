"""Services that lag, page, queue and respell. None of them recognises a repeated request."""

import asyncio
import time
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any, Literal, NamedTuple, TypeVar

from bench.faults.clock import dice, outside
from bench.faults.intents import Change, Intent, Story
from bench.faults.source import Chooser

T = TypeVar("T")

PAGE = 3  # items in an answer. It is small, so that busy records pass it.

_ON_THE_WAY = ("request lost", "delivered late", "error after the write", "declined")
FAULTS = (
    *_ON_THE_WAY,
    *("rate limited", "source down", "lags a minute", "queued for a minute"),
    *("dropped from the queue", "fails to settle", "list cut short", "changed by hand"),
)


class Service(NamedTuple):
    """How one kind of record behaves."""

    name: str
    lags: bool = False  # its reads are behind its writes; a version moves at once
    pages: bool = False  # a list has the oldest items, and nobody asks for the next page
    caps: bool = False  # a list has only the newest items
    queues: bool = False  # it answers 202, and does the work later, in order for each record
    settles: bool = False  # an item is pending at first, and may then fail

    def record(self, spelt: str) -> str:
        """Its own reading of an id: " 07" and "7.0" are record 7, and "c-7" is "C-7"."""
        plain = unicodedata.normalize("NFKC", spelt).strip().upper()
        try:
            return f"{self.name}/{int(Decimal(plain))}"
        except InvalidOperation:
            return f"{self.name}/{plain}"


@dataclass
class Item:
    id: str
    operation: str | None
    values: dict[str, Any]
    status: Literal["pending", "applied", "failed"]
    shown_at: float


class Refusal(Exception):
    """An HTTP status of 400 or more."""

    def __init__(self, status: int, retry_after: float = 0) -> None:
        self.status, self.retry_after = status, retry_after


class Shop:
    def __init__(
        self,
        fault: Chooser,
        happen: Callable[[str], None],
        note: Callable[[str], None],
        story: Story,
    ) -> None:
        self._fault, self._happen, self._note, self._story = fault, happen, note, story
        self.versions: Counter[str] = Counter()
        self._items: defaultdict[str, list[Item]] = defaultdict(list)
        self._changes: defaultdict[str, list[Change]] = defaultdict(list)
        self._limited_until: dict[Service, float] = {}
        self._queued: dict[str, asyncio.Task[None]] = {}  # the last work for each record
        self._work: defaultdict[str, list[asyncio.Task[Any]]] = defaultdict(list)

    def is_working_on(self, operation: str) -> bool:
        return not all(task.done() for task in self._work[operation])

    async def at_rest(self) -> None:
        while busy := [task for tasks in self._work.values() for task in tasks if not task.done()]:
            await asyncio.wait(busy)

    async def items(self, service: Service, spelt: str) -> list[Item]:
        def look() -> list[Item]:
            items = self._items[service.record(spelt)]
            shown = [Item(**vars(each)) for each in items if each.shown_at <= time.time()]
            if len(shown) <= PAGE or not (service.pages or service.caps):
                return shown
            self._happen("list cut short")
            return shown[:PAGE] if service.pages else shown[-PAGE:]

        return await self._read(look)

    async def history(self, service: Service, spelt: str) -> list[Change]:
        """The last of these has the value that the record shows."""
        changes = self._changes[service.record(spelt)]
        return await self._read(lambda: [each for each in changes if each.shown_at <= time.time()])

    async def version(self, service: Service, spelt: str) -> int:
        return await self._read(lambda: self.versions[service.record(spelt)])

    async def _read(self, look: Callable[[], T]) -> T:
        await _pause(0, 0.05)
        seen = look()
        await _pause(0, 0.05)
        if self._fault("source down"):
            raise Refusal(503)
        return seen

    async def add(
        self,
        service: Service,
        operation: str,
        spelt: str,
        values: dict[str, Any],
        if_version: object = None,
    ) -> int:
        """Returns the status: 200 or 202."""
        record, intent = service.record(spelt), self._story.intents[operation]

        def work() -> None:
            self.add_now(service, record, values, operation, intent)

        return await self._request(service, operation, record, work, if_version)

    async def put(self, service: Service, operation: str, spelt: str, value: object) -> int:
        record = service.record(spelt)

        def work() -> None:
            self.put_now(service, record, value, operation)

        return await self._request(service, operation, record, work, None)

    def add_now(
        self,
        service: Service,
        record: str,
        values: dict[str, Any],
        operation: str | None = None,
        intent: Intent | None = None,
    ) -> None:
        items = self._items[record]
        item = Item(f"{record}/{len(items)}", operation, values, "pending", self._shown_at(service))
        items.append(item)

        def apply() -> None:
            item.status = "applied"
            self._record(Change(record, None, time.time(), item.shown_at, operation, intent))

        def fail() -> None:
            item.status = "failed"

        if service.settles and operation:
            ending = fail if self._fault("fails to settle") else apply
            self._start(operation, _after(dice().choice([10, 10, 240]), ending))
        else:
            apply()

    def put_now(
        self, service: Service, record: str, value: object, operation: str | None = None
    ) -> None:
        changes = self._changes[record]
        shown_at = max(self._shown_at(service), changes[-1].shown_at) if changes else 0
        intent = self._story.intents.get(operation or "")
        changes.append(Change(record, value, time.time(), shown_at, operation, intent))
        self._record(changes[-1])

    def _record(self, change: Change) -> None:
        self._story.changes.append(change)
        what = change.value or "an item"
        who, lag_seconds = change.operation or "staff", max(change.shown_at - change.at, 0)
        self._note(f"source: {who} wrote {what} to {change.record}, {lag_seconds=:.1f}")

    def _shown_at(self, service: Service) -> float:
        if not service.lags:
            return time.time()
        seconds = (20, 60) if self._fault("lags a minute") else (0, 4)
        return time.time() + dice().uniform(*seconds)

    async def _request(
        self,
        service: Service,
        operation: str,
        record: str,
        work: Callable[[], None],
        if_version: object,
    ) -> int:
        await _pause(0, 0.05)
        if self._fault("rate limited"):
            self._limited_until[service] = time.time() + dice().choice([1, 3, 20])
        if (seconds := self._limited_until.get(service, 0) - time.time()) > 0:
            raise Refusal(429, seconds)
        fault = self._fault(*_ON_THE_WAY)
        if fault:
            self._note(f"source: {fault} for {operation}")
        if fault == "declined":
            raise Refusal(422)

        def receive() -> int:
            if if_version not in (None, self.versions[record]):
                return 412
            self.versions[record] += 1
            if not service.queues:
                work()
                return 200
            delay = self._fault("queued for a minute", "dropped from the queue")
            if delay != "dropped from the queue":
                ahead = self._queued.get(record)
                self._queued[record] = self._start(
                    operation, _after(60 if delay else 6, work, ahead)
                )
            return 202

        if fault == "delivered late":
            self._start(operation, _after(dice().choice([2, 60]), receive))
        if fault in ("request lost", "delivered late"):
            await _pause(0, dice().choice([0.1, 60]))
            raise ConnectionError
        status = receive()
        await _pause(0, 0.05)
        if fault or status == 412:
            raise Refusal(504 if fault else status)
        return status

    def _start(self, operation: str, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        self._work[operation].append(task := outside(work))
        return task


async def _after(
    longest_seconds: float, work: Callable[[], object], ahead: asyncio.Task[None] | None = None
) -> None:
    await _pause(0.5, longest_seconds)
    if ahead:
        await ahead
    work()


async def _pause(shortest_seconds: float, longest_seconds: float) -> None:
    await asyncio.sleep(dice().uniform(shortest_seconds, longest_seconds))
