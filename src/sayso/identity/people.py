"""Principals and their roles. Giving a role is in `changes/giving.py`, since that can wait."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from sayso.audit import audit_sql
from sayso.changes import changes_sql, seconders
from sayso.db.base import T, Tx
from sayso.identity import credentials, disabling, lookalikes, principals_sql, sponsors_sql
from sayso.kernel.lifecycle import State
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.queries.views import shown
from sayso.values.errors import Forbidden, InvalidInput, NotFound
from sayso.wire import replies, requests
from sayso.writes.sql import schedule_sql


async def govern(engine: Engine, identity: Identity, body: Callable[[Tx, Principal], T]) -> T:
    """Change authority. It overlaps with no claim: once it commits, every later one sees it."""

    def as_themselves(tx: Tx) -> T:
        return body(tx, credentials.current(tx, identity).caller)

    if identity.caller.kind == "agent":  # it must not be able to push other work aside
        return await engine.store.write(as_themselves, alone=True)
    return await engine.store.write_urgently(as_themselves)


def reconsider_held(tx: Tx, engine: Engine) -> None:
    schedule_sql.wake_all(tx, State.HELD)
    engine.announce_work(tx)


def administers(engine: Engine, actor: Principal, tenant: str) -> bool:
    return actor.is_admin and actor.tenant in (tenant, engine.home)


def managed_tenant(engine: Engine, actor: Principal, named: str | None) -> str:
    tenant = named or actor.tenant
    if not administers(engine, actor, tenant):
        raise Forbidden(f"Only an administrator of {tenant} may do this. Ask one of them.")
    return tenant


def existing(tx: Tx, tenant: str, name: str) -> Principal:
    if principal := principals_sql.principal(tx, tenant, name):
        return principal
    raise NotFound(f"There is nobody named {name} in {tenant}.")


def managed(tx: Tx, engine: Engine, actor: Principal, request: requests.Who) -> Principal:
    return existing(tx, managed_tenant(engine, actor, request.tenant), request.name)


async def me(engine: Engine, identity: Identity, request: requests.Request) -> replies.Me:
    environment = "development" if engine.development else "production"
    caller = as_reply(identity.caller)
    return shown(replies.Me, caller, initiator=identity.initiator, environment=environment)


async def roster(
    engine: Engine, identity: Identity, request: requests.Roster
) -> replies.Page[replies.Principal]:
    tenant = managed_tenant(engine, identity.caller, request.tenant)
    found = await engine.store.read(
        lambda tx: principals_sql.principals_after(
            tx, tenant, request.cursor or "", request.limit + 1
        )
    )
    items = [as_reply(each) for each in found[: request.limit]]
    more = items[-1].name if len(found) > request.limit else None
    return replies.Page[replies.Principal](items=items, next=more)


def check_new(tx: Tx, tenant: str, new: requests.NewPrincipal) -> None:
    lookalikes.check(tx, tenant, new.name)
    if new.owner:
        owner = principals_sql.principal(tx, tenant, new.owner)
        if new.kind == "person" or owner is None or owner.kind != "person":
            message = "must be a person of the same tenant, and only an agent or service has one."
            raise InvalidInput(message, field="owner")


def create(
    tx: Tx, tenant: str, new: requests.NewPrincipal, actor: str | None, **detail: object
) -> Principal:
    check_new(tx, tenant, new)
    principal = Principal(tenant, new.name, new.kind, frozenset(new.roles), new.owner)
    principals_sql.save_principal(tx, principal)
    changes_sql.wake(tx)
    detail |= {"principal": new.name, "kind": new.kind, "roles": new.roles, "owner": new.owner}
    audit_sql.record(tx, tenant, actor, "principal_added", **detail)
    return principal


async def remove_role(
    engine: Engine, identity: Identity, request: requests.Membership
) -> replies.Principal:
    def body(tx: Tx, actor: Principal) -> Principal:
        it, role = managed(tx, engine, actor, request), request.role
        after = it.without_role(role)
        _note_removal(tx, identity, it, it.roles - after.roles)
        return amend(tx, engine, it, after, actor.name_in(it.tenant), "role_revoked", role=role)

    return as_reply(await govern(engine, identity, body))


async def disable(engine: Engine, identity: Identity, request: requests.Who) -> replies.Principal:
    def body(tx: Tx, actor: Principal) -> tuple[Principal, str, bool]:
        it = managed(tx, engine, actor, request)
        _note_removal(tx, identity, it, it.roles | it.lapsed_roles)
        name = actor.name_in(it.tenant)
        after = amend(tx, engine, it, replace(it, disabled=True), name, "disabled")
        return after, name, disabling.refuse_some(tx, engine, after, name)

    def go_on(tx: Tx) -> bool:
        is_still = existing(tx, it.tenant, it.name).disabled
        return is_still and disabling.refuse_some(tx, engine, it, actor)

    it, actor, has_more = await govern(engine, identity, body)
    while has_more:  # in parts, so that a halt can come between them
        has_more = await engine.store.write(go_on, alone=True)
    return as_reply(it)


def _note_removal(tx: Tx, identity: Identity, it: Principal, roles: Iterable[str]) -> None:
    """Taking authority never waits. It is remembered, so that it frees nobody to act alone."""
    could_decide = it.name in (each.name for each in sponsors_sql.able_people(tx, it.tenant))
    if could_decide and it.full_name != identity.caller.full_name:
        hands = seconders.hands(tx, credentials.behind(identity))
        for role in sorted(roles):
            sponsors_sql.add_removal(tx, it, role, hands)


def amend(
    tx: Tx,
    engine: Engine,
    before: Principal,
    after: Principal,
    actor: str,
    event: str,
    **detail: object,
) -> Principal:
    """For a write that runs alone."""
    # A node may have died while it refused their work, or an earlier release may have left it.
    while (
        before.disabled and not after.disabled and disabling.refuse_some(tx, engine, before, None)
    ):
        pass
    if after != before:
        principals_sql.save_principal(tx, after)
        schedule_sql.wake_approved_by(tx, after.tenant, after.name)
        changes_sql.wake(tx)
        engine.announce_work(tx)
        audit_sql.record(tx, after.tenant, actor, event, principal=after.name, **detail)
    return existing(tx, after.tenant, after.name)


def as_reply(principal: Principal) -> replies.Principal:
    return shown(
        replies.Principal,
        principal,
        roles=sorted(principal.roles),
        unconfirmed=bool(principal.sponsors),
    )
