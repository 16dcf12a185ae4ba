"""Empty the outbox. Each channel has a loop of its own, and the database is the only queue.

Delivery is at least once, in no fixed order. Every try of a message has the same id, which goes in
`Message-ID`, `webhook-id` or Slack's metadata. If a node dies, another takes its messages over when
their leases run out.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from sayso.approvals import decide
from sayso.db.base import Tx, load
from sayso.kernel.model.principals import Identity
from sayso.node.runtime import Engine, log, whereabouts
from sayso.notify import plans, threads
from sayso.notify.channels import Channels
from sayso.notify.letters import Bulletin, Gone, Letter, Undelivered
from sayso.outbox import losses, losses_sql, recipients
from sayso.outbox import outbox_sql as stored
from sayso.outbox.announcements import Announcement
from sayso.outbox.outbox_sql import Message
from sayso.outbox.recipients import Recipient
from sayso.plans import reading
from sayso.presentation.sheet import Sheet
from sayso.queries import listings
from sayso.values.errors import Unavailable
from sayso.writes.sql import operations_sql

LEASE_SECONDS = 3 * threads.LONGEST_SECONDS

_RENEW_SECONDS = LEASE_SECONDS / 4
_AT_ONCE = 4
_IDLE_SECONDS = 1.0
_FIRST_RETRY_SECONDS = 5.0
_LONGEST_RETRY_SECONDS = 900.0
_LONGEST_PAUSE_SECONDS = 86_400.0  # that a channel can ask for
_REPORT_SECONDS = 60.0
_STRAY_SECONDS = 7 * 86_400
_DRAIN_SECONDS = 2.0


class Courier:
    def __init__(self, engine: Engine, channels: Channels) -> None:
        self._engine, self._channels = engine, channels
        self._recipients = {(to.channel, to.tenant, to.name): to for to in channels.recipients}
        self._book: dict[str, list[Recipient]] = {}
        for to in channels.recipients:
            self._book.setdefault(to.tenant, []).append(to)
        self._wake = {name: asyncio.Event() for name in channels.by_name}
        self._quiet_until = dict.fromkeys(channels.by_name, 0.0)
        self._report_at = 0.0
        self._is_stopping = False
        self._loops: list[asyncio.Task[None]] = []

    def start(self) -> None:
        loops = [self._repeat(partial(self._deliver_due, n), e) for n, e in self._wake.items()]
        loops.append(self._repeat(self._address_due, self._engine.news_is_due))
        self._loops = [asyncio.create_task(loop) for loop in loops]

    async def stop(self) -> None:
        """A message that is cut off goes again when its lease runs out."""
        self._is_stopping = True
        for wake in (*self._wake.values(), self._engine.news_is_due):
            wake.set()
        try:
            if self._loops:
                await asyncio.wait(self._loops, timeout=_DRAIN_SECONDS)
        finally:
            for loop in self._loops:
                loop.cancel()

    async def _repeat(self, step: Callable[[], Awaitable[bool]], wake: asyncio.Event) -> None:
        """`step` says whether to go straight on."""
        while not self._is_stopping:
            wake.clear()
            try:
                if await step():
                    continue
            except Exception as error:  # whatever it was, messages must keep going
                log.error("The gate cannot work its outbox: %s", whereabouts(error))
            with suppress(TimeoutError):
                async with asyncio.timeout(_IDLE_SECONDS):
                    await wake.wait()

    async def _address_due(self) -> bool:
        store = self._engine.store
        now, is_due = await store.read(lambda tx: (tx.now, stored.has_due_notice(tx)))
        if now >= self._report_at:
            self._report_at = now + _REPORT_SECONDS
            await self._report()
        found = is_due and await store.write(
            lambda tx: recipients.address(tx, self._engine, self._book)
        )
        for wake in self._wake.values():  # also for messages that another node has addressed
            wake.set()
        return found

    async def _report(self) -> None:
        store, names = self._engine.store, list(self._wake)
        behind = await store.read(lambda tx: stored.backlog(tx, recipients.LATE_SECONDS))
        for channel, messages, _, error in behind:
            cause = error or "the channel is slow" if channel in names else "it is not configured"
            log.error("Notifications by %s are behind (%d waiting): %s.", channel, messages, cause)
        is_stray = any(each.channel not in names for each in behind)
        drop = partial(stored.drop_strays, channels=names, age_seconds=_STRAY_SECONDS)
        if is_stray and (dropped := await store.write(drop)):
            log.warning("Dropped %d old messages for channels that are gone.", dropped)

    async def _deliver_due(self, channel: str) -> bool:
        store = self._engine.store
        now, is_due = await store.read(lambda tx: (tx.now, stored.has_due_message(tx, channel)))
        if not is_due or now < self._quiet_until[channel]:
            return False
        taken = await store.write(
            lambda tx: stored.take_messages(tx, channel, _AT_ONCE, LEASE_SECONDS)
        )
        # If none gets through, the loop pauses: a dead channel must not keep the database busy.
        return any(await asyncio.gather(*map(self._deliver, taken)))

    async def _deliver(self, message: Message) -> bool:
        store = self._engine.store
        try:
            if letter := await store.read(lambda tx: self._letter(tx, message)):
                await self._check_not_gone(message)
                await self._send(letter)
        except Exception as error:
            await self._put_back(message, error)
            return isinstance(error, Gone)
        await store.write(lambda tx: stored.drop_message(tx, message.id))
        return True

    async def _send(self, letter: Letter | Bulletin) -> None:
        """Its lease is renewed while a slow server answers, or another node would send it too."""
        message, name = letter.message, letter.message.channel
        channel = self._channels.by_name[name]
        send = threads.run(partial(channel.send, letter), name, channel.extra_seconds)
        sending = asyncio.create_task(send)
        try:
            while not (await asyncio.wait([sending], timeout=_RENEW_SECONDS))[0]:
                with suppress(Unavailable):
                    await self._engine.store.write(
                        lambda tx: stored.renew(tx, message, LEASE_SECONDS)
                    )
            sending.result()
        finally:
            sending.cancel()

    async def _check_not_gone(self, message: Message) -> None:
        if url_hash := self._channels.url_hashes.get(message.channel):
            find = partial(losses_sql.find, channel=message.channel, tenant=message.tenant)
            if (loss := await self._engine.store.read(find)) and loss.gone == url_hash:
                raise Gone(loss.cause)

    def _letter(self, tx: Tx, message: Message) -> Letter | Bulletin | None:
        """None if it is no longer true, or no longer theirs to see."""
        to = self._recipients.get((message.channel, message.tenant, message.recipient))
        if message.operation_id is None:
            return self._bulletin(tx, message, to) if to else None
        op = operations_sql.get(tx, message.operation_id)
        reader = to and recipients.reader(tx, self._engine, op, to)
        if not (to and reader and recipients.is_still_true(tx, op, message, to)):
            return None
        principal, is_sure = reader
        engine, who = self._engine, Identity("", principal, principal.name, tx.now)
        if op.step and plans.speaks_for_its_plan(op, message.state) and message.stage != "found":
            plan = reading.view(engine, who, reading.load(tx, engine, who, op.step.plan))
            news = plans.news_of(plan, message.stage, bool(recipients.escalations_of(op)))
            link = self._channels.public_url + news.path
            return Bulletin(message, to, news, not is_sure, link, plan)
        sheet = Sheet(listings.advised(tx, engine, who, op))
        link = f"{self._channels.public_url}/inbox/operations/{op.id}"
        is_open = recipients.is_current(op, message, tx.now)
        return Letter(message, to, sheet, is_open, not is_sure, link, decide.grounds_of(op))

    def _bulletin(self, tx: Tx, message: Message, to: Recipient) -> Bulletin | None:
        news = load(message.announcement, Announcement)
        if (is_sure := recipients.hears(tx, news, to)) is None:
            return None
        return Bulletin(message, to, news, not is_sure, self._channels.public_url + news.path)

    async def _put_back(self, message: Message, error: Exception) -> None:
        if not isinstance(error, Undelivered):
            error = Undelivered(f"writing it failed with {whereabouts(error)}")
        if message.tries >= error.most_tries:
            await self._give_up(message, error)
            return
        asked = min(error.wait_seconds, _LONGEST_PAUSE_SECONDS)
        doubled = _FIRST_RETRY_SECONDS * 2 ** min(message.tries - 1, 10)
        seconds = max(asked, min(doubled, _LONGEST_RETRY_SECONDS))
        if message.tries == 1:
            told = "%s did not go by %s, and will be tried again: %s."
            log.warning(told, message.id, message.channel, error)

        def put_back(tx: Tx) -> float:
            stored.put_back(tx, message, seconds, str(error))
            if asked:  # for the other nodes, and for after a restart
                stored.pause(tx, message.channel, tx.now + asked)
            return tx.now + asked

        until = await self._engine.store.write(put_back)
        self._quiet_until[message.channel] = max(until, self._quiet_until[message.channel])

    async def _give_up(self, message: Message, error: Undelivered) -> None:
        gone = self._channels.url_hashes[message.channel] if isinstance(error, Gone) else None
        # A server's own words, in brackets, may quote the message, which can later be erased.
        cause = str(error).partition(" (")[0]
        if message.channel not in self._channels.url_hashes:
            cause += f", for {message.recipient}"
        await self._engine.store.write(
            lambda tx: losses.give_up(tx, self._engine, message, cause, gone), losses.LOCKS
        )
