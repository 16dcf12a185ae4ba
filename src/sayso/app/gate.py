"""The gate, embedded in a process of the user's."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from pydantic import ValidationError

from sayso.app import project
from sayso.client.asynchronous import AsyncClient, listed
from sayso.client.blocking import Client
from sayso.core.errors import SaysoError, Unavailable
from sayso.core.principals import Kind
from sayso.engine import service, tokens
from sayso.engine.runtime import Engine
from sayso.engine.worker import Worker
from sayso.store.base import T
from sayso.tools.toolset import Toolset
from sayso.wire import requests
from sayso.wire.routes import In, Out, Route

if TYPE_CHECKING:
    from starlette.types import ASGIApp

Work = Callable[[Engine], Coroutine[Any, Any, T]]


class Gate:
    """The engine that `sayso serve` runs.

    `config` is the path of a sayso.toml, or its contents as a mapping. `toolsets` come on top of
    those that it names. With `async with`, the gate and async tools run on the current event
    loop; with a plain `with`, on a thread of their own.
    """

    def __init__(
        self, config: project.Config = "sayso.toml", *, toolsets: Sequence[Toolset] = ()
    ) -> None:
        self._project = project.load(config, toolsets)
        self._running: tuple[asyncio.AbstractEventLoop, Engine, Worker] | None = None
        self._starting: asyncio.Task[None] | None = None
        self._has_stopped = False

    async def __aenter__(self) -> Self:
        if self._starting:
            raise SaysoError("This gate is running already.")
        self._has_stopped = False
        await self._ensure_started()
        return self

    async def __aexit__(self, *error: object) -> None:
        self._has_stopped = True
        if self._running:
            # Tools in flight may still call back, as a guarded receiver does when it redeems.
            await self._running[2].stop()
        self._running = self._starting = None

    def __enter__(self) -> Self:
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, name="sayso", daemon=True)
        thread.start()
        try:
            asyncio.run_coroutine_threadsafe(self.__aenter__(), loop).result()
        except BaseException:
            _end(loop, thread)
            raise
        self._own_loop = loop, thread
        return self

    def __exit__(self, *error: object) -> None:
        try:
            asyncio.run_coroutine_threadsafe(self.__aexit__(), self._own_loop[0]).result()
        finally:
            _end(*self._own_loop)

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """For a host application: `FastAPI(lifespan=gate.lifespan)`."""
        if self._running:
            yield
        else:
            async with self:
                yield

    @cached_property
    def app(self) -> "ASGIApp":
        """The HTTP API, to serve or to mount. Without `lifespan`, its first request starts it."""
        from sayso.server.api.application import build

        async def handle(route: Route[In, Out], token: str, request: Callable[[], In]) -> Out:
            await self._ensure_started()
            return await self._run(lambda engine: service.handle(engine, route, token, request))

        async def check_health() -> None:
            await self._ensure_started()
            await self._run(lambda engine: engine.store.read(lambda tx: tx.row("SELECT 1")))

        return build(handle, check_health, self.lifespan)

    def client(self, token: str) -> Client:
        """The same interface as over HTTP, with the same checks."""
        return Client._over(_Direct(self, token, blocks=True))

    def async_client(self, token: str) -> AsyncClient:
        return AsyncClient._over(_Direct(self, token, blocks=False))

    def enrol(
        self,
        name: str,
        kind: Kind,
        *,
        roles: Sequence[str] = (),
        owner: str | None = None,
        acts_for: str | None = None,
        tenant: str | None = None,
    ) -> str:
        """Return a new token for a principal, who is added if missing and otherwise left as is.

        This needs no token, so keep it from anything that an agent controls.
        """
        try:
            new = requests.NewPrincipal(
                name=name, kind=kind, roles=listed(roles), owner=owner, tenant=tenant
            )
        except ValidationError as error:
            raise requests.invalid(error) from None

        async def enrol() -> str:
            # On a connection of its own, so that it works the same before the gate starts,
            # beside a running one, and on that one's event loop.
            engine = self._project.engine()
            try:
                await engine.store.open(lambda operation_id: None)
                return await tokens.enrol(engine, new, acts_for)
            finally:
                await engine.store.close()

        if self._running and not _is_current(self._running[0]):
            return self._block(lambda engine: tokens.enrol(engine, new, acts_for))
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, enrol()).result()

    async def _ensure_started(self) -> None:
        if self._running or self._has_stopped:
            return
        self._starting = self._starting or asyncio.create_task(self._start())
        await asyncio.shield(self._starting)

    async def _start(self) -> None:
        engine = self._project.engine()
        worker = Worker(engine)
        try:
            await worker.start()
        except BaseException:
            self._starting = None
            await worker.stop()
            raise
        self._running = asyncio.get_running_loop(), engine, worker

    def _home(self) -> tuple[asyncio.AbstractEventLoop, Engine]:
        if not (running := self._running):
            raise Unavailable("The gate is not running. Use it inside `with` or `async with`.")
        return running[0], running[1]

    async def _run(self, work: Work[T]) -> T:
        loop, engine = self._home()
        if _is_current(loop):
            return await work(engine)
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work(engine), loop))

    def _block(self, work: Work[T]) -> T:
        loop, engine = self._home()
        if _is_current(loop):
            raise SaysoError("This would block the gate's own event loop. Use gate.async_client.")
        return asyncio.run_coroutine_threadsafe(work(engine), loop).result()


class _Direct:
    def __init__(self, gate: Gate, token: str, *, blocks: bool) -> None:
        self._gate, self._token, self._blocks = gate, token, blocks

    async def send(self, route: Route[In, Out], request: In) -> Out:
        def work(engine: Engine) -> Coroutine[Any, Any, Out]:
            return service.handle(engine, route, self._token, lambda: request)

        return self._gate._block(work) if self._blocks else await self._gate._run(work)

    async def close(self) -> None:
        """The gate outlives its clients."""


def _is_current(loop: asyncio.AbstractEventLoop) -> bool:
    try:
        return asyncio.get_running_loop() is loop
    except RuntimeError:
        return False


def _end(loop: asyncio.AbstractEventLoop, thread: threading.Thread) -> None:
    # Lets requests that were still waiting hear that the gate has stopped.
    asyncio.run_coroutine_threadsafe(loop.shutdown_default_executor(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
