"""Agents, reviewers, administrators and bad luck. They use only the public client."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import sayso
from bench.faults import projects
from bench.faults.clock import dice, outside
from bench.faults.history import Told
from bench.faults.ideal import IdealWorld
from bench.faults.source import LATEST_SECONDS, RECEIVERS
from bench.faults.world import CAST, LONGEST_PAUSE_SECONDS, World

T = TypeVar("T")
Ask = Callable[[sayso.AsyncClient], Awaitable[T]]

AGENTS = ("ada", "bot", "aide")
REVIEWERS = ("fay", "finn", "flo", "olga", "ivy")  # the last two may not decide for some agents

# By then nothing is on its way, so what a person sees in the source is the truth.
FINDING_SECONDS = LATEST_SECONDS + 3 * LONGEST_PAUSE_SECONDS


async def attempt(world: World, who: str, request: Ask[T], key: str | None = None) -> T | None:
    """None for a refusal or for silence. An operation that comes back has been acknowledged."""
    try:
        return await _asked(world, who, request, key)
    except sayso.SaysoError as error:
        world.note(f"{who} got {error.code}")
        return None


async def insist(world: World, who: str, request: Ask[T], key: str | None = None) -> T | None:
    """Repeat it until some node answers."""
    while True:
        try:
            return await _asked(world, who, request, key)
        except sayso.Unavailable:
            world.happen("request repeated")
            await asyncio.sleep(dice().uniform(0.5, 3))
        except sayso.SaysoError as error:
            world.note(f"{who} got {error.code}")
            return None


async def _asked(world: World, who: str, request: Ask[T], key: str | None) -> T:
    answer = await world.ask(who, request)
    if isinstance(answer, sayso.Operation):
        world.tell(Told(answer.state.value, answer.id, key=key and f"{who}/{key}"))
    return answer


async def call(
    world: World, who: str, tool: str, account: str, amount: int, key: str | None
) -> sayso.Operation | None:
    arguments = {"account_id": account, "amount": amount}
    return await insist(world, who, lambda c: c.call(tool, arguments, key=key), key)


async def approve(world: World, who: str, op: sayso.Operation) -> sayso.Operation | None:
    answer = await insist(world, who, lambda c: c.approve(op.id, op.digest, wait=0))
    if answer:
        world.tell(Told("approved", op.id, {"digest": op.digest}))
    return answer


async def open_granted_run(world: World, name: str, tool: str, uses: int) -> str | None:
    """The run's token goes under `name`. Returns the grant's id."""
    run = await insist(world, "olga", lambda c: c.open_run("ada"))
    if run is None:
        return None
    world.tokens[name] = run.token
    bounds: dict[str, Any] = {"at_most": {"amount": "200.00"}, "uses": uses, "valid_for": "15s"}
    grant = await insist(world, "fay", lambda c: c.grant(run.id, tool, **bounds))
    if grant:
        world.tell(Told("granted", None, {"grant": grant.id}))
    return grant.id if grant else None


async def customer(world: World, number: int, accounts: int) -> None:
    """One change that an agent wants, with its retries and its review."""
    roll = dice()
    who, tool = roll.choice(AGENTS), roll.choice(list(RECEIVERS))
    account, amount = _account(accounts), roll.choice([40, 40, 75, 150, 300]) + roll.randrange(3)
    key = roll.choice([None, f"k{number}"])
    if roll.random() < 0.15:
        world.happen("called twice at once")
        twin = roll.choice([(who, key), (roll.choice(AGENTS), f"other{number}")])
        outside(_see_through(world, twin[0], tool, account, amount, twin[1]))
    await _see_through(world, who, tool, account, amount, key)


def _account(accounts: int) -> str:
    """A few are busy, so that writes queue and limits fill."""
    return f"a{dice().randrange(3 if dice().random() < 0.15 else accounts)}"


async def _see_through(
    world: World, who: str, tool: str, account: str, amount: int, key: str | None
) -> None:
    op, roll = await call(world, who, tool, account, amount, key), dice()
    for _ in range(6):
        if op is None or op.state not in ("pending", "held", "ready"):
            return
        await asyncio.sleep(roll.expovariate(1 / 4))
        op = await _decide(world, who, op) or await _look(world, op)


async def _look(world: World, op: sayso.Operation) -> sayso.Operation | None:
    return await insist(world, "owner", lambda c: c.get(op.id))


async def _decide(world: World, caller: str, op: sayso.Operation) -> sayso.Operation | None:
    roll, reviewer = dice().random(), dice().choice(REVIEWERS)
    if roll < 0.03:
        return await attempt(world, caller, lambda c: c.cancel(op.id))
    if roll < 0.07:
        return await attempt(world, reviewer, lambda c: c.reject(op.id, op.digest))
    if roll < 0.11:
        less = {"amount": dice().randrange(60, 140)}
        return await attempt(world, reviewer, lambda c: c.edit(op.id, op.digest, less))
    if op.state != "pending":
        return None
    answer = await approve(world, reviewer, op)
    if answer and roll < 0.25:
        await asyncio.sleep(dice().uniform(0, 0.05))
        if taken_back := await attempt(world, reviewer, lambda c: c.withdraw(op.id)):
            world.happen("approval withdrawn")
            world.tell(Told("withdrawn", op.id, {"actor": reviewer}))
            return taken_back
    return answer


async def granted_work(world: World, number: int, accounts: int) -> None:
    """More calls than the grant has uses, some above its ceiling, and perhaps a revocation."""
    name, tool, roll = f"run{number}", dice().choice(list(RECEIVERS)), dice()
    if not (grant := await open_granted_run(world, name, tool, uses=2)):
        return
    for _ in range(4):
        outside(call(world, name, tool, _account(accounts), roll.randrange(101, 230), None))
        await asyncio.sleep(roll.choice([0, 0.1, 6]))
        if roll.random() >= 0.15:
            continue
        revoked = await attempt(world, "fay", lambda c: c.revoke_grant(grant))
        if revoked:
            world.happen("grant revoked")
            world.tell(Told("grant_revoked", None, {"grant": grant}))


async def owner(world: IdealWorld) -> None:
    """Records what the ledger shows, for whatever has been in doubt too long."""
    since: dict[str, float] = {}
    while True:
        await asyncio.sleep(10)
        now = asyncio.get_running_loop().time()
        for name, tool, state, sends in world.rows(
            "SELECT id, tool, state, json_array_length(sends)"
            " FROM operations WHERE state IN ('unknown', 'mismatch') ORDER BY id"
        ):
            waited = now - since.setdefault(f"{name} {sends}", now)
            # What is unknown at a guarded receiver must settle without a person.
            is_theirs = state == "mismatch" or not RECEIVERS[tool].redeems
            if waited > FINDING_SECONDS and is_theirs:
                outside(_record_finding(world, name))


async def _record_finding(world: IdealWorld, name: str) -> None:
    applied = world.source.has_applied(name)
    await attempt(world, "owner", lambda c: c.resolve(name, applied=applied, evidence="Ledger"))


async def _halt(world: World) -> None:
    scopes: list[dict[str, Any]] = [
        {},
        {"tool": dice().choice(world.tools)},
        {"agent": dice().choice(AGENTS)},
    ]
    scope = dice().choice(scopes)
    if halt := await attempt(world, "admin", lambda c: c.halt("Drill", **scope)):
        world.tell(Told("halted", None, {"halt": halt.id}))
    await asyncio.sleep(dice().uniform(0, 8))
    await lift_halts(world)


async def lift_halts(world: World) -> None:
    async def lift(halt_id: str) -> None:
        if await insist(world, "admin", lambda c: c.resume(halt_id)):
            world.tell(Told("resumed", None, {"halt": halt_id}))

    for halt in await insist(world, "admin", lambda c: c.halts()) or ():
        await lift(halt.id)


async def _revoke(world: World) -> None:
    name = dice().choice([*AGENTS, *REVIEWERS])
    role = dice().choice(CAST[name]["roles"])
    if await insist(world, "admin", lambda c: c.remove_role(name, role)):
        world.tell(Told("role_revoked", None, {"principal": name, "role": role}))
    await asyncio.sleep(dice().uniform(0, 8))
    await insist(world, "admin", lambda c: c.add_role(name, role))


async def _disable(world: World) -> None:
    name = dice().choice([*AGENTS, *REVIEWERS])
    if await insist(world, "admin", lambda c: c.disable(name)):
        world.tell(Told("disabled", None, {"principal": name}))
    await asyncio.sleep(dice().uniform(0, 8))
    await insist(world, "admin", lambda c: c.enable(name))


async def _change_policy(world: IdealWorld) -> None:
    world.terms = dice().choice([projects.TERMS[0], *projects.TERMS])
    for node in list(world.nodes):
        await world.reload(node)
        await asyncio.sleep(dice().uniform(0, 2))


async def _deploy(world: World) -> None:
    world.build = 1 - world.build
    for node in list(world.nodes):
        await world.restart(node)
        await asyncio.sleep(dice().uniform(0, 8))


async def _kill(world: World) -> None:
    with suppress(IndexError):
        world.crash(dice().choice(world.nodes))


async def _pause(world: World) -> None:
    with suppress(IndexError):
        await world.pause(dice().choice(world.nodes), dice().uniform(1, LONGEST_PAUSE_SECONDS))


async def _edit_records(world: IdealWorld) -> None:
    for (target,) in world.rows("SELECT target FROM operations ORDER BY id DESC LIMIT 8"):
        world.source.touch(target.removeprefix("account:"))


# Each with how often it comes, compared with the others.
UPSETS: dict[str, tuple[Callable[[Any], Awaitable[None]], float]] = {
    "halt": (_halt, 3),
    "role revoked": (_revoke, 4),
    "principal disabled": (_disable, 2),
    "policy changed": (_change_policy, 2),
    "new build": (_deploy, 0.5),
    "node killed": (_kill, 1),
    "node paused": (_pause, 2),
    "records edited": (_edit_records, 2),
}


async def upset(world: World, among: Sequence[str] = tuple(UPSETS)) -> None:
    (name,) = dice().choices(among, [UPSETS[each][1] for each in among])
    world.happen(name)
    await UPSETS[name][0](world)
