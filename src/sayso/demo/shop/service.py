"""Put the shop together."""

from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp

from sayso.demo.shop import ledger, reads, writes
from sayso.demo.shop.faults import Faulty
from sayso.receiver import Guard


def build(path: Path, guard: Guard, key: str) -> ASGIApp:
    """`key` is what the gate's tools show in order to read and to fence."""
    ledger.prepare(path)
    app = FastAPI(title="Sample shop", docs_url=None, redoc_url=None)
    app.add_exception_handler(RequestValidationError, _malformed)
    writes.add_routes(app, path, guard)
    reads.add_routes(app, path, key)
    return Faulty(app, path)


async def _malformed(request: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, RequestValidationError)
    first = error.errors()[0]
    return JSONResponse({"detail": f"{first['loc'][-1]}: {first['msg']}."}, 422)
