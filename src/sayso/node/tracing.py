"""OpenTelemetry spans, once the process has a tracer provider. They hold names and codes only."""

from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial, wraps
from typing import Any, TypeVar

from opentelemetry import context as traces
from opentelemetry import trace

from sayso.node.runtime import Engine
from sayso.tools.context import Context
from sayso.tools.declaration import Declaration
from sayso.tools.functions import Function
from sayso.values.errors import SaysoError
from sayso.wire.replies import Operation
from sayso.wire.routes import Route

T = TypeVar("T")
Invoke = Callable[
    [Engine, Declaration, Function, Context, Mapping[str, Any]], Coroutine[Any, Any, Any]
]

_tracer = trace.get_tracer("sayso")


def is_on() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def leave_trace() -> None:
    """For a task that outlives the request which happened to start it."""
    if is_on():
        traces.attach(traces.Context())


def carried(work: Callable[[], T]) -> Callable[[], T]:
    """For another thread, so that a tool's own spans fall under the gate's."""
    return partial(copy_context().run, work) if is_on() else work


async def request(route: Route[Any, Any], answering: Awaitable[T]) -> T:
    with _span(f"{route.method} {route.path}", trace.SpanKind.SERVER) as span:
        reply = await answering
        if isinstance(reply, Operation):
            names = {"operation": reply.id, "tenant": reply.tenant, "tool": reply.tool}
            names |= {"state": reply.state.value}
            names |= {"reason": reply.reason.code} if reply.reason else {}
            span.set_attributes({f"sayso.{name}": value for name, value in names.items()})
        return reply


def around_tools(invoke: Invoke) -> Invoke:
    """A span for each call of a tool's own code."""

    async def traced(engine: Engine, tool: Declaration, *rest: Any) -> Any:
        function, context, _ = rest
        with _span(f"{_step(tool, function)} {tool.name}", trace.SpanKind.CLIENT) as span:
            span.set_attribute("sayso.tool", tool.name)
            if operation_id := getattr(context, "operation_id", None):
                span.set_attribute("sayso.operation", operation_id)
            return await invoke(engine, tool, *rest)

    @wraps(invoke)
    def call(*arguments: Any) -> Coroutine[Any, Any, Any]:
        return traced(*arguments) if is_on() else invoke(*arguments)

    return call


def _step(tool: Declaration, function: Function) -> str:
    if function is tool.function:
        return "write" if tool.is_write else "read"
    if tool.readback and function is tool.readback.function:
        return "readback"
    if function is tool.fence:
        return "fence"
    return "preview" if function is tool.preview else "load"


@contextmanager
def _span(name: str, kind: trace.SpanKind) -> Iterator[trace.Span]:
    # An exception's message and traceback can quote an argument or a secret.
    with _tracer.start_as_current_span(
        name, kind=kind, record_exception=False, set_status_on_exception=False
    ) as span:
        try:
            yield span
        except Exception as error:
            own = error if isinstance(error, SaysoError) else None
            span.set_attribute("error.type", own.code if own else type(error).__name__)
            if own is None or own.status >= 500:
                span.set_status(trace.StatusCode.ERROR)
            raise
