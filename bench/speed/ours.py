"""Sayso, in the three ways that it is called: from tasks, from threads and over HTTP."""

import asyncio
import http.client
import json
import logging
import multiprocessing
import queue
import time
from collections.abc import Sequence
from contextlib import ExitStack
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from bench.speed import shop
from bench.speed.load import Contender, Invalid, Threads, in_tasks
from sayso.server import listening


class _Sayso(Contender):
    folder: Path

    def successes(self) -> int:
        return shop.successes(self.folder)


class InTasks(_Sayso):
    def __init__(self, folder: Path, stack: ExitStack, name: str = "sayso, asyncio") -> None:
        self.name, self.folder = name, folder
        self._shop = shop.Shop(folder, asynchronous=True)
        self._runner = stack.enter_context(asyncio.Runner())
        self._runner.run(self._shop.gate.__aenter__())
        stack.callback(lambda: self._runner.run(self._shop.gate.__aexit__()))
        self._runner.run(self._shop.accept_build())

    def drive(self, orders: Sequence[str], callers: int, amount_minor: int) -> list[float]:
        client = self._shop.gate.async_client(self._shop.token)

        async def call(order: str) -> None:
            await client.call("refund", shop.arguments(order, amount_minor))

        return self._runner.run(in_tasks(call, orders, callers))

    def take_ledger(self) -> list[str]:
        return self._shop.take_ledger()


class InThreads(_Sayso):
    name = "sayso, threads"

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self._threads = folder, Threads()
        self._shop = shop.Shop(folder, asynchronous=False)
        stack.enter_context(self._shop.gate)
        stack.callback(self._threads.close)
        asyncio.run(self._shop.accept_build())

    def drive(self, orders: Sequence[str], callers: int, amount_minor: int) -> list[float]:
        client = self._shop.gate.client(self._shop.token)
        return self._threads.drive(
            lambda order: client.call("refund", shop.arguments(order, amount_minor)),
            orders,
            callers,
        )

    def take_ledger(self) -> list[str]:
        return self._shop.take_ledger()


class OverHttp(_Sayso):
    """The callers use `http.client`, which leaves most of a small machine to the server."""

    name = "sayso, HTTP"

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self._threads = folder, Threads()
        self._idle: queue.SimpleQueue[http.client.HTTPConnection] = queue.SimpleQueue()
        processes = multiprocessing.get_context("spawn")
        self._pipe, theirs = processes.Pipe()
        server = processes.Process(target=_serve, args=(folder, theirs), daemon=True)
        server.start()
        theirs.close()
        stack.callback(server.join)
        stack.callback(self._pipe.close)
        stack.callback(self._threads.close)
        self.address, token = self._pipe.recv()
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def drive(self, orders: Sequence[str], callers: int, amount_minor: int) -> list[float]:
        for _ in range(callers):
            self._idle.put(http.client.HTTPConnection(*self.address))
        try:
            return self._threads.drive(lambda o: self._post(o, amount_minor), orders, callers)
        finally:
            while not self._idle.empty():
                self._idle.get().close()

    def _post(self, order: str, amount_minor: int) -> None:
        call = {"tool": "refund", "arguments": shop.arguments(order, amount_minor)}
        connection = self._idle.get()
        try:
            connection.request("POST", "/v1/operations", json.dumps(call).encode(), self._headers)
            response = connection.getresponse()
            reply = response.read()
        finally:
            self._idle.put(connection)
        if response.status >= 300:
            raise Invalid(f"The gate answered {response.status}: {reply!r}")

    def take_ledger(self) -> list[str]:
        return list(self._ask("ledger"))

    def cpu_seconds(self) -> float:
        return float(self._ask("cpu"))

    def _ask(self, question: str) -> Any:
        self._pipe.send(question)
        return self._pipe.recv()


def _serve(folder: Path, pipe: Connection) -> None:
    """The server's process. It ends when the benchmark closes the pipe."""
    logging.getLogger("sayso").setLevel(logging.ERROR)
    project, listener = shop.Shop(folder, asynchronous=True), listening.bind("127.0.0.1", 0)
    server = listening.server_for(project.gate.app)

    def answer() -> None:
        try:
            pipe.send((listener.getsockname(), project.token))
            while True:
                pipe.send(project.take_ledger() if pipe.recv() == "ledger" else time.process_time())
        except (EOFError, OSError):
            server.should_exit = True

    async def run() -> None:
        async with project.gate:
            await project.accept_build()
            await asyncio.gather(server.serve([listener]), asyncio.to_thread(answer))

    asyncio.run(run())
