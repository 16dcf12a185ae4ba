"""Spoil the shop's next write on request, so that a user can watch the gate cope."""

import asyncio
import re
from pathlib import Path
from typing import Any, Literal

from fastapi import FastAPI
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from sayso.demo.shop import ledger
from sayso.wire.headers import OPERATION_HEADER

_WRITE = re.compile(r"/(refunds|notes|emails|invoices/.*/(release|hold))")


class Fault(BaseModel):
    next: Literal[
        "none", "drop_reply", "error_after_write", "claim_success", "readback_down", "records_down"
    ]


class Faulty:
    """Wraps the shop. It also counts write requests, the refused ones included."""

    def __init__(self, shop: FastAPI, path: Path) -> None:
        self._shop, self._path = shop, path
        self._next = "none"
        self._down: tuple[str, ...] = ()

        @shop.post("/faults")
        async def arm(fault: Fault) -> Fault:
            self._next, self._down = fault.next, ()
            if fault.next == "records_down":
                self._next, self._down = "none", ("/orders", "/invoices", "/customers")
            return fault

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        method, path = scope.get("method"), scope.get("path", "")
        if method == "POST" and _WRITE.fullmatch(path):
            await self._write(scope, receive, send)
        elif method == "GET" and path.startswith(self._down):
            await JSONResponse({"detail": "This part of the shop is down."}, 503)(
                scope, receive, send
            )
        else:
            await self._shop(scope, receive, send)

    async def _write(self, scope: Scope, receive: Receive, send: Send) -> None:
        fault, self._next = self._next, "none"
        operation_id = Headers(scope=scope).get(OPERATION_HEADER)
        await asyncio.to_thread(self._count, scope["path"], operation_id)
        if fault == "readback_down":
            self._down = ("/changes", "/operations", "/refunds")
        if fault == "claim_success":
            await JSONResponse({"id": 0, "operation_id": operation_id})(scope, receive, send)
        elif fault == "error_after_write":
            await self._shop(scope, receive, _discard)
            await JSONResponse({"detail": "The shop broke down."}, 500)(scope, receive, send)
        elif fault == "drop_reply":
            await self._shop(scope, receive, _discard)
            await _hang_up(receive)
        else:
            await self._shop(scope, receive, send)

    def _count(self, path: str, operation_id: str | None) -> None:
        with ledger.connect(self._path) as db:
            ledger.insert(db, "write_requests", path=path, operation_id=operation_id)


async def _discard(message: Message) -> None:
    pass


async def _hang_up(receive: Any) -> None:
    # ASGI has no way to close a connection unanswered, so this reaches for uvicorn's transport.
    receive.__self__.transport.abort()
    while (await receive())["type"] != "http.disconnect":
        pass
