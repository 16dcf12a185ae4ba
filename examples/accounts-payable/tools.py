"""Release the payment hold on a supplier invoice in an unmodified Tryton."""

import os
from decimal import Decimal
from typing import Any

import tryton_rpc

import sayso

LINE = "account.move.line"  # the hold is on the invoice's line to pay
MICROSECONDS = 1_000_000

payables = sayso.Toolset("payables", owner="finance")
tryton = tryton_rpc.Tryton(os.environ["TRYTON_URL"], "sayso", os.environ["TRYTON_PASSWORD"])


class Invoice(sayso.Record):
    supplier: sayso.Trusted[str]
    total: sayso.Trusted[sayso.Amount]
    currency: sayso.Trusted[str]
    state: sayso.Trusted[str]
    on_hold: sayso.Trusted[bool]
    instalments: sayso.Trusted[int]
    reference: str  # the supplier wrote it


async def find(number: str) -> dict[str, Any] | None:
    fields = ["party.name", "total_amount", "currency.code", "state", "reference"]
    fields += ["lines_to_pay.payment_blocked", "lines_to_pay._timestamp"]
    domain = [["type", "=", "in"], ["number", "=", number]]
    found = await tryton.call("account.invoice.search_read", domain, 0, 2, None, fields)
    if not isinstance(found, list) or len(found) > 1:
        raise tryton_rpc.BadReply
    return found[0] if found else None


@payables.record
async def invoice(number: str) -> Invoice | None:
    if (row := await find(number)) is None:
        return None
    lines = row["lines_to_pay."]
    return Invoice(
        # The line's timestamp, which Tryton checks in the write.
        version=int(Decimal(lines[0]["_timestamp"]) * MICROSECONDS) if lines else None,
        supplier=row["party."]["name"],
        total=row["total_amount"]["decimal"],
        currency=row["currency."]["code"],
        state=row["state"],
        on_hold=any(line["payment_blocked"] for line in lines),
        instalments=len(lines),
        reference=row["reference"] or "",
    )


@payables.read(target=invoice)
async def lookup_invoice(number: str) -> Invoice | None:
    """Show a supplier invoice, and whether its payment is on hold."""
    return await invoice(number)


@payables.write(
    target=invoice,
    writes=["invoice.on_hold", "event_log"],
    enforces_version=True,
    manual="In Tryton, open the invoice's line to pay and click Unblock.",
    code=[find, tryton_rpc],
)
async def release_hold(ctx: sayso.Attempt, number: str) -> None:
    """Release the payment hold on a supplier invoice, so that it can be paid."""
    try:
        (line,) = (await find(number))["lines_to_pay."]
        seconds, fraction = divmod(ctx.expected_version, MICROSECONDS)
    except Exception:
        raise sayso.NotSent("the invoice's line to pay could not be read") from None
    # Tryton ignores a key that it does not know here, and then checks no version at all.
    versions = {f"{LINE},{line['id']}": f"{seconds}.{fraction:06}"}
    await tryton.call(f"{LINE}.payment_unblock", [line["id"]], _timestamp=versions)


@release_hold.adds(reads=["event_log", "invoice.on_hold"], shows={"on_hold": False})
async def releases(number: str) -> list[sayso.Effect]:
    """The gate's own clicks on Unblock, which Tryton logs in the transaction that releases."""
    if (row := await find(number)) is None:
        return []
    domain = [
        ["resource", "in", [f"{LINE},{line['id']}" for line in row["lines_to_pay."]]],
        ["event", "=", "button"],
        ["target", "=", "payment_unblock"],
        ["user.login", "=", tryton.login],
    ]
    entries = await tryton.call("ir.model.log.search", domain, 0, None, None)
    if not isinstance(entries, list):
        raise tryton_rpc.BadReply
    if not entries:
        return []
    # Read after the log: a release that landed in between must not show with its hold still on.
    values = {"number": number, "on_hold": (await invoice(number)).on_hold}
    return [sayso.Effect(values, id=f"ir.model.log,{entry}") for entry in entries]


@release_hold.is_set
def is_released(record: Invoice) -> bool:
    return not record.on_hold
