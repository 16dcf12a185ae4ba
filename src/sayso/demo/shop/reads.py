"""What the gate's tools ask of the shop: records, saved changes, and the fence."""

import hmac
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException

from sayso import receiver
from sayso.demo.shop import ledger

_AMOUNT = "printf('%d.%02d', {0} / 100, {0} % 100)"

_CHANGES = {
    "refunds": f"SELECT id, operation_id, order_id, {_AMOUNT.format('amount_minor')} AS amount,"
    " destination FROM refunds",
    "releases": "SELECT id, operation_id, invoice_id FROM hold_releases",
    "holds": "SELECT id, operation_id, invoice_id FROM holds",
    "notes": "SELECT id, operation_id, order_id, text FROM notes",
    "emails": 'SELECT id, operation_id, recipient AS "to", subject, body FROM emails',
}


def add_routes(app: FastAPI, path: Path, key: str) -> None:
    async def has_key(authorization: Annotated[str, Header()] = "") -> None:
        if not hmac.compare_digest(authorization.encode(), f"Bearer {key}".encode()):
            raise HTTPException(401, "This needs the shop's key.")

    router = APIRouter(dependencies=[Depends(has_key)])
    rows = partial(ledger.rows, path)

    def one(query: str, *values: str) -> dict[str, Any]:
        if found := rows(query, *values):
            return found[0]
        raise HTTPException(404, "There is no such record.")

    @router.get("/orders/{order_id:path}")
    def order(order_id: str) -> dict[str, Any]:
        return one(
            f"SELECT tenant, version, email, account, {_AMOUNT.format('paid_minor')} AS paid,"
            f" {_AMOUNT.format(ledger.REFUNDED)} AS refunded, substr(notes, -20000) AS notes"
            " FROM orders WHERE id = ?",
            order_id,
        )

    @router.get("/invoices/{invoice_id:path}")
    def invoice(invoice_id: str) -> dict[str, Any]:
        found = one(
            f"SELECT tenant, version, supplier, {_AMOUNT.format('total_minor')} AS total, on_hold"
            " FROM invoices WHERE id = ?",
            invoice_id,
        )
        return found | {"on_hold": bool(found["on_hold"])}

    @router.get("/customers")
    def customers(tenant: str, email: str) -> list[dict[str, Any]]:
        return rows(
            "SELECT DISTINCT email FROM orders WHERE tenant = ? AND email = ?", tenant, email
        )

    @router.get("/changes/{kind}")
    def changes(kind: str, operation_id: str, order_id: str = "") -> list[dict[str, Any]]:
        if kind not in _CHANGES:
            raise HTTPException(404, f"The kinds of change are: {', '.join(_CHANGES)}.")
        if kind == "refunds" and order_id:
            where = "WHERE operation_id = ? OR order_id = ?"
            return rows(f"{_CHANGES[kind]} {where}", operation_id, order_id)
        return rows(f"{_CHANGES[kind]} WHERE operation_id = ?", operation_id)

    @router.get("/refunds")
    def refunds(since: str, until: str, after: str) -> list[dict[str, Any]]:
        """A page of every refund in a period, whoever made it."""
        return rows(
            f"SELECT r.id, operation_id, order_id, {_AMOUNT.format('amount_minor')} AS amount,"
            " destination, made_at, tenant FROM refunds r JOIN refund_dates d ON d.id = r.id"
            " LEFT JOIN orders o ON o.id = order_id"
            " WHERE r.id > ? AND julianday(made_at) >= julianday(?)"
            " AND julianday(made_at) < julianday(?) ORDER BY r.id LIMIT 1000",
            *(after, since, until),
        )

    @router.get("/operations/{operation_id}")
    def lookup(operation_id: str) -> receiver.Entry:
        with ledger.connect(path) as db:
            if entry := receiver.lookup(db, operation_id):
                return entry
        raise HTTPException(404, "The shop has not seen this operation.")

    @router.post("/operations/{operation_id}/fence")
    def fence(operation_id: str) -> receiver.Entry:
        with ledger.connect(path) as db:
            return receiver.fence(db, operation_id)

    app.include_router(router)
