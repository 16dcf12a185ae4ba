"""Administrators add people and give roles. In production, authority takes a second person."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from sayso.changes import path, roles
from sayso.changes.kinds import ChangeKind
from sayso.db.base import T, Tx
from sayso.identity import credentials, people, principals_sql, sponsors_sql, tokens
from sayso.identity.tokens_sql import Token
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity, Kind, Principal, local_names
from sayso.node import cluster
from sayso.node.runtime import Engine
from sayso.queries.views import shown
from sayso.values.documents import Document
from sayso.values.errors import Conflict, InvalidInput
from sayso.wire import replies, requests


async def add(
    engine: Engine, identity: Identity, request: requests.NewPrincipal
) -> replies.Principal:
    def body(tx: Tx, actor: Principal) -> Principal | Operation:
        tenant = people.managed_tenant(engine, actor, request.tenant)
        if principals_sql.principal(tx, tenant, request.name):
            raise Conflict(f"{request.name} exists already.", code="exists", field="name")
        if not _takes_two(tx, engine, request.kind, request.roles):
            return people.create(tx, tenant, request, actor.name_in(tenant))
        people.check_new(tx, tenant, request)
        given = {"name": request.name, "kind": request.kind}
        given |= {"roles": ", ".join(sorted(set(request.roles)))}
        given |= {"owner": request.owner} if request.owner else {}
        return _propose(tx, engine, identity, roles.ADD, tenant, given)

    return people.as_reply(await _unless_it_waits(engine, identity, body))


async def add_role(
    engine: Engine, identity: Identity, request: requests.Membership
) -> replies.Principal:
    def body(tx: Tx, actor: Principal) -> Principal | Operation:
        it, role = people.managed(tx, engine, actor, request), request.role
        # A role from a provider's group ends with the group. One that is given here does not.
        if (after := it.with_role(role)) == it or not _takes_two(tx, engine, it.kind, [role]):
            name = actor.name_in(it.tenant)
            return people.amend(tx, engine, it, after, name, "role_granted", role=role)
        given = {"name": it.name, "role": role}
        return _propose(tx, engine, identity, roles.GIVE_ROLE, it.tenant, given)

    return people.as_reply(await _unless_it_waits(engine, identity, body))


async def enable(engine: Engine, identity: Identity, request: requests.Who) -> replies.Principal:
    def body(tx: Tx, actor: Principal) -> Principal | Operation:
        it = people.managed(tx, engine, actor, request)
        if not (it.disabled and _takes_two(tx, engine, it.kind, it.roles | it.lapsed_roles)):
            after = replace(it, disabled=False)
            return people.amend(tx, engine, it, after, actor.name_in(it.tenant), "enabled")
        given = {"name": it.name, "roles": roles.roles_of(it)}
        return _propose(tx, engine, identity, roles.ENABLE, it.tenant, given)

    return people.as_reply(await _unless_it_waits(engine, identity, body))


async def invite(engine: Engine, identity: Identity, request: requests.Who) -> replies.IssuedToken:
    """An invitation is a secret, so no approval can hold one. Its asker comes back for it."""

    def body(tx: Tx, actor: Principal) -> tuple[Token, str] | Operation:
        it = people.managed(tx, engine, actor, request)
        if it.kind != "person":
            raise InvalidInput("only a person is invited. Issue a token instead.", field="name")
        if it.disabled:
            message = f"{it.name} is disabled, so no invitation would work. Enable them first."
            raise Conflict(message, code="disabled")
        tokens.require_not_joined(tx, it)
        if not _takes_two(tx, engine, it.kind, it.roles):
            _note_inviters(tx, engine, identity, it)
        elif sponsors_sql.may_invite(tx, it) != actor.full_name:
            given = {"name": it.name, "roles": roles.roles_of(it)}
            asked = _propose(tx, engine, identity, roles.INVITE, it.tenant, given)
            if isinstance(asked, Operation):
                return asked
        sponsors_sql.allow_invitation(tx, it, None)
        return tokens.new_invitation(tx, it, actor.name_in(it.tenant))

    token, text = await _unless_it_waits(engine, identity, body)
    return shown(replies.IssuedToken, token, token=text)


def _note_inviters(tx: Tx, engine: Engine, identity: Identity, it: Principal) -> None:
    """The inviter sees the code, and so may be the one who joins."""
    askers = credentials.behind(identity)
    sponsors = () if engine.development else roles.sponsors_of(tx, engine, askers, it)
    sponsors_sql.save(tx, it, sponsors, local_names(askers, it.tenant) if sponsors else ())


async def confirm(engine: Engine, identity: Identity, request: requests.Who) -> replies.Principal:
    def body(tx: Tx, actor: Principal) -> Principal | Operation:
        it = people.managed(tx, engine, actor, request)
        if not it.sponsors:
            return it
        cluster.require_current(tx, engine)
        return _propose(tx, engine, identity, roles.CONFIRM, it.tenant, {"name": it.name})

    return people.as_reply(await _unless_it_waits(engine, identity, body))


def _takes_two(tx: Tx, engine: Engine, kind: Kind, held: Iterable[str]) -> bool:
    if engine.development or kind == "agent":  # an agent's roles only let it call tools
        return False
    cluster.require_current(tx, engine)  # other rules may have other reviewers
    return bool(roles.with_authority(engine, held))


def _propose(
    tx: Tx, engine: Engine, identity: Identity, kind: ChangeKind, tenant: str, given: Document
) -> Principal | Operation:
    """The change that waits. If there was nobody to ask, the principal as it has left them."""
    in_full = given | {"tenant": tenant}
    place = roles.place_for(tx, engine, credentials.behind(identity), kind.name, in_full) or tenant
    op = path.propose(tx, engine, kind, place, given if place == tenant else in_full, identity)
    return people.existing(tx, tenant, given["name"]) if op.state is State.SUCCEEDED else op


async def _unless_it_waits(
    engine: Engine, identity: Identity, body: Callable[[Tx, Principal], T | Operation]
) -> T:
    made = await people.govern(engine, identity, body)
    if isinstance(made, Operation):
        raise path.waits(made)  # outside the transaction, so that the proposal stays stored
    return made
