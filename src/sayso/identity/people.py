"""Administrators manage principals and their roles."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sayso.audit import audit_sql
from sayso.db.base import T, Tx
from sayso.identity import credentials, principals_sql
from sayso.kernel.lifecycle import State
from sayso.kernel.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.queries.views import shown
from sayso.values.errors import Conflict, Forbidden, InvalidInput, NotFound
from sayso.wire import replies, requests
from sayso.writes.sql import schedule_sql


async def govern(engine: Engine, identity: Identity, body: Callable[[Tx, Principal], T]) -> T:
    """Change authority. It overlaps with no claim: once it commits, every later one sees it."""
    return await engine.store.write(
        lambda tx: body(tx, credentials.current(tx, identity).caller), alone=True
    )


def reconsider_held(tx: Tx, engine: Engine) -> None:
    schedule_sql.wake_all(tx, State.HELD)
    engine.announce_work(tx)


def administers(engine: Engine, actor: Principal, tenant: str) -> bool:
    return actor.is_admin and actor.tenant in (tenant, engine.home)


def managed_tenant(engine: Engine, actor: Principal, named: str | None) -> str:
    tenant = named or actor.tenant
    if not administers(engine, actor, tenant):
        raise Forbidden(f"Only an administrator of {tenant} may do this.")
    return tenant


def existing(tx: Tx, tenant: str, name: str) -> Principal:
    if principal := principals_sql.principal(tx, tenant, name):
        return principal
    raise NotFound(f"There is nobody named {name} in {tenant}.")


def signature(actor: Principal, tenant: str) -> str:
    """How another tenant's audit log names someone, since names are per tenant."""
    return actor.name if actor.tenant == tenant else f"{actor.tenant}/{actor.name}"


async def me(engine: Engine, identity: Identity, request: requests.Request) -> replies.Me:
    return shown(
        replies.Me,
        identity.caller,
        roles=sorted(identity.caller.roles),
        initiator=identity.initiator,
        environment="development" if engine.development else "production",
    )


async def roster(
    engine: Engine, identity: Identity, request: requests.Roster
) -> replies.Page[replies.Principal]:
    tenant = managed_tenant(engine, identity.caller, request.tenant)
    found = await engine.store.read(
        lambda tx: principals_sql.principals_after(
            tx, tenant, request.cursor or "", request.limit + 1
        )
    )
    items = [_shown(each) for each in found[: request.limit]]
    more = items[-1].name if len(found) > request.limit else None
    return replies.Page[replies.Principal](items=items, next=more)


async def add(
    engine: Engine, identity: Identity, request: requests.NewPrincipal
) -> replies.Principal:
    def body(tx: Tx, actor: Principal) -> Principal:
        tenant = managed_tenant(engine, actor, request.tenant)
        if principals_sql.principal(tx, tenant, request.name):
            raise Conflict(f"{request.name} exists already.", code="exists", field="name")
        return create(tx, tenant, request, signature(actor, tenant))

    return _shown(await govern(engine, identity, body))


def create(tx: Tx, tenant: str, new: requests.NewPrincipal, actor: str | None) -> Principal:
    if new.owner:
        owner = principals_sql.principal(tx, tenant, new.owner)
        if new.kind == "person" or owner is None or owner.kind != "person":
            message = "must be a person of the same tenant, and only an agent or service has one."
            raise InvalidInput(message, field="owner")
    principal = Principal(tenant, new.name, new.kind, frozenset(new.roles), new.owner)
    principals_sql.save_principal(tx, principal)
    detail = {"principal": new.name, "kind": new.kind, "roles": new.roles, "owner": new.owner}
    audit_sql.record(tx, tenant, actor, "principal_added", **detail)
    return principal


async def add_role(
    engine: Engine, identity: Identity, request: requests.Membership
) -> replies.Principal:
    change = partial(Principal.with_role, role=request.role)
    return await _amend(engine, identity, request, change, "role_granted", role=request.role)


async def remove_role(
    engine: Engine, identity: Identity, request: requests.Membership
) -> replies.Principal:
    change = partial(Principal.without_role, role=request.role)
    return await _amend(engine, identity, request, change, "role_revoked", role=request.role)


async def disable(engine: Engine, identity: Identity, request: requests.Who) -> replies.Principal:
    return await _amend(engine, identity, request, lambda p: replace(p, disabled=True), "disabled")


async def enable(engine: Engine, identity: Identity, request: requests.Who) -> replies.Principal:
    return await _amend(engine, identity, request, lambda p: replace(p, disabled=False), "enabled")


async def _amend(
    engine: Engine,
    identity: Identity,
    request: requests.Who,
    change: Callable[[Principal], Principal],
    event: str,
    **detail: object,
) -> replies.Principal:
    def body(tx: Tx, actor: Principal) -> Principal:
        tenant = managed_tenant(engine, actor, request.tenant)
        before = existing(tx, tenant, request.name)
        after = change(before)
        if after != before:
            principals_sql.save_principal(tx, after)
            schedule_sql.wake_approved_by(tx, tenant, after.name)
            engine.announce_work(tx)
            audit_sql.record(
                tx, tenant, signature(actor, tenant), event, principal=after.name, **detail
            )
        return existing(tx, tenant, request.name)

    return _shown(await govern(engine, identity, body))


def _shown(principal: Principal) -> replies.Principal:
    return shown(replies.Principal, principal, roles=sorted(principal.roles))
