"""A block of code whose calls belong to one run. Its token is only ever in memory."""

from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from sayso.client.blocking import finish
from sayso.wire.replies import OpenedRun, Run


@dataclass(frozen=True, slots=True)
class Inside:
    run: Run
    token: str = field(repr=False)

    @classmethod
    def of(cls, opened: OpenedRun) -> "Inside":
        """The run apart from its token, so that an application can store or log what it gets."""
        return cls(Run(**opened.model_dump(exclude={"token"})), opened.token)


class RunBlock:
    """Leaving it does not close the run, because the agent may only have paused."""

    def __init__(
        self,
        current: ContextVar[Inside | None],
        enter: Callable[[bool], Coroutine[Any, Any, Inside]],
    ) -> None:
        self._current, self._enter = current, enter

    def __enter__(self) -> Run:
        return self._begin(finish(self._enter(True)))

    async def __aenter__(self) -> Run:
        return self._begin(await self._enter(False))

    def _begin(self, inside: Inside) -> Run:
        self._before = self._current.get()
        self._current.set(inside)
        return inside.run

    def __exit__(self, *error: object) -> None:
        self._current.set(self._before)  # a streaming generator may end in another context

    async def __aexit__(self, *error: object) -> None:
        self.__exit__()
