"""What an administrator is shown of a tenant, and of one principal, beyond what the API has."""

from typing import NamedTuple

from sayso.approvals import queue
from sayso.changes import changes_sql, roles
from sayso.db.base import Tx
from sayso.identity import people, principals_sql, tokens
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.queries.oversight import oversight_sql
from sayso.values.errors import NotFound
from sayso.values.reasons import INVESTIGATOR
from sayso.wire import requests


class Directory(NamedTuple):
    tenant: str
    tenants: list[str]  # those that they administer
    roles: list[str]  # those that the gate or its policy names, and those that anyone was given
    take_two: list[str]  # the roles that a second person must agree to
    waiting: list[queue.Summary]  # the changes to its people that wait for one


def show(tx: Tx, engine: Engine, identity: Identity, named: str) -> Directory:
    actor = identity.caller
    tenant = people.managed_tenant(engine, actor, named)
    known = {INVESTIGATOR, *roles.with_authority(engine)}
    tenants = oversight_sql.tenants(tx) if actor.tenant == engine.home else [tenant]
    waiting = [
        queue.summary(engine, op)
        for op in changes_sql.waiting(tx, actor.tenant)
        if op.content and op.content.arguments.get("tenant", op.tenant) == tenant
    ]
    return Directory(
        *(tenant, tenants, sorted(known | oversight_sql.roles_held(tx, tenant))),
        take_two=[] if engine.development else roles.with_authority(engine),
        waiting=[it for it in waiting if "name" in it.operation.arguments],
    )


def profile(tx: Tx, engine: Engine, who: Identity, request: requests.Who) -> tuple[Principal, bool]:
    """The principal, and whether they have joined."""
    it = people.managed(tx, engine, who.caller, request)
    return it, tokens.has_joined(tx, it)


def owned(tx: Tx, engine: Engine, identity: Identity, request: requests.Who) -> Principal:
    me = identity.caller
    it = principals_sql.principal(tx, me.tenant, request.name)
    if it is None or it.owner != me.name:
        raise NotFound("You own no agent of that name. Your account page lists those that you do.")
    return it
