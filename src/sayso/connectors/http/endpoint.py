"""A service's address and credentials. Sends a write once, and reads any reply in bounds."""

import base64
import os
import re
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path as FilePath
from urllib.parse import unquote

import httpx2

from sayso.connectors.declarative import credentials
from sayso.connectors.declarative.replies import MOST_REPLY_BYTES, MalformedReply, NoReply
from sayso.connectors.declarative.settings import Path, Text
from sayso.connectors.http import anonymous, settings
from sayso.connectors.http.replies import MorePages, ReplyTooLarge, Response
from sayso.connectors.http.requests import Message
from sayso.connectors.network.access import oauth_of
from sayso.connectors.network.pool import Pool
from sayso.connectors.network.route import route_to
from sayso.connectors.network.transport import ProxyAnswered, Transport, Unsent, WentStale
from sayso.tools.context import NotSent
from sayso.values.errors import SettingError

_NEVER_WRITTEN_OUT = ("authorization", "proxy-authorization", "cookie", "x-api-key", "api-key")
# Any other header, such as X-Tenant-Id, may hold a value that is also in the data of a reply.
_CREDENTIAL = re.compile(
    r"(token|secret|password|cookie|auth|authorization"
    r"|(api|app|application|access|auth|secret|private|subscription)[_-]?key)\Z",
    re.IGNORECASE,
)


class Endpoint:
    def __init__(self, service: settings.Service, path: Path, folder: FilePath) -> None:
        self.unset, service = anonymous.unset(service), anonymous.usable(service)
        self.service, self.secrets = service, credentials.Secrets()
        self._base = _address(self._resolve(service.url, (*path, "url")), (*path, "url"))
        # Proxies weaken the ETag of what they compress, and If-Match then never matches.
        self._headers = httpx2.Headers({"User-Agent": "sayso", "Accept-Encoding": "identity"})
        self._headers["Accept"] = "application/json, */*;q=0.5"
        for name, text in service.headers.items():
            self._add_header(name, text, (*path, "headers", name))
        if basic := service.basic_auth:
            user = self._resolve(basic.user, (*path, "basic_auth", "user"))
            password = self._resolve(basic.password, (*path, "basic_auth", "password"), True)
            pair = base64.b64encode(os.fsencode(f"{user}:{password}")).decode()
            self.secrets.add(pair, is_credential=True)
            self._headers["Authorization"] = f"Basic {pair}"
        self.route = route_to(self._base, service, folder, path)
        self.oauth = oauth_of(service, folder, path, self.secrets, self._headers)
        self._pool = Pool(self.route)
        # By declared request, since a service often limits only some of its routes.
        self.paused_until: dict[str, float] = {}

    def _add_header(self, name: str, text: Text, path: Path) -> None:
        is_credential = _CREDENTIAL.search(name) if text.env else name.lower() in _NEVER_WRITTEN_OUT
        value = self._resolve(text, path, bool(is_credential))
        credentials.check_header(name, value, path)
        self._headers[name] = value

    def _resolve(self, text: Text, path: Path, is_credential: bool = False) -> str:
        value = credentials.value_of(text, path, is_credential=is_credential)
        if text.env:
            for secret in (value, value.rpartition(" ")[2]):  # the token, after whichever scheme
                self.secrets.add(secret, is_credential=is_credential)
        return text.prefix + value

    def url_of(self, message: Message) -> httpx2.URL:
        raw_path = self._base.raw_path.rstrip(b"/") + message.target.encode()
        return self._base.copy_with(raw_path=raw_path)

    def follow(self, page: httpx2.URL, link: str) -> httpx2.URL:
        """The credentials go with it, so a link must stay under the service's own address."""
        try:
            url = page.join(link)
        except (httpx2.InvalidURL, ValueError):
            raise MorePages("the link to the next page is not a URL") from None
        base, steps = self._base, re.split(r"[/\\;]", unquote(url.path))
        at_home = (url.scheme, url.host, url.port) == (base.scheme, base.host, base.port)
        inside = f"{url.path}/".startswith(base.path.rstrip("/") + "/") and ".." not in steps
        if not (at_home and inside) or url.userinfo:
            raise MorePages("the link to the next page leaves the service's address")
        return url

    async def exchange(
        self,
        url: httpx2.URL,
        message: Message,
        timeout_seconds: int,
        most_bytes: int = MOST_REPLY_BYTES,
        *,
        may_repeat: bool,
    ) -> Response:
        """The gate ends the call after `timeout_seconds`, however slowly the reply drips in.

        A write gets a new connection. One that was kept alive may have gone stale, and then
        nothing could tell whether the write had arrived.
        """
        send = partial(self._send, url, message, timeout_seconds, most_bytes)
        try:
            if may_repeat:
                with suppress(WentStale), self._pool.borrowed() as transport:
                    reply = await send(transport)
                    return await send(transport) if self.oauth and reply.status == 401 else reply
            async with Transport(self.route) as transport:
                return await send(transport)
        except Unsent as error:
            raise NotSent(str(error)) from None
        except ProxyAnswered as error:
            raise NoReply(str(error)) from None
        except httpx2.DecodingError:
            raise MalformedReply("the reply does not decompress") from None
        except httpx2.HTTPError as error:
            raise NoReply(f"no whole reply came ({type(error).__name__})") from None

    async def _send(
        self, url: httpx2.URL, message: Message, seconds: int, most_bytes: int, transport: Transport
    ) -> Response:
        headers = httpx2.Headers(self._headers)
        headers.update(message.headers)
        # Getting a token and connecting each give up early enough to be told from a lost reply.
        if token := self.oauth and await self.oauth.token_soon(seconds / 3):
            headers["Authorization"] = f"Bearer {token}"
        limits = {"timeout": {"connect": seconds / 2}}
        request = httpx2.Request(
            message.method, url, headers=headers, content=message.body, extensions=limits
        )
        async with aclosing(await transport.handle_async_request(request)) as response:
            if self.oauth and token and response.status_code == 401:
                self.oauth.forget(token)
            body = await _read(response, most_bytes)
        return Response(body, url, message, response.status_code, response.headers, self.secrets)


async def _read(response: httpx2.Response, most_bytes: int) -> bytes:
    # Only gzip shows where it was cut short, and layers of it could unpack to nothing for ever.
    if response.headers.get("content-encoding", "identity").lower() not in ("identity", "gzip"):
        raise MalformedReply("the reply has a content encoding other than gzip")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > most_bytes:
            raise ReplyTooLarge(f"the reply is larger than {MOST_REPLY_BYTES} bytes")
    return bytes(body)


def _address(text: str, path: Path) -> httpx2.URL:
    try:
        url = httpx2.URL(text.strip())
        plain = not (url.userinfo or re.search(r"[?#{}\s]", text.strip()))
        if url.scheme in ("http", "https") and url.host and plain and 0 < (url.port or 1) < 65_536:
            return url
    except (httpx2.InvalidURL, ValueError):
        pass
    message = "must look like https://shop.example/api, with no password, query or placeholder."
    raise SettingError(path, message)
