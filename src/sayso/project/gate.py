"""The gate, embedded in a process of the user's."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from pydantic import ValidationError

from sayso import service
from sayso.audit.upkeep import Archivist
from sayso.client.asynchronous import AsyncClient, listed
from sayso.client.blocking import Client
from sayso.controls import halting, rulebooks
from sayso.db.base import T
from sayso.identity import host
from sayso.identity.delegation import Bearer
from sayso.kernel.lifecycle import MOVING
from sayso.kernel.model.principals import Kind
from sayso.node import cluster, tracing
from sayso.node.runtime import Engine
from sayso.node.worker import Worker
from sayso.notify.courier import Courier
from sayso.policy.compiled import Policy
from sayso.project import asking, loading
from sayso.sweep.sweeper import Sweeper
from sayso.tools.toolset import Toolset
from sayso.values.errors import ConfigError, SaysoError, Unavailable
from sayso.wire import requests
from sayso.wire.replies import Operation
from sayso.wire.routes import In, Out, Route

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from sayso.server.web.site import Site

Work = Callable[[Engine], Coroutine[Any, Any, T]]

_GRACE_STEPS = 200  # of 10 ms


class _Life(NamedTuple):
    task: asyncio.Task[None]
    started: Future[None]
    stop: asyncio.Event


class Gate:
    """The engine that `sayso serve` runs, started by `with` or `async with`.

    With `async with`, the gate and async tools run on the current event loop; with a plain `with`,
    on threads of their own. It holds the write credentials, so keep it out of a process in which an
    agent can run code.

    config: a sayso.toml, its folder, or its contents as a mapping.
    toolsets: further tools, beside those that it names.
    """

    def __init__(
        self, config: loading.Config = "sayso.toml", *, toolsets: Sequence[Toolset] = ()
    ) -> None:
        self._set_up(loading.load(config, toolsets).sound())

    def _set_up(self, project: loading.Project) -> None:
        self._project = project
        self._running: tuple[asyncio.AbstractEventLoop, Engine, Worker] | None = None
        self._life: _Life | None = None
        self._has_stopped = False
        self._has_own_loop = False  # so nobody expects async tools to run on it
        self._answering = 0
        self._from_afar: set[Future[Any]] = set()  # requests of other threads and loops
        self._lock = threading.Lock()

    async def __aenter__(self) -> Self:
        if self._life:
            raise SaysoError("This gate is running already.")
        self._has_stopped = False
        await self._ensure_started()
        return self

    async def __aexit__(self, *error: object) -> None:
        self._has_stopped = True
        if life := self._life:
            life.stop.set()
            await asyncio.shield(life.task)

    def __enter__(self) -> Self:
        started: Future[None] = Future()
        leave: Future[None] = Future()
        ended: Future[None] = Future()

        async def run() -> None:
            async with self._on_its_own_loop():
                started.set_result(None)
                await asyncio.wrap_future(leave)

        def host() -> None:
            try:
                asyncio.run(run())
                ended.set_result(None)
            except BaseException as error:
                (ended if started.done() else started).set_exception(error)

        threading.Thread(target=host, name="sayso", daemon=True).start()
        try:
            started.result()
        except BaseException:
            leave.set_result(None)
            raise
        self._own_thread = leave, ended
        return self

    def __exit__(self, *error: object) -> None:
        leave, ended = self._own_thread
        leave.set_result(None)
        ended.result()

    @asynccontextmanager
    async def _on_its_own_loop(self) -> AsyncIterator[Engine]:
        """As `async with`, on a loop that no host shares. Tool code is kept off it."""
        self._has_own_loop = True
        try:
            async with self:
                yield self._home()[1]
        finally:
            self._has_own_loop = False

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
        from sayso.server import monitoring, pages
        from sayso.server.api.application import build
        from sayso.server.mcp import endpoint

        async def handle(
            route: Route[In, Out], token: Bearer, request: Callable[[], In], channel: str = "api"
        ) -> Out:
            return await self._start_and_run(
                lambda engine: service.handle(engine, route, token, request, channel)
            )

        async def check_health() -> None:
            await self._start_and_run(
                lambda engine: engine.store.read(lambda tx: tx.row("SELECT 1"))
            )

        app = build(handle, check_health, self.lifespan)
        # First, because routes are tried in turn, and agents call this one most.
        by_mcp = partial(handle, channel="mcp")
        app.router.routes[:0] = endpoint.routes(self._site, self._project.settings.mcp, by_mcp)
        app.router.routes += pages.routes(self._site)
        app.router.routes += monitoring.routes(self._site.run)
        app.add_middleware(monitoring.JoinTrace)
        if channels := self._project.channels:
            app.router.routes += channels.routes(self._site.run)
        return app

    @cached_property
    def _site(self) -> "Site":
        from sayso.server.web.site import Site

        def in_development() -> bool:
            running = self._running
            return bool(running and running[1].development)

        settings = self._project.settings
        address = settings.server.public_url
        return Site(self._start_and_run, address, in_development, settings.sign_in)

    def client(self, token: str) -> Client:
        """A client with the same checks and no HTTP."""
        return Client._over(_Direct(self, token, blocks=True))

    def async_client(self, token: str) -> AsyncClient:
        """The same, to await."""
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
        """Return a new token for a principal, who is added if missing.

        One who exists is left as is. This needs no token, so keep it from anything that an agent
        controls.
        """
        try:
            new = requests.NewPrincipal(
                name=name, kind=kind, roles=listed(roles), owner=owner, tenant=tenant
            )
            requests.NewToken(name=name, acts_for=acts_for)
        except ValidationError as error:
            raise requests.invalid(error) from None

        async def enrol() -> str:
            # On a connection of its own, so that it works the same before the gate starts,
            # beside a running one, and on that one's event loop.
            engine = self._project.engine()
            async with cluster.beside_the_gate(engine.store):
                await engine.store.read(partial(rulebooks.follow, engine=engine))
                return await host.enrol(engine, new, acts_for)

        if self._running and not _is_current(self._running[0]):
            return self._block(lambda engine: host.enrol(engine, new, acts_for))
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, enrol()).result()

    def reload(self) -> None:
        """Read the policy again. If it is broken or unsound, this raises and the old one stays.

        In production, what it loosens waits until an administrator has accepted it.
        It blocks, so on the gate's own event loop use `await asyncio.to_thread(gate.reload)`.
        """
        reread = self._project.with_policy_read_again().sound()
        if self._running:
            self._block(lambda engine: halting.adopt(engine, reread.policy))
        self._project = reread
        if self._running:
            self._block(lambda engine: asking.ask_about_rules(engine, reread))

    async def _policy_on_disk(self, digest: str) -> Policy | None:
        """The project's policy as it is now, if that is the one which another node put in force."""
        if isinstance(self._project.config, Mapping):
            return None
        try:
            reread = (await asyncio.to_thread(self._project.with_policy_read_again)).sound()
        except ConfigError:
            return None
        if digest not in reread.policy.digests:
            return None
        self._project = reread
        return reread.policy

    async def _ensure_started(self) -> None:
        if self._running or self._has_stopped:
            return
        with self._lock:
            if self._life is None:
                started: Future[None] = Future()
                started.set_running_or_notify_cancel()  # one impatient caller cannot cancel it
                stop = asyncio.Event()
                self._life = _Life(asyncio.create_task(self._live(started, stop)), started, stop)
            life = self._life
        await asyncio.wrap_future(life.started)

    async def _live(self, started: Future[None], stop: asyncio.Event) -> None:
        """However this ends, nobody is left waiting for the start or for an answer."""
        failure: Exception = _stopped()
        try:
            await self._serve(started, stop)
        except Exception as error:
            if started.done():
                raise
            failure = error
        finally:
            with self._lock:
                self._running = self._life = None
                stranded = list(self._from_afar)
            for request in stranded:
                request.cancel()
            if not started.done():
                started.set_exception(failure)

    async def _serve(self, started: Future[None], stop: asyncio.Event) -> None:
        """From start to stop. If the host's loop ends first, cancelling this cleans up."""
        engine = self._project.engine()
        engine.workshop.keeps_to_this_loop = not self._has_own_loop
        engine.try_rules = lambda book: asking.replay_under(self._project, book)
        tracing.leave_trace()
        worker, channels = Worker(engine, self._policy_on_disk), self._project.channels
        courier = Courier(engine, channels) if channels else None
        archivist = Archivist(engine, self._project.settings.audit.erase_after)
        sweeper = Sweeper(engine)
        upstreams = {tool.upstream for tool in engine.tools.values() if tool.upstream}
        for upstream in upstreams:
            upstream.start()
        try:
            await worker.start()
            await asking.ask_about_rules(engine, self._project)
            self._running = asyncio.get_running_loop(), engine, worker
            if courier:
                courier.start()
            archivist.start()
            sweeper.start()
            started.set_result(None)
            await stop.wait()
        finally:
            engine.waiters.close()
            await self._let_requests_finish()
            await sweeper.stop()
            if courier:
                await courier.stop()
            await archivist.stop()
            # Tools in flight may still call back, as a guarded receiver does when it redeems.
            await worker.stop()
            await asyncio.gather(*(upstream.stop() for upstream in upstreams))
            await self._let_requests_finish()

    async def _let_requests_finish(self) -> None:
        for _ in range(_GRACE_STEPS):
            if not self._answering:
                return
            await asyncio.sleep(0.01)

    def _home(self) -> tuple[asyncio.AbstractEventLoop, Engine]:
        if not (running := self._running):
            raise Unavailable("The gate is not running. Use it inside `with` or `async with`.")
        return running[0], running[1]

    async def _start_and_run(self, work: Work[T], /) -> T:
        """For the HTTP API and the pages, whose first request may be what starts the gate."""
        await self._ensure_started()
        return await self._run(work)

    async def _run(self, work: Work[T]) -> T:
        loop, engine = self._home()
        try:
            if _is_current(loop):
                return await self._answer(work, engine)
            return await asyncio.wrap_future(self._submit(work))
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise _stopped() from None

    def _block(self, work: Work[T]) -> T:
        if _is_current(self._home()[0]):
            raise SaysoError("This would block the gate's own event loop. Use gate.async_client.")
        try:
            return self._submit(work).result()
        except CancelledError:
            raise _stopped() from None

    def _submit(self, work: Work[T]) -> Future[T]:
        with self._lock:  # so that a gate which is stopping leaves nobody waiting for ever
            loop, engine = self._home()
            request = asyncio.run_coroutine_threadsafe(self._answer(work, engine), loop)
            self._from_afar.add(request)
        request.add_done_callback(self._from_afar.discard)
        return request

    async def _answer(self, work: Work[T], engine: Engine) -> T:
        self._answering += 1
        try:
            return await work(engine)
        finally:
            self._answering -= 1


class _Direct:
    def __init__(self, gate: Gate, token: str, *, blocks: bool) -> None:
        self._gate, self._token, self._blocks = gate, token, blocks

    async def send(self, route: Route[In, Out], request: In) -> Out:
        def work(engine: Engine) -> Coroutine[Any, Any, Out]:
            return service.handle(engine, route, self._token, lambda: request, "embedded")

        reply = self._gate._block(work) if self._blocks else await self._gate._run(work)
        if isinstance(reply, Operation) and reply.state in MOVING:
            # Its nested arguments are the very ones that are about to be sent.
            return reply.model_copy(deep=True)
        return reply

    async def close(self) -> None:
        """The gate outlives its clients."""


def _is_current(loop: asyncio.AbstractEventLoop) -> bool:
    try:
        return asyncio.get_running_loop() is loop
    except RuntimeError:
        return False


def _stopped() -> Unavailable:
    return Unavailable("The gate stopped before it answered.")
