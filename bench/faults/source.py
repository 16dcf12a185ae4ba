"""A source system behind a bad network, and a tool for each class of receiver."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sayso
from bench.faults.clock import dice, outside
from sayso.db.base import T

TIMEOUT_SECONDS = 5
LAG_SECONDS = 3
LATEST_SECONDS = 30  # that a request can be on its way
KEY_SECONDS = 120


@dataclass(frozen=True)
class Receiver:
    redeems: bool = False
    keyed: bool = False
    fenced: bool = False
    versioned: bool = False
    forgets: bool = False  # a later edit overwrites what its readback shows
    readback: dict[str, Any] | None = field(default_factory=dict)


RECEIVERS = {
    "guarded": Receiver(redeems=True, keyed=True, fenced=True, versioned=True),
    "guarded_unversioned": Receiver(redeems=True, keyed=True, fenced=True),
    "keyed": Receiver(keyed=True),
    "keyed_fenced": Receiver(keyed=True, fenced=True, readback={"lag": f"{LAG_SECONDS}s"}),
    "keyed_forgetful": Receiver(keyed=True, fenced=True, forgets=True),
    "observable": Receiver(),
    "observable_versioned": Receiver(versioned=True, readback={"lag": f"{LAG_SECONDS}s"}),
    "observable_baseline": Receiver(versioned=True, readback={"baseline": True}),
    "blind": Receiver(readback=None),
}

DELIVERIES = ("request lost", "answer lost", "delivered late", "declined", "not sent")
# Only for a receiver that can tell: no gate stops a network that doubles a blind write.
SECOND_DELIVERIES = ("delivered twice", "altered copy")
AT_THE_SOURCE = (
    "source down",
    "stale answer",
    "record read from a replica",
    "edited right after the write",
)


class Account(sayso.Record):
    pass


class Request(NamedTuple):
    tool: str
    operation: str
    account_id: str
    amount: str
    expected_version: Any


class Entry(NamedTuple):
    request: Request
    applied_at: float
    shown_at: float
    version: int


Chooser = Callable[..., str | None]


class Source:
    """`fault` picks one of the faults that it is offered, or none. `redeem` asks a gate."""

    def __init__(self, fault: Chooser, redeem: Callable[[Request], Awaitable[None]]) -> None:
        self.fault, self._redeem = fault, redeem
        self.ledger: list[Entry] = []
        self.sends: Counter[tuple[str, str]] = Counter()
        self._versions: Counter[str] = Counter()
        self._by_account: dict[str, list[Entry]] = {}
        self._applied: dict[str, Entry] = {}
        self._fenced: set[str] = set()
        self._deliveries: list[asyncio.Task[Exception | None]] = []

    async def at_rest(self) -> None:
        await asyncio.gather(*self._deliveries)

    def has_applied(self, operation: str) -> bool:
        return operation in self._applied

    def touch(self, account_id: str) -> None:
        """Someone else edits the record."""
        self._versions[account_id] += 1

    async def record(self, account_id: str) -> Account:
        behind = bool(self.fault("record read from a replica"))
        return await self._answer(lambda: Account(version=self._versions[account_id] + 1 - behind))

    async def effects(self, tool: str, account_id: str) -> list[sayso.Effect]:
        is_labelled = "baseline" not in (RECEIVERS[tool].readback or {})
        return await self._answer(
            lambda: [
                sayso.Effect(
                    {"account_id": account_id, "amount": entry.request.amount},
                    operation_id=entry.request.operation if is_labelled else None,
                    id=str(number),
                )
                for number, entry in enumerate(self._by_account.get(account_id, ()))
                if entry.request.tool == tool and self._shows(entry)
            ]
        )

    def _shows(self, entry: Entry) -> bool:
        tool, _, account_id, *_ = entry.request
        is_overwritten = RECEIVERS[tool].forgets and self._versions[account_id] > entry.version
        return entry.shown_at <= time.time() and not is_overwritten

    async def fence(self, operation: str) -> Any:
        def close() -> dict[str, str]:
            self._fenced.add(operation)
            return {"state": "applied" if self.has_applied(operation) else "fenced"}

        return await self._answer(close)

    async def _answer(self, look: Callable[[], T]) -> T:
        fault = self.fault("source down", "stale answer")
        await _pause(0.05)
        seen = look()
        await _pause(TIMEOUT_SECONDS * 1.2 if fault == "stale answer" else 0.05)
        if fault == "source down":
            raise ConnectionError
        return seen

    async def send(self, request: Request) -> None:
        receiver = RECEIVERS[request.tool]
        second = SECOND_DELIVERIES[: (receiver.keyed or receiver.versioned) + receiver.redeems]
        fault = self.fault(*DELIVERIES, *second)
        if fault == "not sent":
            raise sayso.NotSent("no connection")
        self.sends[request.tool, request.operation] += 1
        if fault == "declined":
            if receiver.redeems:  # for which one no is not the last word
                self._on_its_way(request, LATEST_SECONDS)
            await _pause(0.1)
            raise sayso.Declined("no funds")
        if fault in SECOND_DELIVERIES:
            copy = request._replace(amount="999.99") if fault == "altered copy" else request
            self._on_its_way(copy, dice().choice([0.01, 0.1, LATEST_SECONDS]))
        if fault != "request lost":
            delay = dice().choice([1, LATEST_SECONDS]) if fault == "delivered late" else 0.05
            delivery = self._on_its_way(request, delay)
            if fault != "delivered late" and (refusal := await asyncio.shield(delivery)):
                raise refusal
        if fault in ("request lost", "answer lost", "delivered late"):
            await _pause(dice().choice([0.1, 2 * TIMEOUT_SECONDS]))
            raise ConnectionError

    def _on_its_way(self, request: Request, delay: float) -> asyncio.Task[Exception | None]:
        self._deliveries.append(outside(self._deliver(request, delay)))
        return self._deliveries[-1]

    async def _deliver(self, request: Request, delay: float) -> Exception | None:
        receiver = RECEIVERS[request.tool]
        await _pause(delay)
        try:
            if receiver.redeems and not self._remembers(request):
                await self._redeem(request)
                await _pause(10 if self.fault("slow after redeeming") else 0.02)
        except (sayso.Declined, ConnectionError) as refusal:
            return None if self._remembers(request) else refusal
        if self._remembers(request):
            return None
        if request.operation in self._fenced:
            return sayso.Declined("fenced")
        version = self._versions[request.account_id] + 1
        if receiver.versioned and version != request.expected_version:
            return sayso.RecordChanged("it moved")
        lag = dice().uniform(0, LAG_SECONDS) if "lag" in (receiver.readback or {}) else 0
        entry = Entry(request, time.time(), time.time() + lag, version)
        self._applied[request.operation] = entry
        self.ledger.append(entry)
        self._by_account.setdefault(request.account_id, []).append(entry)
        self.touch(request.account_id)
        if self.fault("edited right after the write"):
            self.touch(request.account_id)
        return None

    def _remembers(self, request: Request) -> bool:
        receiver, entry = RECEIVERS[request.tool], self._applied.get(request.operation)
        if entry is None or not receiver.keyed:
            return False
        return receiver.redeems or time.time() < entry.applied_at + KEY_SECONDS


async def _pause(longest_seconds: float) -> None:
    await asyncio.sleep(dice().random() * longest_seconds)


# The tools are declared once, and reach whichever source the running simulation has.
SOURCE: ContextVar[Source] = ContextVar("source")


def toolset(build: int) -> sayso.Toolset:
    tools = sayso.Toolset("bank", owner="payments", currency="USD")
    for name, receiver in RECEIVERS.items():
        _declare(tools, name, receiver, build)
    return tools


async def account(account_id: str) -> Account:
    return await SOURCE.get().record(account_id)


def _declare(tools: sayso.Toolset, name: str, receiver: Receiver, build: int) -> None:
    @tools.write(
        name=name,
        target=account,
        writes=["payments"],
        guarded_by="receiver" if receiver.redeems else None,
        keyed_for=f"{KEY_SECONDS}s" if receiver.keyed else None,
        enforces_version=receiver.versioned,
        blind=receiver.readback is None,
        timeout=f"{TIMEOUT_SECONDS}s",
        code=[str(build)],
    )
    async def pay(ctx: sayso.Attempt, account_id: str, amount: sayso.Amount) -> None:
        request = Request(name, ctx.operation_id, account_id, str(amount), ctx.expected_version)
        await SOURCE.get().send(request)

    async def entries(account_id: str) -> list[sayso.Effect]:
        return await SOURCE.get().effects(name, account_id)

    async def fence(ctx: sayso.Attempt) -> Any:
        return await SOURCE.get().fence(ctx.operation_id)

    if receiver.readback is not None:
        pay.readback(**receiver.readback)(entries)
    if receiver.fenced:
        pay.fence(fence)
