"""Lists, objects, numbers, nulls and odd names arrive as they were approved."""

import json
from contextlib import ExitStack
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest

import sayso
from tests.support import localstripe
from tests.support.web import Scripted, agent_of, reply

SERVICE = '[http.api]\nurl = "%s"\nowner = "ops"\ncurrency = "USD"\n'
WRITE = '[http.api.writes.act]\nguarantee = "blind"\nrequest = "POST /"\n'
ORDER = """
arguments.order.type = "object"
arguments.order.of.type = { type = "string", choices = ["sale", "return"], default = "sale" }
arguments.order.of.note = { type = "string", optional = true, nullable = true }
arguments.order.of.lines.type = "list"
arguments.order.of.lines.of.price = "amount"
arguments.order.of.lines.of.quantity = { type = "integer", minimum = 1, optional = true }
arguments.order.of.lines.of.sizes = { type = "list", optional = true, items.type = "set", items.of = "date" }
"""  # noqa: E501


@pytest.fixture
def api():
    with Scripted() as api:
        api.routes["*"] = reply(204)
        yield api


@pytest.fixture
def start(tmp_path, api):
    with ExitStack() as stack:
        yield lambda toml, tools=("act",): stack.enter_context(
            agent_of(tmp_path, SERVICE % api.url + toml, *tools)
        )


def sent(agent, api, arguments):
    assert agent.call("act", arguments, wait=60).state == "unverified"
    return api.seen[-1]


def test_a_member_that_is_left_out_is_not_sent_and_a_null_is(api, start):
    agent = start(WRITE + ORDER + 'json = "{order}"\ncontent_type = "application/merge-patch+json"')
    line = {"price": "5", "sizes": [["2031-01-02", "2031-01-01", "2031-01-02"]]}
    seen = sent(agent, api, {"order": {"lines": [line]}})
    line = {"price": "5.00", "sizes": [["2031-01-01", "2031-01-02"]]}
    assert json.loads(seen.body) == {"type": "sale", "lines": [line]}
    assert seen.headers["Content-Type"] == "application/merge-patch+json"
    seen = sent(agent, api, {"order": {"lines": [], "note": None}})
    assert json.loads(seen.body) == {"type": "sale", "lines": [], "note": None}


@pytest.mark.parametrize(
    ("order", "place"),
    [
        ({"lines": [{"price": "1", "quantity": 0}]}, "lines.0.quantity"),
        ({"lines": [{"price": "1", "quantity": None}]}, "lines.0.quantity"),
        ({"lines": [{"price": "1.001"}]}, "lines.0.price"),
        ({"lines": [{"price": None}]}, "lines.0.price"),
        ({"lines": [{}]}, "lines.0.price"),
        ({"lines": [], "type": "gift"}, "type"),
        ({"lines": [], "admin": True}, "admin"),
    ],
)
def test_a_bad_member_is_refused_by_its_place(api, start, order, place):
    agent = start(WRITE + ORDER + 'json = "{order}"')
    with pytest.raises(sayso.InvalidInput, match=f"arguments.order.{place}: "):
        agent.call("act", {"order": order})
    assert api.seen == []


def test_amounts_at_any_depth_count_and_can_be_sent_in_minor_units(api, start):
    rules = '\n[tools.act]\ncallers = ["staff"]\nreview = { above = "100.00" }'
    agent = start(WRITE + ORDER + 'json = { order = "{order.minor}" }' + rules, ())
    many = {"lines": [{"price": "30", "quantity": 3}, {"price": "10.01"}]}
    assert agent.call("act", {"order": many}).state == "pending"
    seen = sent(agent, api, {"order": {"lines": [{"price": "30.10", "quantity": 3}]}})
    assert json.loads(seen.body)["order"]["lines"] == [{"price": 3010, "quantity": 3}]


def test_null_and_nothing_are_two_calls(api, start):
    toml = 'arguments.a = { type = "string", optional = true, nullable = true }\n'
    agent = start(WRITE + toml + 'json = { a = "{a}" }\nquery.a = "{a}"')
    assert sent(agent, api, {})[1::2] == ("/", b"{}")
    assert sent(agent, api, {"a": None})[1::2] == ("/?a=", b'{"a":null}')


@pytest.mark.parametrize(("kept", "state"), [(None, "succeeded"), ("old", "mismatch")])
@pytest.mark.short_lag
def test_a_null_that_the_service_ignores_is_no_success(api, start, kept, state):
    def saved(_):
        return reply(200, {"n": 2, "the-note": kept} if api.asked("PATCH") else {"n": 1})

    api.routes["GET /r"] = saved
    agent = start("""
        [http.api.records.r]
        request = "GET /r"
        fields.n = "number"
        fields.note = { type = "string", optional = true, from = "the-note" }
        [http.api.writes.act]
        arguments.n = "number"
        arguments.the-note = { type = "string", optional = true, nullable = true }
        target = "r"
        request = "PATCH /r"
        json = { n = "{n}", the-note = "{the-note}" }
        sets = { n = "{n}", note = "{the-note}" }
    """)
    assert agent.call("act", {"n": 2, "the-note": None}, wait=60).state == state


def test_a_number_keeps_every_digit(api, start):
    toml = 'arguments.n = { type = "number", minimum = 0.1 }\narguments.any = "json"\n'
    agent = start(WRITE + toml + 'json = ["{n}", "{any}"]')
    for digits in ("0.1", "1.15", "7", "12345678901234567890.123456789"):
        anything = {"a": [None, 0.3, {"b": True}]}
        given = digits if len(digits) > 15 else json.loads(digits)
        body = sent(agent, api, {"n": given, "any": anything}).body.decode()
        assert body == f'[{digits},{{"a":[null,0.3,{{"b":true}}]}}]'
    for bad in (0.09, True, "1e3", "NaN", None):
        with pytest.raises(sayso.InvalidInput, match=r"arguments\.n: "):
            agent.call("act", {"n": bad, "any": 1})


def test_any_name_reaches_the_agent_policy_and_the_service(api, start, tmp_path):
    names = ["X-Thing", "filter[name]", "from", "model_config", "_id", "a", "a.number", "$b:c"]
    toml = "".join(f'arguments."{n}" = "string"\nquery."{n}" = "{{{n}}}"\n' for n in names)
    (tmp_path / "access.cedar").write_text(
        'forbid (principal, action == Action::"act", resource)'
        ' when { context.args["filter[name]"] == "no" };'
    )
    agent = start(WRITE.replace("POST /", "POST /{filter[name]}/{$b:c}") + toml)
    assert list(agent.tools()[0].arguments["properties"]) == names
    given = {name: f"v{index}" for index, name in enumerate(names)}
    url = urlsplit(sent(agent, api, given).target)
    assert (url.path, dict(parse_qsl(url.query))) == ("/v1/v7", given)
    assert agent.call("act", given | {"filter[name]": "no"}).state == "refused"


TAGS, AT = '{ type = "list", of = "string" }', '{ type = "object", of = { x = "integer" } }'


def styled(argument, style):
    styles = f'styles.v = "{style}"' if style else ""
    return f'{WRITE}arguments.v = {argument}\nquery.v = "{{v}}"\nform.v = "{{v}}"\n{styles}'


@pytest.mark.parametrize(
    ("argument", "style", "value", "pairs"),
    [
        (TAGS, None, ["a&", "b"], [("v", "a&"), ("v", "b")]),
        (TAGS, "comma", ["a b", "c"], [("v", "a b,c")]),
        (TAGS, "brackets", ["a"], [("v[]", "a")]),
        (TAGS, "deep", ["a"], [("v[0]", "a")]),
        (AT, "repeat", {"x": 1}, [("x", "1")]),
        (AT, "pipe", {"x": 1}, [("v", "x|1")]),
        ('"json"', None, [{"a": {"b": True}}, 2], [("v[0][a][b]", "true"), ("v[1]", "2")]),
    ],
)
def test_a_query_and_a_form_hold_lists_and_objects(api, start, argument, style, value, pairs):
    seen = sent(start(styled(argument, style)), api, {"v": value})
    assert parse_qsl(urlsplit(seen.target).query) == parse_qsl(seen.body.decode()) == pairs


@pytest.mark.parametrize(
    ("argument", "style", "value"), [(TAGS, "comma", ["a,b"]), ('"object"', None, {"a][b": 1})]
)
def test_what_the_service_would_read_as_something_else_is_refused(start, argument, style, value):
    with pytest.raises(sayso.InvalidInput, match=r"arguments\.v: goes into"):
        start(styled(argument, style)).call("act", {"v": value})


@pytest.mark.parametrize(
    ("argument", "style", "said"),
    [
        ('"object"', "repeat", r"query\.v: the style repeat cannot hold"),
        ('{ type = "object", of.a.type = "text" }', None, r"arguments\.v\.of\.a\.type: "),
        ('{ type = "list", of.a = { type = "date", minimum = 1 } }', None, r"v\.of\.a\.minimum: "),
        ('{ type = "list", of.a = { type = "date", default = 1 } }', None, r"v\.of\.a\.default: "),
        ('{ type = "list", items = { type = "string", pattern = "(" } }', None, r"items\.pattern"),
        pytest.param("{ of" + ".a.of" * 400 + " = 1 }", None, "nested deeper", id="too deep"),
    ],
)
def test_a_mistake_at_any_depth_is_named(start, argument, style, said):
    with pytest.raises(sayso.ConfigError, match=said):
        start(styled(argument, style))


def test_a_reviewer_sees_a_null_that_clears_and_nothing_that_was_left_out(start):
    toml = 'arguments.a = { type = "string", optional = true, nullable = true }\n'
    toml += "".join(f'arguments.{name} = {{ type = "json", optional = true }}\n' for name in "bc")
    agent = start(WRITE + toml)
    assert agent.call("act", {"a": None, "b": None}).arguments == {"a": None}


def test_localstripe_saves_a_nested_form(tmp_path):
    toml = """
        [http.api.writes.act]
        arguments.customer = "string"
        arguments.items = { type = "list", of = { plan = "string", quantity = "integer" } }
        arguments.metadata = { type = "object", others = "string" }
        guarantee = "blind"
        request = "POST /v1/subscriptions"
        form = { customer = "{customer}", items = "{items}", metadata = "{metadata}" }
    """
    key = localstripe.SECRET_KEY
    with (
        localstripe.running() as url,
        httpx2.Client(base_url=f"{url}/v1", auth=(key, ""), trust_env=False) as stripe,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("KEY", key)
        plan = {"id": "gold", "amount": 0, "currency": "usd", "interval": "month"}
        stripe.post("/plans", data=plan | {"product[name]": "Gold"}).raise_for_status()
        given = {"customer": stripe.post("/customers").json()["id"], "metadata": {"po": "7 & 8"}}
        header = 'headers.Authorization = { env = "KEY", prefix = "Bearer " }\n'
        with agent_of(tmp_path, SERVICE % url + header + toml, "act") as agent:
            agent.call("act", given | {"items": [{"plan": "gold", "quantity": 3}]}, wait=60)
        (saved,) = stripe.get("/subscriptions").json()["data"]
    (item,) = saved["items"]["data"]
    assert (saved["metadata"], item["plan"]["id"], item["quantity"]) == ({"po": "7 & 8"}, "gold", 3)
