"""Declarations that the first release accepted. Run it as a script to print their builds."""

import json
import tomllib

import sayso
from sayso.connectors import mail, stripe
from sayso.connectors.http import settings
from sayso.connectors.http.declare import toolset_of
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
"""


def builds():
    shop = toolset_of("shop", settings.Service.model_validate(tomllib.loads(SERVICE)))
    account = {"api_key": "sk_test_1", "base_url": "http://127.0.0.1:1"}
    stripe.refunds(shop, **account)
    stripe.refunds(shop, name="unkeyed", keyed_for=None, **account)
    stripe.refunds(shop, name="watched", watch="90d", **account)
    login = {"user": "a", "password": "b", "security": "plain"}
    servers = {"sender": "a@example.com", "smtp": mail.Smtp("127.0.0.1", **login)}
    desk = sayso.Toolset("desk", owner="service")
    mail.messages(desk, sent=mail.Imap("127.0.0.1", **login), **servers)
    mail.messages(desk, name="send_blindly", sent=None, **servers)
    return {name: tool.build for name, tool in declarations([shop, desk]).items()}


if __name__ == "__main__":
    print(json.dumps(builds(), indent=2))
