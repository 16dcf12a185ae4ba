"""The kinds of change that give someone the use of a role. `giving` asks for them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from sayso.audit import audit_sql
from sayso.changes import changes_sql, path, seconders
from sayso.changes.kinds import ChangeKind
from sayso.db.base import Tx
from sayso.identity import people, principals_sql, sponsors_sql, tokens
from sayso.kernel.administration.authority import Deciders
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Principal, local_names
from sayso.node.runtime import Engine
from sayso.values.documents import Document
from sayso.values.reasons import ADMIN, INITIATOR
from sayso.wire import requests


def with_authority(engine: Engine, roles: Iterable[str] | None = None) -> list[str]:
    """Those of these roles, or of all, that review, own or administer."""
    owners, files = {tool.owner for tool in engine.tools.values()}, engine.files.policy
    # So do those that unaccepted rules name, or one person could hand them out beforehand.
    coming = {*files.reviewing_roles, *(files.book.owners.values() if files.book else ())}
    every = {ADMIN, *owners, *engine.policy.reviewing_roles, *coming} - {INITIATOR}
    return sorted(every if roles is None else every.intersection(roles))


def roles_of(it: Principal) -> str:
    return ", ".join(sorted(it.roles | it.lapsed_roles))


def _tenant(op: Operation) -> str:
    """A change that is about another tenant can wait in the home one."""
    return str(path.arguments(op).get("tenant", op.tenant))


def _subject(tx: Tx, op: Operation) -> Principal:
    return people.existing(tx, _tenant(op), path.arguments(op)["name"])


def _roles_named(given: Document) -> list[str]:
    return str(given.get("role") or given.get("roles", "")).replace(",", " ").split()


def _asker(tx: Tx, op: Operation) -> Principal:
    tenant, _, name = op.initiator.rpartition("/")
    return people.existing(tx, tenant or op.tenant, name)


def _deciders_in(
    tx: Tx, engine: Engine, place: str, askers: frozenset[str], kind: str, given: Document
) -> Deciders | None:
    """Who could second it among the people of the tenant `place`. `given` names its tenant."""
    tenant, name = given["tenant"], given["name"]
    roles = with_authority(engine, None if kind == CONFIRM.name else _roles_named(given))
    gaining = [f"{tenant}/{each}" for each in (name, given.get("owner")) if each]
    # The same role means something else in the home tenant, where only administrators are asked.
    asked = seconders.asking(tx, askers, gaining, roles if place == tenant else [])
    asked = asked._replace(needs_each=kind != CONFIRM.name)
    is_undoing = kind in (GIVE_ROLE.name, ENABLE.name) and any(
        it.name == name and it.roles.issuperset(roles)
        for it in seconders.removed_by(tx, tenant, asked)
    )
    return seconders.among(tx, place, asked, is_undoing=is_undoing)


def place_for(
    tx: Tx, engine: Engine, askers: frozenset[str], kind: str, given: Document
) -> str | None:
    """The tenant in which it would wait: its own, or else the home one, which administers all."""
    places = dict.fromkeys((given["tenant"], engine.home))
    found = {place: _deciders_in(tx, engine, place, askers, kind, given) for place in places}
    is_stuck = {place: deciders.is_stuck for place, deciders in found.items() if deciders}
    return min(is_stuck, key=is_stuck.__getitem__, default=None)


def sponsors_of(tx: Tx, engine: Engine, askers: frozenset[str], it: Principal) -> frozenset[str]:
    """For an account whose invitation the askers get. The first people of a gate rest on nobody's
    word, since there is nobody yet who could ever confirm them."""
    given = {"tenant": it.tenant, "name": it.name}
    could_be_confirmed = place_for(tx, engine, askers, CONFIRM.name, given)
    return seconders.hands(tx, askers) if could_be_confirmed else frozenset()


def _deciders(tx: Tx, engine: Engine, op: Operation) -> Deciders | None:
    given = path.arguments(op) | {"tenant": _tenant(op)}
    found = _deciders_in(tx, engine, op.tenant, seconders.behind(tx, op), op.tool, given)
    return found and found._replace(why=f"{found.why} {_what_to_check(tx, op)}".rstrip())


def _what_to_check(tx: Tx, op: Operation) -> str:
    """The gate cannot tell two people from one person with two accounts. The approver can."""
    given = path.arguments(op)
    name = given["name"]
    if op.tool == INVITE.name or given.get("kind") == "person":
        return (
            f"Once this is approved, {op.initiator} can create an invitation, and whoever has that"
            f" can join as {name}."
        )
    if op.tool != ADD.name and (sponsors := _subject(tx, op).sponsors):
        return (
            f"Only {' and '.join(local_names(sponsors, op.tenant))} has vouched for the account"
            f" {name}, so check with {name} that it is theirs."
        )
    return ""


def _obstacle(tx: Tx, engine: Engine, op: Operation) -> str | None:
    given, tenant = path.arguments(op), _tenant(op)
    name, it = given["name"], principals_sql.principal(tx, tenant, given["name"])
    if not people.administers(engine, _asker(tx, op), tenant):
        return f"{op.initiator}, who asked for it, is no longer an administrator."
    if op.tool == ADD.name or it is None:
        return f"{name} has been added since this was proposed." if it else None
    if given.get("roles", roles_of(it)) != roles_of(it):
        return f"The roles of {name} have changed since this was proposed."
    if op.tool == INVITE.name and tokens.has_joined(tx, it):
        return f"{name} has joined since this was proposed."
    return None


def _record_sponsors(
    tx: Tx,
    engine: Engine,
    op: Operation,
    it: Principal,
    approvers: list[Principal],
    *,
    invites: bool = False,
) -> None:
    """An account stops resting on one person's word once somebody apart from them has agreed."""
    askers = seconders.behind(tx, op)
    sponsors = sponsors_of(tx, engine, askers, it) if invites else it.sponsors
    agreed = [seconders.hands(tx, askers), *(each.hands for each in approvers)]
    is_seconded = any(map(sponsors.isdisjoint, agreed))
    sponsors_sql.save(tx, it, () if is_seconded else sponsors)
    if invites:
        sponsors_sql.allow_invitation(tx, it, _asker(tx, op).full_name)


def _on_record(tx: Tx, op: Operation, approvers: list[Principal]) -> tuple[str, Document]:
    """The actor of the audit entry that has the difference, and what that says of the change."""
    tenant = _tenant(op)
    names = sorted(it.name_in(tenant) for it in approvers)
    detail = {"change": op.id, "approvers": names} | ({} if names else {"alone": True})
    return _asker(tx, op).name_in(tenant), detail


def _add(tx: Tx, engine: Engine, op: Operation, approvers: list[Principal]) -> None:
    given, (actor, detail) = path.arguments(op), _on_record(tx, op, approvers)
    new = requests.NewPrincipal(
        name=given["name"], kind=given["kind"], roles=_roles_named(given), owner=given.get("owner")
    )
    added = people.create(tx, _tenant(op), new, actor, **detail)
    _record_sponsors(tx, engine, op, added, approvers, invites=added.kind == "person")


def _give_role(tx: Tx, engine: Engine, op: Operation, approvers: list[Principal]) -> None:
    it, role = _subject(tx, op), path.arguments(op)["role"]
    actor, detail = _on_record(tx, op, approvers)
    people.amend(tx, engine, it, it.with_role(role), actor, "role_granted", role=role, **detail)
    _record_sponsors(tx, engine, op, it, approvers)


def _enable(tx: Tx, engine: Engine, op: Operation, approvers: list[Principal]) -> None:
    it, (actor, detail) = _subject(tx, op), _on_record(tx, op, approvers)
    people.amend(tx, engine, it, replace(it, disabled=False), actor, "enabled", **detail)
    _record_sponsors(tx, engine, op, it, approvers)


def _allow_invitation(tx: Tx, engine: Engine, op: Operation, approvers: list[Principal]) -> None:
    it, (actor, detail) = _subject(tx, op), _on_record(tx, op, approvers)
    _record_sponsors(tx, engine, op, it, approvers, invites=True)
    audit_sql.record(tx, it.tenant, actor, "invitation_allowed", principal=it.name, **detail)


def _confirm(tx: Tx, engine: Engine, op: Operation, approvers: list[Principal]) -> None:
    it, (actor, detail) = _subject(tx, op), _on_record(tx, op, approvers)
    _record_sponsors(tx, engine, op, it, approvers)
    changes_sql.wake(tx)
    audit_sql.record(tx, it.tenant, actor, "confirmed", principal=it.name, **detail)


_kind = partial(ChangeKind, deciders=_deciders, obstacle=_obstacle)

ADD = _kind("sayso.add_principal", "Add the {kind} {name}, with the roles {roles}", apply=_add)
GIVE_ROLE = _kind("sayso.give_role", "Give {name} the role {role}", apply=_give_role)
ENABLE = _kind("sayso.enable", "Enable {name} again, with the roles {roles}", apply=_enable)
INVITE = _kind("sayso.invite", "Invite {name}, who has the roles {roles}", apply=_allow_invitation)
CONFIRM = _kind(
    "sayso.confirm_person", "Confirm that the account {name} is in the right hands", apply=_confirm
)
