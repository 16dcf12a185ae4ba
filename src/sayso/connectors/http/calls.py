"""Internal. What each kind of request makes of its reply."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sayso.connectors.http import pages, settings
from sayso.connectors.http.caller import (
    GONE,
    LIMITING,
    Caller,
    Values,
    explained,
    items_of,
    with_lists,
)
from sayso.connectors.http.effects import read_back as read_back
from sayso.connectors.http.effects import status_of as status_of
from sayso.connectors.http.pages import SIGNS_OF_MORE as SIGNS_OF_MORE
from sayso.connectors.http.replies import (
    MISSING,
    BadReply,
    MalformedReply,
    Reply,
    convert,
    same,
    typed,
)
from sayso.connectors.http.templates import RequestTemplate
from sayso.connectors.retry_after import seconds_asked
from sayso.kernel.evidence import AlreadyApplied
from sayso.tools.context import Accepted, Attempt, Declined, NotSent, RateLimited, RecordChanged

_DONE = (200, 201, 204)  # not 202 or 207, which leave the outcome open
_STRONG_TAG = re.compile(r'"[!#-~]*"')


async def write(caller: Caller, tool: settings.Write, attempt: Attempt, values: Values) -> Any:
    url, message = caller.prepare(with_lists(tool, attempt, values))
    message.headers["Idempotency-Key"] = attempt.operation_id
    if tool.guarded_by:
        message.headers.update(attempt.headers)
    elif tool.enforces_version and not _carries_version(caller.template):
        message.headers["If-Match"] = _entity_tag(attempt)
    reply = await caller.send(url, message)
    if reply.status in tool.changed and tool.enforces_version:
        raise RecordChanged(caller.refusal(reply))
    if reply.status in tool.declined:
        raise Declined(caller.refusal(reply))
    if reply.status == 429:
        raise RateLimited(LIMITING, seconds_asked(reply.headers))
    if reply.status == 202 and _is_queued(caller, reply):
        raise Accepted
    if reply.status in _DONE and reply.media_type == "text/plain" and _is_plain_ok(reply, tool):
        return {"status": reply.status}
    caller.accept(reply, _DONE)
    if reply.body:
        _ = reply.document  # a login page is not an acknowledgement
    return _mapped(reply, tool.result, MISSING) if tool.result else {"status": reply.status}


def _is_queued(caller: Caller, reply: Reply) -> bool:
    """The body of a 202 describes a job, in any form, so `expect` is not asked of it."""
    with suppress(BadReply):
        return not caller.error_in(reply)
    return True


def _is_plain_ok(reply: Reply, tool: settings.Write) -> bool:
    words = (b"ok", b"created", b"success", b"done")
    return reply.body.strip().lower() in words and not tool.expect


def _carries_version(template: RequestTemplate) -> bool:
    return any(use.name == "ctx.expected_version" for use in template.uses)


def _entity_tag(attempt: Attempt) -> str:
    version = str(attempt.expected_version)
    tag = version if '"' in version else f'"{version}"'
    if attempt.expected_version is None or not _STRONG_TAG.fullmatch(tag):
        raise NotSent("the record's version is not a strong ETag, so If-Match cannot enforce it")
    return tag


class NoVerdict(Exception):
    """The fence is up, and its reply does not say whether the write had got through before."""


async def fence(caller: Caller, values: Values) -> None:
    """Returns only if the service says that the fence came in time."""
    assert isinstance(caller.declared, settings.Fence)
    with explained():
        reply = await caller.send(*caller.prepare(values))
        state = None
        if reply.status in _DONE and reply.body:
            state = reply.document if isinstance(reply.document, str) else reply.get("state")
        if state == "applied":
            raise AlreadyApplied
        caller.accept(reply, _DONE)
        signs = caller.declared.in_time.items()
        if not (all(same(reply.find(s), v) for s, v in signs) if signs else state == "fenced"):
            raise NoVerdict


async def read(caller: Caller, tool: settings.Read, values: Values) -> Any:
    with explained():
        url, message = caller.prepare(values)
        reply = await caller.send(url, message)
        if reply.status in (400, 422, *GONE):
            raise Declined(caller.refusal(reply))
        if tool.items is None:
            caller.accept(reply)
            if pages.next_page(caller.endpoint, tool, reply, message.method):
                raise MalformedReply("the reply has more pages; declare `items`")
            return _mapped(reply, tool.result, reply.document)
        items = items_of(caller, tool, message, reply)
        return [_mapped(page, tool.result, item) async for page, item in items]


def _mapped(reply: Reply, result: Mapping[str, str] | None, item: Any) -> Any:
    if result is None:
        return item
    return {name: reply.get(selector, item) for name, selector in result.items()}


async def record(caller: Caller, declared: settings.Record, values: Values) -> Values | None:
    with explained():
        reply = await caller.send(*caller.prepare(values))
        if reply.status in GONE:
            return None
        caller.accept(reply)
        return fields_of(reply, declared, caller.service.currency)


def fields_of(
    reply: Reply, declared: settings.Fields, currency: str | None, item: Any = MISSING
) -> Values:
    fields: dict[str, Any] = {}
    if own := declared.fields.get("currency"):
        currency = reply.need(own.source or "currency", item)
    for name, field in declared.fields.items():
        selector = field.source or name
        seen = reply.get(selector, item) if field.optional else reply.need(selector, item)
        minor_of = currency if field.minor else None
        fields[name] = None if seen is None else typed(seen, field, selector, minor_of)
    # Without its tenant it would pass for the home tenant's; without its version, unchanged.
    if declared.tenant:
        fields["tenant"] = convert(reply.need(declared.tenant, item), "string", declared.tenant)
    if declared.version:
        version = reply.need(declared.version, item)
        is_counter = type(version) is int
        fields["version"] = version if is_counter else convert(version, "string", "the version")
    return fields
