"""Carry a request to a gate over HTTP."""

import asyncio
import os
import random
import re
import socket
import ssl
import time
from typing import Any, Protocol, cast
from urllib.parse import quote

import httpx2
from pydantic import ValidationError

from sayso.values import errors
from sayso.values.hosts import LOOPBACK
from sayso.wire.replies import Problem
from sayso.wire.requests import MAX_WAIT_SECONDS
from sayso.wire.routes import KEY_HEADER, In, Out, Route

DEFAULT_URL = "http://127.0.0.1:8700"

_ERRORS = {
    kind.status: kind
    for kind in (
        *(errors.InvalidInput, errors.TooLarge, errors.Unauthenticated, errors.Forbidden),
        *(errors.NotFound, errors.Conflict, errors.Overloaded, errors.Unavailable),
    )
}
# With these the gate has done nothing, so any request may go again.
_TURNED_AWAY = ("overloaded", "stale_rules")
_TRIES = 4
SOMETHING_ELSE = "Something else answers there, such as another program or a proxy."
# By the error behind a failed request. The first that fits is given.
_ADVICE = {
    ConnectionRefusedError: "Nothing listens there. Start the gate, or correct the address.",
    socket.gaierror: "The name of its host cannot be looked up.",
    ssl.SSLCertVerificationError: "Its certificate is not trusted. Check its name and its dates,"
    " or name your own authority's file in SSL_CERT_FILE.",
    ssl.SSLError: "TLS failed. A gate with no proxy before it is at http://, not https://.",
    httpx2.ReadTimeout: "It was reached, and took too long.",
}


class Transport(Protocol):
    async def send(self, route: Route[In, Out], request: In) -> Out: ...

    async def close(self) -> None: ...


class Http:
    """If it `blocks`, it never suspends, so its coroutines finish without an event loop."""

    def __init__(
        self, url: str | None, token: str | None, timeout_seconds: float, *, blocks: bool = False
    ) -> None:
        token = (token or os.environ.get("SAYSO_TOKEN", "")).removeprefix("\ufeff").strip()
        if not token:
            raise errors.Unauthenticated("There is no token. Pass one, or set SAYSO_TOKEN.")
        if not re.fullmatch(r"[!-~]+", token):
            advice = ' Leave out the word "Bearer".' * token.lower().startswith("bearer ")
            raise errors.Unauthenticated(f"The token has characters that no token has.{advice}")
        self.url = _checked(url or os.environ.get("SAYSO_URL") or DEFAULT_URL)
        self._authorization = f"Bearer {token}"
        self._timeout_seconds, self._blocks = timeout_seconds, blocks
        self._http: Any = (httpx2.Client if blocks else httpx2.AsyncClient)(**_options(self.url))

    async def send(self, route: Route[In, Out], request: In) -> Out:
        described, tries, began = self._describe(route, request), 1, time.monotonic()
        try:
            response = await self._request(described)
            while (seconds := self._pause(response, tries, began)) is not None:
                await sleep(seconds, blocks=self._blocks)
                response, tries = await self._request(described), tries + 1
        except httpx2.RequestError as error:
            raise self._unreachable(type(error).__name__, advice_for(error)) from None
        return self._read(route, response)

    async def close(self) -> None:
        if self._blocks:
            self._http.close()
        else:
            await self._http.aclose()

    async def _request(self, described: dict[str, Any]) -> httpx2.Response:
        sent = self._http.request(**described)
        return cast(httpx2.Response, sent if self._blocks else await sent)

    def _describe(self, route: Route[In, Out], request: In) -> dict[str, Any]:
        parts: dict[str, dict[str, Any]] = {"path": {}, "query": {}, "header": {}, "body": {}}
        for name, value in request.model_dump(mode="json", exclude_none=True).items():
            parts[route.places[name]][name] = value
        headers = {"Authorization": self._authorization}
        if key := parts["header"].get("key"):
            headers[KEY_HEADER] = key
        # Dots too: a client would resolve ".." before sending.
        steps = {name: quote(v, safe="").replace(".", "%2E") for name, v in parts["path"].items()}
        waited = min(parts["query"].get("wait", 0), MAX_WAIT_SECONDS)
        return {
            "method": route.method,
            "url": self.url + route.path.format(**steps),
            "params": parts["query"],
            "headers": headers,
            "json": parts["body"] if route.method == "POST" else None,
            "timeout": self._timeout_seconds + waited,
        }

    def _read(self, route: Route[In, Out], response: httpx2.Response) -> Out:
        try:
            if response.is_success:
                return route.reply.model_validate_json(response.content)
            problem = Problem.model_validate_json(response.content)
        except ValidationError:
            cause = f"HTTP {response.status_code}, not from a gate"
            advice = self._about_the_path() if response.status_code < 500 else ""
            raise self._unreachable(cause, advice or SOMETHING_ELSE) from None
        message = problem.detail.removeprefix(f"{problem.field}: ")
        if message.startswith("There is no such route") and (advice := self._about_the_path()):
            message = f"There is no such route. {advice}"
        if problem.operation:
            raise errors.ChangeWaits(message, operation=problem.operation)
        kind = _ERRORS.get(problem.status, errors.SaysoError)
        raise kind(message, code=problem.code, field=problem.field)

    def _pause(self, response: httpx2.Response, tries: int, began: float) -> float | None:
        """The seconds to wait before the next try; None if this answer stands."""
        if response.status_code not in (429, 503) or tries >= _TRIES:
            return None
        try:
            code = Problem.model_validate_json(response.content).code
            # Callers who were turned away together must not come back together.
            seconds = int(response.headers.get("retry-after", "")) * random.uniform(1, 1.5)
        except ValueError:
            return None
        is_in_time = 0 <= seconds < began + self._timeout_seconds - time.monotonic()
        return seconds if code in _TURNED_AWAY and is_in_time else None

    def _unreachable(self, cause: str, advice: str) -> errors.Unavailable:
        return errors.Unavailable(f"The gate at {self.url} did not answer ({cause}). {advice}")

    def _about_the_path(self) -> str:
        """People paste the address of the inbox, or of the MCP server."""
        if (path := httpx2.URL(self.url).path) == "/":
            return ""
        return f"Leave {path} off the gate's address, unless a proxy serves the gate there."


async def sleep(seconds: float, *, blocks: bool) -> None:
    if blocks:
        time.sleep(seconds)  # noqa: ASYNC251
    else:
        await asyncio.sleep(seconds)


def advice_for(error: BaseException) -> str:
    causes = [error]
    while (behind := causes[-1].__cause__ or causes[-1].__context__) and behind not in causes:
        causes.append(behind)
    fitting = (it for kind, it in _ADVICE.items() if any(isinstance(c, kind) for c in causes))
    return next(fitting, "Check the address, and that the gate is running.")


def _options(url: str) -> dict[str, Any]:
    address = httpx2.URL(url)
    is_local = address.host in LOOPBACK
    is_plain = is_local and address.scheme == "http"
    return {
        # Loading certificates is most of a client's start. The empty context trusts nobody.
        # The other is made here, since without `trust_env` SSL_CERT_FILE would be ignored.
        "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if is_plain
        else httpx2.create_ssl_context(),
        # Each wait holds a connection; a full pool would stall the call that ends one.
        "limits": httpx2.Limits(max_connections=None, max_keepalive_connections=64),
        # A proxy from the environment would see a local gate's token in the clear.
        "trust_env": not is_local,
    }


def _checked(url: str) -> str:
    try:
        parsed = httpx2.URL(url.strip())
        has_extras = parsed.userinfo or parsed.query or parsed.fragment
        has_address = parsed.host and 0 <= (parsed.port or 0) <= 65_535
        if parsed.scheme in ("http", "https") and has_address and not has_extras:
            return str(parsed).rstrip("/")
    except (httpx2.InvalidURL, UnicodeError):
        pass
    raise errors.ConfigError(f"The gate's address must look like {DEFAULT_URL}.")
