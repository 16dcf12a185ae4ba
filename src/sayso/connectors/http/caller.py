"""One declared request: how it is sent, which replies are good, and their pages."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import suppress
from typing import Any

import httpx2

from sayso.connectors.declarative.replies import MOST_REPLY_BYTES, BadReply, MalformedReply, same
from sayso.connectors.declarative.settings import Path
from sayso.connectors.declarative.templates import NULL, Values, argument_in, values_of
from sayso.connectors.http import settings
from sayso.connectors.http.endpoint import Endpoint
from sayso.connectors.http.pages import next_page
from sayso.connectors.http.replies import (
    GONE,
    ErrorInReply,
    MorePages,
    Redirected,
    Response,
    UnexpectedStatus,
)
from sayso.connectors.http.requests import Message, RequestTemplate
from sayso.tools.context import Context, NotSent
from sayso.values.errors import SettingError

LIMITING = "the service is limiting requests (HTTP 429)"
_LONGEST_WAIT_SECONDS = 10.0  # within one call. After a longer pause, the gate asks again.
_LONGEST_PAUSE_SECONDS = 900.0


class Caller:
    def __init__(
        self,
        endpoint: Endpoint,
        declared: settings.Request,
        path: Path,
        timeout_seconds: int,
        nullable: Collection[str] = (),
    ) -> None:
        """`nullable` are the arguments whose None is sent."""
        self._nullable = nullable
        self.endpoint, self.declared, self.timeout_seconds = endpoint, declared, timeout_seconds
        self.template = RequestTemplate(declared, path)
        for header in declared.headers:
            if header.lower() in map(str.lower, (*endpoint.service.headers, "Idempotency-Key")):
                raise SettingError((*path, "headers", header), "it is set already.")

    def uses(self, placeholder: str) -> bool:
        return any(use.name == placeholder for use in self.template.uses)

    def prepare(self, context: Context, arguments: Values) -> tuple[httpx2.URL, Message]:
        values = dict.fromkeys(use.name for use in self.template.uses)
        values |= values_of(context, arguments)
        for use in self.template.uses if self._nullable else ():
            name = argument_in(use.name, self._nullable)
            if name in self._nullable and name in arguments and arguments[name] is None:
                values[use.name] = NULL
        try:
            message = self.template.render(values)
            return self.endpoint.url_of(message), message
        except httpx2.InvalidURL:
            raise NotSent("its URL would be too long") from None
        except ValueError as error:
            raise NotSent(str(error)) from None

    async def ask(self, context: Context, arguments: Values) -> Response:
        """For a request that does no harm if it arrives twice."""
        return await self._send(*self.prepare(context, arguments), MOST_REPLY_BYTES)

    async def record(self, context: Context, arguments: Values) -> Response | None:
        """None if there is no such record. Only a 200 shows that it is there."""
        if (reply := await self.ask(context, arguments)).status in GONE:
            return None
        self.accept(reply)
        return reply

    async def _send(self, url: httpx2.URL, message: Message, room: int) -> Response:
        """It leaves the service alone for as long as its `Retry-After` asks."""
        request, paused_until = self.declared.request, self.endpoint.paused_until
        for _ in range(2):
            left = paused_until.get(request, 0.0) - time.monotonic()
            if left > min(self.timeout_seconds / 3, _LONGEST_WAIT_SECONDS):
                pause = f"a pause of {left:.0f} s"
                raise NotSent(f"the service is limiting requests, and asks for {pause}")
            if left > 0:
                await asyncio.sleep(left)
            reply = await self.endpoint.exchange(
                url, message, self.timeout_seconds, room, may_repeat=True
            )
            if reply.retry_after is None:
                break
            until = time.monotonic() + min(reply.retry_after, _LONGEST_PAUSE_SECONDS)
            paused_until[request] = max(until, paused_until.get(request, 0.0))
        return reply

    def accept(self, reply: Response, statuses: Sequence[int] = (200,)) -> None:
        """Raises unless the reply says, all through, that the request went well."""
        if reply.status == 429:
            raise UnexpectedStatus(LIMITING)
        if 300 <= reply.status < 400:
            raise Redirected(f"the service answered with a redirect (HTTP {reply.status})")
        if reply.status not in statuses:
            raise UnexpectedStatus(f"the service answered HTTP {reply.status}", reply.retry_after)
        if reply.body and (selector := self.error_in(reply)):
            raise ErrorInReply(f"the reply is HTTP {reply.status}, and has {selector} set")
        for selector, value in self.declared.expect.items():
            if not same(reply.find(selector), value):
                raise ErrorInReply(f"{selector} in the reply is not as expected")

    def error_in(self, reply: Response) -> str | None:
        return next(filter(reply.get, self.endpoint.service.errors), None)

    def refusal(self, reply: Response) -> str:
        said, selector = None, self.endpoint.service.message
        with suppress(BadReply):
            said = selector and reply.get(selector)
        if isinstance(said, list):  # as FastAPI gives, with a place and words for each mistake
            said = "; ".join(filter(None, map(_mistake, said)))
        if said and isinstance(said, str):
            return f"{self.endpoint.secrets.hide(said)[:300].rstrip('.')} (HTTP {reply.status})"
        return f"HTTP {reply.status}"

    async def items(self, reply: Response) -> AsyncIterator[tuple[Response, Any]]:
        async for page, items in self.pages(reply, is_kept=True):
            for item in items:
                yield page, item

    async def pages(
        self, reply: Response, *, is_kept: bool
    ) -> AsyncIterator[tuple[Response, list[Any]]]:
        """Each page with its items. It ends in an error unless it reaches the end of the list.

        `is_kept`: the caller holds on to the items, so one limit of size is for all the pages.
        """
        declared, visited, room = self.declared, {reply.url}, MOST_REPLY_BYTES
        assert isinstance(declared, settings.Listing)
        while True:
            self.accept(reply)
            found = reply.need(declared.items or ".")
            if declared.items is None and isinstance(found, dict):
                found = [found]
            if not isinstance(found, list):
                raise MalformedReply(f"{declared.items or 'the body'} in the reply is not a list")
            yield reply, found
            if (url := next_page(self.endpoint, declared, reply)) is None:
                return
            if url in visited:
                raise MorePages("its pages go round in a loop")
            if len(visited) == declared.max_pages:
                raise MorePages(f"it has more than {declared.max_pages} pages")
            visited.add(url)
            room -= len(reply.body) if is_kept else 0
            reply = await self._send(url, reply.asked, room)


def _mistake(entry: Any) -> str | None:
    if not (isinstance(entry, dict) and isinstance(entry.get("msg"), str)):
        return entry if isinstance(entry, str) else None
    place = ".".join(map(str, entry["loc"])) if isinstance(entry.get("loc"), list) else ""
    return f"{place}: {entry['msg']}".removeprefix(": ")
