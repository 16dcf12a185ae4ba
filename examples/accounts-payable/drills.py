"""Sample invoices for `sayso drill`. A clerk puts each back on hold before it is used."""

import itertools
import os

import tryton_rpc

from sayso.drill import Samples

clerk = tryton_rpc.Tryton(os.environ["TRYTON_URL"], "clerk", os.environ["TRYTON_PASSWORD"])
numbers = itertools.cycle(["INV-9", "INV-10", "INV-11", "INV-12"])


async def set_hold(call, on):
    domain = [["type", "=", "in"], ["number", "=", call["number"]]]
    fields = ["lines_to_pay.payment_blocked"]
    (row,) = await clerk.call("account.invoice.search_read", domain, 0, 2, None, fields)
    (line,) = row["lines_to_pay."]
    if line["payment_blocked"] != on:
        button = "payment_block" if on else "payment_unblock"
        await clerk.call(f"account.move.line.{button}", [line["id"]])


async def held_invoice():
    call = {"number": next(numbers)}
    await set_hold(call, True)
    return call


async def release_and_hold_again(call):
    await set_hold(call, False)
    await set_hold(call, True)


samples = Samples("release_hold", held_invoice, change=release_and_hold_again)
