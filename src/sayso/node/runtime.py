"""What the use cases share on one node."""

import asyncio
import logging
import secrets
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from sayso.audit.keyring import Keyring
from sayso.changes.kinds import ChangeKind
from sayso.db import migrate
from sayso.db.base import NEWS_IS_DUE, WORK_IS_DUE, Store, T, Tx
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.traits import Traits
from sayso.node.admission import Admission
from sayso.node.counters import Counters
from sayso.node.large import LargeWork
from sayso.node.record_checks import RecordChecks
from sayso.node.room import Room
from sayso.node.rules_sql import Rules
from sayso.node.runners import Call
from sayso.node.waiters import Waiters
from sayso.node.workshop import Workshop
from sayso.policy.compiled import Policy
from sayso.policy.rulebook import Rulebook
from sayso.tools.declaration import Declaration
from sayso.tools.traits import traits_of
from sayso.values import passkeys
from sayso.values.documents import Document, digest
from sayso.values.errors import NotFound, SaysoError
from sayso.writes.sql import operations_sql, schedule_sql

_GONE = Traits()
_PACKAGE = str(Path(__file__).parent.parent)

log = logging.getLogger("sayso")


@dataclass(frozen=True, slots=True)
class Timing:
    """When people hear of something that needs them."""

    grace_seconds: int
    remind_seconds: int
    escalate_seconds: int  # before it expires
    escalate_to: str | None


@dataclass(frozen=True, slots=True)
class Past:
    """What was stored before this node began to use its database. That may be an older copy."""

    server: str | None = None
    until: float = 0.0
    cleared: set[str] = field(default_factory=set)  # unsent writes of which the source has no sign


@dataclass(frozen=True, slots=True)
class Files:
    """What this node's own project says. In production, the accepted rules have a say too."""

    policy: Policy
    home: str
    development: bool


@dataclass(eq=False)
class Engine:
    store: Store
    tools: Mapping[str, Declaration]
    policy: Policy
    home: str  # the tenant whose staff run the gate
    release: str
    development: bool
    timing: Timing | None = None  # None: there is no channel, so nothing enters the outbox
    changes: Mapping[str, ChangeKind] = field(default_factory=dict)  # to the gate itself
    public_url: str | None = None
    observed_callers: frozenset[str] = frozenset()  # who may report calls that they make alone
    waiters: Waiters = field(default_factory=Waiters)
    work_is_due: asyncio.Event = field(default_factory=asyncio.Event)
    news_is_due: asyncio.Event = field(default_factory=asyncio.Event)
    sweep_is_due: defaultdict[str, asyncio.Event] = field(  # by list
        default_factory=lambda: defaultdict(asyncio.Event)
    )
    sending: set[str] = field(default_factory=set)
    in_threads: dict[str, Call] = field(default_factory=dict)  # of those, the ones off this loop
    # Calls that have timed out and still run, by operation and attempt.
    overdue: dict[tuple[str, int], Call] = field(default_factory=dict)
    past: Past = field(default_factory=Past)
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)
    key_sets: dict[object, tuple[float, Any]] = field(default_factory=dict)  # issuers' keys
    workshop: Workshop = field(default_factory=Workshop)
    # By tool: the longest that its source has taken to show a write, since this node started.
    lags: dict[str, float] = field(default_factory=dict)
    plan_cards: dict[object, Any] = field(default_factory=dict)  # as the queue last showed them
    record_checks: RecordChecks = field(default_factory=RecordChecks)
    admission: Admission = field(default_factory=Admission)
    room: Room = field(default_factory=Room)
    large: LargeWork = field(default_factory=LargeWork)
    joined: int | None = None  # the number of the rules among whose nodes this one is counted
    # The worker's. Says whether it will go on with a ready operation as soon as this commits.
    take_up: Callable[[Tx, Operation], bool] = field(default=lambda tx, op: False)
    # What other rules would have done with the latest calls. It blocks. Empty if it cannot tell.
    try_rules: Callable[[Rulebook], Document] = field(default=lambda book: {})
    taken_up: dict[str, asyncio.Task[Operation | None]] = field(default_factory=dict)  # by id
    keyring: Keyring = field(default_factory=Keyring)  # signs the audit log
    counters: Counters = field(default_factory=Counters)
    files: Files = field(init=False)
    accepted: Rulebook | None = None  # as this node last read them. None in development.

    def __post_init__(self) -> None:
        self.files = Files(self.policy, self.home, self.development)

    @property
    def held_to(self) -> Rulebook | None:
        """The accepted rules, while this node's files differ from them."""
        accepted, book = self.accepted, self.files.policy.book
        return accepted if accepted and book and accepted.digest != book.digest else None

    @property
    def rules(self) -> Rules:
        book = self.files.policy.book
        if not (self.accepted and book):
            return Rules(self.policy.digest, self._code)
        # With both, a node that has not heard of an acceptance is out of date, and sends nothing.
        return Rules(f"{book.digest} {self.accepted.digest}", self._code)

    @cached_property
    def _code(self) -> str:
        builds = sorted((name, tool.build) for name, tool in self.tools.items())
        parts = [builds, self.release, self.files.development, migrate.newest()]
        return digest(repr(parts).encode())

    @cached_property
    def address(self) -> str | None:
        """What passkeys know this gate by. None if they cannot work at its `public_url`."""
        return passkeys.address(self.public_url)

    @cached_property
    def traits(self) -> dict[str, Traits]:
        return {name: traits_of(tool) for name, tool in self.tools.items()}

    def traits_of(self, op: Operation) -> Traits:
        """A stored operation may outlive its tool."""
        return self.traits.get(op.tool, _GONE)

    def announce_work(self, tx: Tx) -> None:
        """To every node: this one may be stopping, full or out of date."""
        tx.after_commit.append(self.work_is_due.set)
        tx.broadcast(WORK_IS_DUE)

    def wake(self, tx: Tx, operation_id: str, at: float | None = None) -> None:
        """Have some node look at it now, or else at this time."""
        schedule_sql.set_due(tx, operation_id, at or tx.now)
        self.announce_work(tx)

    def announce_news(self, tx: Tx) -> None:
        tx.after_commit.append(self.news_is_due.set)
        tx.broadcast(NEWS_IS_DUE)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """The gate owns the task, so a caller who hangs up cannot interrupt a write."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self.tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, SaysoError):
            log.error("The gate failed at a step, and will come back to it: %s", whereabouts(error))

    def owner_of(self, op: Operation) -> str:
        return self.traits_of(op).owner

    async def change(
        self, op: Operation, body: Callable[[Tx, Operation], T], locks: Iterable[str] = ()
    ) -> T:
        """Run `body` on the operation as it is stored now, with its subject locked."""
        look_up = partial(operations_sql.find, operation_id=op.id)
        return await self.store.write_briefly(
            partial(_on_current, op, body), [*op.locks, *locks], look_up
        )

    async def find(self, operation_id: str) -> Operation:
        look_up = partial(operations_sql.find, operation_id=operation_id)
        if op := await self.store.read_briefly(look_up, look_up):
            return op
        raise no_such_operation()


def _on_current(op: Operation, body: Callable[[Tx, Operation], T], tx: Tx) -> T:
    return body(tx, operations_sql.current(tx, op))


def no_such_operation() -> NotFound:
    return NotFound("There is no such request, or it is not yours to see.")


def new_id(prefix: str, now: float | None = None, position: int = 0) -> str:
    """Sorts by time, and cannot be guessed. Where the order matters, give the database's time.

    `position` orders the ids of one moment, such as those of a plan's steps.
    """
    microseconds = time.time_ns() // 1000 if now is None else int(now * 1e6)
    return f"{prefix}_{microseconds + position:013x}{secrets.token_hex(8)}"


async def outcome_of(task: asyncio.Task[T]) -> T:
    """As `asyncio.shield`, which from Python 3.14 logs an abandoned task's error with its text."""
    await asyncio.wait([task])
    return task.result()


def whereabouts(error: BaseException) -> str:
    """An exception's type and place. Its message may hold a secret, so it is left out."""
    frames = traceback.extract_tb(error.__traceback__)
    outside = [f for f in frames if not f.filename.startswith(_PACKAGE)]
    own = [f for f in outside if "/lib/python" not in f.filename.replace("\\", "/").lower()]
    telling = own or [f for f in frames if f not in outside]
    place = f" at {Path(telling[-1].filename).name}:{telling[-1].lineno}" if telling else ""
    return type(error).__name__ + place
