"""The three ways to mint a grant. None is open to an agent."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import credentials, people, principals_sql, token_uses_sql, tokens_sql
from sayso.kernel.model.principals import Identity, Principal, local_names
from sayso.kernel.model.review import Requesters
from sayso.kernel.model.runs import Grant, Maker, Run
from sayso.node.runtime import Engine, new_id
from sayso.queries.views import shown
from sayso.runs import backing, issuers, runs_sql
from sayso.runs.opening import visible, visible_grant
from sayso.tools.declaration import Declaration
from sayso.values import amounts, durations
from sayso.values.errors import (
    Conflict,
    Forbidden,
    InvalidInput,
    NotFound,
    SaysoError,
    did_you_mean,
)
from sayso.values.money import TOTAL
from sayso.wire import replies, requests
from sayso.writes.sql import schedule_sql

_USUAL_SECONDS = 3_600
_MOST_GRANTS = 200


async def mint(
    engine: Engine, identity: Identity, request: requests.NewGrant, approved: str | None = None
) -> replies.Grant:
    """`approved` is an operation that the maker has just approved. The grant rests on that."""
    async with _refusals_recorded(engine, identity, request.id):
        run, now = await _look(engine, identity, request.id)
        kind: Maker = "person" if identity.caller.kind == "person" else "service"
        seconds = durations.seconds(request.valid_for) if request.valid_for else _USUAL_SECONDS
        grant = _bounded(engine, run, request, (kind, identity.caller.name), now, now + seconds)
        grant = replace(grant, operation_id=approved)
        return await engine.store.write(partial(_store, engine, identity, grant, None), [run.id])


async def exchange(engine: Engine, identity: Identity, request: requests.Exchange) -> replies.Grant:
    async with _refusals_recorded(engine, identity, request.id):
        run, now = await _look(engine, identity, request.id)
        signed = await issuers.verify(engine, request.token, now)
        signed.check_for(run, now)
        maker: tuple[Maker, str] = ("issuer", signed.issuer.name)
        grant = _bounded(engine, run, signed.claims, maker, now, signed.claims.exp)
        store = partial(_store, engine, identity, grant, signed.fingerprint)
        return await engine.store.write(store, [run.id])


@asynccontextmanager
async def _refusals_recorded(engine: Engine, who: Identity, run_id: str) -> AsyncIterator[None]:
    try:
        yield
    except SaysoError as error:
        await engine.store.write(partial(_record_refusal, who.caller, run_id, error.code))
        raise


def _record_refusal(caller: Principal, run_id: str, code: str, tx: Tx) -> None:
    # The id is the caller's text, so it enters the audit log only if it names a run of theirs.
    found = runs_sql.find(tx, run_id)
    run = run_id if found and found.tenant == caller.tenant else None
    audit_sql.record(tx, caller.tenant, caller.name, "grant_refused", run=run, code=code)


async def _look(engine: Engine, identity: Identity, run_id: str) -> tuple[Run, float]:
    """Before any lock is taken: fetching keys and running a tool's validators can be slow."""
    return await engine.store.read(lambda tx: (_open_run(tx, engine, identity, run_id)[1], tx.now))


def _open_run(tx: Tx, engine: Engine, identity: Identity, run_id: str) -> tuple[Principal, Run]:
    who = credentials.current(tx, identity)
    if who.caller.kind == "agent":
        raise Forbidden("An agent may not make a grant, nor present one.")
    run = visible(tx, engine, who, run_id)
    if not run.is_open(tx.now):
        raise Conflict("The run has ended.", code="run_ended")
    return who.caller, run


def _bounded(
    engine: Engine,
    run: Run,
    bounds: requests.Bounds,
    maker: tuple[Maker, str],
    now: float,
    expires_at: float,
) -> Grant:
    tool = engine.tools.get(bounds.tool)
    if tool is None or not tool.is_write:
        hint = did_you_mean(bounds.tool, (n for n, each in engine.tools.items() if each.is_write))
        raise InvalidInput(f"no write is named {bounds.tool!r}.{hint}", field="tool")
    if not run.allows(tool.name):
        raise Forbidden(f"{tool.name} is outside this task's scope.", code="out_of_scope")
    fixed, currency = tool.arguments.some(bounds.arguments), _currency(tool, bounds)
    exactly = {name: fixed.pop(name) for name in tool.arguments.amounts if fixed.get(name)}
    fixed.pop((tool.currency or "").removeprefix("arguments."), None)  # `currency` stands for it
    _check_ceilings(tool, bounds)
    if maker[0] == "person":
        longest_seconds = engine.policy.tools[tool.name].longest_approval_seconds
        expires_at = min(expires_at, now + longest_seconds)
    return Grant(
        *(new_id("grant"), run.id, tool.name, tool.build),
        arguments=tool.arguments.in_currency(fixed, currency),
        exactly=_amounts(tool, exactly, currency, "arguments"),
        at_most=_amounts(tool, bounds.at_most, currency, "at_most"),
        currency=currency,
        uses=bounds.uses,
        used=0,
        maker_kind=maker[0],
        maker=maker[1],
        created_at=now,
        expires_at=min(expires_at, run.expires_at),
    )


def _check_ceilings(tool: Declaration, bounds: requests.Bounds) -> None:
    """A ceiling on one amount must not look like a bound on the call while others are free."""
    money = tool.arguments.money
    if not (money.is_itemised and bounds.at_most) or TOTAL in bounds.at_most:
        return
    if money.is_multiplied or set(money.holders) - {*bounds.at_most, *bounds.arguments}:
        message = f'a call of {tool.name} can move more than this bounds. Bound its "{TOTAL}".'
        raise InvalidInput(message, field="at_most")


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
            if not tool.arguments.has_money:
                raise ValueError(f"is not an amount of {tool.name}")
            if name not in (*tool.arguments.amounts, TOTAL):
                raise ValueError(f'is not an amount of {tool.name}. The sum is "{TOTAL}"')
            normalised[name] = amounts.normalise(value, currency)
        except ValueError as error:
            raise InvalidInput(f"{error}.", field=f"{field}.{name[:80]}") from None
    return normalised


def _store(
    engine: Engine, identity: Identity, grant: Grant, exchanged: str | None, tx: Tx
) -> replies.Grant:
    actor, run = _open_run(tx, engine, identity, grant.run_id)
    backed = backing.load(tx, engine, grant, run.tenant)
    left_out = (
        name for name in engine.tools[grant.tool].arguments.names if not backed.foresaw([name])
    )
    grant = replace(grant, arguments=grant.arguments | dict.fromkeys(left_out))  # so it says so
    if backed.excess:
        raise Forbidden(f"{grant.maker} may not grant {backed.excess}.", code="beyond_allowance")
    if grant.maker_kind == "person" and not backed.maker_may(requesters(tx, engine, run), tx.now):
        raise Forbidden(f"You may not approve {grant.tool} for this task, so you may not grant it.")
    if backed.footing == "fallen":
        raise Conflict("It was not carried out on your approval.", code="approval_void")
    if len(runs_sql.grants(tx, run.id)) >= _MOST_GRANTS:
        raise Conflict(f"A run holds {_MOST_GRANTS} grants at most.", code="too_many_grants")
    if not runs_sql.add_grant(tx, grant, exchanged):
        raise Conflict("This token has been exchanged before.", code="token_used", field="token")
    token_uses_sql.note(tx, identity.token_id, grant.id)
    detail = {"run": run.id, "tool": grant.tool, "maker": grant.maker, "uses": grant.uses}
    if grant.operation_id:
        detail["rests_on"] = grant.operation_id
    audit_sql.record(tx, run.tenant, actor.name, "granted", grant=grant.id, **detail)
    schedule_sql.wake_pending_of(tx, run.id)
    engine.announce_work(tx)
    return _shown(tx, grant)


def requesters(tx: Tx, engine: Engine, run: Run) -> Requesters:
    names = [run.agent, *run.delegators, run.initiator]
    parties = principals_sql.principals(tx, run.tenant, names).values()
    others = {it.owner for it in parties if it.owner}
    if not engine.development:
        others.update(local_names(tokens_sql.issuers_in_run(tx, run.id), run.tenant))
    return Requesters(run.tenant, run.initiator, frozenset(others))


async def listing(
    engine: Engine, identity: Identity, request: requests.One
) -> replies.Page[replies.Grant]:
    def read(tx: Tx) -> list[replies.Grant]:
        run = visible(tx, engine, identity, request.id)
        return [_shown(tx, grant) for grant in runs_sql.grants(tx, run.id)]

    return replies.Page[replies.Grant](items=await engine.store.read(read))


async def revoke(engine: Engine, identity: Identity, request: requests.One) -> replies.Grant:
    def body(tx: Tx, actor: Principal) -> replies.Grant:
        # Taking a yes back is always safe, so whoever may see the run may do it.
        found = visible_grant(tx, engine, replace(identity, caller=actor), request.id)
        if found is None:
            raise NotFound("There is no such grant, or it is not yours to see.")
        grant, run = found
        if grant.revoked_at is None:
            runs_sql.revoke_grant(tx, grant.id)
            audit_sql.record(
                tx, run.tenant, actor.name, "grant_revoked", grant=grant.id, run=run.id
            )
        return _shown(tx, replace(grant, revoked_at=grant.revoked_at or tx.now))

    return await people.govern(engine, identity, body)


def _shown(tx: Tx, grant: Grant) -> replies.Grant:
    return shown(
        replies.Grant,
        grant,
        run=grant.run_id,
        arguments={**grant.arguments, **grant.exactly},
        rests_on=grant.operation_id,
        footing=backing.footing(tx, grant),
    )
