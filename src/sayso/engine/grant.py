"""The three ways to mint a grant. None is open to an agent."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from sayso.core import amounts, durations
from sayso.core.errors import Conflict, Forbidden, InvalidInput, NotFound, SaysoError, did_you_mean
from sayso.core.principals import Identity, Principal
from sayso.core.review import Requesters
from sayso.core.runs import Grant, Maker, Run
from sayso.engine import credentials, issuers, people, waivers
from sayso.engine.runs import visible
from sayso.engine.runtime import Engine, new_id
from sayso.engine.views import shown
from sayso.store import audit, authority, runs, schedule
from sayso.store.base import Tx
from sayso.tools.tool import Declaration
from sayso.wire import replies, requests

_USUAL_SECONDS = 3_600
_MOST_GRANTS = 200


async def mint(engine: Engine, identity: Identity, request: requests.NewGrant) -> replies.Grant:
    def body(tx: Tx) -> Grant:
        actor, run = _open_run(tx, engine, identity, request.id)
        kind: Maker = "person" if actor.kind == "person" else "service"
        seconds = durations.seconds(request.valid_for) if request.valid_for else _USUAL_SECONDS
        grant = _bounded(tx, engine, run, request, (kind, actor.name), tx.now + seconds)
        if actor.kind == "person":
            _check_reviewer(tx, engine, actor, run, grant)
        return _store(tx, engine, run, grant, actor, None)

    async with _refusals_recorded(engine, identity, request.id):
        return _shown(await engine.store.write(body, [request.id]))


async def exchange(engine: Engine, identity: Identity, request: requests.Exchange) -> replies.Grant:
    async with _refusals_recorded(engine, identity, request.id):
        await engine.store.read(lambda tx: _open_run(tx, engine, identity, request.id))
        signed = await issuers.verify(engine, request.token)

        def body(tx: Tx) -> Grant:
            actor, run = _open_run(tx, engine, identity, request.id)
            signed.check_for(run, tx.now)
            maker: tuple[Maker, str] = ("issuer", signed.issuer.name)
            grant = _bounded(tx, engine, run, signed.claims, maker, signed.claims.exp)
            return _store(tx, engine, run, grant, actor, signed.fingerprint)

        return _shown(await engine.store.write(body, [request.id]))


@asynccontextmanager
async def _refusals_recorded(engine: Engine, who: Identity, run_id: str) -> AsyncIterator[None]:
    try:
        yield
    except SaysoError as error:
        # The id is the caller's text, and the audit log keeps none but the gate's own.
        def record(tx: Tx, code: str = error.code) -> None:
            run = run_id if runs.find(tx, run_id) else None
            audit.record(
                tx, who.caller.tenant, who.caller.name, "grant_refused", run=run, code=code
            )

        await engine.store.write(record)
        raise


def _open_run(tx: Tx, engine: Engine, identity: Identity, run_id: str) -> tuple[Principal, Run]:
    who = credentials.current(tx, identity)
    if who.caller.kind == "agent":
        raise Forbidden("An agent may not make a grant, nor present one.")
    run = visible(tx, engine, who, run_id)
    if not run.is_open(tx.now):
        raise Conflict("The run has ended.", code="run_ended")
    return who.caller, run


def _bounded(
    tx: Tx,
    engine: Engine,
    run: Run,
    bounds: requests.Bounds,
    maker: tuple[Maker, str],
    expires_at: float,
) -> Grant:
    tool = engine.tools.get(bounds.tool)
    if tool is None or not tool.is_write:
        hint = did_you_mean(bounds.tool, (n for n, each in engine.tools.items() if each.is_write))
        raise InvalidInput(f"no write is named {bounds.tool!r}.{hint}", field="tool")
    if not run.allows(tool.name):
        raise Forbidden(f"{tool.name} is outside this run's scope.", code="out_of_scope")
    fixed, currency = tool.arguments.some(bounds.arguments), _currency(tool, bounds)
    exactly = {name: fixed.pop(name) for name in tool.arguments.amounts if fixed.get(name)}
    fixed.pop((tool.currency or "").removeprefix("arguments."), None)  # `currency` stands for it
    return Grant(
        *(new_id("grant"), run.id, tool.name, tool.build, fixed),
        exactly=_amounts(tool, exactly, currency, "arguments"),
        at_most=_amounts(tool, bounds.at_most, currency, "at_most"),
        currency=currency,
        uses=bounds.uses,
        used=0,
        maker_kind=maker[0],
        maker=maker[1],
        created_at=tx.now,
        expires_at=min(expires_at, run.expires_at),
    )


def _currency(tool: Declaration, bounds: requests.Bounds) -> str | None:
    in_arguments = bounds.arguments.get((tool.currency or "").removeprefix("arguments."))
    try:
        named = (tool.fixed_currency, bounds.currency, in_arguments)
        codes = {amounts.currency_code(each) for each in named if each}
    except ValueError as error:
        raise InvalidInput(f"{error}.", field="currency") from None
    if len(codes) != bool(tool.currency):
        takes = tool.fixed_currency or ("one currency for each grant" if tool.currency else "none")
        raise InvalidInput(f"{tool.name} takes {takes}.", field="currency")
    return next(iter(codes), None)


def _amounts(
    tool: Declaration, given: Mapping[str, Any], currency: str | None, field: str
) -> dict[str, str]:
    normalised = {}
    for name, value in given.items():
        try:
            if name not in tool.arguments.amounts:
                raise ValueError(f"is not an amount of {tool.name}")
            normalised[name] = amounts.normalise(value, currency)
        except ValueError as error:
            raise InvalidInput(f"{error}.", field=f"{field}.{name[:80]}") from None
    return normalised


def _check_reviewer(tx: Tx, engine: Engine, person: Principal, run: Run, grant: Grant) -> None:
    """Whether they could decide a given call is settled when the call comes."""
    agents = authority.principals(tx, run.tenant, [run.agent, *run.delegators]).values()
    owners = frozenset(agent.owner for agent in agents if agent.owner)
    requesters = Requesters(run.tenant, run.initiator, owners)
    roles = engine.policy.tools[grant.tool].reviewing_roles
    if not any(requesters.may_fill(person, role) for role in roles):
        raise Forbidden(f"You may not approve {grant.tool} for this run, so you may not grant it.")


def _store(
    tx: Tx, engine: Engine, run: Run, grant: Grant, actor: Principal, exchanged: str | None
) -> Grant:
    if grant.maker_kind != "person" and (excess := waivers.excess(engine, grant, run.tenant)):
        raise Forbidden(f"{grant.maker} may not grant {excess}.", code="beyond_allowance")
    if len(runs.grants(tx, run.id)) >= _MOST_GRANTS:
        raise Conflict(f"A run holds {_MOST_GRANTS} grants at most.", code="too_many_grants")
    if not runs.add_grant(tx, grant, exchanged):
        raise Conflict("This token has been exchanged before.", code="token_used", field="token")
    detail = {"run": run.id, "tool": grant.tool, "maker": grant.maker, "uses": grant.uses}
    audit.record(tx, run.tenant, actor.name, "granted", grant=grant.id, **detail)
    schedule.wake_pending_of(tx, run.id)
    tx.after_commit.append(engine.work_is_due.set)
    return grant


async def listing(
    engine: Engine, identity: Identity, request: requests.One
) -> replies.Page[replies.Grant]:
    found = await engine.store.read(
        lambda tx: runs.grants(tx, visible(tx, engine, identity, request.id).id)
    )
    return replies.Page[replies.Grant](items=[_shown(grant) for grant in found])


async def revoke(engine: Engine, identity: Identity, request: requests.One) -> replies.Grant:
    def body(tx: Tx, actor: Principal) -> Grant:
        grant = runs.grant(tx, request.id)
        if grant is None:
            raise NotFound("There is no such grant.")
        # Taking a yes back is always safe, so whoever may see the run may do it.
        run = visible(tx, engine, replace(identity, caller=actor), grant.run_id)
        if grant.revoked_at is None:
            runs.revoke_grant(tx, grant.id)
            audit.record(tx, run.tenant, actor.name, "grant_revoked", grant=grant.id, run=run.id)
        return replace(grant, revoked_at=grant.revoked_at or tx.now)

    return _shown(await people.govern(engine, identity, body))


def _shown(grant: Grant) -> replies.Grant:
    return shown(
        replies.Grant, grant, run=grant.run_id, arguments={**grant.arguments, **grant.exactly}
    )
