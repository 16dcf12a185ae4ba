"""On whose word each account rests, whose authority was lately taken, and what the host issued."""

from collections.abc import Iterable
from typing import NamedTuple

from sayso.db import columns
from sayso.db.base import Tx
from sayso.identity.principals_sql import PRINCIPAL, from_row
from sayso.kernel.model.principals import Principal

_WHO = "WHERE tenant = ? AND name = ?"
_THEIRS = "WHERE t.tenant = principals.tenant AND t.principal = principals.name"


class HostToken(NamedTuple):
    id: str
    person: str
    is_new_person: bool
    issued_at: float
    revoked_at: float | None


def able_people(tx: Tx, tenant: str) -> list[Principal]:
    """Those who have joined, and are not disabled."""
    rows = tx.rows(
        f"SELECT {PRINCIPAL} FROM principals WHERE tenant = ? AND kind = 'person' AND disabled = 0"
        f" AND (EXISTS (SELECT 1 FROM passwords t {_THEIRS})"
        f" OR EXISTS (SELECT 1 FROM oidc_identities t {_THEIRS})"
        f" OR EXISTS (SELECT 1 FROM tokens t {_THEIRS} AND run_id IS NULL AND purpose = 'access'))",
        tenant,
    )
    return [from_row(row, tx.now) for row in rows]


def save(tx: Tx, it: Principal, sponsors: Iterable[str], inviters: Iterable[str] = ()) -> None:
    names = (" ".join(sorted(sponsors)), " ".join(sorted(inviters)))
    tx.run(f"UPDATE principals SET sponsors = ?, inviters = ? {_WHO}", *names, it.tenant, it.name)


def may_invite(tx: Tx, it: Principal) -> str | None:
    """The full name of the administrator who has been allowed one invitation for them."""
    row = tx.row(f"SELECT may_invite FROM principals {_WHO}", it.tenant, it.name)
    return row[0] if row else None


def allow_invitation(tx: Tx, it: Principal, inviter: str | None) -> None:
    tx.run(f"UPDATE principals SET may_invite = ? {_WHO}", inviter, it.tenant, it.name)


def add_removal(tx: Tx, it: Principal, role: str, hands: Iterable[str]) -> None:
    row = {"tenant": it.tenant, "name": it.name, "role": role, "hands": " ".join(sorted(hands))}
    columns.insert(tx, "removals", **row, removed_at=tx.now)


def removals(tx: Tx, tenant: str, since: float) -> list[tuple[str, str, list[str]]]:
    """Who lost which role, and everyone who may have been behind that."""
    query = "SELECT name, role, hands FROM removals WHERE tenant = ? AND removed_at > ?"
    return [(name, role, hands.split()) for name, role, hands in tx.rows(query, tenant, since)]


def add_host_token(tx: Tx, tenant: str, token_id: str, is_new_person: bool) -> None:
    insert = "INSERT INTO host_tokens (token_id, tenant, is_new_person) VALUES (?, ?, ?)"
    tx.run(insert, token_id, tenant, int(is_new_person))


def host_tokens(tx: Tx, tenant: str, since: float) -> list[HostToken]:
    """Newest first."""
    rows = tx.rows(
        "SELECT t.id, t.principal, h.is_new_person, t.created_at, t.revoked_at FROM host_tokens h"
        " JOIN tokens t ON t.id = h.token_id WHERE h.tenant = ? AND t.created_at > ?"
        " ORDER BY t.created_at DESC",
        *(tenant, since),
    )
    return [HostToken(name, person, bool(is_new), *times) for name, person, is_new, *times in rows]
