"""A block of code whose calls belong to one run. Its token is only ever in memory."""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from sayso.client.blocking import finish
from sayso.wire.replies import OpenedRun, Run


@contextmanager
def holding(current: ContextVar[str | None], token: str) -> Iterator[None]:
    before = current.get()
    current.set(token)
    try:
        yield
    finally:
        current.set(before)  # not `reset`: a streaming generator may end in another context


class RunBlock:
    """Leaving it does not close the run, because the agent may only have paused."""

    def __init__(
        self,
        current: ContextVar[str | None],
        enter: Callable[[bool], Coroutine[Any, Any, OpenedRun]],
    ) -> None:
        self._current, self._enter, self._held = current, enter, ExitStack()

    def __enter__(self) -> Run:
        return self._begin(finish(self._enter(True)))

    async def __aenter__(self) -> Run:
        return self._begin(await self._enter(False))

    def _begin(self, opened: OpenedRun) -> Run:
        self._held.enter_context(holding(self._current, opened.token))
        return Run(**opened.model_dump(exclude={"token"}))  # safe to store, or to log

    def __exit__(self, *error: object) -> None:
        self._held.close()

    async def __aexit__(self, *error: object) -> None:
        self._held.close()
