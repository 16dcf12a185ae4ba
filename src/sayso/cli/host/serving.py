"""Run a gate in the foreground, and stop it without cutting a write short."""

import asyncio
import json
import logging
import os
import signal
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from pathlib import Path

from sayso.cli.commands import Output
from sayso.cli.host import logs
from sayso.project.gate import Gate
from sayso.server import listening
from sayso.values.errors import InvalidInput, SaysoError

_SIGNALS = (signal.SIGINT, signal.SIGTERM)

log = logging.getLogger("sayso")


def run(out: Output, config: Path, host: str | None, port: int | None, *, json_log: bool) -> None:
    if host == "":  # an unset shell variable; the socket would take it for every interface
        raise InvalidInput("must not be empty.", field="--host")
    early: list[int] = []
    if hasattr(signal, "SIGHUP"):  # or a reload that comes during the start would end the gate
        signal.signal(signal.SIGHUP, lambda number, _: early.append(number))
    gate = Gate(config)
    server, environment = gate._project.settings.server, gate._project.settings.environment
    with listening.bind(host or server.host, server.port if port is None else port) as listener:
        url = listening.url_of(listener)
        inbox = f"{(server.public_url or url).rstrip('/')}/inbox"
        line = f"Sayso is serving {url} ({environment}). Ctrl-C stops it. Inbox: {inbox}"
        if out.as_json:
            line = json.dumps({"url": url, "environment": environment})
        logs.show(as_json=json_log)

        def announce() -> None:
            print(line, file=out.file, flush=True)
            for number in early[:1]:
                signal.raise_signal(number)

        asyncio.run(_serve(gate, listener, announce))


async def _serve(gate: Gate, listener: socket.socket, announce: Callable[[], None]) -> None:
    stopping, apps = _on_signal(), {listener: gate.app}
    # The port closes last, because a receiver may have to redeem a write while the gate drains.
    async with AsyncExitStack() as server, gate._on_its_own_loop() as engine:
        serving = await server.enter_async_context(listening.serving(apps))
        serving.add_done_callback(lambda _: stopping.set())
        _reload_on_hangup(gate)
        listening.tune_interpreter()
        announce()
        await stopping.wait()
        log.info("Stopping, once the writes in flight have ended.")
    if engine.workshop.is_at_work:
        # Python would wait for any thread that the tool has started, and let it write.
        log.warning("Stopped with tool code still running. The next start reads what it did.")
        logging.shutdown()
        os._exit(0)


def _on_signal() -> asyncio.Event:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()

    def stop(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)  # a second one ends it at once, as a crash would
        loop.call_soon_threadsafe(stopping.set)

    for number in _SIGNALS:
        signal.signal(number, stop)
    return stopping


def _reload_on_hangup(gate: Gate) -> None:
    def reload() -> None:
        try:
            gate.reload()
        except SaysoError as error:
            log.error("The old policy stays in force. %s", " ".join(str(error).split()))
        except Exception:  # nobody waits on this thread, so it would go unheard
            log.exception("The old policy stays in force. Reading the new one failed.")
        else:
            log.info("The policy is reloaded.")

    if hasattr(signal, "SIGHUP"):
        loop, in_turn = asyncio.get_running_loop(), ThreadPoolExecutor(1)
        loop.add_signal_handler(signal.SIGHUP, in_turn.submit, reload)
