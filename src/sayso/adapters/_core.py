"""What the four adapters share: the way to the gate, the run, and the tools on offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import asdict, replace
from typing import Any, Generic, NamedTuple, Self, TypeVar, overload

from sayso.adapters import _calls, _functions, _media, _observing
from sayso.adapters._calls import Connection, Embedded, Offer, Waiting
from sayso.adapters._functions import Wrapped
from sayso.adapters._reports import Reporter
from sayso.adapters._runs import RunBlock, holding
from sayso.client.asynchronous import listed
from sayso.client.blocking import finish
from sayso.tools.toolset import Toolset
from sayso.values import documents
from sayso.values.errors import ConfigError, Forbidden, did_you_mean
from sayso.wire import plan_tool
from sayso.wire.answers import Answer
from sayso.wire.replies import OpenedRun

T = TypeVar("T")  # the framework's tool

MARK = "sayso"  # names a pause as the gate's, in a framework's own records


class Reply(NamedTuple):
    answer: Answer
    waiting: Waiting | None  # if the agent should pause
    images: Sequence[_media.Image]  # which the answer only mentions


class Core(ABC, Generic[T]):
    def __init__(
        self,
        gate: Embedded | str | None = None,
        token: str | None = None,
        *,
        host: str | None = None,
        wait: float = 0,
        pause: bool = True,
        toolset: Toolset | None = None,
    ) -> None:
        """Connect an agent to the gate.

        gate: a URL, or an embedded `sayso.Gate`. By default, `SAYSO_URL`.
        token: the agent's own, or a run's. By default, `SAYSO_TOKEN`.
        host: the token that opens runs. With it, no call is made outside `run`.
        wait: the seconds for which a call stays for a decision before it pauses.
        pause: if false, the model is told that the call waits, and goes on.
        toolset: where `write` and `read` declare their tools. By default, a new one that
        `operations` owns.
        """
        self.toolset = toolset or Toolset("agent", owner="operations")
        self._wait, self._pauses = wait, pause
        self._offers: dict[str, Offer] = {}
        self._run_token: ContextVar[str | None] = ContextVar("sayso_run", default=None)
        self._token: str | None = None
        self._host: str | None = None
        self._reporter = Reporter()
        self.connect(gate, token, host=host)

    def connect(
        self, gate: Embedded | str | None, token: str | None = None, *, host: str | None = None
    ) -> Self:
        """Name the gate later.

        That is needed when the gate is built from `toolset`. A token left out stays.
        """
        _calls.check_settings(gate, self._wait, token, host)
        self._gate, self._token, self._host = gate, token or self._token, host or self._host
        return self

    def tools(self, *names: str) -> list[T]:
        """The gate's tools for this agent, or only those named."""
        return finish(self._tools(names, blocks=True))

    async def tools_async(self, *names: str) -> list[T]:
        return await self._tools(names, blocks=False)

    async def _tools(self, names: Sequence[str], *, blocks: bool) -> list[T]:
        async with self._connection(blocks).client() as client:
            found = {
                it.name: Offer(it.name, it.description, it.kind, it.arguments)
                for it in await client.tools()
            }
        for name in names:
            if name not in found:
                hint = did_you_mean(str(name), found)
                raise ConfigError(f"The gate has no tool named {name!r} for this token.{hint}")
        return [self._offer(found[name]) for name in names or found]

    def observe(self, tools: Iterable[Any], *, gated: Collection[str] = ()) -> list[Any]:
        """As `sayso.observe`, for the framework's tools.

        They work as before, and also report each call to the gate. One that is named in `gated` is
        replaced by the gate's tool of that name.
        """

        def observed(tool: Any) -> Any:
            def report(given: Callable[[], Mapping[str, Any]]) -> None:
                self._reporter.report(self._connection(True), _observing.name_of(tool), given)

            return self._observed(tool, report)

        def from_the_gate(tool: Any) -> T:
            return self.tools(_observing.name_of(tool))[0]

        return _observing.split(tools, gated, observed, from_the_gate)

    def with_plans(self, tools: Iterable[Any], *, name: str = plan_tool.NAME) -> list[Any]:
        """These tools, and one more that proposes a plan.

        The plan can hold several of their writes, for one approval.
        """
        given = list(tools)
        names = [_observing.name_of(it) for it in given]
        if name in names:
            raise _taken(name)
        writes = {
            offer.name: offer
            for offer, tool in zip(map(self._offers.get, names), given, strict=True)
            if offer and offer.kind == "write" and offer.steps is None and self._is_always_on(tool)
        }
        offer = Offer(name, plan_tool.DESCRIPTION, "write", {}, writes)
        return [*given, self._offer(offer)] if writes else given

    @overload
    def write(self, tool: Any, /, **options: Any) -> T: ...

    @overload
    def write(self, /, **options: Any) -> Callable[[Any], T]: ...

    def write(self, tool: Any = None, /, **options: Any) -> Any:
        """Gate a function or a framework's tool, with any write's options.

        Returns its stand-in. It needs one of `adds=FUNCTION`, `sets=FIELDS`, `removes=True`,
        `readback=FUNCTION` and `blind=True`. Without a target, `sets` and `removes` need
        `read=FUNCTION` to get the record.
        """
        return self._wrap(tool, _functions.declare_write, options)

    @overload
    def read(self, tool: Any, /, **options: Any) -> T: ...

    @overload
    def read(self, /, **options: Any) -> Callable[[Any], T]: ...

    def read(self, tool: Any = None, /, **options: Any) -> Any:
        """As `write`, for what changes nothing. The run then knows what the agent has read."""
        return self._wrap(tool, _functions.declare_read, options)

    def _wrap(self, tool: Any, declare: Callable[..., Offer], options: dict[str, Any]) -> Any:
        if tool is None:
            return lambda tool: self._wrap(tool, declare, options)
        wrapped = self._unwrap(tool)
        return self._offer(declare(self.toolset, wrapped, **options), **wrapped.kept)

    def run(
        self,
        key: str,
        *,
        request: str | None = None,
        message: str | None = None,
        initiator: str | None = None,
        scope: Sequence[str] | None = None,
        agent: str | None = None,
        valid_for: str = "7d",
    ) -> RunBlock:
        """For `with` or `async with`: calls in the block belong to the run that `key` names.

        The first use opens it, and each later one, in any process, joins it. Inside another such
        block it is a sub-agent's run.

        request: the initiator's own words, never a ticket's.
        message: what they have said since, as on each turn of a chat.
        initiator, agent: who asks, and who calls. By default, the token's.
        scope: the only tools that it may call.
        valid_for: after this, its key raises `sayso.Conflict`.
        """
        if not isinstance(key, str) or not key:
            raise ConfigError("must name the work, as a conversation's id does.", field="key")
        terms = {"request": request, "valid_for": valid_for, "key": documents.key(key)}
        names = None if scope is None else sorted(listed(scope))

        async def enter(blocks: bool) -> OpenedRun:
            if message and self._run_token.get():
                raise ConfigError(
                    "belongs on the outermost run, not a sub-agent's.", field="message"
                )
            name, acts_for, own = agent, initiator, self._connection(blocks)
            if not (name and acts_for):
                async with own.client() as client:
                    me = await client.me()
                name = name or me.name
                acts_for = acts_for or (me.initiator if me.initiator != me.name else None)
            by_host = self._host and not self._run_token.get()
            async with (replace(own, token=self._host) if by_host else own).client() as client:
                try:
                    opened = await client.open_run(name, initiator=acts_for, scope=names, **terms)
                except Forbidden as error:
                    hint = "" if self._host else " Give Gated that token as host=."
                    raise Forbidden(error.message + hint, code=error.code) from None
                if not (message and message.strip()):
                    return opened
                added = await client.add_message(opened.id, message)
                return opened.model_copy(update={"messages": added.messages})

        return RunBlock(self._run_token, enter)

    def join(self, token: str) -> AbstractContextManager[None]:
        """For `with`: use the token of a run opened elsewhere."""
        if not isinstance(token, str) or not token:
            raise ConfigError("must be a run's token.", field="token")
        return holding(self._run_token, token)

    def _connection(self, blocks: bool) -> Connection:
        return Connection(self._gate, self._run_token.get() or self._token, blocks)

    async def _ask(
        self,
        tool: Offer,
        given: object,
        call_key: Iterable[object] | None,
        *,
        blocks: bool = False,
        wait: float | None = None,
    ) -> Reply:
        """`call_key` tells this call from any other, and is the same on each resume."""
        if self._host and not self._run_token.get():
            # The standing token would escape the run's scope, and what it knows of provenance.
            raise ConfigError(f"{tool.name} was called outside a run. Use `with gated.run(KEY):`.")
        call_id = None if call_key is None else documents.key(*map(str, call_key))
        wait = self._wait if wait is None else wait
        answer = await _calls.ask(self._connection(blocks), tool, given, call_id, wait)
        answer, images = _media.apart(answer)
        return Reply(answer, _calls.waiting(tool, answer) if self._pauses else None, images)

    def _offer(self, offer: Offer, **kept: Any) -> T:
        known = self._offers.get(offer.name, offer)
        if (known.steps is None) != (offer.steps is None):
            raise _taken(offer.name)
        # Several agents may each have a plan tool of this name, and a resume must find any's plan.
        steps = known.steps and offer.steps and {**known.steps, **offer.steps}
        self._offers[offer.name] = replace(offer, steps=steps)
        return self._tool(offer, **kept)

    def _is_always_on(self, tool: Any) -> bool:
        """A tool that the framework can hide from the model must not be reached through a plan."""
        return True

    @abstractmethod
    def _tool(self, offer: Offer, **kept: Any) -> T:
        """The framework's tool that calls the gate."""

    @abstractmethod
    def _observed(self, tool: Any, report: _observing.Report) -> Any:
        """A copy that calls `report` first. The agent's own is left as it is."""

    @abstractmethod
    def _unwrap(self, tool: Any) -> Wrapped:
        """What is inside a function or a tool that the agent already has."""


def _taken(name: str) -> ConfigError:
    return ConfigError(f"Another tool is named {name}. Give with_plans a different name=.")


def marked(waiting: Waiting) -> dict[str, Any]:
    return {MARK: asdict(waiting)}


def unmarked(payloads: Iterable[object]) -> list[Waiting]:
    """The gate's pauses among a framework's. The application may have others of its own."""
    return [Waiting(**each[MARK]) for each in payloads if isinstance(each, dict) and MARK in each]
