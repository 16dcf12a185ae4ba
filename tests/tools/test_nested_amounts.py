"""An Amount is the same thing wherever it is, and the sum never understates a call."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple

import pytest
from pydantic import BaseModel, ConfigDict, Field, create_model
from typing_extensions import TypeAliasType, TypedDict

import sayso
from sayso import Amount
from sayso.values.errors import ConfigError, InvalidInput
from tests.support.desk import agent_of


class Line(BaseModel, frozen=True):
    amount: Amount


class Aliased(BaseModel):
    amount: Amount = Field(alias="Amt")


class Tree(BaseModel):
    amount: Amount
    parts: list["Tree"] = []


class Fixed(BaseModel):
    kind: Literal["fixed"]
    value: Amount


class Percent(BaseModel):
    kind: Literal["percent"]
    value: int


@dataclass
class Fee:
    amount: Amount


class Keyed(TypedDict):
    amount: Amount


class Pair(NamedTuple):
    name: str
    amount: Amount


Price = TypeAliasType("Price", Amount)
Tagged = Annotated[Fixed | Percent, Field(discriminator="kind")]


def declared(received=None, currency="USD", **hints):
    def pay(**values):
        received.append(values)

    source = f"def take({', '.join(hints)}): pay({', '.join(f'{n}={n}' for n in hints)})"
    exec(source, scope := {"pay": pay})
    scope["take"].__annotations__ = hints
    tools = sayso.Toolset("t", owner="ops", currency=currency)
    tools.write(blind=True)(scope["take"])
    return tools


def arguments_of(**hints):
    return declared(**hints)._declarations["take"].arguments


@pytest.mark.parametrize(
    ("hint", "wrap", "unwrap"),
    [
        (list[Amount], lambda it: [it], lambda it: it[0]),
        (set[Amount], lambda it: [it], min),
        (tuple[str, Amount], lambda it: ["007", it], lambda it: it[1]),
        (dict[str, list[Line]], lambda it: {"a": [{"amount": it}]}, lambda it: it["a"][0].amount),
        (frozenset[Line], lambda it: [{"amount": it}], lambda it: next(iter(it)).amount),
        (Aliased | None, lambda it: {"Amt": it}, lambda it: it.amount),
        (Tagged, lambda it: {"kind": "fixed", "value": it}, lambda it: it.value),
        (Fee, lambda it: {"amount": it}, lambda it: it.amount),
        (Keyed, lambda it: {"amount": it}, lambda it: it["amount"]),
        (Pair, lambda it: ["007", it], lambda it: it.amount),
        (Price, lambda it: it, lambda it: it),
        (Amount | list[Amount], lambda it: [it], lambda it: it[0]),
        (
            Tree,
            lambda it: {"amount": it, "parts": [{"amount": it, "parts": []}]},
            lambda it: it.parts[0].amount,
        ),
    ],
)
def test_every_spelling_is_one_payment_that_knows_its_currency(tmp_path, hint, wrap, unwrap):
    with agent_of(declared(received := [], value=hint), tmp_path) as agent:
        calls = [agent.call("take", {"value": wrap(it)}, wait=60) for it in (40, 40.0, "40.00")]
    assert [call.arguments for call in calls] == [{"value": wrap("40.00")}] * 3
    (amount,) = [unwrap(values["value"]) for values in received]
    assert (type(amount), amount.currency, amount.minor) == (Amount, "USD", 4000)


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        *(("0.001", "2 decimal places of USD"), ("-5", "greater than zero"), (0, "greater than")),
        *(("1,000", "perhaps"), (True, "must be an amount"), (None, "must be an amount")),
    ],
)
def test_a_bad_amount_is_named_by_its_path(tmp_path, bad, problem):
    with agent_of(declared(received := [], lines=list[Line]), tmp_path) as agent:
        with pytest.raises(InvalidInput, match=problem) as caught:
            agent.call("take", {"lines": [{"amount": 1}, {"amount": 2}, {"amount": bad}]})
        assert (caught.value.field, received) == ("arguments.lines.2.amount", [])


def total(hints, given):
    arguments = arguments_of(**hints)
    return arguments.total(arguments.in_currency(arguments.normalise(given), "USD"))


def lines(*amounts):
    return [{"amount": each} for each in amounts]


@pytest.mark.parametrize(
    ("given", "counted"),
    [
        ({"lines": lines(6000, 6000), "total": 900}, 12_900),
        ({"lines": lines(60, 40), "total": 100}, 100),
        ({"lines": lines(60, 40), "tax": 8, "subtotal": 100, "grandTotal": 108}, 108),
        ({"lines": lines(60, 40), "fee": 100}, 200),
        ({"lines": lines(60, 40), "shipping_total": 100}, 200),
        ({"lines": lines(60, 40), "amount": 100}, 200),
        ({"tip": 50, "total": 50}, 100),
        ({"lines": []}, None),
    ],
)
def test_only_a_total_that_restates_the_rest_is_counted_once(given, counted):
    hints = {name: list[Line] if name == "lines" else Amount for name in given}
    assert total(hints, given) == counted


@pytest.mark.parametrize(
    ("given", "in_a_line", "as_parameters"),
    [
        ({"unit_price": "10", "quantity": 3}, 30, 30),
        ({"unitPrice": "10", "qty": -3}, 30, 30),
        ({"price": "10", "quantity": 0}, 10, 10),
        ({"rate": "10.01", "hours": 1.5}, Decimal("15.015"), Decimal("15.015")),
        ({"price": "10", "rooms": 2, "nights": 3}, 60, 60),
        ({"price": "10", "quantity": 3, "line_total": "30"}, 30, 30),
        ({"price": "10", "quantity": 3, "amount": "30"}, 30, 30),
        ({"price": "10", "quantity": 3, "total": "5"}, 35, 35),
        ({"amount": "10", "quantity": 3}, 30, 10),
        ({"total": "10", "quantity": 3}, 10, 10),
        ({"amount": "10", "days": 30}, 10, 10),
    ],
)
def test_a_price_counts_for_each_unit(given, in_a_line, as_parameters):
    hints = {name: Amount if isinstance(it, str) else type(it) for name, it in given.items()}
    line = create_model("Item", **hints)
    assert total({"items": list[line]}, {"items": [given, given]}) == 2 * in_a_line
    assert total(hints, given) == as_parameters


def test_the_keys_that_a_caller_chooses_cannot_shrink_the_sum():
    assert total({"to": dict[str, Amount]}, {"to": {"ann": 50, "bo": 50, "total": 100}}) == 200


def test_a_number_in_another_model_of_a_union_is_no_money():
    given = {"off": [{"kind": "percent", "value": 10}, {"kind": "fixed", "value": 5}]}
    assert total({"off": list[Tagged]}, given) == total({"off": list[Fixed | Percent]}, given) == 5


@pytest.mark.parametrize("quantity", ["1e15", "1e999999999"])
def test_a_sum_that_no_rule_could_compare_is_refused(quantity):
    with pytest.raises(InvalidInput, match="must add up to less than"):
        total({"price": Amount, "quantity": Decimal}, {"price": 1, "quantity": quantity})


def test_a_line_cannot_be_in_another_currency_than_the_one_that_is_counted():
    line = create_model("Item", amount=Amount, currency=str)
    assert total({"lines": list[line]}, {"lines": [{"amount": 5, "currency": "usd"}]}) == 5
    with pytest.raises(InvalidInput, match=r"arguments\.lines\.0\.currency: must be USD"):
        total({"lines": list[line]}, {"lines": [{"amount": 5, "currency": "KWD"}]})


def test_an_amount_that_the_schema_does_not_show_is_never_sent(tmp_path):
    class Odd(BaseModel):
        model_config = ConfigDict(populate_by_name=True)
        amount: Amount = Field(validation_alias="amt")

    with agent_of(declared(received := [], line=Odd), tmp_path) as agent:
        with pytest.raises(InvalidInput, match="no limit would see it"):
            agent.call("take", {"line": {"amt": "5000"}})
        assert not received


def test_a_declaration_whose_money_cannot_be_counted_does_not_load():
    with pytest.raises(ConfigError, match="cannot be the key"):
        declared(notes=dict[Amount, str])
    with pytest.raises(ConfigError, match="an Amount needs currency="):
        declared(currency=None, lines=list[Line])
