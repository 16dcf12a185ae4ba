"""Tokens that come from the gate's host. Nothing there can be stopped, so people are told of it."""

from sayso.changes.roles import with_authority
from sayso.db.base import Tx
from sayso.identity import credentials, people, principals_sql, sponsors_sql, tokens
from sayso.identity.sponsors_sql import HostToken
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.outbox.announcements import Announcement, announce
from sayso.values.errors import Conflict
from sayso.values.reasons import ADMIN
from sayso.wire import requests

_SHOWN_SECONDS = 7 * 86_400


async def enrol(engine: Engine, new: requests.NewPrincipal, acts_for: str | None) -> str:
    """For whoever runs the gate's own process, and so needs no token to be trusted."""

    def body(tx: Tx) -> str:
        tenant = new.tenant or engine.home
        known = principals_sql.principal(tx, tenant, new.name)
        is_news = not engine.development and _is_news(tx, engine, tenant, new, known)
        holder = known or people.create(tx, tenant, new, None)
        if holder.kind != new.kind:
            raise Conflict(f"{new.name} exists, and is no {new.kind}.", code="exists", field="name")
        tokens.check_acts_for(tx, holder, acts_for)
        token, text = credentials.issue(tx, holder, None, acts_for=acts_for)
        if is_news:
            sponsors_sql.add_host_token(tx, tenant, token.id, known is None)
            announce(tx, engine, tenant, _announcement(holder, token.id, known is None))
        return text

    return await engine.store.write(body, alone=True)


def _is_news(
    tx: Tx, engine: Engine, tenant: str, new: requests.NewPrincipal, known: Principal | None
) -> bool:
    """A token for a person who exists, or for a new one with authority if anyone can be told."""
    if new.kind != "person" or known:
        return new.kind == "person"
    if not with_authority(engine, new.roles):
        return False
    return any(it.is_admin for it in sponsors_sql.able_people(tx, tenant))


def _announcement(person: Principal, token_id: str, is_new: bool) -> Announcement:
    whom = f"a new person, {person.name}" if is_new else person.name
    roles = f", who has the roles {', '.join(sorted(person.roles))}" if person.roles else ""
    return Announcement(
        event="person.enrolled",
        title=f"Someone on the gate's host made a token for {whom}",
        text=f"Whoever has the token {token_id} can act and approve as {person.name}{roles}."
        f" If that was not asked for, an administrator should disable {person.name} and"
        " revoke it.",
        path="/inbox",
        roles=[ADMIN],
        people=[person.name],
    )


def recent(tx: Tx, engine: Engine, identity: Identity) -> list[HostToken]:
    """Their own, or all for an administrator. None can be dismissed: its holder could do that."""
    reader = identity.caller
    found = sponsors_sql.host_tokens(tx, reader.tenant, tx.now - _SHOWN_SECONDS)
    return [it for it in found if reader.is_admin or it.person == reader.name]
