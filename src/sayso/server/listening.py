"""Serve an ASGI application on a socket that is already bound."""

import asyncio
import errno
import gc
import socket
import sys
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import (
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
)
from typing import Any

import uvicorn
from anyio.from_thread import BlockingPortal, start_blocking_portal
from starlette.types import ASGIApp

from sayso.values.errors import ConfigError

_GRACE_SECONDS = 2  # for requests that wait on people; the engine drains its writes itself


def bind(host: str, port: int) -> socket.socket:
    """Binding first gives a port of 0 its number, and a taken port a plain error."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            cause += ". Another gate or the demo may be running. Stop it, or pass another --port"
        raise ConfigError(f"Cannot listen on {host}:{port}: {cause.rstrip('.')}.") from None
    # Accepted connections inherit it. Without it, each reply waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def tune_interpreter() -> None:
    """For a process that is only a gate, once it has loaded its code and its project."""
    gc.freeze()  # a full collection would walk through all of that, with every request waiting
    gc.set_threshold(10_000)
    # The event loop waits this long for a busy thread, each time that it has touched a socket.
    sys.setswitchinterval(0.0005)


def server_for(app: ASGIApp) -> uvicorn.Server:
    """Run it with `await server.serve([listener])`, and end it with `server.should_exit = True`."""
    config = uvicorn.Config(
        app,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than clients keep theirs, so that they close first
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    return uvicorn.Server(config)


@asynccontextmanager
async def serving(apps: Mapping[socket.socket, ASGIApp]) -> AsyncIterator[asyncio.Future[Any]]:
    """Serve on this event loop. What it yields is done early if a server fails.

    The sockets listen already, so a request that comes early only waits.
    """
    servers = {listener: server_for(app) for listener, app in apps.items()}
    for server in servers.values():
        # Left to itself, uvicorn would close the port at a signal, and raise the signal again.
        server.capture_signals = nullcontext  # type: ignore[assignment]
    running = asyncio.gather(*(server.serve([listener]) for listener, server in servers.items()))
    try:
        yield running
    finally:
        for server in servers.values():
            server.should_exit = True
        await running


def loop_in_a_thread() -> AbstractContextManager[BlockingPortal]:
    return start_blocking_portal(name="sayso")


@contextmanager
def in_a_thread(apps: Mapping[socket.socket, ASGIApp]) -> Iterator[None]:
    with loop_in_a_thread() as loop, loop.wrap_async_context_manager(serving(apps)):
        yield
