"""Notices that await their recipients, and messages that await their channel."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from sayso.db import columns
from sayso.db.base import Tx, marks

Stage = Literal["first", "found", "reminder", "escalation"]


class Notice(NamedTuple):
    operation_id: str
    state: str
    entered_at: float
    stage: Stage
    raised_at: float


class Message(NamedTuple):
    id: str
    channel: str
    tenant: str
    recipient: str
    operation_id: str | None  # None for an announcement, whose `state` is its event
    state: str
    entered_at: float
    stage: Stage
    created_at: float
    tries: int = 0
    announcement: str | None = None  # as JSON


class Backlog(NamedTuple):
    channel: str
    messages: int
    since: float
    error: str | None


def put_notice(tx: Tx, notice: Notice, due_at: float) -> None:
    """It replaces the operation's earlier notice, and with it that one's reminders."""
    columns.upsert(tx, "notices", "operation_id", **notice._asdict(), due_at=due_at)


def has_due_notice(tx: Tx) -> bool:
    query = "SELECT 1 FROM notices WHERE due_at <= ? UNION ALL SELECT 1 FROM announcements LIMIT 1"
    return tx.row(query, tx.now) is not None


def due_notices(tx: Tx, most: int) -> list[Notice]:
    where = f"due_at <= ? ORDER BY due_at LIMIT ?{tx.skip_locked}"
    return columns.select(tx, "notices", Notice, where, tx.now, most)


def drop_notice(tx: Tx, operation_id: str) -> None:
    tx.run("DELETE FROM notices WHERE operation_id = ?", operation_id)


def add_announcement(tx: Tx, announcement_id: str, tenant: str, text: str) -> None:
    columns.insert(tx, "announcements", id=announcement_id, tenant=tenant, announcement=text)


def take_announcements(tx: Tx, most: int) -> list[tuple[str, str]]:
    """The tenant and the JSON of each."""
    query = (
        f"SELECT id, tenant, announcement FROM announcements ORDER BY id LIMIT ?{tx.skip_locked}"
    )
    rows = tx.rows(query, most)
    for row in rows:
        tx.run("DELETE FROM announcements WHERE id = ?", row[0])
    return [(tenant, announcement) for _, tenant, announcement in rows]


def add_message(tx: Tx, message: Message) -> None:
    columns.insert(tx, "messages", **message._asdict(), due_at=tx.now)


def has_due_message(tx: Tx, channel: str) -> bool:
    query = "SELECT 1 FROM messages WHERE channel = ? AND due_at <= ? LIMIT 1"
    return tx.row(query, channel, tx.now) is not None


def take_messages(tx: Tx, channel: str, most: int, lease_seconds: float) -> list[Message]:
    """Each falls due again after the lease, in case this node dies with it in hand."""
    where = f"channel = ? AND due_at <= ? ORDER BY due_at LIMIT ?{tx.skip_locked}"
    taken = columns.select(tx, "messages", Message, where, channel, tx.now, most)
    if ids := [message.id for message in taken]:
        update = f"UPDATE messages SET due_at = ?, tries = tries + 1 WHERE id IN ({marks(ids)})"
        tx.run(update, tx.now + lease_seconds, *ids)
    return [message._replace(tries=message.tries + 1) for message in taken]


def renew(tx: Tx, message: Message, lease_seconds: float) -> None:
    update = "UPDATE messages SET due_at = ? WHERE id = ? AND tries = ?"
    tx.run(update, tx.now + lease_seconds, message.id, message.tries)


def put_back(tx: Tx, message: Message, seconds: float, error: str) -> None:
    """Unless another node has taken it meanwhile."""
    tx.run(
        "UPDATE messages SET due_at = ?, error = ? WHERE id = ? AND tries = ?",
        *(tx.now + seconds, error, message.id, message.tries),
    )


def pause(tx: Tx, channel: str, until: float) -> None:
    tx.run("UPDATE messages SET due_at = ? WHERE channel = ? AND due_at < ?", until, channel, until)


def drop_message(tx: Tx, message_id: str) -> None:
    tx.run("DELETE FROM messages WHERE id = ?", message_id)


def backlog(tx: Tx, late_seconds: float, tenant: str | None = None) -> list[Backlog]:
    """For each channel, the messages that have failed or are late."""
    rows = tx.rows(
        "SELECT channel, COUNT(*), MIN(created_at), MAX(error) FROM messages"
        " WHERE (error IS NOT NULL OR created_at < ?) AND tenant = COALESCE(?, tenant)"
        " GROUP BY channel ORDER BY channel",
        *(tx.now - late_seconds, tenant),
    )
    return [Backlog._make(row) for row in rows]


def drop_strays(tx: Tx, channels: Sequence[str], age_seconds: float) -> int:
    """Old messages for channels other than these."""
    delete = f"DELETE FROM messages WHERE channel NOT IN ({marks(channels)}) AND created_at < ?"
    return int(tx.run(delete, *channels, tx.now - age_seconds).rowcount)


def is_first_copy(tx: Tx, request_id: str, keep_seconds: float) -> bool:
    tx.run("DELETE FROM relayed WHERE received_at < ?", tx.now - keep_seconds)
    insert = "INSERT INTO relayed (id, received_at) VALUES (?, ?) ON CONFLICT (id) DO NOTHING"
    return bool(tx.run(insert, request_id, tx.now).rowcount)
