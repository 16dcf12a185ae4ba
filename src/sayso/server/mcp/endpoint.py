"""The guards that a request to /mcp passes before the SDK sees it: Origin, token and size."""

import asyncio
import importlib
from typing import TYPE_CHECKING, Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from sayso.identity import delegation
from sayso.node.runtime import Engine
from sayso.server.api import problems, reading
from sayso.server.auth import accepted
from sayso.server.mcp.caller import Caller, Handle, presentable
from sayso.server.mcp.settings import McpSettings, OAuthSettings
from sayso.server.web import addresses
from sayso.server.web.site import Site
from sayso.values.errors import Forbidden, InvalidInput, NotFound, SaysoError, Unauthenticated
from sayso.wire import routes as api
from sayso.wire.requests import MAX_WAIT_SECONDS

if TYPE_CHECKING:
    from sayso.server.mcp.oauth import Verifier

_PATH = "/mcp"
_METADATA = f"/.well-known/oauth-protected-resource{_PATH}"


def routes(site: Site, settings: McpSettings, handle: Handle) -> list[Route]:
    endpoint = _Endpoint(site, settings, handle)
    return [
        Route(_PATH, endpoint),
        Route(f"{_PATH}/", endpoint),
        Route(_METADATA, endpoint.describe),
    ]


class _Endpoint:
    def __init__(self, site: Site, settings: McpSettings, handle: Handle) -> None:
        self._site, self._settings, self._handle = site, settings, handle
        self._has_sdk = False
        self._verifiers: dict[str, Verifier] = {}  # each keeps its issuer's keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            answer = await self._admit(request)
        except Exception as error:
            answer = self._refusal(request, presentable(error))
        await answer(scope, receive, send)

    async def _admit(self, request: Request) -> ASGIApp:
        self._check_origin(request)
        caller = await self._caller(reading.bearer_token(request))
        if request.method != "POST":  # there are no sessions, so nothing to listen to or to end
            return Response(status_code=405, headers={"Allow": "POST"})
        wait_seconds, body = self._wait_seconds(request), await reading.bounded_body(request)
        offers_plans = self._offers_plans(request)
        if not self._has_sdk:  # it takes seconds to import, and many gates never need it
            await asyncio.to_thread(importlib.import_module, "sayso.server.mcp.exchange")
            self._has_sdk = True
        from sayso.server.mcp import exchange

        return await exchange.answer(caller, request, body, wait_seconds, offers_plans)

    def _check_origin(self, request: Request) -> None:
        """Only a browser sends an Origin. Under DNS rebinding, the gate knows no such address."""
        if origins := request.headers.getlist("origin"):
            address = addresses.of(request, self._site.public_url)
            if address is None or origins != [address.origin]:
                raise Forbidden("Pages of other sites may not call this.", code="foreign_origin")

    async def _caller(self, token: str) -> Caller:
        credential: delegation.Bearer = token
        if self._settings.oauth and not token.startswith("sayso_"):
            credential = await self._verify(token, self._settings.oauth)

        async def arrive(engine: Engine) -> Caller:
            who = await delegation.arrive(engine, credential, channel="mcp")
            return Caller(self._handle, credential, who, engine.tools, engine.policy)

        return await self._site.run(arrive)

    async def _verify(self, token: str, given: OAuthSettings) -> delegation.Delegated:
        from sayso.server.mcp.oauth import Verifier  # slow to import

        callers = set()
        for settings in await self._site.run(lambda engine: accepted.oauth(engine, given)):
            if (name := repr(settings)) not in self._verifiers:
                self._verifiers[name] = Verifier(settings)
            callers.add(await self._verifiers[name].verify(token))
        if len(callers) != 1:
            raise Forbidden("This token counts only once the changed rules are accepted.")
        return callers.pop()

    def _wait_seconds(self, request: Request) -> float:
        if (given := request.query_params.get("wait")) is None:
            return self._settings.wait
        return min(api.OPERATION.parse({"id": "any", "wait": given}).wait or 0, MAX_WAIT_SECONDS)

    def _offers_plans(self, request: Request) -> bool:
        if (given := request.query_params.get("plans")) is None:
            return self._settings.plans
        if given not in ("true", "1", "false", "0"):
            raise InvalidInput("must be true or false.", field="plans")
        return given in ("true", "1")

    def _refusal(self, request: Request, error: SaysoError) -> Response:
        response, oauth = problems.of_error(error), self._settings.oauth
        if not (isinstance(error, Unauthenticated) or error.code == "insufficient_scope"):
            return response
        fields = {"realm": "sayso"}
        if "authorization" in request.headers:
            fields["error"] = "invalid_token" if error.status == 401 else error.code
        if oauth and (base := self._base(request)):
            fields["resource_metadata"] = base + _METADATA
        if oauth and oauth.scopes:
            fields["scope"] = " ".join(oauth.scopes)
        listed = ", ".join(f'{name}="{value}"' for name, value in fields.items())
        response.headers["WWW-Authenticate"] = f"Bearer {listed}"
        return response

    async def describe(self, request: Request) -> Response:
        """RFC 9728: where a client gets a token for this resource."""
        oauth, base = self._settings.oauth, self._base(request)
        if oauth is None or base is None:
            return problems.of_error(NotFound("The gate takes no OAuth tokens at this address."))
        metadata: dict[str, Any] = {
            "resource": base + _PATH,
            "resource_name": "Sayso",
            "authorization_servers": [oauth.issuer],
            "bearer_methods_supported": ["header"],
        }
        return JSONResponse(metadata | ({"scopes_supported": oauth.scopes} if oauth.scopes else {}))

    def _base(self, request: Request) -> str | None:
        address = addresses.of(request, self._site.public_url)
        return address.origin + address.prefix if address else None
