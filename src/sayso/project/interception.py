"""A tool whose write can be stopped between the gate's claim and the send, for drills and tests."""

import asyncio
import copy
import queue
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

from sayso.node.runtime import Engine, new_id
from sayso.tools.context import Attempt
from sayso.tools.declaration import Declaration
from sayso.tools.functions import Function
from sayso.writes import sources

HOLD_SECONDS = 600  # a case may hold a write while it does several things that are slow


@dataclass(frozen=True)
class Write:
    """A write that the gate has claimed, and whose answer it awaits."""

    attempt: Attempt
    answer: Future[BaseException | None]


class Interceptor:
    """Give the gate `stand_in`. While `is_armed`, its next write goes to `caught` instead."""

    def __init__(self, tool: Declaration, engine: Callable[[], Engine]) -> None:
        self.tool, self._engine = tool, engine
        self.is_armed = False
        self.caught: queue.Queue[Write] = queue.Queue()
        self._writes: list[Write] = []

        async def write(_attempt: Attempt, **values: Any) -> Any:
            if not self.is_armed:
                return await self.deliver(_attempt)
            self.is_armed = False
            held = Write(_attempt, Future())
            self._writes.append(held)
            self.caught.put(held)
            if error := await asyncio.wrap_future(held.answer):
                raise error
            return None

        self.stand_in = copy.copy(tool)
        self.stand_in.function = taken_over(tool.function, write)
        self.stand_in.timeout_seconds += HOLD_SECONDS

    async def invoke(self, function: Function, attempt: Attempt) -> Any:
        values = self.tool.arguments.values(dict(attempt.arguments), attempt.currency)
        return await sources.invoke(self._engine(), self.tool, function, attempt, values)

    async def deliver(self, attempt: Attempt) -> Any:
        """Run the tool's own write."""
        return await self.invoke(self.tool.function, attempt)

    async def race(self, attempts: Sequence[Attempt]) -> list[BaseException | None]:
        """Deliver them at once. None is an acknowledgement."""
        ends = await asyncio.gather(*map(self.deliver, attempts), return_exceptions=True)
        return [each if isinstance(each, BaseException) else None for each in ends]

    def release(self, error: BaseException) -> None:
        """End the writes that are still held, so that the gate can stop."""
        for write in self._writes:
            if not write.answer.done():
                write.answer.set_result(error)


def taken_over(function: Function, call: Callable[..., Any]) -> Function:
    """`call` is async, and takes `_attempt` and any of the tool's arguments."""
    return replace(function, call=call, is_async=True, context_name="_attempt")


def under_a_new_id(attempt: Attempt) -> Attempt:
    return replace(attempt, operation_id=new_id("op"))
