"""Tokens: made from random bytes, stored as hashes, and looked up on every request."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import deputies_sql, principals_sql, token_uses_sql, tokens_sql
from sayso.identity.tokens_sql import Token
from sayso.kernel.model.principals import THE_HOST, Credential, Identity, Principal
from sayso.kernel.model.runs import Run
from sayso.runs import runs_sql
from sayso.values.errors import Unauthenticated

Purpose = Literal["access", "invitation", "session"]

TOKEN = re.compile(r"sayso_([0-9a-f]{16})_[0-9a-f]{64}")
_MISUSED = {
    "access": "This is no invitation. It is a token, and works as it is.",
    "invitation": "This is an invitation. Trade it for a token with `sayso join`.",
    "session": "This is a browser's session, and works nowhere else.",
}
_MISSHAPEN = "A token begins with sayso_ and has 87 characters, and this one does not."


def issue(
    tx: Tx,
    holder: Principal,
    actor: str | None,
    *,
    purpose: Purpose = "access",
    acts_for: str | None = None,
    label: str | None = None,
    valid_seconds: int | None = None,
    issuers: Iterable[str] = (),
) -> tuple[Token, str]:
    token_id, text = _new_secret()
    expires_at = tx.now + valid_seconds if valid_seconds else None
    parties = (holder.tenant, holder.name, acts_for)
    token = Token(token_id, _hash(text), purpose, *parties, label, tx.now, expires_at)
    token = token._replace(issued_by=actor or THE_HOST, issuers=_others(issuers, holder.full_name))
    tokens_sql.add_token(tx, token)
    if purpose != "session":  # which is recorded as a sign-in
        detail = {"principal": holder.name, "acts_for": acts_for, "purpose": purpose}
        audit_sql.record(tx, holder.tenant, actor, "token_issued", token=token_id, **detail)
    return token, text


def issue_for_run(tx: Tx, run: Run, asked_by: Identity) -> str:
    token_id, text = _new_secret()
    parties = (run.tenant, run.agent, run.initiator)
    token = Token(
        token_id, _hash(text), "access", *parties, None, tx.now, run.expires_at, None, run.id
    )
    others = _others(behind(asked_by), f"{run.tenant}/{run.agent}")
    token = token._replace(issued_by=asked_by.caller.name, issuers=others)
    tokens_sql.add_token(tx, token)
    token_uses_sql.note(tx, asked_by.token_id, token_id)
    return text


def behind(identity: Identity) -> frozenset[str]:
    """Everyone who could be making this request: its caller, and whoever issued its token."""
    return identity.issuers | {identity.caller.full_name}


def _others(issuers: Iterable[str], holder: str) -> str:
    return " ".join(sorted(set(issuers) - {holder}))


def _new_secret() -> tuple[str, str]:
    token_id = secrets.token_hex(8)
    return token_id, f"sayso_{token_id}_{secrets.token_hex(32)}"


def look_up(tx: Tx, text: str) -> tuple[Token, Principal] | None:
    """Finds the token by its id. It does not check the secret; `authenticate` does."""
    match = TOKEN.fullmatch(text)
    return tokens_sql.token_and_holder(tx, match[1]) if match else None


def authenticate(tx: Tx, text: str, *purposes: Purpose, channel: str = "api") -> Identity:
    found = look_up(tx, text)
    if found is None or not hmac.compare_digest(found[0].secret_hash, _hash(text)):
        why = "It may be another gate's." if TOKEN.fullmatch(text) else _MISSHAPEN
        raise Unauthenticated(f"The gate does not know this token. {why}")
    token, holder = found
    _require_live(tx, token)
    if token.purpose not in purposes:
        raise Unauthenticated(_MISUSED[token.purpose])
    holder = deputies_sql.with_covers(tx, _enabled(holder, token.principal))
    run = runs_sql.get(tx, token.run_id) if token.run_id else None
    if run:
        _holder(tx, run.tenant, run.opened_by)  # disabling a host ends the runs that it opened
    kind = "run token" if run else "token"
    if token.purpose == "session":
        kind, channel = "session", "inbox"
    return Identity(
        *(token.id, holder, token.acts_for or holder.name, tx.now, run),
        credential=Credential(token.id, kind, token.issued_by, channel),
        issuers=frozenset(token.issuers.split()),
    )


def recheck_token(tx: Tx, identity: Identity) -> None:
    """Raises if the token has expired or was revoked since the request began."""
    if identity.vouched_until is None:
        _require_live(tx, tokens_sql.token(tx, identity.token_id))
    elif tx.now >= identity.vouched_until:
        raise Unauthenticated("This token has expired.")


def current(tx: Tx, identity: Identity) -> Identity:
    """The identity with the roles that it holds inside this transaction."""
    recheck_token(tx, identity)
    return replace(identity, caller=_holder(tx, identity.caller.tenant, identity.caller.name))


def _require_live(tx: Tx, token: Token | None) -> None:
    if token is None or not token.is_live(tx.now):
        raise Unauthenticated(_why_it_ended(token))


def _why_it_ended(token: Token | None) -> str:
    """Only someone who has shown its secret is told."""
    if token and token.revoked_at is None:
        return f"This {'invitation' if token.purpose == 'invitation' else 'token'} has expired."
    if token and (token.purpose, token.label) == ("invitation", "used"):
        return "This invitation has been used already."
    if token and token.run_id:
        return "This token was revoked, or its run was closed."
    return "This token was revoked."


def _holder(tx: Tx, tenant: str, name: str) -> Principal:
    return deputies_sql.with_covers(tx, _enabled(principals_sql.principal(tx, tenant, name), name))


def _enabled(holder: Principal | None, name: str) -> Principal:
    if holder is None or holder.disabled:
        raise Unauthenticated(f"{name} is disabled.")
    return holder


def _hash(text: str) -> str:
    # The secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(text.encode()).hexdigest()
