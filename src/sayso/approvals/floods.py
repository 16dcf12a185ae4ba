"""Reject at once all that waits from one agent. Each is an ordinary decision, on its own digest."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

from sayso.approvals import decide, queue
from sayso.approvals.queue_sql import Position
from sayso.db.base import Tx
from sayso.kernel.model.operations import FOREVER
from sayso.kernel.model.principals import Identity
from sayso.kernel.planning import plans
from sayso.node.runtime import Engine
from sayso.plans import decide as plan_decisions
from sayso.plans import reading
from sayso.values.documents import key, storable
from sayso.values.errors import Conflict, Forbidden, InvalidInput, NotFound
from sayso.wire import routes

_READ_AT_ONCE = 100  # so that other people's pages are read in between
_REJECTED_AT_ONCE = 8
_MOST_EXAMPLES = 5


class Request(NamedTuple):
    id: str  # of an operation or a plan
    digest: str
    tool: str | None  # None for a plan
    changed_at: float


@dataclass(frozen=True)
class Flood:
    """What one person may decide of one agent's requests."""

    agent: str
    requests: list[Request]
    examples: list[queue.Summary]

    @property
    def by_tool(self) -> list[tuple[str | None, int]]:
        return Counter(each.tool for each in self.requests).most_common()

    @property
    def mark(self) -> str:
        """Names exactly these. What arrives later does not change it, and is not part of it."""
        latest = max((each.changed_at for each in self.requests), default=0.0)
        return f"{latest!r}~{key(sorted(self.requests))}"


class Rejected(NamedTuple):
    done: int
    too_late: int  # others decided them meanwhile, or they changed


async def of(engine: Engine, identity: Identity, agent: str) -> Flood:
    if not agent:  # to the queue, no name means every agent
        raise NotFound("There is no such page.")
    flood, start = Flood(storable(agent), [], []), Position(0.0, "")
    while start.expires_at < FOREVER:
        start = await engine.store.read(partial(_read_on, engine, identity, flood, start))
    return flood


def _read_on(engine: Engine, identity: Identity, flood: Flood, start: Position, tx: Tx) -> Position:
    """Add some more to the flood. Returns where to go on."""
    positions = queue.scan(tx, identity.caller, queue.Wanted(agent=flood.agent), start)
    for position in islice(positions, _READ_AT_ONCE):
        op = queue.as_listed(tx, position.operation_id)
        if not (item := queue.item(tx, engine, identity.caller, op)):
            continue
        if op.step:
            plan, steps, _ = reading.load(tx, engine, identity, op.step.plan)
            digest = plans.digest_of(plan, steps)
            flood.requests.append(Request(plan.id, digest, None, op.changed_at))
        else:
            flood.requests.append(Request(op.id, op.digest, op.tool, op.changed_at))
            if len(flood.examples) < _MOST_EXAMPLES:
                flood.examples.append(item)
    return next(positions, Position(FOREVER, ""))


async def reject(engine: Engine, identity: Identity, agent: str, mark: str, why: str) -> Rejected:
    """`mark` is that of the flood which they were shown."""
    if not why.strip():
        raise InvalidInput("Say why you reject them, so that the agent can act on it.")
    verdict = {"verdict": "reject", "comment": why.strip(), "wait": 0}
    shown = _as_shown(await of(engine, identity, agent), mark)

    async def reject_one(it: Request) -> bool:
        fields = {"id": it.id, "digest": it.digest, **verdict}
        try:
            if it.tool:
                await decide.decide(engine, identity, routes.DECIDE.parse(fields))
            else:
                await plan_decisions.decide(engine, identity, routes.DECIDE_PLAN.parse(fields))
        except (Conflict, Forbidden, NotFound):
            return False
        return True

    done = 0
    for start in range(0, len(shown), _REJECTED_AT_ONCE):
        done += sum(await asyncio.gather(*map(reject_one, shown[start:][:_REJECTED_AT_ONCE])))
    return Rejected(done, len(shown) - done)


def _as_shown(flood: Flood, mark: str) -> list[Request]:
    try:
        latest = float(mark.partition("~")[0])
    except ValueError:
        latest = 0.0
    shown = [each for each in flood.requests if each.changed_at <= latest]
    if Flood(flood.agent, shown, []).mark != mark:
        raise Conflict("Some of them have changed. Look again.", code="stale_digest")
    return shown
