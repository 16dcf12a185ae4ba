"""Internal. A service's address and credentials. Sends one request once, and reads it in bounds."""

import base64
import functools
import os
import re
import ssl
from collections.abc import Iterable
from urllib.parse import unquote

import httpx2

from sayso.connectors.http import settings
from sayso.connectors.http.replies import MalformedReply, MorePages, NoReply, Reply, ReplyTooLarge
from sayso.connectors.http.settings import Path
from sayso.connectors.http.templates import AS_HEADER, Message, check_header_name
from sayso.tools.context import NotSent
from sayso.values.errors import SettingError

MOST_REPLY_BYTES = 4 * 1024 * 1024

_CREDENTIALS = ("authorization", "proxy-authorization", "cookie", "x-api-key", "api-key")


class Endpoint:
    def __init__(self, service: settings.Service, path: Path) -> None:
        self._secrets: list[str] = []
        self._base = _address(self._resolve(service.url, (*path, "url")), (*path, "url"))
        # Proxies weaken the ETag of what they compress, and If-Match then never matches.
        self._headers = {"User-Agent": "sayso", "Accept-Encoding": "identity"}
        self._headers["Accept"] = "application/json, */*;q=0.5"
        for name, text in service.headers.items():
            here = (*path, "headers", name)
            check_header_name(name, here)
            value = self._resolve(text, here, is_secret=name.lower() in _CREDENTIALS)
            if re.search(AS_HEADER.forbidden, value):
                raise SettingError(here, "its value must be printable ASCII on one line.")
            self._headers[name] = value
        if basic := service.basic_auth:
            user = self._resolve(basic.user, (*path, "basic_auth", "user"))
            secret = self._resolve(
                basic.password, (*path, "basic_auth", "password"), is_secret=True
            )
            self._secrets.append(base64.b64encode(os.fsencode(f"{user}:{secret}")).decode())
            self._headers["Authorization"] = f"Basic {self._secrets[-1]}"

    def _resolve(self, text: settings.Text, path: Path, *, is_secret: bool = False) -> str:
        if text.value is not None and text.env is None and not (is_secret and text.value):
            return text.prefix + text.value
        if text.env is None or text.value is not None:
            what = "a secret is read from the environment:" if is_secret else "must be a string or"
            raise SettingError(path, f'{what} {{ env = "NAME" }}.')
        if not (value := os.environ.get(text.env, "").strip("\r\n")):
            raise SettingError(path, f"the environment variable {text.env} is not set.")
        self._secrets += [value, value.rpartition(" ")[2]]
        return text.prefix + value

    def without_secrets(self, text: str) -> str:
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            text = text.replace(secret, "[hidden]")
        return text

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
    ) -> Reply:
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
        return Reply(url, response.status_code, response.headers, body, _next_link(response))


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


def _next_link(response: httpx2.Response) -> str | None:
    # httpx2's own parser cuts a URL at a semicolon and misses a link with several relations.
    for url, rest in re.findall(r"<([^<>]*)>([^<]*)", response.headers.get("link", "")):
        relations = re.search(r';\s*rel\s*=\s*("[^"]*"|[^\s;,]*)', rest.lower())
        if relations and "next" in relations[1].strip("\"'").split():
            return str(url)
    return None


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
