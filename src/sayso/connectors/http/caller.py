"""Internal. One declared request: how it is sent, which replies are good, and their pages."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx2

from sayso.connectors.http import pages, settings
from sayso.connectors.http.endpoint import MOST_REPLY_BYTES, Endpoint
from sayso.connectors.http.replies import (
    BadReply,
    ErrorInReply,
    MalformedReply,
    MorePages,
    Redirected,
    Reply,
    UnexpectedStatus,
    same,
)
from sayso.connectors.http.templates import Message, RequestTemplate
from sayso.tools.context import Attempt, NotSent

Values = Mapping[str, Any]

GONE = (404, 410)
LIMITING = "the service is limiting requests (HTTP 429)"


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
            raise UnexpectedStatus(LIMITING)
        if 300 <= reply.status < 400:
            raise Redirected(f"the service answered with a redirect (HTTP {reply.status})")
        if reply.status not in statuses:
            raise UnexpectedStatus(f"the service answered HTTP {reply.status}")
        if reply.body and (selector := self.error_in(reply)):
            raise ErrorInReply(f"the reply is HTTP {reply.status}, and has {selector} set")
        for selector, value in self.declared.expect.items():
            if not same(reply.find(selector), value):
                raise ErrorInReply(f"{selector} in the reply is not as expected")

    def error_in(self, reply: Reply) -> str | None:
        return next(filter(reply.get, self.service.errors), None)

    def refusal(self, reply: Reply) -> str:
        said = None
        with suppress(BadReply):
            said = self.service.message and reply.get(self.service.message)
        if said and isinstance(said, str):
            return f"{self.endpoint.without_secrets(said)[:300].rstrip('.')} (HTTP {reply.status})"
        return f"HTTP {reply.status}"


@contextmanager
def explained() -> Iterator[None]:
    """Around requests that carry no write. The gate shows the message of a NotSent."""
    try:
        yield
    except BadReply as error:
        raise NotSent(str(error)) from None


def with_lists(tool: settings.Write, attempt: Attempt, values: Values) -> Values:
    """A list is sent as it was approved, so that a set has the same order in every send."""
    return {**values, **{n: attempt.arguments[n] for n, each in tool.arguments.items() if each.of}}


async def items_of(
    caller: Caller, declared: settings.Listing, message: Message, reply: Reply
) -> AsyncIterator[tuple[Reply, Any]]:
    """Each item with its page. It ends in an error unless it has reached the end of the list."""
    visited, room = {reply.url}, MOST_REPLY_BYTES
    while True:
        caller.accept(reply)
        found = reply.need(declared.items or ".")
        if declared.items is None and isinstance(found, dict):
            found = [found]
        if not isinstance(found, list):
            raise MalformedReply(f"{declared.items or 'the body'} in the reply is not a list")
        for item in found:
            yield reply, item
        if (url := pages.next_page(caller.endpoint, declared, reply, message.method)) is None:
            return
        if url in visited:
            raise MorePages("its pages go round in a loop")
        if len(visited) == declared.max_pages:
            raise MorePages(f"it has more than {declared.max_pages} pages")
        visited.add(url)
        room -= len(reply.body)
        reply = await caller.send(url, message, room)
