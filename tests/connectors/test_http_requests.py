"""What is declared is what is sent, and an argument stays in its place."""

import json
from contextlib import ExitStack
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sayso
from sayso.connectors.http import calendars, settings
from sayso.connectors.http.requests import RequestTemplate
from sayso.values.documents import MAX_DEPTH
from tests.support.web import Scripted, agent_of, reply

SERVICE = """
[http.api]
url = "%s/v1"
owner = "ops"
currency = "USD"
headers = { X-Api-Version = "3" }
"""
WRITE = '[http.api.writes.act]\nguarantee = "blind"\n'
HOSTILE = "a&b=c#d?e @f:1;\"g\",'h' {ctx.tenant} é+"


@pytest.fixture
def api():
    with Scripted() as api:
        api.routes["*"] = reply(204, Set_Cookie="session=1")
        yield api


@pytest.fixture
def start(tmp_path, api):
    with ExitStack() as stack:
        yield lambda toml: stack.enter_context(agent_of(tmp_path, SERVICE % api.url + toml, "act"))


def test_each_value_arrives_whole_in_its_own_place(api, start):
    agent = start(
        WRITE
        + """
        arguments = { a = "string", b = "string", c = "string" }
        request = "PUT /things/{a}/x"
        query = { q = "{b}", fixed = 1, who = "{ctx.caller}" }
        headers = { X-Note = "{c}" }
        json = { text = "{{{b}}}", list = ["{b}", true] }
        """
    )
    body = HOSTILE + '\r\n\\", "admin": true'
    done = agent.call("act", {"a": HOSTILE, "b": body, "c": 'x", y=1'}, wait=60)
    (seen,) = api.seen
    url = urlsplit(seen.target)
    assert [unquote(step) for step in url.path.split("/")] == ["", "v1", "things", HOSTILE, "x"]
    assert parse_qsl(url.query) == [("q", body), ("fixed", "1"), ("who", "agent")]
    assert json.loads(seen.body) == {"text": "{" + body + "}", "list": [body, True]}
    headers = [seen.headers[name] for name in ("X-Note", "X-Api-Version", "Idempotency-Key")]
    assert headers == ['x", y=1', "3", done.id]


@pytest.mark.parametrize(
    ("place", "values"),
    [
        (
            'request = "POST /things/{a}"',
            ["", ".", "..", "..;x", " ", "a/b", "../x", "//x", "a\\b", "%2e%2e", "a\r\nb"],
        ),
        ('request = "POST /"\nheaders.X-A = "{a}"', ["a\r\nX-Admin: 1", "a\n", " a", "é"]),
        ('request = "POST /"\nheaders.X-A = "for={a}"', ["a;admin=1", "a, b", 'a"', ""]),
        ('request = "POST /"\nquery.filter = "id eq \'{a}\'"', ["' or ''='", "a b"]),
        (
            'request = "POST /"\ncontent_type = "text/vcard"\ntext = "NOTE:{a}"',
            ["a\rEND:VCARD", "a\u2028b", "a\x85b", "a\x0bb"],
        ),
        (
            'request = "POST /"\ntarget = "r"\n[http.api.records.r]\nrequest = "GET /r/{a}"',
            ["..", "a/b"],
        ),
    ],
)
def test_a_value_that_cannot_stay_in_its_place_is_refused_when_proposed(api, start, place, values):
    agent = start(WRITE + 'arguments.a = "string"\n' + place)
    for value in values:
        with pytest.raises(sayso.InvalidInput, match=r"arguments\.a: .*goes in"):
            agent.call("act", {"a": value}, wait=60)
    assert api.seen == []


def test_a_value_from_the_source_stays_in_its_place_too(api, start):
    api.routes["GET /v1/r"] = reply(200, {"v": "../admin"})
    toml = 'request = "POST /r/{ctx.expected_version}"\ntarget = "r"\nenforces_version = true\n'
    agent = start(WRITE + toml + '[http.api.records.r]\nrequest = "GET /r"\nversion = "v"')
    assert agent.call("act", wait=60).state == "failed"
    assert api.asked("POST") == []


def test_arguments_keep_their_types_and_amounts_their_digits(api, start):
    agent = start(
        WRITE
        + """
        description = "Do it."
        request = "POST /"
        query.note = "{note}"
        arguments.sum = "amount"
        arguments.day = "date"
        arguments.n = { type = "integer", minimum = 1, default = 2 }
        arguments.firm = { type = "boolean", default = false }
        arguments.kind = { type = "string", choices = ["a", "b"], description = "Which." }
        arguments.note = { type = "string", optional = true, pattern = "[a-z]+", max_length = 3 }
        json = ["{sum}", "{sum.minor}", "{sum.number}", "{day}", "{n}", "{firm}", { x = "{note}" }]
        """
    )
    call = {"sum": "922337203685477.5", "day": "2031-02-03", "kind": "a"}
    for name, value in [
        *(("n", 0), ("n", "2"), ("firm", "yes"), ("kind", "c"), ("day", "soon")),
        *(("note", "a1"), ("note", "abcd"), ("note", "a\n"), ("sum", "1.001")),
    ]:
        with pytest.raises(sayso.InvalidInput, match=rf"arguments\.{name}"):
            agent.call("act", call | {name: value})
    agent.call("act", call, wait=60)
    (seen,) = api.seen
    exact = b'["922337203685477.50",92233720368547750,922337203685477.50,"2031-02-03",2,false,{}]'
    assert (seen.target, seen.body) == ("/v1/", exact)
    (tool,) = agent.tools()
    assert tool.description == "Do it."
    assert tool.arguments["properties"]["kind"]["description"] == "Which."


def test_a_form_is_encoded_and_no_cookie_is_kept(api, start):
    agent = start(WRITE + 'arguments.a = "string"\nrequest = "POST /"\nform = { "m[k]" = "{a}" }')
    for value in (HOSTILE, "b"):
        agent.call("act", {"a": value}, wait=60)
    assert [parse_qsl(each.body.decode()) for each in api.seen] == [
        [("m[k]", HOSTILE)],
        [("m[k]", "b")],
    ]
    assert "Cookie" not in api.seen[1].headers


def test_a_read_returns_the_mapped_fields_of_every_page(api, start):
    def pages(seen):
        if "p=2" in seen.target:
            return reply(200, {"a": [{"n": {"x.y": "two"}}]})
        return reply(200, {"a": [{"n": {"x.y": "one"}, "secret": 1}]}, Link="<?p=2>; rel=next")

    api.routes["GET /v1/all"] = pages
    agent = start('[http.api.reads.act]\nrequest = "GET /all"\nitems = "a"\nresult.name = "/n/x.y"')
    assert agent.call("act", wait=60).result == [{"name": "one"}, {"name": "two"}]


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (reply(404), "declined"),
        (reply(200, {"error": "no"}), "source_unavailable"),
        (reply(200, {"data": [1], "has_more": True}), "source_unavailable"),
        (reply(200, [1], Link="<?p=2>; rel=next"), "source_unavailable"),
    ],
)
def test_a_read_that_went_wrong_or_is_partial_has_no_result(api, start, answer, code):
    api.routes["*"] = answer
    ended = start('[http.api.reads.act]\nrequest = "GET /all"').call("act", wait=60)
    assert (ended.state, ended.reason.code, ended.result) == ("failed", code, None)


@given(st.text(st.sampled_from('ab:;,\\nN"\n\t é€😀'), max_size=200))
def test_any_text_is_one_property_of_a_calendar(value):
    declared = {"request": "PUT /", "content_type": "text/calendar"}
    text = "BEGIN:VCALENDAR\nSUMMARY:{a}\nEND:VCALENDAR\n"
    template = RequestTemplate(settings.Request(**declared, text=text), ())
    body = template.render({"a": value}).body
    assert calendars.parse(body.decode()) == {"SUMMARY": value}
    assert all(len(line) <= 75 and b"\n" not in line for line in body.split(b"\r\n"))


@pytest.mark.parametrize(
    "text", ["", "A:b", "BEGIN:A\nB:c", "BEGIN:A\nEND:B", "BEGIN:A\nEND:A\n" * 2, "<html>", "END:"]
)
def test_a_calendar_that_is_not_whole_does_not_parse(text):
    with pytest.raises(ValueError, match=r"line|component"):
        calendars.parse(text)


def test_a_contact_is_read_as_programs_write_it():
    lines = ["TEL;HOME:1", "tel;type=work:2", r'item1.NOTE;ALTREP="a:b":\"c\"\, d', " e"]
    text = "\r\n".join(["BEGIN:VCARD", *lines, "END:VCARD"])
    assert calendars.parse(text) == {"TEL": ["1", "2"], "ITEM1.NOTE": '"c", de'}


def test_a_calendar_is_nested_no_deeper_than_any_document():
    assert calendars.parse("BEGIN:A\n" * MAX_DEPTH + "END:A\n" * MAX_DEPTH)
    with pytest.raises(ValueError, match="out of place"):
        calendars.parse("BEGIN:A\n" * (MAX_DEPTH + 1) + "END:A\n" * (MAX_DEPTH + 1))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_reply_is_read_as_its_byte_order_mark_says(api, start, encoding):
    api.routes["*"] = reply(200, '{"name": "Zoë"}'.encode(encoding))
    ended = start('[http.api.reads.act]\nrequest = "GET /me"').call("act", wait=60)
    assert ended.result == {"name": "Zoë"}


def test_a_read_can_send_a_set(api, start):
    api.routes["*"] = reply(200, {})
    agent = start(
        '[http.api.reads.act]\nrequest = "POST /search"\njson = { ids = "{ids}" }\n'
        'arguments.ids = { type = "set", of = "integer" }'
    )
    assert agent.call("act", {"ids": [7]}, wait=60).state == "succeeded"
    assert [each.body for each in api.seen] == [b'{"ids":[7]}']
