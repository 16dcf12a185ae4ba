"""The sample records that a project supplies."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from sayso.harness.steps import Arguments, CannotRun
from sayso.kernel.model.principals import name_of
from sayso.node.runtime import whereabouts
from sayso.project.modules import load_module
from sayso.tools.declaration import Declaration
from sayso.values.errors import ConfigError, did_you_mean
from sayso.writes.tool_code import FAULTS

Calls = Arguments | Sequence[Arguments] | Callable[[], Any]

FILE = "drills.py"


class BadSample(CannotRun):
    """The case proves nothing, and the samples are at fault."""


def _declared_at() -> str:
    frame = inspect.stack(0)[2]  # past this function and the dataclass's __init__
    return f"{Path(frame.filename).name}:{frame.lineno}"


@dataclass(frozen=True)
class Samples:
    """What `sayso drill` needs for one tool. Each function may be async."""

    tool: str
    arguments: Calls
    """A call that should succeed; a list of them; or a function that prepares a new one.

    A single call serves every case. From a list, a call is used until a case touches its record,
    and ten are enough for one drill. A function never runs out, so it suits CI.
    """
    _: KW_ONLY
    count: Callable[[Arguments], Any] | None = None
    """How many times the source holds that call's effect. By default, the readback says."""
    change: Callable[[Arguments], Any] | None = None
    """Moves the version of that call's record, as someone else would."""
    other_tenant: Arguments | tuple[str, Arguments] | Callable[[], Any] | None = None
    """A call on a record of another tenant, or that tenant's name and the call."""
    requests: Callable[[str], Any] | None = None
    """How many write requests the receiver has had under an operation id, refused ones included."""
    caller: str = "drill-agent"
    """The agent's name, for a policy that names it."""
    tenant: str | None = None
    """The tenant of the sample records. By default, the home tenant."""
    _place: str = field(default_factory=_declared_at, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.tool, str):
            raise ConfigError("Samples takes the tool's name first, as a string.")
        calls = self.arguments
        is_list = isinstance(calls, list | tuple) and all(isinstance(c, Mapping) for c in calls)
        if not (callable(calls) or isinstance(calls, Mapping) or (is_list and calls)):
            raise ConfigError("arguments must be a dict, a list of dicts, or a function.")
        for name in ("count", "change", "requests"):
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise ConfigError(f"{name} must be a function.")
        for name in ("caller", "tenant") if self.tenant is not None else ("caller",):
            try:
                name_of(getattr(self, name))
            except ValueError as error:
                raise ConfigError(f"{name} {error}.") from None

    def _check_for(self, tool: Declaration) -> None:
        require_a_write(tool, f"{self._place}: ")
        if not (tool.readback or self.count):
            raise ConfigError(
                f"{self._place}: {tool.name} has no readback, so its samples in drills.py"
                " need `count`. A drill is judged by what the other system has saved."
            )


def require_a_write(tool: Declaration, place: str = "") -> None:
    if not tool.is_write:
        raise ConfigError(f"{place}{tool.name} is a read, and only a write is drilled.")


def all_in(folder: Path) -> dict[str, Samples]:
    """By tool."""
    path, found = folder / FILE, dict[str, Samples]()
    for it in vars(load_module(path)).values() if path.exists() else ():
        if isinstance(it, Samples) and (first := found.setdefault(it.tool, it)) is not it:
            raise ConfigError(f"{it._place}: {it.tool} has samples already, at {first._place}.")
    return found


def declared(folder: Path, tool: str) -> Samples:
    every, path = all_in(folder), folder / FILE
    if tool in every:
        return every[tool]
    near = did_you_mean(tool, every)
    raise ConfigError(
        f"There are no samples for {tool}. Give a call that should succeed, as in `sayso drill"
        f' {tool} NAME=VALUE`, or put `samples = Samples("{tool}", ...)` in {path}.{near}'
    )


class Supply:
    """Hands out calls. One whose record a case left untouched serves the next case too."""

    def __init__(self, samples: Samples) -> None:
        self.samples, calls = samples, samples.arguments
        self.is_single, self.is_list = isinstance(calls, Mapping), isinstance(calls, Sequence)
        self._spare: list[Arguments] = list(calls) if isinstance(calls, Sequence) else []
        self._loop = asyncio.get_running_loop()  # async samples share it with async tools

    def take(self) -> Any:
        if self._spare:
            return self._spare.pop(0)
        if self.is_list:
            raise self.bad("the listed calls are used up. Add some, or reset the records.")
        return self.ask("arguments")

    def give_back(self, call: Arguments) -> None:
        if not self.is_single:
            self._spare.insert(0, call)

    def ask(self, name: str, *values: Any) -> Any:
        """What the samples give for `name`, which is called if it is a function. It blocks."""
        given = getattr(self.samples, name)
        try:
            answer = given(*values) if callable(given) else given
            if inspect.isawaitable(answer):
                return asyncio.run_coroutine_threadsafe(_awaited(answer), self._loop).result()
            return answer
        except FAULTS as error:
            raise self.bad(f"`{name}` raised {whereabouts(error)}.") from None

    def number(self, name: str, *values: Any) -> int:
        answer = self.ask(name, *values)
        if not isinstance(answer, int) or answer < 0:
            raise self.bad(f"`{name}` must return a whole number, not {type(answer).__name__}.")
        return int(answer)

    def bad(self, problem: str) -> BadSample:
        return BadSample(f"{self.samples._place}: {problem}")


async def _awaited(answer: Awaitable[Any]) -> Any:
    try:
        return await answer
    except SystemExit as error:  # it would stop the event loop
        raise RuntimeError from error
