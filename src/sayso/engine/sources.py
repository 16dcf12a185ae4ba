"""Run tool code: with a time limit, off the event loop, and outside any transaction."""

import asyncio
import inspect
from collections.abc import AsyncIterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import replace
from itertools import islice
from typing import Any

from pydantic_core import to_jsonable_python

from sayso.core import amounts
from sayso.core.documents import Document, storable
from sayso.core.evidence import Effect, Finding, judge
from sayso.core.operations import Reading
from sayso.core.proposals import Content
from sayso.engine import tracing
from sayso.engine.runtime import Engine, whereabouts
from sayso.tools.context import Attempt, Context, Declined, Grant, NotSent
from sayso.tools.functions import Function, to_json
from sayso.tools.records import Record
from sayso.tools.tool import Declaration
from sayso.tools.upstream import Drifted

# Tool code that calls sys.exit() must not take the gate with it.
FAULTS = (Exception, SystemExit)

_MOST_EFFECTS = 100_000


class Unusable(Exception):
    """Tool code returned the wrong thing. The message is the gate's own, and safe to show."""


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
    keywords = function.keywords(context, values)

    def in_thread() -> Any:
        try:
            made = function.call(**keywords)
            return list(islice(made, _MOST_EFFECTS + 1)) if isinstance(made, Iterator) else made
        except (StopIteration, KeyboardInterrupt, GeneratorExit) as error:
            raise Unusable(whereabouts(error)) from None  # these would hang or stop the event loop

    queued: Future[Any] | None = None
    try:
        async with asyncio.timeout(tool.timeout_seconds):
            if function.is_async:
                result = await function.call(**keywords)
            else:
                queued = engine.threads[function.call].submit(tracing.carried(in_thread))
                result = await asyncio.wrap_future(queued)
            if inspect.isawaitable(result):
                result = await result
            if isinstance(result, AsyncIterable):
                result = await _gather(result)
    except TimeoutError:
        if queued and queued.cancel():
            raise NotSent("earlier calls that hang hold all of the tool's threads") from None
        raise
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise Unusable(whereabouts(error)) from None  # the tool's own, not the gate stopping
    return result


async def _gather(stream: AsyncIterable[Any]) -> list[Any]:
    items = []
    async for item in stream:
        items.append(item)
        if len(items) > _MOST_EFFECTS:
            break
    return items


def describe(error: BaseException) -> str:
    if isinstance(error, Unusable | Declined | NotSent):
        return said(error)
    return "it timed out" if isinstance(error, TimeoutError) else whereabouts(error)


def said(error: BaseException) -> str:
    return storable(str(error))[:1000].rstrip(". ") or "no reason was given"


async def read_before(
    engine: Engine, tool: Declaration, content: Content, started_at: float
) -> Reading:
    """The target record, and the effects that are already there where those are needed."""
    reading = Reading(started_at)
    try:
        if tool.upstream:
            await tool.upstream.check(tool.name, afresh=tool.is_write)
        if tool.loader:
            reading = await _read_record(engine, tool, content, started_at)
        if tool.readback and tool.readback.baseline and not reading.missing:
            reader = engine.policy.tools[tool.name].verifier or content.caller
            effects = await _read_effects(engine, tool, content, reader)
            reading = replace(reading, baseline=[each.id for each in effects if each.id])
    except FAULTS as error:
        if isinstance(error, Drifted):
            return replace(reading, failure=describe(error), drifted=True)
        return replace(reading, failure=describe(error))
    return reading


async def _read_record(
    engine: Engine, tool: Declaration, content: Content, started_at: float
) -> Reading:
    assert tool.loader
    context = Context(tenant=content.tenant, initiator=content.initiator, caller=content.caller)
    values = tool.arguments.values(content.arguments, content.currency)
    record = await invoke(engine, tool, tool.loader.function, context, values)
    if record is not None and not isinstance(record, tool.loader.model):
        raise Unusable(f"{tool.loader.name} did not return a {tool.loader.model.__name__}")
    if record is None or _tenant_of(record, engine) != content.tenant:
        return Reading(started_at, missing=True)
    try:
        snapshot = tool.loader.snapshot(record)
    except ValueError:
        raise Unusable("the record is larger than 1 MiB, or has no JSON form") from None
    # Many sources find order 7 as "07" too, and each spelling would get limits of its own.
    for name in tool.loader.function.names:
        if name in snapshot.fields and str(snapshot.fields[name]) != str(content.arguments[name]):
            return Reading(started_at, missing=True)
    if tool.enforces_version and record.version is None:
        raise Unusable("the record has no version, and the tool declares that one is enforced")
    test = tool.is_set
    undone = bool(test and not test.call(**test.keywords(context, values | {"record": record})))
    return Reading(started_at, snapshot, undone)


def _tenant_of(record: Record, engine: Engine) -> str:
    return engine.home if record.tenant is None else record.tenant


async def read_back(
    engine: Engine,
    tool: Declaration,
    content: Content,
    reader: str,
    baseline: list[str] | None,
    proven: list[Document] | None = None,
) -> Finding:
    """`proven` is the evidence of an earlier success."""
    assert tool.readback
    try:
        effects = await _read_effects(engine, tool, content, reader)
        if proven:
            # What is new since then and bears no operation id may be a later operation's.
            ids = [each["id"] for each in proven]
            effects = [each for each in effects if each.operation_id or each.id in ids]
        expected = {name: content.arguments.get(name) for name in tool.readback.confirms}
        for name in tool.arguments.amounts:
            if expected.get(name) is not None:
                expected[name] = amounts.parse(expected[name])
        expected |= tool.readback.shows
        return judge(effects, content.operation, expected, content.currency, baseline)
    except FAULTS as error:
        return Finding("unreadable", describe(error))


async def _read_effects(
    engine: Engine, tool: Declaration, content: Content, reader: str
) -> list[Effect]:
    assert tool.readback
    values = tool.arguments.values(content.arguments, content.currency)
    effects = await invoke(
        engine, tool, tool.readback.function, attempt_of(content, reader), values
    )
    # None is what a forgotten `return` gives, so it must not count as "nothing happened".
    if not isinstance(effects, list | tuple) or not all(isinstance(e, Effect) for e in effects):
        raise Unusable("it did not return a list of sayso.Effect")
    if len(effects) > _MOST_EFFECTS:
        raise Unusable(f"it returned more than {_MOST_EFFECTS} effects")
    if tool.readback.baseline and any(e.id is None and not e.operation_id for e in effects):
        raise Unusable("with baseline=True, each effect needs an id")
    if any(effect.status not in ("applied", "pending", "failed") for effect in effects):
        raise Unusable("an effect's status must be applied, pending or failed")
    return [_plain(e) for e in effects if (e.operation_id or None) in (None, content.operation)]


def _plain(effect: Effect) -> Effect:
    values = to_json(dict(effect.values))
    for value in effect.values.values():
        if isinstance(value, amounts.Amount) and value.currency:
            values.setdefault("currency", value.currency)
    identifier = None if effect.id is None else storable(str(effect.id))
    return Effect(
        values, operation_id=effect.operation_id or None, id=identifier, status=effect.status
    )
