"""Tokens, of which only a hash is stored."""

from typing import Literal, NamedTuple

from sayso.db.base import Tx, marks
from sayso.identity.principals_sql import PRINCIPAL, from_row
from sayso.kernel.model.principals import Principal

_TOKEN = (
    "id, secret_hash, purpose, tenant, principal, acts_for, label, created_at, expires_at,"
    " revoked_at, run_id, issued_by, issuers"
)

_TOKEN_AND_HOLDER = (
    f"SELECT t.{_TOKEN.replace(', ', ', t.')}, p.{PRINCIPAL.replace(', ', ', p.')} FROM tokens t"
    " JOIN principals p ON p.tenant = t.tenant AND p.name = t.principal WHERE t.id = ?"
)


class Token(NamedTuple):
    id: str
    secret_hash: str
    purpose: Literal["access", "invitation", "session"]
    tenant: str
    principal: str
    acts_for: str | None
    label: str | None
    created_at: float
    expires_at: float | None
    revoked_at: float | None = None
    run_id: str | None = None
    issued_by: str | None = None
    issuers: str = ""  # everyone who had a hand in making it: tenant/name, with spaces between

    def is_live(self, now: float) -> bool:
        return self.revoked_at is None and (self.expires_at is None or now < self.expires_at)


def token(tx: Tx, token_id: str) -> Token | None:
    row = tx.row(f"SELECT {_TOKEN} FROM tokens WHERE id = ?", token_id)
    return Token(*row) if row else None


def token_and_holder(tx: Tx, token_id: str) -> tuple[Token, Principal] | None:
    row, split = tx.row(_TOKEN_AND_HOLDER, token_id), len(Token._fields)
    return (Token._make(row[:split]), from_row(row[split:], tx.now)) if row else None


def tokens_of(tx: Tx, tenant: str, name: str) -> list[Token]:
    """Sessions that have ended are left out: a person gains one every working day."""
    query = (
        f"SELECT {_TOKEN} FROM tokens WHERE tenant = ? AND principal = ? AND run_id IS NULL"
        " AND (purpose <> 'session' OR (revoked_at IS NULL AND expires_at > ?)) ORDER BY created_at"
    )
    return [Token(*row) for row in tx.rows(query, tenant, name, tx.now)]


def tokens_of_run(tx: Tx, run_id: str) -> list[str]:
    return [name for (name,) in tx.rows("SELECT id FROM tokens WHERE run_id = ?", run_id)]


def issuers_in_run(tx: Tx, run_id: str) -> set[str]:
    rows = tx.rows("SELECT issuers FROM tokens WHERE run_id = ?", run_id)
    return {name for (issuers,) in rows for name in issuers.split()}


def add_token(tx: Tx, it: Token) -> None:
    tx.run(f"INSERT INTO tokens ({_TOKEN}) VALUES ({marks(it)})", *it)


def shorten_token(tx: Tx, token_id: str, expires_at: float, label: str) -> None:
    tx.run("UPDATE tokens SET expires_at = ?, label = ? WHERE id = ?", expires_at, label, token_id)


def revoke_token(tx: Tx, token_id: str) -> None:
    tx.run("UPDATE tokens SET revoked_at = ? WHERE id = ? AND revoked_at IS NULL", tx.now, token_id)


def use_up(tx: Tx, token_id: str) -> None:
    """An invitation has no label of its own, so one can tell this from a revocation."""
    tx.run("UPDATE tokens SET revoked_at = ?, label = 'used' WHERE id = ?", tx.now, token_id)
