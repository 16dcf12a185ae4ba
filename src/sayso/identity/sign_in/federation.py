"""People for whom an OIDC provider vouches."""

import re
from dataclasses import dataclass, replace

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import people, principals_sql
from sayso.identity.sign_in import accounts_sql, sessions, throttle
from sayso.identity.sign_in.accounts_sql import Trip
from sayso.identity.sign_in.sessions import Browser
from sayso.kernel.principals import NAME, Principal
from sayso.node.runtime import Engine
from sayso.values.documents import key
from sayso.values.errors import Conflict, Forbidden
from sayso.wire import requests
from sayso.writes.sql import schedule_sql

_TRIP_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Vouched:
    """What a checked ID token says, in the gate's terms."""

    issuer: str
    subject: str
    tenant: str | None  # this and the name matter only at the first sign-in
    name: str
    roles: frozenset[str]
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
    # The session ends with the roles, so the person is asked to sign in, not shown an empty queue.
    seconds = min(browser.session_seconds, vouched.max_age_seconds)

    def body(tx: Tx) -> str | None:
        known = accounts_sql.identified(tx, vouched.issuer, vouched.subject)
        before = people.existing(tx, *known) if known else _admit(tx, engine, vouched)
        principals_sql.save_group_roles(tx, before, vouched.roles, tx.now + vouched.max_age_seconds)
        person = people.existing(tx, before.tenant, before.name)
        if person.group_roles != before.group_roles | before.lapsed_roles:
            detail = {"principal": person.name, "roles": sorted(vouched.roles)}
            audit_sql.record(tx, person.tenant, None, "group_roles_changed", **detail)
        if person.disabled or not person.roles:
            principals_sql.end_sessions(tx, person)
            return None  # raising would undo the loss of the roles
        if person.roles - before.roles:  # their approvals count again, and may be the last needed
            schedule_sql.wake_approved_by(tx, person.tenant, person.name)
            engine.announce_work(tx)
        throttle.forgive(tx, browser.address, (person.tenant, person.name))
        return sessions.start(tx, person, replace(browser, session_seconds=seconds), "oidc")

    if secret := await engine.store.write(body, alone=True):
        return secret
    raise _no_access()


def _admit(tx: Tx, engine: Engine, vouched: Vouched) -> Principal:
    tenant, name = vouched.tenant or engine.home, vouched.name.lower()
    if not vouched.roles:
        raise _no_access()
    if not (vouched.name.isascii() and re.fullmatch(NAME, name)):
        raise Forbidden("Your provider sent no name that Sayso can use. Tell your administrator.")
    if principals_sql.principal(tx, tenant, name):
        raise Conflict(
            f"Another account here is already named {name}. If it is yours, sign in with its"
            " password. Otherwise tell your administrator."
        )
    person = people.create(tx, tenant, requests.NewPrincipal(name=name, kind="person"), None)
    accounts_sql.add_identity(tx, vouched.issuer, vouched.subject, person)
    detail = {"principal": name, "issuer": vouched.issuer, "subject": vouched.subject}
    audit_sql.record(tx, tenant, None, "identity_added", **detail)
    return person


def _no_access() -> Forbidden:
    return Forbidden("Your account has no access to Sayso. Ask your administrator.")
