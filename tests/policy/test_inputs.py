"""A verdict that is remembered is the one that Cedar gives when it is shown the whole call."""

import itertools
import json
from types import SimpleNamespace

import cedarpy
import pytest

import sayso
from sayso.kernel.checks.policy import Question
from sayso.kernel.model.principals import Principal
from sayso.policy import clock, rules, schema
from sayso.policy.questions import RuleSet

SMALL = 'context.args.amount.lessThanOrEqual(decimal("100.00"))'
ANYONE = "(principal, action, resource)"
RULES = [
    f"{ANYONE} when {{ {SMALL} }}",
    f'{ANYONE} when {{ context.args.amount.lessThan(decimal("100.00")) }}',
    f'{ANYONE} when {{ {SMALL} && context.args.amount.greaterThan(decimal("5.0")) }}',
    f'{ANYONE} when {{ {SMALL} && context.args.amount != decimal("5.0") }}',
    f"{ANYONE} when {{ {SMALL} && context.args.amount.lessThan(resource.paid) }}",
    f'{ANYONE} when {{ {SMALL} && decimal("5.0").lessThan(context.args.amount) }}',
    f'{ANYONE} when {{ {SMALL} && {{ it: context.args }}.it.amount == decimal("5.0") }}',
    f'{ANYONE} when {{ {SMALL} && {{ it: context }}.it.args.amount == decimal("5.0") }}',
    f'{ANYONE} when {{ {SMALL} && context.args.order_id like "1*" }}',
    f'{ANYONE} when {{ resource.paid.lessThan(decimal("10.0")) }}',
    f'{ANYONE} when {{ {{ it: resource }}.it.paid.lessThan(decimal("10.0")) }}',
    f'{ANYONE} when {{ resource == Order::"1" }}',
    f'{ANYONE} when {{ Order::"1" has paid && Order::"1".paid.lessThan(decimal("10.0")) }}',
    f'{ANYONE} when {{ principal in Role::"support" }}',
    f'{ANYONE} when {{ principal.name == "ann" }}',
    f"{ANYONE} when {{ principal.tenant == resource.tenant }}",
    '(principal in Role::"support", action, resource)',
    "(principal is Person, action, resource)",
    '(principal, action, resource == Order::"1")',
    '(principal, action, resource is Order in Order::"1")',
]
ANN = Principal("home", "ann", "agent", frozenset({"support"}))
PRINCIPALS = [
    ANN,
    ANN.without_role("support"),
    Principal("home", "bob", "agent", ANN.roles),
    Principal("away", "ann", "agent", ANN.roles),
    Principal("home", "ann", "person", ANN.roles),
]
AMOUNTS = ["4.00", "5.00", "7.00", "100.00", "100.01"]


class Order(sayso.Record):
    paid: sayso.Trusted[sayso.Amount]


@pytest.fixture(scope="module")
def tool(tmp_path_factory):
    shop = sayso.Toolset("shop", owner="payments", currency="USD")

    def order(order_id: str) -> Order:
        return Order(paid="1", version=1)

    @shop.write(target=order, blind=True)
    def refund(order_id: str, amount: sayso.Amount):
        pass

    database = tmp_path_factory.mktemp("inputs") / "sayso.db"
    return (
        sayso.Gate({"database": str(database)}, toolsets=[shop])._project.engine().tools["refund"]
    )


def question(order_id, amount, paid):
    parties = {"tenant": "home", "caller": "ann", "initiator": "ann"}
    arguments = {"order_id": order_id, "amount": amount}
    content = SimpleNamespace(
        tool="refund", target=f"order:{order_id}", arguments=arguments, currency="USD", **parties
    )
    return Question(content, SimpleNamespace(fields={"paid": paid}), time=0)


def cedar_allows(policies, described, principal, order_id, amount, paid):
    who, what = (
        {"type": principal.kind.title(), "id": principal.name},
        {"type": "Order", "id": order_id},
    )
    context = {"caller": "ann", "initiator": "ann", "currency": "USD", "origin": {}}
    context["args"] = {"order_id": order_id, "amount": amount}
    context["total"] = context["largest"] = amount
    context["time"] = clock.for_rules(0, clock.zone("UTC"))
    context["text"] = {"new_link": False, "sensitive": False}
    roles = [{"type": "Role", "id": role} for role in principal.roles]
    entities = [
        {
            "uid": who,
            "attrs": {"name": principal.name, "tenant": principal.tenant},
            "parents": roles,
        },
        {"uid": what, "attrs": {"paid": paid, "tenant": "home"}, "parents": []},
    ]
    request = {"principal": who, "action": 'Action::"refund"', "resource": what, "context": context}
    result = cedarpy.is_authorized(request, policies, entities, described)
    assert result.diagnostics.errors == []
    return result.allowed


@pytest.mark.parametrize("text", RULES)
def test_calls_that_a_rule_can_tell_apart_never_share_a_verdict(tool, text):
    text = f"permit {text};"
    asked = RuleSet(rules.parse(text, "review.cedar", "review"), tool, "refund")
    whole = cedarpy.Schema.from_json_str(json.dumps(schema.generate([tool])))
    calls = list(itertools.product(PRINCIPALS, "12", AMOUNTS, ["6.00", "50.00"]))
    expected = [cedar_allows(text, whole, *call) for call in calls]
    assert [asked.ask(who, question(*rest)).allowed for who, *rest in calls] == expected
    assert set(expected) == {True, False}
