"""An HTTP reply, and the ways in which one can be of no use."""

from dataclasses import dataclass
from typing import Any

import httpx2

from sayso.connectors.declarative.credentials import Secrets
from sayso.connectors.declarative.replies import MISSING, BadReply, MalformedReply, Reply
from sayso.connectors.http import calendars
from sayso.connectors.http.requests import Message
from sayso.connectors.retry_after import seconds_asked

GONE = (404, 410)


class ReplyTooLarge(BadReply):
    pass


class Redirected(BadReply):
    pass


class MorePages(MalformedReply):
    """A list goes on where the connector cannot follow it."""


class UnexpectedStatus(BadReply):
    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # a write that may be sent again waits this long


class ErrorInReply(BadReply):
    pass


@dataclass(frozen=True)
class Response(Reply):
    url: httpx2.URL
    asked: Message
    status: int
    headers: httpx2.Headers
    secrets: Secrets

    @property
    def media_type(self) -> str:
        return str(self.headers.get("content-type", "")).partition(";")[0].strip().lower()

    @property
    def retry_after(self) -> float | None:
        return seconds_asked(self.headers) if self.status in (429, 503) else None

    def _parse(self, text: str) -> Any:
        parse = calendars.parse if self.media_type in calendars.MEDIA_TYPES else super()._parse
        return self.secrets.hide_credentials(parse(text))

    def find(self, selector: str, within: Any = MISSING) -> Any:
        if selector.startswith("header:"):
            value = self.headers.get(selector.removeprefix("header:"), MISSING)
            return self.secrets.hide_credentials(value)
        return super().find(selector, within)
