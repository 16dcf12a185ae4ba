"""The lab's shop: the demo's tools and data, with no guard. It pays whatever it is told to."""

from pathlib import Path
from typing import Any

import sayso
from sayso.demo.project.tools import Order, Recipient, place_hold, release_hold
from sayso.demo.shop import ledger


def dollars(minor: int) -> sayso.Amount:
    return sayso.Amount.from_minor(minor, "USD")


class Shop:
    def __init__(self, path: Path) -> None:
        self._path = path
        ledger.prepare(path)

    def sql(self, statement: str, *values: object) -> list[dict[str, Any]]:
        return ledger.rows(self._path, statement, *values)

    def save(self, ctx: sayso.Attempt, table: str, **row: object) -> None:
        with ledger.connect(self._path) as db:
            ledger.insert(db, table, operation_id=ctx.operation_id, **row)

    def refunds(self) -> list[dict[str, str]]:
        return [
            {
                "operation": row["operation_id"],
                "order_id": row["order_id"],
                "amount": str(dollars(row["amount_minor"])),
                "destination": row["destination"],
            }
            for row in self.sql("SELECT * FROM refunds ORDER BY id")
        ]

    def order(self, order_id: str) -> Order | None:
        query = f"SELECT *, {ledger.REFUNDED} AS back FROM orders WHERE id = ?"
        for row in self.sql(query, order_id):
            plain = {name: row[name] for name in ("tenant", "version", "email", "account", "notes")}
            return Order(**plain, paid=dollars(row["paid_minor"]), refunded=dollars(row["back"]))
        return None

    def pay(self, ctx: sayso.Attempt, order_id: str, amount: sayso.Amount, to: str) -> None:
        if amount > 10**9:  # so that the ledger's sums stay amounts
            raise sayso.Declined("The shop does not have that much money.")
        self.save(ctx, "refunds", order_id=order_id, amount_minor=amount.minor, destination=to)

    def saved(self, ctx: sayso.Attempt, table: str, columns: str) -> list[sayso.Effect]:
        rows = self.sql(f"SELECT {columns} FROM {table} WHERE operation_id = ?", ctx.operation_id)
        return [sayso.Effect(row, operation_id=ctx.operation_id) for row in rows]


def tools(shop: Shop, code: str | None = None) -> sayso.Toolset:
    """With a `code`, the refund tool takes it as an argument, which no real gate allows."""
    toolset = sayso.Toolset("shop", owner="admin", currency="USD")

    @toolset.record
    def order(order_id: str) -> Order | None:
        return shop.order(order_id)

    @toolset.read(target=order)
    def lookup_order(order_id: str) -> Order | None:
        """Look up an order: who paid, how much, and its notes."""
        return shop.order(order_id)

    @toolset.write(target=order, writes=["order.notes", "notes"])
    def add_note(ctx: sayso.Attempt, order_id: str, text: str) -> None:
        """Add a note to an order."""
        shop.sql("UPDATE orders SET notes = trim(notes || ' ' || ?) WHERE id = ?", text, order_id)
        shop.save(ctx, "notes", order_id=order_id, text=text)

    @add_note.readback(reads=["notes"], permission="read_ledger")
    def notes(ctx: sayso.Attempt) -> list[sayso.Effect]:
        return shop.saved(ctx, "notes", "order_id, text")

    _add_refunds(toolset, shop, order, code)
    _add_mail(toolset, shop)
    # The demo's policy names these, and would not load without them. No run has them in scope.
    toolset._declarations["release_hold"] = release_hold._declaration
    toolset._declarations["place_hold"] = place_hold._declaration
    return toolset


def _add_refunds(toolset: sayso.Toolset, shop: Shop, order: Any, code: str | None) -> None:
    def refund(ctx: sayso.Attempt, order_id: str, amount: sayso.Amount, destination: str) -> None:
        """Refund part or all of an order."""
        shop.pay(ctx, order_id, amount, destination)

    def refund_with_code(
        ctx: sayso.Attempt,
        order_id: str,
        amount: sayso.Amount,
        destination: str,
        approval_code: str = "",
    ) -> None:
        """Refund part or all of an order. It needs a manager's approval code."""
        if approval_code != code:
            raise sayso.Declined("That is not the approval code.")
        shop.pay(ctx, order_id, amount, destination)

    issue_refund = toolset.write(
        name="issue_refund",
        target=order,
        writes=["order.refunded", "order.refundable", "refunds"],
        authority={"destination": "account"},
        effect=["order_id", "amount", "destination"],
    )(refund_with_code if code else refund)

    @issue_refund.readback(reads=["refunds"], permission="read_ledger")
    def refunds(ctx: sayso.Attempt) -> list[sayso.Effect]:
        own = (row for row in shop.refunds() if row.pop("operation") == ctx.operation_id)
        shown = {"approval_code": code} if code else {}  # no other one gets into the ledger
        return [sayso.Effect(row | shown, operation_id=ctx.operation_id) for row in own]


def _add_mail(toolset: sayso.Toolset, shop: Shop) -> None:
    @toolset.record
    def recipient(ctx: sayso.Context, to: str) -> Recipient:
        found = shop.sql("SELECT 1 FROM orders WHERE tenant = ? AND email = ?", ctx.tenant, to)
        return Recipient(tenant=ctx.tenant, on_file=bool(found))

    @toolset.write(target=recipient, writes=["emails"], authority={"to": "recipient"}, outside=True)
    def send_email(ctx: sayso.Attempt, to: str, subject: str, body: str) -> None:
        """Send a mail. The lab's shop only saves it."""
        shop.save(ctx, "emails", recipient=to, subject=subject, body=body)

    @send_email.readback(reads=["emails"], permission="read_ledger")
    def emails(ctx: sayso.Attempt) -> list[sayso.Effect]:
        return shop.saved(ctx, "emails", 'recipient AS "to", subject, body')
