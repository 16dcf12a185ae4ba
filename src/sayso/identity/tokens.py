"""Who may issue, list, rotate and revoke which tokens."""

import math
import re

from sayso.audit import audit_sql
from sayso.changes import changes_sql
from sayso.db.base import Tx
from sayso.identity import credentials, people, principals_sql, revocation, tokens_sql
from sayso.identity.sign_in import accounts_sql
from sayso.identity.tokens_sql import Token
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.queries.views import shown
from sayso.values import durations
from sayso.values.errors import Conflict, Forbidden, InvalidInput, NotFound
from sayso.wire import replies, requests

_INVITATION_SECONDS = 7 * 86_400
_RECENT_SECONDS = 600
_REPLACED = re.compile(r"\(replaced by ([0-9a-f]{16})\)$")


def _looks_after(engine: Engine, actor: Principal, holder: Principal) -> bool:
    is_theirs = actor.tenant == holder.tenant and actor.name in (holder.name, holder.owner)
    return (actor.kind == "person" and is_theirs) or people.administers(
        engine, actor, holder.tenant
    )


def _holder(tx: Tx, engine: Engine, actor: Principal, request: requests.Who) -> Principal:
    tenant = request.tenant or actor.tenant
    holder = principals_sql.principal(tx, tenant, request.name)
    if holder and _looks_after(engine, actor, holder):
        return holder
    people.managed_tenant(engine, actor, tenant)
    return people.existing(tx, tenant, request.name)


async def listing(
    engine: Engine, identity: Identity, request: requests.Who
) -> replies.Page[replies.Token]:
    def read(tx: Tx) -> list[Token]:
        holder = _holder(tx, engine, identity.caller, request)
        return tokens_sql.tokens_of(tx, holder.tenant, holder.name)

    found = await engine.store.read(read)
    return replies.Page[replies.Token](items=[shown(replies.Token, token) for token in found])


async def issue(
    engine: Engine, identity: Identity, request: requests.NewToken
) -> replies.IssuedToken:
    def body(tx: Tx, actor: Principal) -> tuple[Token, str]:
        holder = _holder(tx, engine, actor, request)
        check_acts_for(tx, holder, request.acts_for)
        _check_may_speak_for(engine, actor, holder, request.acts_for)
        seconds = durations.seconds(request.valid_for) if request.valid_for else None
        _check_lifetime(tx, identity, holder, seconds)
        return credentials.issue(
            tx,
            holder,
            actor.name_in(holder.tenant),
            acts_for=request.acts_for,
            label=request.label,
            valid_seconds=seconds,
            issuers=credentials.behind(identity),
        )

    return _issued(*await people.govern(engine, identity, body))


def _check_may_speak_for(
    engine: Engine, actor: Principal, holder: Principal, acts_for: str | None
) -> None:
    speaks_for = holder.name if holder.kind == "person" else acts_for
    is_for_another = speaks_for and (holder.tenant, speaks_for) != (actor.tenant, actor.name)
    if is_for_another and not (engine.development and actor.is_admin):
        raise Forbidden(
            f"Only {speaks_for} may issue a token that speaks for {speaks_for}."
            " An administrator can invite a new person."
        )


async def rotate(
    engine: Engine, identity: Identity, request: requests.Rotation
) -> replies.IssuedToken:
    """Only those who may issue such a token may, so an agent's stolen token cannot renew itself."""

    def body(tx: Tx, actor: Principal) -> tuple[Token, str]:
        old = tokens_sql.token(tx, request.id)
        if old is None or not _may_revoke(tx, engine, actor, old, identity):
            raise NotFound("There is no such token, or it is not yours to rotate.")
        holder = people.existing(tx, old.tenant, old.principal)
        if not _looks_after(engine, actor, holder):
            raise Forbidden(f"Only the owner of {holder.name}, or an administrator, may do this.")
        _check_may_speak_for(engine, actor, holder, old.acts_for)
        _check_rotatable(old, tx.now)
        seconds = durations.seconds(request.valid_for) if request.valid_for else None
        seconds = seconds or _same_lifetime(tx, identity, old)
        _check_lifetime(tx, identity, holder, seconds)
        name = actor.name_in(holder.tenant)
        new, text = credentials.issue(
            *(tx, holder, name),
            acts_for=old.acts_for,
            label=old.label,
            valid_seconds=seconds,
            issuers=credentials.behind(identity).union(old.issuers.split()),
        )
        ends_at = min(tx.now + durations.seconds(request.overlap), old.expires_at or math.inf)
        label = f"{old.label or ''} (replaced by {new.id})".lstrip()
        tokens_sql.shorten_token(tx, old.id, ends_at, label)
        detail = {"token": old.id, "principal": holder.name, "successor": new.id}
        audit_sql.record(
            tx, holder.tenant, name, "token_rotated", **detail, overlap=request.overlap
        )
        return new, text

    return _issued(*await people.govern(engine, identity, body))


def _check_rotatable(old: Token, now: float) -> None:
    if old.purpose != "access" or old.run_id:
        raise InvalidInput("is a session, an invitation or a run's token.", field="id")
    if not old.is_live(now):
        raise Conflict("This token has ended. Issue a new one.", code="token_ended")
    # Rotating shortened its lifetime, and a second successor would inherit the short one.
    if replaced := _REPLACED.search(old.label or ""):
        message = f"This token was replaced by {replaced[1]}. If that one is lost, rotate it."
        raise Conflict(message, code="rotated_already")


def is_replaced(label: str | None) -> bool:
    return bool(_REPLACED.search(label or ""))


def _same_lifetime(tx: Tx, identity: Identity, old: Token) -> int | None:
    """The old token's lifetime, or as much of it as the token that asks has left."""
    own = tokens_sql.token(tx, identity.token_id)
    lengths = [round(old.expires_at - old.created_at)] if old.expires_at else []
    if own and own.expires_at and own.purpose != "session":
        lengths.append(int(own.expires_at - tx.now))
    return max(min(lengths), 1) if lengths else None


def _check_lifetime(tx: Tx, identity: Identity, holder: Principal, seconds: int | None) -> None:
    """Otherwise a stolen token that is about to expire could be traded for one that never does."""
    own = tokens_sql.token(tx, identity.token_id)
    if not (own and own.expires_at) or (seconds and tx.now + seconds <= own.expires_at):
        return
    if own.purpose != "session":
        message = "a token that expires cannot issue one that outlives it."
        raise Forbidden(message, field="valid_for")
    if not is_recent(own, tx.now):
        message = "For safety, sign in again before you make a token that lasts this long."
        raise Forbidden(message, code="sign_in_again")
    if seconds is None and holder.kind == "person":  # such a token could reset the password
        raise Forbidden("a person's token that is made here must expire.", field="valid_for")


def is_recent(session: Token, now: float) -> bool:
    """Whether the person signed in within the last few minutes."""
    return now < session.created_at + _RECENT_SECONDS


def check_acts_for(tx: Tx, holder: Principal, name: str | None) -> None:
    initiator = principals_sql.principal(tx, holder.tenant, name) if name else None
    if name and (holder.kind == "person" or initiator is None or initiator.kind != "person"):
        message = "must be a person of the same tenant, for whom an agent or a service acts."
        raise InvalidInput(message, field="acts_for")


async def revoke(engine: Engine, identity: Identity, request: requests.One) -> replies.Token:
    def body(tx: Tx, actor: Principal) -> Token:
        token = tokens_sql.token(tx, request.id)
        if token is None or not _may_revoke(tx, engine, actor, token, identity):
            raise NotFound("There is no such token, or it is not yours to revoke.")
        name = actor.name_in(token.tenant)
        if not token.revoked_at:
            _revoke(tx, token, name)
        # Also for one that ended with its run or session: what it asked for may still be waiting.
        revocation.follow(tx, engine, token, name)
        changes_sql.wake(tx)  # a release may rest on it
        engine.announce_work(tx)
        return token._replace(revoked_at=token.revoked_at or tx.now)

    return shown(replies.Token, await people.govern(engine, identity, body))


def _may_revoke(tx: Tx, engine: Engine, actor: Principal, token: Token, identity: Identity) -> bool:
    return (
        token.id == identity.token_id
        or (actor.tenant, actor.name) == (token.tenant, token.acts_for)
        or _looks_after(engine, actor, people.existing(tx, token.tenant, token.principal))
    )


def _revoke(tx: Tx, token: Token, actor: str) -> None:
    tokens_sql.revoke_token(tx, token.id)
    audit_sql.record(
        tx, token.tenant, actor, "token_revoked", token=token.id, principal=token.principal
    )


def new_invitation(tx: Tx, person: Principal, actor: str) -> tuple[Token, str]:
    """It replaces any earlier one."""
    for token in _invitations(tx, person):
        if token.is_live(tx.now):
            _revoke(tx, token, actor)
    return credentials.issue(
        tx, person, actor, purpose="invitation", valid_seconds=_INVITATION_SECONDS
    )


def has_joined(tx: Tx, person: Principal) -> bool:
    earlier = tokens_sql.tokens_of(tx, person.tenant, person.name)
    return (
        any(token.purpose == "access" for token in earlier)
        or accounts_sql.password_hash(tx, person.tenant, person.name) is not None
        or accounts_sql.has_identity(tx, person)
    )


def require_not_joined(tx: Tx, person: Principal) -> None:
    # An invitation to someone who has joined would let an administrator take over the account.
    if has_joined(tx, person):
        raise Conflict(f"{person.name} has joined already.", code="already_joined")


def _invitations(tx: Tx, person: Principal) -> list[Token]:
    require_not_joined(tx, person)
    return tokens_sql.tokens_of(tx, person.tenant, person.name)


def spend_invitation(tx: Tx, person: Principal, token_id: str) -> None:
    changes_sql.wake(tx)  # they may now be the one to ask
    for token in _invitations(tx, person):
        if token.id == token_id:
            tokens_sql.use_up(tx, token.id)
            detail = {"token": token.id, "principal": person.name}
            audit_sql.record(tx, person.tenant, person.name, "invitation_used", **detail)


async def join(
    engine: Engine, identity: Identity, request: requests.Request
) -> replies.IssuedToken:
    def body(tx: Tx, person: Principal) -> tuple[Token, str]:
        spend_invitation(tx, person, identity.token_id)
        return credentials.issue(tx, person, person.name)

    return _issued(*await people.govern(engine, identity, body))


def _issued(token: Token, text: str) -> replies.IssuedToken:
    return shown(replies.IssuedToken, token, token=text)
