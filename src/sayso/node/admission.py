"""How much a node takes on at once, shared so that no tenant, agent or tool can have all of it.

A call holds its place until its write has been sent and read back, and holds none while it waits
for people. A request that finds no room gets 429 if its own tenant's share is used up, and 503 if
the tool's or the node's is. Due work that finds no room stays in the database, and other work
passes it.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

from sayso.kernel.model.principals import Principal
from sayso.values.errors import Overloaded, Unavailable
from sayso.wire import routes
from sayso.wire.routes import Route


class Shares(NamedTuple):
    lane: int  # one tenant's use of one tool
    tool: int
    tenant: int
    node: int

    def lack(self, used: Mapping[object, float], party: "Party", own: int) -> int | None:
        """Which of the four shares has no room for one more. None if all have.

        A party's first few places are its `own`, however much other tools and agents have taken.
        """
        its, *scopes = party.scopes
        sizes = ((self.lane + self.tool) // 2, self.tool) if used[its] < own else self
        for level, most in enumerate(sizes):
            if used[scopes[level]] >= most:
                return level
        return None


CALLS = Shares(lane=64, tool=128, tenant=256, node=512)
DUE_WORK = Shares(lane=32, tool=64, tenant=96, node=256)
QUEUED = Shares(lane=1_024, tool=2_048, tenant=2_048, node=4_096)
OWN_PLACES, OWN_QUEUED = 8, 64  # of each agent, for each tool
QUEUE_SECONDS = 10.0
MOST_WAITS, MOST_WAITS_OF_A_TENANT = 10_000, 5_000

_MAY_WAIT = (
    routes.CALL,
    routes.OPERATION,
    routes.RECHECK,
    routes.UNDO,
    routes.PROPOSE,
    routes.PLAN,
)
_COSTLY = (routes.OPERATIONS, routes.REVIEW, routes.AUDIT, routes.OPEN_RUN, routes.OBSERVED)


class Party(NamedTuple):
    tenant: str
    tool: str
    agent: str = ""

    @property
    def scopes(self) -> tuple[object, ...]:
        """All that a place of its counts against."""
        tenant, tool, _ = self
        return self, (tenant, tool), (None, tool), (tenant, None), (None, None)


@dataclass(slots=True)
class Slot:
    """Held until its block ends, or until the send that the block started has ended."""

    release: Callable[[], None]
    sending: asyncio.Task[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.sending and not self.sending.done():
            self.sending.add_done_callback(lambda _: self.release())
        else:
            self.release()


class Admission:
    def __init__(self) -> None:
        self._used: Counter[object] = Counter()
        self._queued: Counter[object] = Counter()
        self._lines: dict[Party, deque[asyncio.Future[None]]] = {}  # in the order of their turns
        self._waits: Counter[str | None] = Counter()  # None: of all tenants

    async def enter(
        self, route: Route[Any, Any], caller: Principal, request: object
    ) -> AbstractContextManager[object]:
        """What a request holds while it is answered. Nothing that stops or settles work queues."""
        if route in _MAY_WAIT:
            return self._waiting(caller.tenant) if getattr(request, "wait", 0) else nullcontext()
        if route in _COSTLY and caller.kind != "person":
            return await self.admit(caller.tenant, f"{route.method} {route.path}", caller.name)
        return nullcontext()

    async def admit(self, tenant: str, tool: str, agent: str = "") -> Slot:
        """Waits briefly for a place, and raises if there is none."""
        party = Party(tenant, tool, agent)
        if self._lack(party) is None:
            self._used.update(party.scopes)
        else:
            await self._queue(party)
        return Slot(partial(self._release, party))

    def _lack(self, party: Party) -> int | None:
        return CALLS.lack(self._used, party, OWN_PLACES)

    async def _queue(self, party: Party) -> None:
        if (level := QUEUED.lack(self._queued, party, OWN_QUEUED)) is not None:
            raise _no_room(level, party.tool)
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._lines.setdefault(party, deque()).append(turn)
        self._queued.update(party.scopes)
        try:
            await asyncio.wait([turn], timeout=QUEUE_SECONDS)
            if not turn.done():
                raise _no_room(self._lack(party) or 0, party.tool)
        except BaseException:
            if turn.done():
                self._release(party)
            else:
                self._leave_line(party, turn)
            raise
        finally:
            self._queued.subtract(party.scopes)

    def _release(self, party: Party) -> None:
        """Agents take turns at what is freed, so that a flood does not queue ahead of the rest."""
        self._used.subtract(party.scopes)
        while first := next((it for it in self._lines if self._lack(it) is None), None):
            self._used.update(first.scopes)
            line = self._lines[first] = self._lines.pop(first)
            line[0].set_result(None)
            self._leave_line(first, line[0])

    def _leave_line(self, party: Party, turn: asyncio.Future[None]) -> None:
        self._lines[party].remove(turn)
        if not self._lines[party]:
            del self._lines[party]

    @contextmanager
    def _waiting(self, tenant: str) -> Iterator[None]:
        if self._waits[tenant] >= MOST_WAITS_OF_A_TENANT:
            raise _refusal("Too many of your tenant's requests are waiting", is_own=True)
        if self._waits[None] >= MOST_WAITS:
            raise _refusal("Too many requests are waiting on this node", is_own=False)
        self._waits[tenant] += 1
        self._waits[None] += 1
        try:
            yield
        finally:
            self._waits[tenant] -= 1
            self._waits[None] -= 1


def _no_room(level: int, tool: str) -> Unavailable:
    causes = (
        f"Too many of your tenant's calls of {tool} are under way",
        f"Too many calls of {tool} are under way on this node",
        "Too many of your tenant's calls are under way",
        "Too many calls are under way on this node",
    )
    return _refusal(causes[level], is_own=level in (0, 2))


def _refusal(cause: str, *, is_own: bool) -> Unavailable:
    kind = Overloaded if is_own else Unavailable
    return kind(f"{cause}. Nothing was stored. Repeat the request shortly.", code=Overloaded.code)
