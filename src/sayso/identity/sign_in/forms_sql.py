"""The forms that browsers have sent, and those that are kept until someone has signed in again."""

from typing import NamedTuple

from sayso.db import columns
from sayso.db.base import Tx

_MOST_KEPT = 10  # for one session


class Sent(NamedTuple):
    copy_key: str
    like_key: str
    browser: str
    sent_at: float = 0.0
    answer: str | None = None


def sent(tx: Tx, copy_key: str) -> Sent | None:
    return columns.find(tx, "sent_forms", Sent, "copy_key = ?", copy_key)


def last_sent(tx: Tx, browser: str) -> Sent | None:
    where = "browser = ? ORDER BY sent_at DESC LIMIT 1"
    return columns.find(tx, "sent_forms", Sent, where, browser)


def add_sent(tx: Tx, it: Sent, keep_seconds: float) -> None:
    old = f"SELECT copy_key FROM sent_forms WHERE expires_at <= ? LIMIT 100{tx.skip_locked}"
    tx.run(f"DELETE FROM sent_forms WHERE copy_key IN ({old})", tx.now)
    columns.insert(tx, "sent_forms", **it._asdict(), expires_at=tx.now + keep_seconds)


def settle(tx: Tx, copy_key: str, answer: str | None) -> None:
    """Without an answer it did not count, and may be sent again."""
    if answer is None:
        tx.run("DELETE FROM sent_forms WHERE copy_key = ?", copy_key)
    else:
        tx.run("UPDATE sent_forms SET answer = ? WHERE copy_key = ?", answer, copy_key)


def keep(tx: Tx, key_hash: str, session_id: str, fields: str, seconds: float) -> bool:
    tx.run("DELETE FROM kept_forms WHERE expires_at <= ? OR key_hash = ?", tx.now, key_hash)
    (count,) = tx.rows("SELECT COUNT(*) FROM kept_forms WHERE session_id = ?", session_id)[0]
    if count >= _MOST_KEPT:
        return False
    row = {"key_hash": key_hash, "session_id": session_id, "fields": fields}
    columns.insert(tx, "kept_forms", **row, expires_at=tx.now + seconds)
    return True


def kept(tx: Tx, key_hash: str, tenant: str, name: str) -> str | None:
    """Only if the session that ended was this person's."""
    row = tx.row(
        "SELECT k.fields FROM kept_forms k JOIN tokens t ON t.id = k.session_id"
        " WHERE k.key_hash = ? AND k.expires_at > ? AND t.tenant = ? AND t.principal = ?",
        *(key_hash, tx.now, tenant, name),
    )
    return row[0] if row else None


def drop_kept(tx: Tx, key_hash: str) -> None:
    tx.run("DELETE FROM kept_forms WHERE key_hash = ?", key_hash)
