"""What a write, a fence, a read and a record each make of their reply.

No reply is taken for success, which only the readback can show. A write is declined only by a whole
reply with one of its declared statuses. Any other error, a redirect or a broken reply may follow a
change that was made, so it leaves the outcome open.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sayso.connectors.declarative.records import RecordType
from sayso.connectors.declarative.replies import MISSING, BadReply, MalformedReply, explained, same
from sayso.connectors.declarative.settings import selector_of
from sayso.connectors.declarative.templates import Values
from sayso.connectors.http import pages, settings
from sayso.connectors.http.caller import LIMITING, Caller
from sayso.connectors.http.replies import GONE, Response
from sayso.kernel.evidence import AlreadyApplied
from sayso.tools.context import (
    Accepted,
    Attempt,
    Context,
    Declined,
    NotSent,
    RateLimited,
    RecordChanged,
)
from sayso.tools.records import Record

_DONE = (200, 201, 204)  # not 202 or 207, which leave the outcome open
_STRONG_TAG = re.compile(r'"[!#-~]*"')


async def write(caller: Caller, tool: settings.Write, attempt: Attempt, arguments: Values) -> Any:
    url, message = caller.prepare(attempt, arguments)
    message.headers["Idempotency-Key"] = attempt.operation_id
    if tool.guarded_by:
        message.headers.update(attempt.headers)
    elif tool.enforces_version and not caller.uses("ctx.expected_version"):
        message.headers["If-Match"] = _entity_tag(attempt)
    reply = await caller.endpoint.exchange(url, message, caller.timeout_seconds, may_repeat=False)
    if reply.status == 401 and 401 in tool.declined and tool.keyed_for and caller.endpoint.oauth:
        raise RateLimited("the service refused its OAuth token (HTTP 401)")  # so it is sent again
    if reply.status in tool.changed and tool.enforces_version:
        raise RecordChanged(caller.refusal(reply))
    if reply.status in tool.declined:
        raise Declined(caller.refusal(reply))
    if reply.status == 429:
        raise RateLimited(LIMITING, reply.retry_after)
    if reply.status == 202 and _is_queued(caller, reply):
        queued = Accepted()
        with suppress(BadReply):
            if _holds_the_item(reply, tool, attempt):
                queued.result = _mapped(reply, tool.result, MISSING)
        raise queued
    if reply.status in _DONE and reply.media_type == "text/plain" and _is_plain_ok(reply, tool):
        return {"status": reply.status}
    caller.accept(reply, _DONE)
    if reply.body:
        _ = reply.document  # a login page is not an acknowledgement
    return _mapped(reply, tool.result, MISSING) if tool.result else {"status": reply.status}


def _is_queued(caller: Caller, reply: Response) -> bool:
    """The body of a 202 describes a job, in any form, so `expect` is not asked of it."""
    with suppress(BadReply):
        return not caller.error_in(reply)
    return True


def _holds_the_item(reply: Response, tool: settings.Write, attempt: Attempt) -> bool:
    """Otherwise the id in a 202 is a job's, and some other item may have the same one."""
    readback = tool.readback
    if not (readback and readback.by_id and "id" in (tool.result or ())):
        return False
    item = reply.need(readback.item or ".")
    given = [name for name in readback.confirms or () if attempt.arguments.get(name) is not None]
    places = [selector_of(readback.values, name) for name in given]
    return bool(places) and all(reply.find(place, item) is not MISSING for place in places)


def _is_plain_ok(reply: Response, tool: settings.Write) -> bool:
    words = (b"ok", b"created", b"success", b"done")
    return reply.body.strip().lower() in words and not tool.expect


def _entity_tag(attempt: Attempt) -> str:
    version = str(attempt.expected_version)
    tag = version if '"' in version else f'"{version}"'
    if attempt.expected_version is None or not _STRONG_TAG.fullmatch(tag):
        raise NotSent("the record's version is not a strong ETag, so If-Match cannot enforce it")
    return tag


async def fence(
    caller: Caller, table: settings.Fence, attempt: Attempt, arguments: Values
) -> str | None:
    """None if the fence is up, and its reply does not say whether the write got through before."""
    with explained():
        reply = await caller.ask(attempt, arguments)
        state = None
        if reply.status in _DONE and reply.body:
            state = reply.document if isinstance(reply.document, str) else reply.get("state")
        if state == "applied":
            raise AlreadyApplied
        caller.accept(reply, _DONE)
        if table.in_time:
            is_in_time = all(same(reply.find(s), value) for s, value in table.in_time.items())
            return "fenced" if is_in_time else None
        return "fenced" if state == "fenced" else None


async def read(caller: Caller, tool: settings.Read, context: Context, arguments: Values) -> Any:
    with explained():
        reply = await caller.ask(context, arguments)
        if reply.status in (400, 422, *GONE):
            raise Declined(caller.refusal(reply))
        if tool.items is None:
            caller.accept(reply)
            if not tool.one_page and pages.next_page(caller.endpoint, tool, reply):
                raise MalformedReply("the reply has more pages; declare `items`")
            return _mapped(reply, tool.result, reply.document)
        return [_mapped(page, tool.result, item) async for page, item in caller.items(reply)]


def _mapped(reply: Response, result: Mapping[str, str] | None, item: Any) -> Any:
    if result is None:
        return item
    if not reply.body:  # as with a 201 that has only a Location
        item = {}
    return {name: reply.get(selector, item) for name, selector in result.items()}


async def record(caller: Caller, kind: RecordType, context: Context, keys: Values) -> Record | None:
    with explained():
        if reply := await caller.record(context, keys):
            return kind.read(reply)
    # Some services answer a stranger with 404, and a delete would then count as done.
    if unset := caller.endpoint.unset:
        raise NotSent(f"there is no such record, or it is hidden because {unset[0]} is not set")
    return None
