"""Run tool code: with a time limit, off the gate's event loop, and outside any transaction."""

import asyncio
import inspect
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

from pydantic_core import to_jsonable_python

from sayso.kernel.model.proposals import Content
from sayso.node import tracing
from sayso.node.runners import Call, Loop
from sayso.node.runtime import Engine, whereabouts
from sayso.tools.context import Attempt, Context, Declined, Grant, NotSent
from sayso.tools.declaration import Declaration
from sayso.tools.functions import Function
from sayso.tools.readbacks import MOST_EFFECTS, Unusable, gathered
from sayso.values.documents import storable
from sayso.values.text import faults

# Tool code that calls sys.exit() must not take the gate with it.
FAULTS = (Exception, SystemExit)

_CANCELLING_SECONDS = 0.25


def attempt_of(content: Content, reader: str, grants: tuple[Grant, ...] = ()) -> Attempt:
    return Attempt(
        tenant=content.tenant,
        initiator=content.initiator,
        caller=content.caller,
        operation_id=content.operation,
        arguments=to_jsonable_python(content.arguments),  # a copy: tool code may change it
        currency=content.currency,
        expected_version=content.expected_version,
        reader=reader,
        grants=grants,
    )


@tracing.around_tools
async def invoke(
    engine: Engine,
    tool: Declaration,
    function: Function,
    context: Context,
    values: Mapping[str, Any],
) -> Any:
    start = partial(function.call, **function.keywords(context, values))
    workshop, calls = engine.workshop, _Calls(engine)
    if function is tool.function and tool.is_write:
        calls.sent_for = getattr(context, "operation_id", None)
    try:
        async with asyncio.timeout(tool.timeout_seconds):
            if function.is_async:
                return await calls.on(workshop.loop_for(tool.name, function.call), start)
            threads = workshop.threads_for(tool.name, function.call)
            made = await calls.wait_for(threads.submit(tracing.carried(partial(_called, start))))
            if inspect.isawaitable(made) or isinstance(made, AsyncIterable):
                return await calls.on(workshop.shared_loop(), lambda: made)
            return made
    except TimeoutError:
        await calls.after_a_timeout()
        raise


class _Calls:
    """What one invocation has started off the gate's own event loop."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._started: list[Call] = []
        self.sent_for: str | None = None  # the operation, if this is its write

    def on(self, loop: Loop | None, make: Callable[[], Any]) -> Awaitable[Any]:
        return self.wait_for(loop.submit(partial(_awaited, make))) if loop else _awaited(make)

    async def wait_for(self, call: Call) -> Any:
        self._started.append(call)
        if self.sent_for in self._engine.sending:
            self._engine.in_threads[self.sent_for] = call
        try:
            return await asyncio.wrap_future(call)
        except asyncio.CancelledError:
            call.give_up()
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise Unusable("its task was cancelled") from None

    async def after_a_timeout(self) -> None:
        started = self._started
        if started and started[0].cancelled():
            raise NotSent("earlier calls that hang left it no turn") from None
        if started and started[-1].task:  # one that ends when it is cancelled is not overdue
            await asyncio.wait([_end_of(started[-1])], timeout=_CANCELLING_SECONDS)


def _end_of(call: Call) -> asyncio.Future[Any]:
    ended = asyncio.wrap_future(call)
    ended.add_done_callback(lambda it: it.cancelled() or it.exception())  # or it would be logged
    return ended


def _called(start: Callable[[], Any]) -> Any:
    try:
        made = start()
        return list(islice(made, MOST_EFFECTS + 1)) if isinstance(made, Iterator) else made
    except (StopIteration, KeyboardInterrupt, GeneratorExit, asyncio.CancelledError) as error:
        raise Unusable(describe(error)) from None  # these would hang or stop the event loop


async def _awaited(make: Callable[[], Any]) -> Any:
    try:
        result = make()
        while inspect.isawaitable(result):
            result = await result
        return await gathered(result) if isinstance(result, AsyncIterable) else result
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise Unusable(describe(error)) from None  # the tool's own, not the gate stopping


def describe(error: BaseException) -> str:
    if isinstance(error, Unusable | Declined | NotSent):
        return said(error)
    if isinstance(error, TimeoutError):
        return "it timed out"
    return faults.described(error, whereabouts(error))


def said(error: BaseException) -> str:
    return storable(str(error))[:1000].rstrip(". ") or "no reason was given"
