"""People for whom an OIDC provider vouches."""

import math
from dataclasses import dataclass, replace

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import people, principals_sql
from sayso.identity.sign_in import accounts_sql, sessions, throttle
from sayso.identity.sign_in.accounts_sql import Trip
from sayso.identity.sign_in.sessions import Browser
from sayso.kernel.model.principals import Principal, principal_name
from sayso.node.runtime import Engine, log
from sayso.values.documents import key
from sayso.values.errors import Conflict, Forbidden, InvalidInput
from sayso.wire import requests
from sayso.writes.sql import schedule_sql

_TRIP_SECONDS = 600
_NO_ACCESS = "Your account has no access to Sayso. Ask your administrator."
_NO_NAME = (
    "%r was not added: the provider sent no verified address that can be a name. Have it verify"
    " the address, or set trust_email, name_claim or names under [sign_in.oidc]."
)


@dataclass(frozen=True, slots=True)
class Vouched:
    """What a checked ID token says, in the gate's terms."""

    issuer: str
    subject: str
    directory_id: str | None
    account_id: str  # by which an administrator finds them at the provider
    tenant: str | None  # this and the name matter only at the first sign-in
    name: str | None
    roles: frozenset[str] | None  # None if the provider did not say which groups they are in
    may_join: bool  # false if their groups are known, and give no role
    max_age_seconds: int


async def depart(engine: Engine, browser: Browser, state: str, trip: Trip) -> None:
    await engine.store.write(
        lambda tx: accounts_sql.add_trip(
            tx, key(state, browser.cookie), trip, tx.now + _TRIP_SECONDS
        ),
        throttle.LOCKS,
    )


async def come_back(engine: Engine, browser: Browser, state: str) -> Trip:
    """Works once, and only in the browser that set out."""
    trip = await engine.store.write(
        lambda tx: accounts_sql.take_trip(tx, key(state, browser.cookie)), throttle.LOCKS
    )
    if trip is None:
        raise Forbidden("This sign-in took too long, or began in another browser. Try again.")
    return trip


async def sign_in(engine: Engine, browser: Browser, vouched: Vouched) -> str:
    def body(tx: Tx) -> str | Forbidden:
        known = accounts_sql.identified(tx, vouched.issuer, vouched.subject, vouched.directory_id)
        person = people.existing(tx, *known) if known else _admit(tx, engine, vouched)
        if vouched.directory_id:
            accounts_sql.note_directory_id(tx, person, vouched.directory_id)
        # Without word of their groups, their roles are neither taken away nor renewed.
        if vouched.roles is not None:
            person = _with_groups(tx, engine, person, vouched.roles, vouched.max_age_seconds)
        if person.disabled or not person.roles:
            principals_sql.end_sessions(tx, person)
            return _turned_away(person, vouched)  # raising would undo what was just stored
        seconds = min(browser.session_seconds, vouched.max_age_seconds)
        if person.group_roles:  # it ends with them, so they are not shown an empty queue
            left = principals_sql.groups_expire_at(tx, person) - tx.now
            seconds = min(seconds, math.ceil(left))
        throttle.forgive(tx, browser.address, (person.tenant, person.name))
        return sessions.start(tx, person, replace(browser, session_seconds=seconds), "oidc")

    outcome = await engine.store.write(body, alone=True)
    if isinstance(outcome, Forbidden):
        raise outcome
    return outcome


def _with_groups(
    tx: Tx, engine: Engine, before: Principal, roles: frozenset[str], seconds: int
) -> Principal:
    principals_sql.save_group_roles(tx, before, roles, tx.now + seconds)
    person = people.existing(tx, before.tenant, before.name)
    if person.group_roles != before.group_roles | before.lapsed_roles:
        detail = {"principal": person.name, "roles": sorted(roles)}
        audit_sql.record(tx, person.tenant, None, "group_roles_changed", **detail)
    if person.roles - before.roles:  # their approvals count again, and may be the last needed
        schedule_sql.wake_approved_by(tx, person.tenant, person.name)
        engine.announce_work(tx)
    return person


def _admit(tx: Tx, engine: Engine, vouched: Vouched) -> Principal:
    if not vouched.may_join:
        raise Forbidden(_NO_ACCESS)
    tenant = vouched.tenant or engine.home
    ask = f"Tell your administrator that your id at the provider is {vouched.account_id}."
    try:
        name = principal_name(vouched.name, in_any_case=True)
        if principals_sql.principal(tx, tenant, name):
            raise Conflict(
                f"Another account here is already named {name}. If it is yours, sign in with its"
                " password."
            )
        person = people.create(tx, tenant, requests.NewPrincipal(name=name, kind="person"), None)
    except Conflict as error:
        raise Conflict(f"{error.message} {ask}") from None
    except (ValueError, InvalidInput):
        log.warning(_NO_NAME, vouched.account_id)
        raise Forbidden(f"Your provider vouches for no name that Sayso can use. {ask}") from None
    accounts_sql.add_identity(tx, vouched.issuer, vouched.subject, person)
    detail = {"principal": name, "issuer": vouched.issuer, "subject": vouched.subject}
    audit_sql.record(tx, tenant, None, "identity_added", **detail)
    return person


def _turned_away(person: Principal, vouched: Vouched) -> Forbidden:
    if person.disabled or not vouched.may_join:
        return Forbidden(_NO_ACCESS)
    why = "Your provider did not say which groups you are in. " if vouched.roles is None else ""
    return Forbidden(
        f"{why}You have no access until an administrator gives a role to {person.name}."
        " Then sign in again."
    )
