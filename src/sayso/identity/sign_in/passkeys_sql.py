"""People's passkeys, and the challenges that wait for an answer."""

from dataclasses import asdict
from typing import Literal, NamedTuple

from sayso.db import columns
from sayso.db.base import Tx
from sayso.kernel.lifecycle import UNSENT
from sayso.values.passkeys import CHALLENGE_SECONDS, Made, Passkey

Standing = Literal["waits", "unconfirmed", "confirmed", "removed"]


class Stored(NamedTuple):
    key: Passkey
    credential_id: str
    label: str
    sign_count: int
    created_at: float
    confirmed_at: float | None
    removed_at: float | None
    operation_id: str | None  # that confirms it. A development gate asks for none.
    operation_state: str | None

    @property
    def standing(self) -> Standing:
        if self.removed_at is not None:
            return "removed"
        if self.confirmed_at is not None:
            return "confirmed"
        return "waits" if self.operation_state in UNSENT else "unconfirmed"


def _select(tx: Tx, where: str, *values: object) -> list[Stored]:
    rows = tx.rows(
        "SELECT fingerprint, tenant, person, gate, public_key, credential_id, label, sign_count,"
        " created_at, confirmed_at, removed_at, operation_id,"
        " (SELECT state FROM operations WHERE operations.id = operation_id)"
        f" FROM passkeys WHERE {where} ORDER BY created_at, fingerprint",
        *values,
    )
    return [Stored(Passkey(*row[:5]), *row[5:]) for row in rows]


def find(tx: Tx, fingerprint: str) -> Stored | None:
    return next(iter(_select(tx, "fingerprint = ?", fingerprint)), None)


def with_credential(tx: Tx, credential_id: str) -> Stored | None:
    return next(iter(_select(tx, "credential_id = ?", credential_id)), None)


def of_person(tx: Tx, tenant: str, person: str) -> list[Stored]:
    return _select(tx, "tenant = ? AND person = ?", tenant, person)


def of_tenant(tx: Tx, tenant: str) -> list[Stored]:
    return _select(tx, "tenant = ?", tenant)


def add(tx: Tx, key: Passkey, made: Made, label: str) -> None:
    device = {"credential_id": made.credential_id, "label": label, "sign_count": made.sign_count}
    columns.insert(tx, "passkeys", **asdict(key), **device, created_at=tx.now)


def set_operation(tx: Tx, fingerprint: str, operation_id: str) -> None:
    tx.run("UPDATE passkeys SET operation_id = ? WHERE fingerprint = ?", operation_id, fingerprint)


def confirm(tx: Tx, fingerprint: str) -> None:
    tx.run("UPDATE passkeys SET confirmed_at = ? WHERE fingerprint = ?", tx.now, fingerprint)


def remove(tx: Tx, fingerprint: str) -> None:
    tx.run("UPDATE passkeys SET removed_at = ? WHERE fingerprint = ?", tx.now, fingerprint)


def count_use(tx: Tx, fingerprint: str, count: int) -> None:
    query = "UPDATE passkeys SET sign_count = ? WHERE fingerprint = ? AND sign_count < ?"
    tx.run(query, count, fingerprint, count)


def add_challenge(tx: Tx, key_hash: str, statement: str) -> None:
    tx.run("DELETE FROM passkey_challenges WHERE expires_at <= ?", tx.now)
    row = {"key_hash": key_hash, "statement": statement, "expires_at": tx.now + CHALLENGE_SECONDS}
    columns.insert(tx, "passkey_challenges", **row)


def take_challenge(tx: Tx, key_hash: str) -> str | None:
    query = "SELECT statement FROM passkey_challenges WHERE key_hash = ? AND expires_at > ?"
    row = tx.row(query, key_hash, tx.now)
    # Of two requests that have both read it, only one deletes it.
    is_ours = tx.run("DELETE FROM passkey_challenges WHERE key_hash = ?", key_hash).rowcount
    return row[0] if row and is_ours else None
