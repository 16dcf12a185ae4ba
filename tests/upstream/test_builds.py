"""A build that an owner has accepted stays accepted when the gate is upgraded."""

import tomllib
from pathlib import Path

from sayso.connectors.mcp import pins, settings
from sayso.connectors.mcp.declare import UpstreamTools
from tests.upstream import bank_server

TABLE = """
owner = "staff"
currency = "USD"
url = "http://127.0.0.1:1/mcp"
records.order = { tool = "order", arguments = { order_id = "{order_id}" }, fields.note = "string" }
tools.order.kind = "read"
tools.refunds.kind = "read"

[tools.refund]
"""
LIST = 'readback = { tool = "refunds", arguments = { order_id = "{order_id}" }, '
DECLARED = {
    "blind": "",
    "amounts": 'amounts = { cents = "minor" }',
    "sets": 'target = "order"\nsets = { note = "{to}" }',
    "state": LIST + "state = true }",
    "id": LIST + 'items = "refunds", id = "id" }',
    "marked": 'id_argument = "key"\n' + LIST + 'items = "refunds", operation_id = "key" }',
}


def build(more, tool="refund"):
    server = settings.Server.model_validate(tomllib.loads(TABLE + more))
    pin = pins.Pin(launch={}, server={}, tools={each["name"]: each for each in bank_server.TOOLS})
    return UpstreamTools("bank", server, Path(), lambda path: "", pin)._declarations[tool].build


def builds():
    found = {name: build(more) for name, more in DECLARED.items()} | {"read": build("", "order")}
    return {name: digest[7:23] for name, digest in found.items()}


def test_the_builds_of_the_first_release_have_not_moved():
    assert builds() == {
        "blind": "a64a6068a5b16d3a",
        "amounts": "a7c16d56c5b5be01",
        "sets": "843c606a045ccc38",
        "state": "7cc462a2f8eeb720",
        "id": "81f5a995025d0c79",
        "marked": "99e65c38b0f09fff",
        "read": "6787ca200f4bee74",
    }
