"""A gate in a process of its own, served as `sayso serve` does it, and asked through a pipe."""

import asyncio
import inspect
import logging
import multiprocessing
import re
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from bench.speed.load import Invalid
from bench.speed.shop import Shop
from sayso.server import listening

PROCESSES = multiprocessing.get_context("spawn")


class Server:
    def __init__(self, folder: Path, stack: ExitStack, database: str = "sayso.db") -> None:
        self._pipe, theirs = PROCESSES.Pipe()
        process = PROCESSES.Process(target=_serve, args=(folder, database, theirs), daemon=True)
        process.start()
        theirs.close()
        stack.callback(process.join)
        stack.callback(self._pipe.close)
        self.address, self.token = self.ask("hello")

    def ask(self, question: str, *values: object) -> Any:
        try:
            self._pipe.send((question, values))
            return self._pipe.recv()
        except (EOFError, OSError):
            raise Invalid("A server has stopped.") from None


def _megabytes(line: str) -> float | None:
    with suppress(OSError):  # only Linux has it
        if found := re.search(rf"{line}:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(found[1]) * 1024 / 1e6
    return None


def _serve(folder: Path, database: str, pipe: Connection) -> None:
    """It ends when the benchmark closes the pipe."""
    logging.getLogger("sayso").setLevel(logging.ERROR)
    shop = Shop(folder, asynchronous=True, database=database)
    listener = listening.bind("127.0.0.1", 0)
    answers: dict[str, Callable[..., Any]] = {
        "hello": lambda: (listener.getsockname(), shop.token),
        "call": shop.call,
        "approve": shop.approve,
        "seal": shop.seal,
        "ids": shop.ids,
        "successes": shop.successes,
        "ledger": shop.take_ledger,
        "waiting": lambda: len(shop.gate._home()[1].waiters.ids),
        "cpu": time.process_time,
        "memory": lambda: _megabytes("VmRSS"),
        "peak": lambda: _megabytes("VmHWM"),
    }

    async def run() -> None:
        async with AsyncExitStack() as server, shop.gate._on_its_own_loop():
            await shop.accept_build()
            await server.enter_async_context(listening.serving({listener: shop.gate.app}))
            listening.tune_interpreter()
            with suppress(EOFError, OSError):
                while True:
                    question, values = await asyncio.to_thread(pipe.recv)
                    reply = answers[question](*values)
                    pipe.send(await reply if inspect.isawaitable(reply) else reply)

    asyncio.run(run())
