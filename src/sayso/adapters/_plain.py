"""Observe, and then gate, the plain functions of an agent that has no framework."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any

from sayso.adapters import _calls, _observing
from sayso.adapters._calls import Connection, Embedded, Offer
from sayso.adapters._reports import Reporter
from sayso.client.blocking import finish

Function = Callable[..., Any]


def observe(
    functions: Iterable[Function],
    *,
    gated: Collection[str] = (),
    gate: Embedded | str | None = None,
    token: str | None = None,
    wait: float = 0,
) -> list[Function]:
    """The same functions, each of which also reports its calls to the gate.

    gated: those that ask the gate instead, and return its answer as a dict.
    wait: the seconds for which such a call waits for a person.
    """
    _calls.check_settings(gate, wait, token)
    reporter, connect = Reporter(), functools.partial(Connection, gate, token)

    def observed(call: Function) -> Any:
        report = functools.partial(reporter.report, connect(blocks=True), _observing.name_of(call))
        return _observing.reporting(call, report)

    return _observing.split(functions, gated, observed, functools.partial(_gated, connect, wait))


def _gated(connect: Callable[[bool], Connection], wait: float, call: Function) -> Function:
    offer = Offer(_observing.name_of(call), "", "write", {})

    def now(*args: Any, **keywords: Any) -> dict[str, Any]:
        given = _observing.arguments_of(call, args, keywords)
        return finish(_calls.ask(connect(True), offer, given, None, wait)).data

    async def later(*args: Any, **keywords: Any) -> dict[str, Any]:
        given = _observing.arguments_of(call, args, keywords)
        return (await _calls.ask(connect(False), offer, given, None, wait)).data

    return functools.wraps(call)(later if inspect.iscoroutinefunction(call) else now)
