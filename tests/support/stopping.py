"""Uvicorn, without the two sleeps of 0.1 s that a thousand tests would each wait for at the end."""

import asyncio
from concurrent.futures import Future
from types import SimpleNamespace

import uvicorn


def install():
    uvicorn.Server = _Server
    uvicorn.server.asyncio = SimpleNamespace(**vars(asyncio) | {"sleep": _briefly})


async def _briefly(seconds):
    await asyncio.sleep(0.002)


class _Server(uvicorn.Server):
    """It is woken when it should exit, where uvicorn's own looks ten times a second."""

    def __init__(self, config):
        self._exit = Future()
        super().__init__(config)

    @property
    def should_exit(self):
        return self._exit.done()

    @should_exit.setter
    def should_exit(self, value):
        if value and not self._exit.done():
            self._exit.set_result(None)

    async def main_loop(self):
        told = asyncio.wrap_future(self._exit)
        while not await self.on_tick(0):
            await asyncio.wait([told], timeout=1)
