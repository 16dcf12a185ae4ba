"""Messages that were given up on. Administrators are told, since nobody else will know."""

from sayso.db.base import Tx
from sayso.kernel.model.principals import Identity
from sayso.node.runtime import Engine, log
from sayso.outbox import losses_sql, outbox_sql
from sayso.outbox.announcements import Announcement, announce
from sayso.outbox.losses_sql import Loss
from sayso.outbox.outbox_sql import Message
from sayso.values.reasons import ADMIN

LOCKS = ("lost messages",)

_EVENT = "notifications.undelivered"
_SHOWN_SECONDS = 7 * 86_400
_QUIET_SECONDS = 86_400


def give_up(tx: Tx, engine: Engine, message: Message, cause: str, gone: str | None) -> None:
    """`gone` is the hash of a URL that is to be sent nothing more."""
    outbox_sql.drop_message(tx, message.id)
    channel, tenant = message.channel, message.tenant
    if message.state == _EVENT and not gone:
        return  # or a dead channel would go on being told of itself
    before = losses_sql.find(tx, channel, tenant)
    is_recent = before and before.last_at > tx.now - _SHOWN_SECONDS
    count = (before.messages if before and is_recent else 0) + (message.state != _EVENT)
    # Once for an address that is gone, and otherwise once a day.
    is_news = not before or (gone != before.gone if gone else _is_due(tx, before))
    told_at = before.told_at if before and not is_news else tx.now
    losses_sql.save(tx, Loss(channel, tenant, max(count, 1), cause, tx.now, told_at, gone))
    if is_news:
        log.error("Notifications by %s are being given up on: %s.", channel, cause)
        news = Announcement(
            event=_EVENT,
            title=f"Notifications by {channel} are not arriving",
            text=f"Sayso has stopped trying to send one: {cause}. Someone may not know that they"
            " are needed.",
            path="/inbox/attention",
            roles=[ADMIN],
        )
        announce(tx, engine, tenant, news)


def _is_due(tx: Tx, before: Loss) -> bool:
    return before.told_at <= tx.now - _QUIET_SECONDS


def recent(tx: Tx, engine: Engine, identity: Identity) -> list[Loss]:
    """For an administrator, in their own tenant."""
    who = identity.caller
    return losses_sql.since(tx, who.tenant, tx.now - _SHOWN_SECONDS) if who.is_admin else []
