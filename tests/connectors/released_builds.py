"""Declarations that the first release accepted. Run it as a script to print their builds.

The text of the functions in `sql_tools` is part of their builds.
"""

import json
import tomllib
from pathlib import Path

import sayso
from sayso.connectors import mail, sql, stripe
from sayso.connectors.http import settings
from sayso.connectors.http.declare import toolset_of
from sayso.connectors.mcp import pins
from sayso.connectors.mcp import settings as mcp_settings
from sayso.connectors.mcp.declare import UpstreamTools
from sayso.tools.toolset import declarations

SERVICE = """
url = "http://127.0.0.1:1"
owner = "payments"
currency = "USD"

[records.order]
request = "GET /orders/{order_id}"
version = "version"
fields.address = "string"
fields.paid = { type = "amount", trusted = true }

[reads.orders]
request = "GET /orders"
items = "data"

[writes.guarded]
arguments = { order_id = "string", amount = "amount" }
target = "order"
guarantee = "guarded"
guarded_by = "shop"
enforces_version = true
request = "POST /refunds"
json = { order_id = "{order_id}", amount = "{amount}" }
readback = { request = "GET /refunds", operation_id = "key" }
fence = { request = "POST /fences/{ctx.operation_id}", expect = { closed = true } }

[writes.listed]
arguments = { order_id = "string", amount = "amount" }
guarantee = "keyed"
keyed_for = "24h"
request = "POST /orders/{order_id}/refunds"
json = { amount = "{amount}" }
readback.request = "GET /orders/{order_id}/refunds"
readback.items = "data"
readback.id = "id"
readback.baseline = true
readback.status = { from = "state", applied = ["paid"], pending = ["queued"] }

[writes.patched]
arguments = { order_id = "string", address = { type = "string", optional = true } }
target = "order"
guarantee = "observable"
request = "PATCH /orders/{order_id}"
json = { address = "{address}" }
readback = { request = "GET /orders/{order_id}", id = "id", baseline = true }

[writes.set]
arguments = { order_id = "string", address = "string" }
target = "order"
guarantee = "observable"
sets = { address = "{address}" }
request = "PUT /orders/{order_id}"
json = { address = "{address}" }
readback = { request = "GET /orders/{order_id}", id = "id", baseline = true }

[writes.set_blindly]
arguments = { order_id = "string", address = "string" }
target = "order"
guarantee = "blind"
sets = { address = "{address}" }
request = "PUT /orders/{order_id}"

[writes.deleted]
arguments = { order_id = "string" }
guarantee = "observable"
request = "DELETE /orders/{order_id}"
readback = { request = "GET /orders/{order_id}", id = "id", baseline = true, absent = [404] }

[reads.order_of]
description = "One order."
arguments = { order_id = { type = "string", pattern = "[0-9]+", description = "Its number." } }
target = "order"
request = "GET /orders/{order_id}"
result = { address = "address" }
timeout = "5s"

[writes.with_every_option]
description = "Tell a customer."
target = "order"
guarantee = "keyed"
keyed_for = "1h"
request = "POST /messages"
headers = { X-Reason = "{kind}" }
json = { to = "{to}", amount = "{amount.minor}" }
declined = [400, 422]
changed = [409]
says = "Tell {to} about {amount}"
manual = "Write to them."
currency = "EUR"
writes = ["messages"]
copies = []
authority = { to = "recipient" }
outside = true
allow = { to = "It is reviewed." }
effect = ["to", "amount"]
window = "2d"
irreversible = true
timeout = "9s"
arguments.order_id = "string"
arguments.to = { type = "string", max_length = 80 }
arguments.kind = { type = "string", choices = ["a", "b"], default = "a" }
arguments.amount = "amount"
arguments.on = { type = "date", optional = true }
readback.request = "GET /messages"
readback.items = "data"
readback.operation_id = "key"
readback.confirms = ["to", "amount"]
readback.values = { amount = { from = "cents", minor = true } }
readback.shows = { sent = true }
readback.reads = ["messages"]
readback.permission = "read_messages"
readback.lag = "1m"
readback.watch = "1d"
"""

SERVER = """
owner = "staff"
currency = "USD"
url = "http://127.0.0.1:1/mcp"
records.order = { tool = "get", arguments = { order_id = "{order_id}" }, fields.note = "string" }
tools.get = { kind = "read", target = "order", description = "One order." }
tools.plain = {}
tools.setting = { target = "order", sets = { note = "{to}" } }

[tools.stated]
target = "order"
sets = { note = "{to}" }
readback = { tool = "get", arguments = { order_id = "{order_id}" }, state = true }

[tools.full]
name = "mcp_with_every_option"
target = "order"
amounts = { cents = "minor" }
id_argument = "key"
declined = ["^No"]
says = "Pay {cents} to {to}"
manual = "Pay by hand."
currency = "EUR"
writes = ["payments"]
copies = []
authority = { to = "recipient" }
outside = true
allow = { to = "It is reviewed." }
effect = ["to", "cents"]
window = "2d"
irreversible = true
timeout = "9s"
readback.tool = "get"
readback.arguments = { order_id = "{order_id}" }
readback.items = "payments"
readback.operation_id = "key"
readback.shows = { paid = true }
readback.reads = ["payments"]
readback.permission = "read_payments"
readback.lag = "1m"
readback.watch = "1d"
"""


def mcp_tools():
    text = {"type": "string"}
    properties = {"order_id": text, "to": text, "key": text, "cents": {"type": "integer"}}
    writes = {"type": "object", "properties": properties, "required": ["order_id", "to", "cents"]}
    reads = {"type": "object", "properties": {"order_id": text}, "required": ["order_id"]}
    server = mcp_settings.Server.model_validate(tomllib.loads(SERVER))
    tools = {n: {"name": n, "inputSchema": reads if n == "get" else writes} for n in server.tools}
    pin = pins.Pin(launch={}, server={}, tools=tools)
    return UpstreamTools("bank", server, Path(), lambda path: "", pin)


def sql_tools():
    class Row(sayso.Record):
        note: sayso.Trusted[str]

    def row(order_id: str) -> Row | None:
        return None

    def pay(tx: sql.Transaction, order_id: str, amount: sayso.Amount):
        tx.change("INSERT INTO paid VALUES (:operation_id, :amount_minor)")

    books = sayso.Toolset("books", owner="finance", currency="USD")
    query = "SELECT order_id, amount_minor FROM paid WHERE id = :operation_id"
    sql.Database("a.db").write(books, readback=query)(pay)
    sql.Database("a.db", table="ids").write(
        books,
        name="sql_with_every_option",
        readback=query,
        version_check="UPDATE orders SET v = v + 1 WHERE v = :expected_version",
        confirms=["amount"],
        shows={"paid": True},
        reads=["paid"],
        permission="read_paid",
        target=row,
        says="Pay {amount}",
        currency="EUR",
        writes=["paid"],
        copies=[],
        authority={"order_id": "target"},
        outside=True,
        allow={"order_id": "It is reviewed."},
        effect=["amount"],
        window="2d",
        code=["1", Row],
    )(pay)
    return books


def builds():
    shop = toolset_of("shop", settings.Service.model_validate(tomllib.loads(SERVICE)))
    account = {"api_key": "sk_test_1", "base_url": "http://127.0.0.1:1"}
    stripe.refunds(shop, **account)
    stripe.refunds(shop, name="unkeyed", keyed_for=None, **account)
    stripe.refunds(shop, name="watched", watch="90d", **account)
    stripe.refunds(shop, name="watched_briefly", watch="30d", timeout="9s", **account)
    stripe.refunds(shop, name="unwatched", watch=None, **account)
    login = {"user": "a", "password": "b", "security": "plain"}
    servers = {"sender": "a@example.com", "smtp": mail.Smtp("127.0.0.1", **login)}
    desk = sayso.Toolset("desk", owner="service")
    mail.messages(desk, sent=mail.Imap("127.0.0.1", **login), **servers)
    mail.messages(desk, name="send_blindly", sent=None, **servers)
    options = {"effect": ["to"], "confirms": ["to"], "lag": "1m"}
    mail.messages(desk, name="send_once", sent=mail.Imap("::1", **login), **servers, **options)
    tools = declarations([shop, desk, mcp_tools(), sql_tools()])
    return {name: tool.build for name, tool in tools.items()}


if __name__ == "__main__":
    print(json.dumps(builds(), indent=2))
