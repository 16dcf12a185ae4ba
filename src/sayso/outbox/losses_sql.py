"""For each channel and tenant, the messages that were given up on."""

from typing import NamedTuple

from sayso.db import columns
from sayso.db.base import Tx


class Loss(NamedTuple):
    channel: str
    tenant: str
    messages: int
    cause: str  # of the latest
    last_at: float
    told_at: float
    gone: str | None


def find(tx: Tx, channel: str, tenant: str) -> Loss | None:
    return columns.find(tx, "lost_messages", Loss, "channel = ? AND tenant = ?", channel, tenant)


def since(tx: Tx, tenant: str, moment: float) -> list[Loss]:
    where = "tenant = ? AND last_at > ? ORDER BY channel"
    return columns.select(tx, "lost_messages", Loss, where, tenant, moment)


def save(tx: Tx, it: Loss) -> None:
    columns.upsert(tx, "lost_messages", "channel, tenant", **it._asdict())
