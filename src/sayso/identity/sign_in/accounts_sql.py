"""What people sign in with, and their attempts."""

from typing import NamedTuple

from sayso.db import columns
from sayso.db.base import Tx
from sayso.kernel.model.principals import Principal

_WHOSE = "WHERE tenant = ? AND principal = ?"


class Trip(NamedTuple):
    """One browser's way to the provider and back."""

    nonce: str
    verifier: str
    next_page: str


def password_hash(tx: Tx, tenant: str, name: str) -> str | None:
    row = tx.row(f"SELECT hash FROM passwords {_WHOSE}", tenant, name)
    return row[0] if row else None


def save_password_hash(tx: Tx, person: Principal, hashed: str) -> None:
    whose = {"tenant": person.tenant, "principal": person.name}
    columns.upsert(tx, "passwords", "tenant, principal", **whose, hash=hashed)


def has_identity(tx: Tx, person: Principal) -> bool:
    return tx.row(f"SELECT 1 FROM oidc_identities {_WHOSE}", person.tenant, person.name) is not None


def inviters(tx: Tx, person: Principal) -> frozenset[str]:
    query = f"SELECT issued_by FROM tokens {_WHOSE} AND run_id IS NULL AND purpose = 'invitation'"
    return frozenset(name for (name,) in tx.rows(query, person.tenant, person.name) if name)


def identified(
    tx: Tx, issuer: str, subject: str, directory_id: str | None
) -> tuple[str, str] | None:
    """The tenant and name of the person whom the provider knows by either of these ids."""
    query = "SELECT tenant, principal FROM oidc_identities WHERE issuer = ? AND"
    row = tx.row(f"{query} directory_id = ?", issuer, directory_id) if directory_id else None
    row = row or tx.row(f"{query} subject = ?", issuer, subject)
    return (row[0], row[1]) if row else None


def note_directory_id(tx: Tx, person: Principal, directory_id: str) -> None:
    update = f"UPDATE oidc_identities SET directory_id = ? {_WHOSE} AND directory_id IS NULL"
    tx.run(update, directory_id, person.tenant, person.name)


def add_identity(tx: Tx, issuer: str, subject: str, person: Principal) -> None:
    whose = {"tenant": person.tenant, "principal": person.name}
    columns.insert(tx, "oidc_identities", issuer=issuer, subject=subject, **whose)


def add_trip(tx: Tx, key_hash: str, trip: Trip, expires_at: float) -> None:
    tx.run("DELETE FROM oidc_trips WHERE expires_at <= ?", tx.now)
    columns.insert(tx, "oidc_trips", key_hash=key_hash, **trip._asdict(), expires_at=expires_at)


def take_trip(tx: Tx, key_hash: str) -> Trip | None:
    trip = columns.find(tx, "oidc_trips", Trip, "key_hash = ? AND expires_at > ?", key_hash, tx.now)
    is_ours = tx.run("DELETE FROM oidc_trips WHERE key_hash = ?", key_hash).rowcount
    return trip if is_ours else None


def count_attempt(tx: Tx, key_hash: str, window_seconds: int) -> tuple[int, float]:
    """The attempts in the current window, this one included, and when that window ends."""
    tx.run("DELETE FROM sign_in_attempts WHERE expires_at <= ?", tx.now)
    tx.run(
        "INSERT INTO sign_in_attempts (key_hash, attempts, expires_at) VALUES (?, 1, ?)"
        " ON CONFLICT (key_hash) DO UPDATE SET attempts = sign_in_attempts.attempts + 1",
        *(key_hash, tx.now + window_seconds),
    )
    query = "SELECT attempts, expires_at FROM sign_in_attempts WHERE key_hash = ?"
    ((attempts, until),) = tx.rows(query, key_hash)
    return attempts, until


def uncount_attempt(tx: Tx, key_hash: str) -> None:
    query = (
        "UPDATE sign_in_attempts SET attempts = attempts - 1 WHERE key_hash = ? AND attempts > 0"
    )
    tx.run(query, key_hash)


def forget_attempts(tx: Tx, key_hash: str) -> None:
    tx.run("DELETE FROM sign_in_attempts WHERE key_hash = ?", key_hash)
