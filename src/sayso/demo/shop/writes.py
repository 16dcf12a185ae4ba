"""The shop's write routes. Each is guarded, so the shop needs no other proof of who is asking."""

import sqlite3
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI
from pydantic import BaseModel, Field

from sayso.demo.shop import ledger
from sayso.receiver import Guard, Incoming, Permit, Refused, StaleVersion
from sayso.receiver.fastapi import guarded
from sayso.values.documents import storable

Row = tuple[str, dict[str, Any]]  # a table of the ledger, and what a change adds to it


class Refund(BaseModel):
    order_id: str
    amount: Annotated[str, Field(pattern=r"^[0-9]{1,15}\.[0-9]{2}$")]
    destination: str


class Note(BaseModel):
    order_id: str
    text: str


class Email(BaseModel):
    to: str
    subject: str
    body: str


def add_routes(app: FastAPI, path: Path, guard: Guard) -> None:
    from_gate = Depends(guarded(app, guard))

    @app.post("/refunds")
    def refund(body: Refund, write: Annotated[Incoming, from_gate]) -> Any:
        def change(db: sqlite3.Connection, permit: Permit) -> Row:
            _advance(db, "orders", body.order_id, permit)
            amount_minor = int(Decimal(body.amount) * 100)
            if amount_minor > _refundable_minor(db, body.order_id):
                message = "The order's refunds would come to more than was paid."
                raise Refused(message, code="more_than_paid", status=422)
            return "refunds", body.model_dump(exclude={"amount"}) | {"amount_minor": amount_minor}

        return apply(write, change, "issue_refund", ("order", body.order_id), body.model_dump())

    @app.post("/invoices/{invoice_id}/release")
    def release(invoice_id: str, write: Annotated[Incoming, from_gate]) -> Any:
        def change(db: sqlite3.Connection, permit: Permit) -> Row:
            _advance(db, "invoices", invoice_id, permit)
            lift = "UPDATE invoices SET on_hold = 0 WHERE id = ? AND on_hold"
            if not db.execute(lift, (invoice_id,)).rowcount:
                raise Refused("The invoice is not on hold.", code="not_on_hold", status=409)
            return "hold_releases", values

        values = {"invoice_id": invoice_id}
        return apply(write, change, "release_hold", ("invoice", invoice_id), values)

    @app.post("/invoices/{invoice_id}/hold")
    def hold(invoice_id: str, write: Annotated[Incoming, from_gate]) -> Any:
        def change(db: sqlite3.Connection, permit: Permit) -> Row:
            _advance(db, "invoices", invoice_id, permit)
            place = "UPDATE invoices SET on_hold = 1 WHERE id = ? AND NOT on_hold"
            if not db.execute(place, (invoice_id,)).rowcount:
                raise Refused("The invoice is on hold already.", code="on_hold", status=409)
            return "holds", values

        values = {"invoice_id": invoice_id}
        return apply(write, change, "place_hold", ("invoice", invoice_id), values)

    @app.post("/notes")
    def note(body: Note, write: Annotated[Incoming, from_gate]) -> Any:
        def change(db: sqlite3.Connection, permit: Permit) -> Row:
            db.execute(
                "UPDATE orders SET notes = ltrim(notes || char(10), char(10)) || ? WHERE id = ?",
                (body.text, body.order_id),
            )
            return "notes", body.model_dump()

        return apply(write, change, "add_note", ("order", body.order_id), body.model_dump())

    @app.post("/emails")
    def email(body: Email, tenant: str, write: Annotated[Incoming, from_gate]) -> Any:
        def change(db: sqlite3.Connection, permit: Permit) -> Row:
            return "emails", {"recipient": body.to, "subject": body.subject, "body": body.body}

        return apply(write, change, "send_email", ("recipient", body.to), body.model_dump(), tenant)

    def apply(
        write: Incoming,
        change: Callable[[sqlite3.Connection, Permit], Row],
        tool: str,
        target: tuple[str, str],
        values: dict[str, str],
        tenant: str | None = None,
    ) -> Any:
        with ledger.connect(path) as db:

            def checked(permit: Permit) -> dict[str, Any]:
                _check_staff(db, permit)
                table, row = change(db, permit)
                label = {"operation_id": permit.operation_id}
                return {"id": ledger.insert(db, table, **label, **row), **label}

            tenant = tenant or _tenant_of(db, *target)
            return write.apply(db, checked, tool=tool, tenant=tenant, target=target, values=values)


def _tenant_of(db: sqlite3.Connection, record: str, key: str) -> str:
    """For a record that does not exist, a name that no approved write has."""
    row = db.execute(f"SELECT tenant FROM {record}s WHERE id = ?", (storable(key),)).fetchone()
    return str(row["tenant"]) if row else ""


def _refundable_minor(db: sqlite3.Connection, order_id: str) -> int:
    query = f"SELECT paid_minor - {ledger.REFUNDED} FROM orders WHERE id = ?"
    return int(db.execute(query, (order_id,)).fetchone()[0])


def _check_staff(db: sqlite3.Connection, permit: Permit) -> None:
    """The shop's own permissions, for the identities that the gate vouches for."""
    rows = db.execute("SELECT name FROM suspended_staff WHERE tenant = ?", (permit.tenant,))
    if {row["name"] for row in rows} & {permit.initiator, permit.caller, *permit.approvers}:
        raise Refused("The shop has suspended someone who had a hand in this.", code="suspended")


def _advance(db: sqlite3.Connection, table: str, key: str, permit: Permit) -> None:
    update = f"UPDATE {table} SET version = version + 1 WHERE id = ? AND version = ?"
    if not db.execute(update, (key, permit.expected_version)).rowcount:
        raise StaleVersion(f"{key} is no longer at version {permit.expected_version}")
