"""The guard as a FastAPI dependency."""

from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from sayso.receiver.guard import Guard, Incoming
from sayso.receiver.refusals import Refused

__all__ = ["guarded"]


def guarded(app: FastAPI, guard: Guard) -> Callable[[Request], Awaitable[Incoming]]:
    """A dependency that gives a route its `Incoming`. The app also learns to answer `Refused`.

    `Incoming.apply` blocks, so declare the route with `def`.
    """

    async def answer(request: Request, error: Exception) -> JSONResponse:
        assert isinstance(error, Refused)
        return JSONResponse(error.problem, error.status, media_type="application/problem+json")

    async def incoming(request: Request) -> Incoming:
        return guard.incoming(request.headers)

    app.add_exception_handler(Refused, answer)
    return incoming
