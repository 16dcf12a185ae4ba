"""Internal. What each kind of request makes of its reply."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import httpx2

from sayso.connectors.http import settings
from sayso.connectors.http.endpoint import MOST_REPLY_BYTES, Endpoint
from sayso.connectors.http.replies import (
    MISSING,
    BadReply,
    ErrorInReply,
    MalformedReply,
    RateLimited,
    Redirected,
    Reply,
    UnexpectedStatus,
    convert,
    same,
)
from sayso.connectors.http.templates import Message, RequestTemplate
from sayso.core.evidence import AlreadyApplied, Effect
from sayso.tools.context import Attempt, Declined, NotSent, RecordChanged

Values = Mapping[str, Any]

_DONE = (200, 201, 204)  # not 202 or 207, which leave the outcome open
_GONE = (404, 410)
_STRONG_TAG = re.compile(r'"[!#-~]*"')
# A last page that still says one of these is not the last, whatever the declaration says.
SIGNS_OF_MORE = (
    *("has_more", "hasMore", "next", "next_page", "next_cursor", "nextCursor", "nextLink"),
    *("next_page_token", "nextPageToken", "/@odata.nextLink", "links.next", "_links.next"),
    *("paging.next", "pagination.next", "meta.next_cursor", "meta.has_more"),
)


@dataclass(frozen=True)
class Caller:
    """One declared request to one service."""

    endpoint: Endpoint
    service: settings.Service
    declared: settings.Request
    template: RequestTemplate
    timeout_seconds: int

    def prepare(self, values: Values) -> tuple[httpx2.URL, Message]:
        try:
            message = self.template.render(values)
            return self.endpoint.url_of(message), message
        except httpx2.InvalidURL:
            raise NotSent("its URL would be too long") from None
        except ValueError as error:
            raise NotSent(str(error)) from None

    async def send(self, url: httpx2.URL, message: Message, room: int = MOST_REPLY_BYTES) -> Reply:
        return await self.endpoint.exchange(url, message, self.timeout_seconds, room)

    def accept(self, reply: Reply, statuses: Sequence[int] = (200,)) -> None:
        """Raises unless the reply says, all through, that the request went well."""
        if reply.status == 429:
            raise RateLimited("the service is limiting requests (HTTP 429)")
        if 300 <= reply.status < 400:
            raise Redirected(f"the service answered with a redirect (HTTP {reply.status})")
        if reply.status not in statuses:
            raise UnexpectedStatus(f"the service answered HTTP {reply.status}")
        for selector in self.service.errors if reply.body else ():
            if reply.get(selector):
                raise ErrorInReply(f"the reply is HTTP {reply.status}, and has {selector} set")
        for selector, value in self.declared.expect.items():
            if not same(reply.find(selector), value):
                raise ErrorInReply(f"{selector} in the reply is not as expected")

    def refusal(self, reply: Reply) -> str:
        said = None
        with suppress(BadReply):
            said = self.service.message and reply.get(self.service.message)
        if said and isinstance(said, str):
            return f"{self.endpoint.without_secrets(said)[:300].rstrip('.')} (HTTP {reply.status})"
        return f"HTTP {reply.status}"


@contextmanager
def _explained() -> Iterator[None]:
    """Around requests that carry no write. The gate shows the message of a NotSent."""
    try:
        yield
    except BadReply as error:
        raise NotSent(str(error)) from None


async def write(caller: Caller, tool: settings.Write, attempt: Attempt, values: Values) -> Any:
    url, message = caller.prepare(values)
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
    if reply.status in _DONE and reply.media_type == "text/plain" and _is_plain_ok(reply, tool):
        return {"status": reply.status}
    caller.accept(reply, _DONE)
    if reply.body:
        _ = reply.document  # a login page is not an acknowledgement
    return _mapped(reply, tool.result, MISSING) if tool.result else {"status": reply.status}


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


async def fence(caller: Caller, values: Values) -> None:
    with _explained():
        reply = await caller.send(*caller.prepare(values))
        caller.accept(reply, _DONE)
        if reply.body and reply.get("state") == "applied":
            raise AlreadyApplied


async def read(caller: Caller, tool: settings.Read, values: Values) -> Any:
    with _explained():
        url, message = caller.prepare(values)
        reply = await caller.send(url, message)
        if reply.status in (400, 422, *_GONE):
            raise Declined(caller.refusal(reply))
        if tool.items is None:
            caller.accept(reply)
            if _next_page(caller, tool, reply):
                raise MalformedReply("the reply has more pages; declare `items`")
            return _mapped(reply, tool.result, reply.document)
        items = await _all_pages(caller, tool, message, reply)
        return [_mapped(page, tool.result, item) for page, item in items]


def _mapped(reply: Reply, result: Mapping[str, str] | None, item: Any) -> Any:
    if result is None:
        return item
    return {name: reply.get(selector, item) for name, selector in result.items()}


async def record(caller: Caller, declared: settings.Record, values: Values) -> Values | None:
    with _explained():
        reply = await caller.send(*caller.prepare(values))
        if reply.status in _GONE:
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
        fields[name] = None if seen is None else convert(seen, field.type, selector, minor_of)
    # Without its tenant it would pass for the home tenant's; without its version, unchanged.
    if declared.tenant:
        fields["tenant"] = convert(reply.need(declared.tenant, item), "string", declared.tenant)
    if declared.version:
        version = reply.need(declared.version, item)
        is_counter = type(version) is int
        fields["version"] = version if is_counter else convert(version, "string", "the version")
    return fields


async def read_back(
    caller: Caller, tool: settings.Write, attempt: Attempt, values: Values
) -> list[Effect]:
    assert tool.readback
    with _explained():
        url, message = caller.prepare(values)
        reply = await caller.send(url, message)
        if reply.status in tool.readback.absent:
            return []
        items = await _all_pages(caller, tool.readback, message, reply)
        effects = [_effect(tool, attempt, page, item) for page, item in items]
        if not any(each and each.operation_id for each in effects):
            await _check_not_overwritten(caller, tool, attempt, values, reply)
    # A list that grew while it was being paged shows some items twice.
    distinct = {repr(each) if each.id else n: each for n, each in enumerate(effects) if each}
    return list(distinct.values())


async def _check_not_overwritten(
    caller: Caller, tool: settings.Write, attempt: Attempt, values: Values, reply: Reply
) -> None:
    """A place that keeps only its latest operation id shows nothing of the change before that."""
    record, readback = caller.service.records.get(tool.target or ""), tool.readback
    expected = attempt.expected_version
    if not (record and record.version and readback and isinstance(expected, int)):
        return
    is_shared = all(use.name != "ctx.operation_id" for use in caller.template.uses)
    if readback.items or not (is_shared and isinstance(reply.document, dict)):
        return
    if (readback.request, readback.query) != (record.request, record.query):
        # Read second, so that it counts every edit that the readback can have seen.
        caller = replace(caller, declared=record, template=RequestTemplate(record, ()))
        reply = await caller.send(*caller.prepare(values))
        caller.accept(reply)
    version = reply.need(record.version)
    if isinstance(version, int) and version > expected + 1:
        raise MalformedReply("the record has changed again, and shows only its latest change")


def _effect(tool: settings.Write, attempt: Attempt, reply: Reply, item: Any) -> Effect | None:
    declared = tool.readback
    assert declared
    if not isinstance(item, dict):
        raise MalformedReply("an item in the reply is not an object")
    claimed = reply.find(declared.operation_id, item) if declared.operation_id else MISSING
    is_own = claimed == attempt.operation_id
    if not (claimed in (MISSING, None) or isinstance(claimed, str)):
        raise MalformedReply(f"{declared.operation_id} in the reply is not a string")
    if not is_own and claimed is not MISSING and (claimed or not declared.baseline):
        return None
    status = status_of(declared.status, reply, item) if declared.status else "applied"
    if status == "absent":
        return None
    # Read even where the item has no operation id: only its values show that it is a real item.
    values = _values(tool, attempt, reply, item)
    identifier = declared.id and convert(reply.need(declared.id, item), "string", declared.id)
    operation_id = attempt.operation_id if is_own else None
    return Effect(values, operation_id=operation_id, id=identifier, status=status)


def status_of(
    declared: settings.Status, reply: Reply, item: Any
) -> Literal["applied", "pending", "failed", "absent"]:
    seen = reply.find(declared.source, item)
    for status in ("applied", "pending", "failed", "absent"):
        if any(same(seen, value) for value in getattr(declared, status)):
            return status
    raise MalformedReply(f"{declared.source} in the reply is none of the declared values")


def reported(tool: settings.Write) -> list[str]:
    """The names that a readback reads from each item."""
    assert tool.readback
    confirms = tool.arguments if tool.readback.confirms is None else tool.readback.confirms
    return list(dict.fromkeys([*confirms, *tool.readback.shows, *tool.readback.values]))


def _values(tool: settings.Write, attempt: Attempt, reply: Reply, item: Any) -> dict[str, Any]:
    assert tool.readback
    mapping, currency = tool.readback.values, attempt.currency
    if "currency" in mapping:
        currency = reply.need(mapping["currency"].source or "currency", item)
    values = {}
    for name in reported(tool):
        value, argument = mapping.get(name, settings.Value()), tool.arguments.get(name)
        selector = value.source or name
        is_optional = argument and argument.optional
        seen = reply.get(selector, item) if is_optional else reply.need(selector, item)
        if argument and seen is not None:
            seen = convert(seen, argument.type, selector, currency if value.minor else None)
        values[name] = seen
    return values


async def _all_pages(
    caller: Caller, declared: settings.Listing, message: Message, reply: Reply
) -> list[tuple[Reply, Any]]:
    """Every item, or an error: part of a list would pass for proof that the rest is not there."""
    items: list[tuple[Reply, Any]] = []
    visited, room = {reply.url}, MOST_REPLY_BYTES
    while True:
        caller.accept(reply)
        found = reply.need(declared.items or ".")
        if declared.items is None and isinstance(found, dict):
            found = [found]
        if not isinstance(found, list):
            raise MalformedReply(f"{declared.items or 'the body'} in the reply is not a list")
        items += [(reply, item) for item in found]
        if (url := _next_page(caller, declared, reply)) is None:
            return items
        if url in visited:
            raise MalformedReply("its pages go round in a loop")
        if len(visited) == declared.max_pages:
            raise MalformedReply(f"it has more than {declared.max_pages} pages")
        visited.add(url)
        room -= len(reply.body)
        reply = await caller.send(url, message, room)


def _next_page(caller: Caller, declared: settings.Listing, reply: Reply) -> httpx2.URL | None:
    if declared.cursor and (cursor := reply.get(declared.cursor.source)) not in (None, ""):
        cursor = convert(cursor, "string", declared.cursor.source)
        return reply.url.copy_set_param(declared.cursor.query, cursor)
    link = (declared.next and reply.get(declared.next)) or reply.next_link
    if link:
        return caller.endpoint.follow(reply.url, convert(link, "string", "the next page"))
    for sign in SIGNS_OF_MORE:
        if reply.get(sign):
            raise MalformedReply(f"the reply has more pages ({sign}); declare `next` or `cursor`")
    return None
