"""Principals, their tokens, halts and accepted builds."""

from collections.abc import Iterable
from dataclasses import astuple
from functools import lru_cache
from typing import Literal, NamedTuple

from sayso.core.principals import Halt, Principal
from sayso.store.base import Row, Tx, marks

_PRINCIPAL = "tenant, name, kind, roles, owner, disabled, group_roles, groups_expire_at"
_PRINCIPALS = f"SELECT {_PRINCIPAL} FROM principals"
_TOKEN = (
    "id, secret_hash, purpose, tenant, principal, acts_for, label, created_at, expires_at,"
    " revoked_at, run_id"
)
_TOKEN_AND_HOLDER = (
    f"SELECT t.{_TOKEN.replace(', ', ', t.')}, p.{_PRINCIPAL.replace(', ', ', p.')} FROM tokens t"
    " JOIN principals p ON p.tenant = t.tenant AND p.name = t.principal WHERE t.id = ?"
)
_HALT = "id, tenant, tool, build, agent, reason, thrown_by, responsible, thrown_at, thrown_in, kind"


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

    def is_live(self, now: float) -> bool:
        return self.revoked_at is None and (self.expires_at is None or now < self.expires_at)


def _principal(row: Row, now: float) -> Principal:
    """Every check reads roles through here, so those that are too old count nowhere."""
    return _as_stored(row, now < row[7])


@lru_cache(maxsize=1024)  # by the row that was just read, so it cannot go stale
def _as_stored(row: Row, groups_count: bool) -> Principal:
    granted, none = frozenset(row[3].split()), frozenset[str]()
    from_groups = frozenset(row[6].split()) - granted
    fresh, lapsed = (from_groups, none) if groups_count else (none, from_groups)
    return Principal(row[0], row[1], row[2], granted | fresh, row[4], bool(row[5]), fresh, lapsed)


def principals(tx: Tx, tenant: str, names: Iterable[str]) -> dict[str, Principal]:
    wanted = list(dict.fromkeys(names))
    rows = tx.rows(f"{_PRINCIPALS} WHERE tenant = ? AND name IN ({marks(wanted)})", tenant, *wanted)
    return {row[1]: _principal(row, tx.now) for row in rows}


def principal(tx: Tx, tenant: str, name: str) -> Principal | None:
    row = tx.row(f"{_PRINCIPALS} WHERE tenant = ? AND name = ?", tenant, name)
    return _principal(row, tx.now) if row else None


def principals_after(tx: Tx, tenant: str, after: str, size: int) -> list[Principal]:
    query = f"{_PRINCIPALS} WHERE tenant = ? AND name > ? ORDER BY name LIMIT ?"
    return [_principal(row, tx.now) for row in tx.rows(query, tenant, after, size)]


def has_tenant(tx: Tx, tenant: str) -> bool:
    return tx.row("SELECT 1 FROM principals WHERE tenant = ? LIMIT 1", tenant) is not None


def save_principal(tx: Tx, it: Principal) -> None:
    granted = " ".join(sorted(it.roles - it.group_roles))
    tx.run(
        "INSERT INTO principals (tenant, name, kind, roles, owner, disabled)"
        " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (tenant, name)"
        " DO UPDATE SET roles = excluded.roles, disabled = excluded.disabled",
        *(it.tenant, it.name, it.kind, granted, it.owner, int(it.disabled)),
    )
    if it.disabled:  # for good: enabling the person again brings none of them back
        end_sessions(tx, it)


def save_group_roles(tx: Tx, it: Principal, roles: Iterable[str], expires_at: float) -> None:
    tx.run(
        "UPDATE principals SET group_roles = ?, groups_expire_at = ? WHERE tenant = ? AND name = ?",
        *(" ".join(sorted(roles)), expires_at, it.tenant, it.name),
    )


def token(tx: Tx, token_id: str) -> Token | None:
    row = tx.row(f"SELECT {_TOKEN} FROM tokens WHERE id = ?", token_id)
    return Token(*row) if row else None


def token_and_holder(tx: Tx, token_id: str) -> tuple[Token, Principal] | None:
    row, split = tx.row(_TOKEN_AND_HOLDER, token_id), len(Token._fields)
    return (Token._make(row[:split]), _principal(row[split:], tx.now)) if row else None


def tokens_of(tx: Tx, tenant: str, name: str) -> list[Token]:
    """Without sessions that have ended, of which each working day leaves one."""
    query = (
        f"SELECT {_TOKEN} FROM tokens WHERE tenant = ? AND principal = ? AND run_id IS NULL"
        " AND (purpose <> 'session' OR (revoked_at IS NULL AND expires_at > ?)) ORDER BY created_at"
    )
    return [Token(*row) for row in tx.rows(query, tenant, name, tx.now)]


def tokens_of_run(tx: Tx, run_id: str) -> list[str]:
    return [name for (name,) in tx.rows("SELECT id FROM tokens WHERE run_id = ?", run_id)]


def add_token(tx: Tx, it: Token) -> None:
    tx.run(f"INSERT INTO tokens ({_TOKEN}) VALUES ({marks(it)})", *it)


def revoke_token(tx: Tx, token_id: str) -> None:
    tx.run("UPDATE tokens SET revoked_at = ? WHERE id = ? AND revoked_at IS NULL", tx.now, token_id)


def end_sessions(tx: Tx, person: Principal) -> None:
    tx.run(
        "UPDATE tokens SET revoked_at = ? WHERE tenant = ? AND principal = ? AND run_id IS NULL"
        " AND purpose = 'session' AND revoked_at IS NULL",
        *(tx.now, person.tenant, person.name),
    )


def halts(tx: Tx) -> list[Halt]:
    rows = tx.rows(f"SELECT {_HALT} FROM halts WHERE lifted_at IS NULL ORDER BY thrown_at")
    return [Halt(*row) for row in rows]


def add_halt(tx: Tx, halt: Halt) -> None:
    values = astuple(halt)
    tx.run(f"INSERT INTO halts ({_HALT}) VALUES ({marks(values)})", *values)


def lift_halt(tx: Tx, halt_id: str) -> None:
    tx.run("UPDATE halts SET lifted_at = ? WHERE id = ?", tx.now, halt_id)


def acceptance(tx: Tx, tool: str, build: str, release: str) -> tuple[str | None] | None:
    """Who accepted the build, if it is accepted. The name is None where nobody looked."""
    query = "SELECT accepted_by FROM builds WHERE tool = ? AND build = ? AND release_label = ?"
    row = tx.row(query, tool, build, release)
    return (row[0],) if row else None


def accept_build(tx: Tx, tool: str, build: str, release: str, person: str | None) -> None:
    tx.run(
        "INSERT INTO builds (tool, build, release_label, accepted_by, accepted_at)"
        " VALUES (?, ?, ?, ?, ?) ON CONFLICT (tool, build, release_label)"
        " DO UPDATE SET accepted_by = excluded.accepted_by, accepted_at = excluded.accepted_at",
        *(tool, build, release, person, tx.now),
    )
