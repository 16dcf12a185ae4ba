"""Run tool code: with a time limit, off the gate's event loop, and outside any transaction."""

import asyncio
import inspect
from collections.abc import AsyncIterable, Callable, Iterator, Mapping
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
    is_send = function is tool.function and tool.is_write
    workshop, calls = engine.workshop, list[Call]()

    async def wait_for(call: Call) -> Any:
        calls.append(call)
        if is_send and (name := getattr(context, "operation_id", "")) in engine.sending:
            engine.in_threads[name] = call
        try:
            return await asyncio.wrap_future(call)
        except asyncio.CancelledError:
            call.give_up()
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise Unusable("its task was cancelled") from None

    async def on(loop: Loop | None, make: Callable[[], Any]) -> Any:
        return await (wait_for(loop.submit(partial(_awaited, make))) if loop else _awaited(make))

    try:
        async with asyncio.timeout(tool.timeout_seconds):
            if function.is_async:
                return await on(workshop.loop_for(tool.name, function.call), start)
            threads = workshop.threads_for(tool.name, function.call)
            made = await wait_for(threads.submit(tracing.carried(partial(_called, start))))
            if inspect.isawaitable(made) or isinstance(made, AsyncIterable):
                return await on(workshop.shared_loop(), lambda: made)
            return made
    except TimeoutError:
        if calls and calls[0].cancelled():
            raise NotSent("earlier calls that hang left it no turn") from None
        if calls and calls[-1].task:  # so that one which ends when it is cancelled is not overdue
            await asyncio.wait([_end_of(calls[-1])], timeout=_CANCELLING_SECONDS)
        raise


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
