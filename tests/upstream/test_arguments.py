"""Foreign JSON Schemas as a tool's arguments."""

import json
from decimal import Decimal

import pytest

from sayso.cli import arguments as typed
from sayso.connectors.mcp.arguments import SchemaArguments
from sayso.policy.schema import _shape
from sayso.values.documents import canonical
from sayso.values.errors import InvalidInput
from tests.support.web import Scripted, reply

SCHEMA = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "definitions": {
        "line": {
            "type": "object",
            "properties": {"sku": {"type": "string"}, "count": {"type": "integer", "default": 1}},
            "required": ["sku"],
        }
    },
    "properties": {
        "lines": {"type": "array", "items": {"$ref": "#/definitions/line"}},
        "from": {"type": "string", "default": None},
        "copy-to": {"$ref": "#/properties/from"},
        "limit": {"type": ["integer", "null"], "default": 10},
        "pair": {"type": "array", "items": [{"type": "string"}, {"type": "integer"}]},
        "ratio": {"type": "number"},
        "price": {"type": "string", "format": "amount"},
        "anything": True,
    },
    "required": ["lines"],
}
ARGUMENTS = SchemaArguments(SCHEMA, {})


def test_defaults_that_fit_are_shown_at_every_level_and_sent_at_none():
    given = {"lines": [{"sku": "a"}], "ratio": Decimal("0.5")}
    complete = ARGUMENTS.normalise(given)
    shown = {"lines": [{"sku": "a", "count": 1}], "limit": 10, "ratio": 0.5}
    assert complete == shown | {"left_to_the_server": {"lines/0/count": "1", "limit": "10"}}
    assert ARGUMENTS.for_server(ARGUMENTS.values(complete, None)) == given
    assert ARGUMENTS.for_server(ARGUMENTS.normalise(shown)) == shown
    assert ARGUMENTS.normalise(complete) == complete
    assert ARGUMENTS.stated(complete, complete) == ARGUMENTS.stated(complete, given)
    assert ARGUMENTS.some({"limit": 3}) == {"limit": 3}


@pytest.mark.parametrize(
    ("given", "field"),
    [
        ({}, "lines"),
        ({"lines": [{"sku": 7}]}, "lines.0.sku"),
        ({"lines": [], "approved": True}, "approved"),
        ({"lines": [], "limit": "7"}, "limit"),
        ({"lines": [], "limit": 2**60}, "limit"),
        ({"lines": [], "from": "a\0"}, "from"),
        ({"lines": [], "ratio": float("nan")}, "ratio"),
        ({"lines": [], "pair": [1, 1]}, "pair.0"),
        ({"lines": [], "left_to_the_server": ["limit"]}, "left_to_the_server"),
        ({"lines": [], "limit": 3, "left_to_the_server": {"limit": "3"}}, "left_to_the_server"),
    ],
)
def test_bad_arguments_are_refused_by_name(given, field):
    with pytest.raises(InvalidInput) as refused:
        ARGUMENTS.normalise(given)
    assert refused.value.field == f"arguments.{field}"


def test_policy_and_the_command_line_can_read_the_schema():
    shape = _shape(ARGUMENTS.schema, ARGUMENTS.are_complete)["attributes"]
    kinds = {name: (each["type"], each["required"]) for name, each in shape.items()}
    text = ("String", False)
    expected = {"lines": ("Set", True), "limit": ("Long", False)}
    assert kinds == expected | {"from": text, "copy-to": text, "price": text}
    pairs = ["limit=3", "copy-to=7", "anything=x"]
    assert typed.gather(ARGUMENTS.schema, pairs, None, None) == {
        "limit": 3,
        "copy-to": "7",
        "anything": "x",
    }


@pytest.mark.parametrize(
    ("kind", "unit", "sent"),
    [("integer", "minor", 4010), ("number", "major", 40.1), ("string", "major", "40.10")],
)
def test_an_amount_is_sent_as_the_server_takes_it(kind, unit, sent):
    arguments = SchemaArguments({"properties": {"sum": {"type": kind}}}, {"sum": unit})
    hashed = arguments.in_currency(arguments.normalise({"sum": "40.1"}), "USD")
    assert arguments.for_server(arguments.values(hashed, "USD")) == {"sum": sent}
    for bad in ({}, {"sum": None}, {"sum": "-1"}):
        with pytest.raises(InvalidInput):
            arguments.normalise(bad)


@pytest.mark.parametrize("default", [2**63 - 1, -(2**63), 1.7e308, 1.0, "a\0", [{"a/b": 2**70}]])
def test_any_default_can_be_hashed_and_edited_around(default):
    arguments = SchemaArguments({"properties": {"a/~b": {"default": default}}}, {})
    stored = json.loads(canonical(arguments.normalise({})))
    assert arguments.for_server(arguments.normalise(stored)) == {}


def test_a_reference_is_never_fetched():
    with Scripted() as web:
        web.routes["*"] = reply(body={"type": "string"})
        with pytest.raises(ValueError, match=r"127\.0\.0\.1"):
            SchemaArguments({"properties": {"a": {"$ref": f"{web.url}/a.json"}}}, {})
    assert web.seen == []


def test_a_schema_may_contain_itself_but_not_be_itself():
    tree = SchemaArguments({"type": "object", "properties": {"child": {"$ref": "#"}}}, {})
    assert tree.normalise({"child": {"child": {}}}) == {"child": {"child": {}}}
    with pytest.raises(ValueError, match="loop"):
        SchemaArguments({"properties": {"a": {"anyOf": [{"$ref": "#/properties/a"}]}}}, {})
