"""The ASGI application."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import request_response

from sayso.node.runtime import log, whereabouts
from sayso.server.api import openapi, problems, reading
from sayso.service import USE_CASES
from sayso.values.documents import Document
from sayso.values.errors import ConfigError, InvalidInput, SaysoError, Unavailable
from sayso.wire.routes import Route

Handler = Callable[[Route[Any, Any], str, Callable[[], Any]], Awaitable[Any]]

_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class Application(FastAPI):
    def openapi(self) -> Document:
        document = super().openapi()
        openapi.add_shared_parts(document)
        return document


class _Direct(APIRoute):
    """FastAPI describes the route. It has no dependency to solve, and no body to parse."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.app = request_response(self.endpoint)


def build(
    handle: Handler,
    check_health: Callable[[], Awaitable[None]],
    lifespan: Callable[[Any], AbstractAsyncContextManager[None]],
) -> FastAPI:
    # The stock documentation pages load scripts from a CDN.
    app = Application(
        title="Sayso",
        version=version("sayso"),
        summary="A gate between AI agents and the systems they can change.",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
        # Its spans hold the query, with sign-in codes and searches, and its logs hold tracebacks.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.add_exception_handler(HTTPException, problems.of_routing)
    for route in USE_CASES:
        app.router.add_api_route(
            route.path,
            _endpoint(route, handle),
            methods=[route.method],
            response_model=route.reply,
            summary=route.summary,
            operation_id=route.summary.lower().replace(" ", "_"),
            tags=[route.path.split("/")[2]],
            openapi_extra=openapi.describe(route),
            route_class_override=_Direct,
        )

    @app.get("/healthz", summary="Check that the gate can read its database", tags=["health"])
    async def health(request: Request) -> Response:
        try:
            await check_health()
        except Exception as error:
            return _failure(request, error)
        return Response('{"status":"ok"}', media_type="application/json")

    return app


def _endpoint(route: Route[Any, Any], handle: Handler) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        try:
            token, body = reading.bearer_token(request), await reading.bounded_body(request)
            reply = await handle(route, token, lambda: reading.parse(route, request, body))
            return Response(reply.model_dump_json(), 200, _PRIVATE, "application/json")
        except Exception as error:
            return _failure(request, error)

    return endpoint


def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, ClientDisconnect):
        error = InvalidInput("was cut off.", field="body")
    elif isinstance(error, ConfigError):
        # It names the host's files, and the request's token has not been checked.
        log.error("The gate cannot start: %s", error)
        error = Unavailable("The gate cannot start. Its log says why.")
    if not isinstance(error, SaysoError):
        path = request.scope["route"].path
        log.error("%s %s failed: %s", request.method, path, whereabouts(error))
        error = SaysoError("The gate failed. Its log says where.")
    return problems.of_error(error)
