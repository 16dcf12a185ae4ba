"""A service's address and credentials. Sends one request once, and reads it in bounds."""

import base64
import functools
import os
import re
import ssl
from collections.abc import Iterable
from urllib.parse import unquote

import httpx2

from sayso.connectors.declarative import credentials
from sayso.connectors.declarative.replies import MOST_REPLY_BYTES, MalformedReply, NoReply
from sayso.connectors.declarative.settings import Path, Text
from sayso.connectors.http import settings
from sayso.connectors.http.replies import MorePages, ReplyTooLarge, Response
from sayso.connectors.http.requests import Message
from sayso.tools.context import NotSent
from sayso.values.errors import SettingError

_CREDENTIALS = ("authorization", "proxy-authorization", "cookie", "x-api-key", "api-key")


class Endpoint:
    def __init__(self, service: settings.Service, path: Path) -> None:
        self.service, self.secrets = service, credentials.Secrets()
        self._base = _address(self._resolve(service.url, (*path, "url")), (*path, "url"))
        # Proxies weaken the ETag of what they compress, and If-Match then never matches.
        self._headers = {"User-Agent": "sayso", "Accept-Encoding": "identity"}
        self._headers["Accept"] = "application/json, */*;q=0.5"
        for name, text in service.headers.items():
            here = (*path, "headers", name)
            self._headers[name] = self._resolve(text, here, name.lower() in _CREDENTIALS)
            credentials.check_header(name, self._headers[name], here)
        if basic := service.basic_auth:
            user = self._resolve(basic.user, (*path, "basic_auth", "user"))
            password = self._resolve(basic.password, (*path, "basic_auth", "password"), True)
            self.secrets.add(pair := base64.b64encode(os.fsencode(f"{user}:{password}")).decode())
            self._headers["Authorization"] = f"Basic {pair}"

    def _resolve(self, text: Text, path: Path, is_credential: bool = False) -> str:
        value = credentials.value_of(text, path, is_credential=is_credential)
        if text.env:
            self.secrets.add(value)
            self.secrets.add(value.rpartition(" ")[2])  # the token, after whichever scheme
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
        self, url: httpx2.URL, message: Message, timeout_seconds: int, most_bytes: int
    ) -> Response:
        """The gate ends the call after `timeout_seconds`, however slowly the reply drips in."""
        headers = httpx2.Headers(self._headers)
        headers.update(message.headers)
        # Connecting and TLS each give up early enough to be told apart from a lost reply.
        limits = {"timeout": httpx2.Timeout(None, connect=timeout_seconds / 3).as_dict()}
        request = httpx2.Request(
            message.method, url, headers=headers, content=message.body, extensions=limits
        )
        # A bare transport follows no redirect, keeps no cookie and logs no URL. A new connection
        # cannot have gone stale, which would put a write that never left in doubt.
        try:
            async with httpx2.AsyncHTTPTransport(_tls(*_trust()), retries=0) as transport:
                response = await transport.handle_async_request(request)
                body = await _read(response, most_bytes)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise NotSent(f"no connection could be made ({_cause(error)})") from None
        except httpx2.DecodingError:
            raise MalformedReply("the reply does not decompress") from None
        except httpx2.HTTPError as error:
            raise NoReply(f"no whole reply came ({type(error).__name__})") from None
        return Response(body, url, response.status_code, response.headers)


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


def _cause(error: BaseException) -> str:
    untrusted = any(isinstance(each, ssl.SSLCertVerificationError) for each in _chain(error))
    return "its certificate is not trusted" if untrusted else type(error).__name__


def _chain(error: BaseException | None) -> Iterable[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _trust() -> tuple[str | None, str | None]:
    return os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")


@functools.cache
def _tls(*trust: str | None) -> ssl.SSLContext:
    """Loading the certificates is slow, so it is done once for each place that they come from."""
    return httpx2.create_ssl_context()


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
