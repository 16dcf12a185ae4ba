"""One history from one seed: at random, or with one chosen fault at one chosen commit."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from bench.faults import actors, clock, projects
from bench.faults.checker import Violation, check
from bench.faults.clock import dice, outside
from bench.faults.history import Effect
from bench.faults.source import RECEIVERS
from bench.faults.store import FATES
from bench.faults.world import World

CUSTOMERS = 150
FLOWS = ("unreviewed", "reviewed", "granted")
DELIVERIES = (None, "request lost", "answer lost", "delivered late")

_SPENT = "SELECT kind FROM approvals WHERE spent = 1"
_UNSETTLED = "('pending', 'held', 'ready', 'running', 'unknown', 'mismatch')"


@dataclass
class Outcome:
    violations: list[Violation] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)
    endings: Counter[tuple[str, str]] = field(default_factory=Counter)  # by tool and state
    paths: Counter[str] = field(default_factory=Counter)  # audit events, with their reasons
    trace: list[str] = field(default_factory=list)

    @property
    def operations(self) -> int:
        return self.endings.total()

    def add(self, other: "Outcome") -> None:
        self.violations += other.violations
        self.faults += other.faults
        self.endings += other.endings
        self.paths += other.paths


def at_random(seed: int) -> Outcome:
    return clock.run(seed, _live(_storm))


async def _storm(world: World) -> None:
    roll, rates = dice(), dict[str, float]()
    await world.begin(nodes=roll.choice([1, 2, 2, 3]))
    # Each seed has weather of its own: a fault that is always frequent hides the ones behind it.
    strength = roll.choice([0.5, 1, 2])

    def choose(*offered: str) -> str | None:
        for name in offered:
            if name not in rates:
                usual = 0.004 if name in FATES else 0.04
                rates[name] = usual * strength * dice().choice([0, 1, 1, 2])
            if dice().random() < rates[name]:
                return name
        return None

    world.choose, work = choose, []
    for number in range(CUSTOMERS):
        actor = actors.granted_work if roll.random() < 0.05 else actors.customer
        work.append(outside(actor(world, number, CUSTOMERS)))
        if roll.random() < 0.15 * strength:
            work.append(outside(actors.upset(world)))
        await asyncio.sleep(roll.expovariate(1.5))
    await asyncio.wait(work, timeout=30)
    world.choose = _calm
    for node in list(world.nodes):
        await world.reload(node)
    await asyncio.gather(*work)
    await actors.lift_halts(world)


class Script(NamedTuple):
    """One operation. `fate` befalls the commit with this number, counted from 1."""

    tool: str
    flow: str
    delivery: str | None
    fate: str | None = None
    commit: int = 0


def scripted(script: Script) -> Outcome:
    async def act(world: World) -> None:
        await world.begin(nodes=1)
        commits, deliveries = itertools.count(1), iter([script.delivery])

        def choose(*offered: str) -> str | None:
            if script.fate in offered:
                return script.fate if next(commits) == script.commit else None
            return next(deliveries, None) if script.delivery in offered else None

        world.choose, who = choose, "ada"
        if script.flow == "granted":
            await actors.open_granted_run(world, who := "run", script.tool, uses=1)
        amount = 40 if script.flow == "unreviewed" else 150
        op = await actors.call(world, who, script.tool, "a", amount, None)
        if op and op.state == "pending":
            await actors.approve(world, "finn", op)

    # The seed leaves the fault out, so that all is the same up to the chosen commit.
    return clock.run(script[:3], _live(act))


def at_every_commit(script: Script, most: int = 12) -> Iterator[tuple[Script, Outcome]]:
    """An operation that stays unknown is read again for ever, hence `most`."""
    for fate in FATES:
        for commit in range(1, most + 1):
            chosen = script._replace(fate=fate, commit=commit)
            outcome = scripted(chosen)
            yield chosen, outcome
            if not outcome.faults[fate]:
                break


def scripts() -> list[Script]:
    return [Script(*each) for each in itertools.product(RECEIVERS, FLOWS, DELIVERIES)]


def _calm(*offered: str) -> None:
    return None


async def _live(act: Callable[[World], Awaitable[None]]) -> Outcome:
    world = World(_calm)
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(lambda _, context: _raised(world, context.get("exception")))
    with world.installed():
        outside(actors.owner(world))
        async with asyncio.timeout(3600):
            await act(world)
        for _ in range(2 * projects.REQUEST_SECONDS + 10 * actors.FINDING_SECONDS):
            if not _unsettled(world):
                break
            await asyncio.sleep(1)
        await world.source.at_rest()
        return _judged(world)


def _raised(world: World, error: object) -> None:
    if isinstance(error, Exception) and not hasattr(error, "code"):
        world.bugs.append(repr(error))


def _unsettled(world: World) -> list[tuple[str, str, str]]:
    return world.rows(f"SELECT id, tool, state FROM operations WHERE state IN {_UNSETTLED}")


def _judged(world: World) -> Outcome:
    ledger = [
        Effect(each.operation, {"account_id": each.account_id, "amount": each.amount})
        for each, *_ in world.source.ledger
    ]
    found = check(world.rows, ledger, world.told, world.policies)
    for (tool, name), sends in world.source.sends.items():
        if sends > 1 and not RECEIVERS[tool].keyed:
            found.append(Violation("once", name, f"was sent {sends} times to {tool}"))
    for name, tool, state in _unsettled(world):
        found.append(Violation("settles", name, f"of {tool} is still {state}"))
    found += [Violation("no error", None, message) for message in world.bugs]
    log = world.rows(
        "SELECT recorded_at, operation_id, actor, event, detail ->> 'code', detail FROM audit"
        " ORDER BY id"
    )
    logged = [
        f"{clock.elapsed(at):10.5f}  audit {event} {name or ''} {actor or ''} {detail}"
        for at, name, actor, event, _, detail in log
    ]
    return Outcome(
        found,
        world.counts,
        Counter(world.rows("SELECT tool, state FROM operations")),
        Counter(f"{row[3]}: {row[4]}" if row[4] else row[3] for row in log)
        + Counter(f"spent: {kind}" for (kind,) in world.rows(_SPENT)),
        sorted([*world.trace, *logged]),
    )
