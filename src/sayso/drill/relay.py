"""Answer the redemptions that the project's own gate passes on. See `controls.drilling`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from sayso.controls import drills_sql
from sayso.db import offline
from sayso.db.base import Store
from sayso.node import cluster
from sayso.node.runtime import new_id
from sayso.project.loading import Project
from sayso.values.documents import Document
from sayso.values.errors import ConfigError, Unavailable

Redeem = Callable[[str, str], Awaitable[Document]]

_ANNOUNCED_SECONDS = 900
_POLL_SECONDS = 0.01


class Relay:
    def __init__(self, store: Store, receiver: str) -> None:
        self._store, self._receiver, self._id = store, receiver, new_id("drill")
        self._owners: dict[str, Redeem] = {}

    async def announce(self, operation_id: str, redeem: Redeem) -> None:
        if operation_id not in self._owners:
            await self._store.write(
                lambda tx: drills_sql.announce(
                    tx, self._id, operation_id, self._receiver, _ANNOUNCED_SECONDS
                )
            )
        self._owners[operation_id] = redeem

    async def serve(self) -> None:
        while True:
            with suppress(Unavailable):  # the receiver is refused, and the case says so
                waiting = await self._store.read(partial(drills_sql.questions, drill=self._id))
                await asyncio.gather(*(self._answer(*each) for each in waiting))
            await asyncio.sleep(_POLL_SECONDS)

    async def _answer(self, question: str, operation_id: str, write_digest: str) -> None:
        if redeem := self._owners.get(operation_id):
            answer = await redeem(operation_id, write_digest)
            await self._store.write(lambda tx: drills_sql.answer(tx, question, answer))

    async def close(self) -> None:
        await self._store.write(lambda tx: drills_sql.forget(tx, self._id))


def _require_this_format(project: Project) -> None:
    """Opening the store would upgrade it, under an older gate that may be running."""
    try:
        with offline.read_only(project.database):
            pass
    except ConfigError as error:
        raise ConfigError(
            "A guarded tool is drilled through the project's own gate, which must be running on"
            f" this version of Sayso. Nothing was changed. {error}"
        ) from None


@asynccontextmanager
async def relaying(project: Project, receiver: str | None) -> AsyncIterator[Relay | None]:
    """Without a guard, the project's database is not even opened."""
    if receiver is None:
        yield None
        return
    _require_this_format(project)
    store = project.engine().store
    async with cluster.beside_the_gate(store):
        relay = Relay(store, receiver)
        serving = asyncio.create_task(relay.serve())
        try:
            yield relay
        finally:
            serving.cancel()
            await asyncio.wait([serving])
            await relay.close()
