"""Fork gates and a shop from a parent that has loaded them, so that a start costs little."""

import asyncio
import gc
import multiprocessing
import os
import random
import signal
import socket
import traceback
from collections.abc import Callable
from contextlib import nullcontext, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from starlette.types import Receive, Scope, Send

import sayso
from sayso.cli.host import logs, serving
from sayso.demo.shop import service
from sayso.kernel.timing import LEASE_SECONDS
from sayso.receiver import Guard
from sayso.server import listening

Program = Callable[[Callable[[], None]], None]  # calls its argument once it serves


def gate_program(gate: sayso.Gate, listener: socket.socket) -> Program:
    """What `sayso serve` does. All nodes accept on one socket, which stands for a load balancer."""
    _ = gate.app

    def run(announce: Callable[[], None]) -> None:
        logs.show(as_json=False)
        asyncio.run(serving._serve(gate, listener, announce))

    return run


def shop_program(ledger: Path, guard: Guard, key: str, listener: socket.socket) -> Program:
    shop = service.build(ledger, guard, key)

    async def slowly(scope: Scope, receive: Receive, send: Send) -> None:
        """So that a fault finds writes on their way, and a few arrive after their lease."""
        if scope["path"] == "/refunds":
            body = await receive()  # or it would be lost with the node that sent it
            is_late = random.random() < 0.005
            await asyncio.sleep(LEASE_SECONDS + 2 if is_late else random.uniform(0, 0.2))

            async def delayed() -> Any:
                return body

            if body["type"] == "http.request" and not body.get("more_body"):
                await shop(scope, delayed, send)
        else:
            await shop(scope, receive, send)

    def run(announce: Callable[[], None]) -> None:
        server = listening.server_for(slowly)
        server.capture_signals = nullcontext  # type: ignore[assignment]
        announce()
        asyncio.run(server.serve([listener]))

    return run


class Nursery:
    """Make it before any thread. It ends its children when it is closed, or its parent dies."""

    def __init__(self, programs: dict[str, Program], log: Path) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self._pid = os.fork()
        if not self._pid:
            try:
                self._pipe.close()
                _tend(theirs, programs, log)
            finally:
                os._exit(0)
        theirs.close()

    def start(self, name: str) -> int | None:
        """Its process id, once it serves; None if it gave up. The id is ours until `end`."""
        return self._ask(name, 0)

    def end(self, pid: int, how: signal.Signals) -> int | None:
        """Its exit code, which is the signal's number negated if that is what ended it."""
        return self._ask(pid, how)

    def _ask(self, *request: object) -> int | None:
        self._pipe.send(request)
        answer: int | None = self._pipe.recv()
        return answer

    def close(self) -> None:
        self._pipe.close()
        os.waitpid(self._pid, 0)


def _tend(pipe: Connection, programs: dict[str, Program], log: Path) -> None:
    os.setsid()  # Ctrl-C is for the parent, which then cleans up
    gc.freeze()  # or each child would copy the parent's memory by looking at it
    output, children = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), set()
    for stream in (1, 2):
        os.dup2(output, stream)
    with suppress(EOFError, OSError):
        while True:
            what, how = pipe.recv()
            if isinstance(what, str):
                pid = _fork(programs[what], pipe)
                children |= {pid} if pid else set()
                pipe.send(pid)
            else:
                os.kill(what, how)
                code = os.waitstatus_to_exitcode(os.waitpid(what, 0)[1])
                children.remove(what)
                pipe.send(code)
    for pid in children:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def _fork(program: Program, pipe: Connection) -> int | None:
    hear, tell = os.pipe()
    if not (pid := os.fork()):
        try:
            pipe.close()

            def announce() -> None:
                os.write(tell, b"!")

            program(announce)
            os._exit(0)
        except sayso.SaysoError as error:
            print(f"It did not start: {error}", flush=True)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(tell)
    serves = os.read(hear, 1)
    os.close(hear)
    if not serves:
        os.waitpid(pid, 0)
    return pid if serves else None
