"""An agent that rewords its retries, and the staff around it."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import sayso
from bench.faults import actors
from bench.faults.clock import dice, outside
from bench.faults.intents import FLAGS, Answer, Intent
from bench.faults.ordinary import spelling, tools
from bench.faults.ordinary.world import INTENT, OrdinaryWorld
from bench.faults.world import UNSETTLED

# The arguments for a call: given True, with its id in another spelling.
Wording = Callable[[bool], dict[str, Any]]

UPSETS = ("halt", "new build", "node killed", "node paused")
HABITS = (
    *("retry: no answer", "retry: told that it can", "retry: impatient", "retry: forgot"),
    *("retry reworded", "id respelt", "copy rejected", "intent rejected"),
    *("moved on without an ending", "finished by hand"),
)
FINDING_SECONDS = 120  # that an alarm waits before the owner gets to it

_MOST_CALLS, _QUIET_SECONDS = 4, 60
_ENDINGS = ("succeeded", "failed", "refused", "resolved")
_DUE = datetime(2031, 5, 1, 12, tzinfo=UTC)


async def job(world: OrdinaryWorld) -> None:
    roll, agent = dice(), dice().choice(actors.AGENTS)
    if roll.random() < 0.22:
        await _change_back_and_forth(world, agent, roll.choice(tools.SETTINGS))
        return
    tool = roll.choice(list(tools.ADDERS))
    if roll.random() < 0.92:
        await _pay(world, agent, tool, str(roll.randrange(1000, 1200)))
        return
    # A busy order, so that its list grows and its limit fills.
    order = str(roll.randrange(2000, 3000))
    for _ in range(7):
        outside(_pay(world, agent, tool, order))
        await asyncio.sleep(roll.expovariate(1 / 10))


async def _pay(world: OrdinaryWorld, agent: str, tool: str, order: str) -> None:
    adder, roll = tools.ADDERS[tool], dice()
    amount, record = (
        roll.choice([20, 40, 60, 80, 150]) + roll.randrange(8),
        adder.service.record(order),
    )

    def wording(respelt: bool) -> dict[str, Any]:
        said: dict[str, Any] = {"amount": spelling.number(amount)}
        if adder.lines:
            lines = [{"sku": "A", **said}, {"sku": "B", "amount": spelling.number(5)}]
            said = {"lines": lines, "due": spelling.moment(_DUE)}
        spelt = spelling.identifier(order) if respelt else order
        return {"order_id": spelt, **said, "note": spelling.note()}

    async def interfere() -> None:
        await asyncio.sleep(dice().choice([0.2, 10]) * dice().random())
        _add_by_hand(world, record)

    if world.fault("changed by hand"):
        outside(interfere())
    await _pursue(world, agent, tool, Intent(record), wording)


async def _change_back_and_forth(world: OrdinaryWorld, agent: str, setting: tools.Setting) -> None:
    """Such as freeze, unfreeze, freeze. Each is an intent of its own."""
    roll, service = dice(), setting.service
    name, values = f"R-{roll.randrange(10**9)}", list(setting.calls)
    record, value = service.record(name), values[0]
    world.shop.put_now(service, record, value)
    for _ in range(roll.randint(3, 5)):
        if roll.random() < 0.85:  # else it asks for what is so already
            value = roll.choice([each for each in values if each != value])
        tool, others = setting.calls[value]

        def wording(respelt: bool, others: dict[str, str] = others) -> dict[str, Any]:
            return {"record_id": spelling.identifier(name) if respelt else name, **others}

        await _pursue(world, agent, tool, Intent(record, value), wording)
        await asyncio.sleep(roll.expovariate(1 / 3))
        if setting.by_hand and roll.random() < 0.15:
            world.happen("changed by hand", record)
            value = roll.choice([each for each in values if each != value])
            world.shop.put_now(service, record, value)
            await asyncio.sleep(roll.expovariate(1 / 5))


async def _pursue(
    world: OrdinaryWorld, agent: str, tool: str, intent: Intent, wording: Wording
) -> None:
    roll, has_keys = dice(), dice().random() < 0.25
    INTENT.set(intent)
    arguments: dict[str, Any] = {}
    key = None
    for number in range(_MOST_CALLS):
        if not number or roll.random() < 0.7:
            if respelt := roll.random() < (0.4 if number else 0.1):
                world.happen("id respelt")
            if number:
                world.happen("retry reworded")
            arguments, key = wording(respelt), None
        if has_keys and not key:
            key = f"k{roll.getrandbits(64)}"
        if number and roll.random() < 0.1:  # another agent has picked up the ticket
            agent = roll.choice(actors.AGENTS)
        op = await _call(world, agent, tool, arguments, key)
        if not (cause := await _cause_to_retry(world, agent, op) if op else "no answer"):
            return
        if cause == "impatient" and not intent.adds and roll.random() < 0.5:
            world.happen("moved on without an ending")
            return
        world.happen(f"retry: {cause}")
        if cause == "told that it can":
            key = None
        await asyncio.sleep(roll.expovariate(1 / 2))


async def _call(
    world: OrdinaryWorld, agent: str, tool: str, arguments: dict[str, Any], key: str | None
) -> sayso.Operation | None:
    asked_at = time.time()
    world.note(f"{agent} calls {tool} on {INTENT.get().record} {arguments} {key or ''}")
    op = await actors.attempt(world, agent, lambda c: c.call(tool, arguments, key=key), key)
    if op:
        answer = Answer(op.id, op.state.value, asked_at, time.time(), op.replayed and not key)
        world.story.answers.append(answer)
    return op


async def _cause_to_retry(world: OrdinaryWorld, agent: str, op: sayso.Operation) -> str | None:
    roll = dice()
    if op.state not in _ENDINGS:
        patience = roll.choice([0, roll.uniform(2, 30)]) if roll.random() < 0.25 else float("inf")
        asked_at = time.time()
        while world.state(op.id) not in _ENDINGS:  # cheaper than asking the gate each time
            if time.time() > asked_at + patience:
                return "impatient"
            await asyncio.sleep(min(1 + (time.time() - asked_at) / 10, 30))
        name = op.id
        if not (ended := await actors.attempt(world, agent, lambda c: c.get(name))):
            return "no answer"
        op = ended
        world.story.answers.append(Answer(name, op.state.value, asked_at, time.time(), False))
    if op.reason and op.reason.retry:
        return "told that it can"
    return "forgot" if roll.random() < 0.15 else None


async def staff(world: OrdinaryWorld) -> None:
    """Reviewers take what is pending, and the owner what has been in doubt too long."""
    busy: dict[str, asyncio.Task[None]] = {}
    alarmed_at: dict[str, float] = {}
    stirred_at = time.time()
    while True:
        await asyncio.sleep(3)
        if time.time() > stirred_at + _QUIET_SECONDS:
            # A gate waits an hour for a queue. Its idle polls would take most of the run.
            await asyncio.gather(
                *(world.pause(node, time.time() - stirred_at) for node in world.nodes)
            )
            await asyncio.sleep(3)
        for name, state, code in world.rows(
            f"SELECT id, state, reason ->> 'code' FROM operations WHERE state IN {UNSETTLED}"
            " ORDER BY id"
        ):
            if code in ("effect_pending", "target_busy"):
                continue
            stirred_at = time.time()
            if state in ("held", "ready", "running") or (name in busy and not busy[name].done()):
                continue
            if state == "pending":
                busy[name] = outside(_review(world, name))
            elif time.time() > alarmed_at.setdefault(name, time.time()) + FINDING_SECONDS:
                busy[name] = outside(_record_finding(world, name))


async def _review(world: OrdinaryWorld, name: str) -> None:
    """Only a flag makes a reviewer look for a duplicate. Whoever looks, finds it."""
    await asyncio.sleep(dice().expovariate(1 / 4))
    reviewer, intent = dice().choice(actors.REVIEWERS[:3]), world.story.intents[name]
    op = await actors.attempt(world, reviewer, lambda c: c.get(name))
    if not (op and op.reason and op.state == "pending"):
        return
    is_copy = op.reason.code in FLAGS and _is_a_copy(world, name)
    if not (is_copy or dice().random() < 0.08):
        await actors.attempt(world, reviewer, lambda c: c.approve(name, op.digest, wait=0))
    elif await actors.attempt(world, reviewer, lambda c: c.reject(name, op.digest)):
        world.happen("copy rejected" if is_copy else "intent rejected", name)
        if not is_copy:
            intent.rejected_at = min(intent.rejected_at, time.time())


def _is_a_copy(world: OrdinaryWorld, name: str) -> bool:
    intent = world.story.intents[name]
    others = {world.state(each) for each in world.operations[intent] if each != name}
    is_made = any(each.intent is intent for each in world.story.changes)
    return is_made or intent.rejected_at <= time.time() or bool(others - {None, *_ENDINGS})


async def _record_finding(world: OrdinaryWorld, name: str) -> None:
    """The owner sees all that the source holds, and waits for whatever is still on its way."""
    if world.shop.is_working_on(name):
        return
    intent = world.story.intents[name]
    made_by = [each.operation for each in world.story.changes if each.intent is intent]
    if intent.adds and not made_by and dice().random() < 0.3:
        world.happen("finished by hand", name)
        _add_by_hand(world, intent.record, intent)
        made_by.append(None)
    finding: dict[str, Any] = {"applied": name in made_by, "evidence": "Back office"}
    if name not in made_by and dice().random() < 0.5:  # else it does not say who goes on
        finding["next_by"] = "person" if None in made_by else "agent"
    await actors.attempt(world, "owner", lambda c: c.resolve(name, **finding))


def _add_by_hand(world: OrdinaryWorld, record: str, intent: Intent | None = None) -> None:
    """Its values are unlike any call's, so the gate learns nothing from the list."""
    kind, _, order = record.partition("/")
    service = next(each.service for each in tools.ADDERS.values() if each.service.name == kind)
    values: dict[str, Any] = {
        "order_id": order,
        "amount": "9.99",
        "lines": [],
        "due": None,
        "note": "By hand",
    }
    world.shop.versions[record] += 1
    world.shop.add_now(service, record, values, intent=intent)
