"""Bad input gets a 4xx problem document that names the field, and nothing changes."""

import asyncio
import json
from urllib.parse import quote

import httpx2
import pytest

from sayso.service import USE_CASES
from sayso.wire import routes
from tests.support.desk import Desk
from tests.support.gates import served, sql

pytestmark = pytest.mark.both_databases

TABLES = ("operations", "plans", "principals", "tokens", "halts", "audit")


@pytest.fixture
def desk(database):
    desk = Desk(database)
    with desk.gate as gate, served(gate.app) as url:
        roles = ["support", "payments", "admin", "investigator"]
        desk.token = gate.enrol("chief", "person", roles=roles)
        gate.enrol("newcomer", "person")
        desk.waiting = gate.client(desk.agent()).call("refund", {"order_id": "1", "amount": 500})
        headers = {"Authorization": f"Bearer {desk.token}"}

        def stored():
            counts = [sql(database, f"SELECT COUNT(*) FROM {table}") for table in TABLES]
            return counts, desk.paid

        before = stored()
        with httpx2.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as desk.http:
            yield desk
        assert stored() == before


def blamed(response):
    """The field that a 4xx problem document names; otherwise what came instead."""
    if response.is_client_error and response.headers["content-type"] == "application/problem+json":
        problem = response.json()
        assert problem["status"] == response.status_code
        assert len(problem["detail"]) < 500
        return problem["field"]
    return f"{response.status_code} {response.text[:100]}"


def test_a_bad_call_is_refused_by_name(desk):
    def refund(amount='"1"', order_id='"1"', more=""):
        arguments = f'{{"order_id": {order_id}, "amount": {amount}{more}}}'
        return f'{{"tool": "refund", "arguments": {arguments}}}'

    def echo(value):
        return f'{{"tool": "echo", "arguments": {{"value": {value}}}}}'

    amounts = (
        *("-1", '"-1"', "0", "-0.0", "1.001", '"1.001"', "1.0000000000000000001", "null", "true"),
        *("1e2", "1.5E1", "100e-2", '"1e2"', '"٤٠"', '"４０"', '"NaN"', '"1,000"', "[1]", "{}"),
        *("1e400", "1e-400", "9" * 400, f'"{"9" * 400}"', "922337203685478"),
    )
    cases = {
        "arguments.amount": [
            *map(refund, amounts),
            '{"tool":"refund","arguments":{"order_id":""}}',
        ],
        "arguments.order_id": [refund(order_id=each) for each in ("1", "null", r'"\u0000"')],
        "arguments.approved": [refund(more=', "approved": true')],
        "arguments": [refund(more=r', "\u0000": 1'), '{"tool": "echo", "arguments": []}'],
        "arguments.value": [echo(2**53), echo(-(2**53)), echo("0.10000000000000000001")],
        "arguments.value" + ".0" * 30: [echo("[" * 31 + "]" * 31)],
        "tool": ['{"tool": "refnd"}', '{"tool": 1}', "{}", "", json.dumps({"tool": "x" * 9999})],
        "repeat_of": [refund()[:-1] + ', "repeat_of": "op_none"}'],
        "initiator": ['{"tool": "echo", "initiator": "chief"}'],
        "body": [
            *map(refund, ("NaN", "Infinity", "-Infinity", "9" * 5000, "1e" + "9" * 30, "01")),
            *(refund(more=', "amount": "2"'), refund(more=r', "\u0061mount": "2"')),
            *(refund(order_id=r'"\ud800"'), refund(more=r', "\udc00": 1'), echo('"\0"')),
            *(echo("[" * 100_000 + "]" * 100_000), echo([0] * 60_000), echo(f'"{"x" * 2**20}"')),
            *("[]", "null", "{", refund() * 2, b'{"tool": "\xff"}', refund().encode("utf-16")),
        ],
    }
    wrong = {
        body[:90]: field
        for expected, bodies in cases.items()
        for body in bodies
        if (field := blamed(desk.http.post("/v1/operations", content=body))) != expected
    }
    assert wrong == {}


def test_an_endless_body_is_cut_off(desk):
    chunks = (b" " * 2**16 for _ in range(64))
    response = desk.http.post("/v1/operations", content=chunks)
    assert (response.status_code, blamed(response)) == (413, "body")


def send(desk, route, changes=(), query=(), body=()):
    """A request that the route would take, but for these changes."""
    fields = {
        "id": desk.waiting.id,
        "digest": desk.waiting.digest,
        "name": "newcomer",
        "role": "support",
        "kind": "agent",
        "tool": "echo",
        "build": "b",
        "verdict": "approve",
        "arguments": {},
        "applied": True,
        "evidence": "e",
        "text": "t",
        "deputy": "d",
        "reason": "r",
        "comment": "c",
        "agent": "agent",
        "token": "t",
        "write_digest": "d",
        "title": "t",
        "release": "1",
        "builds": {},
        "rules": "d",
        "rulebook": "{}",
        "tools": [],
        "responses": {},
        "policy_tests": 0,
        "warnings": [],
        "since": "2020-01-01",
        "until": "2020-02-01",
        "steps": [{"tool": "refund", "arguments": {"order_id": "2", "amount": 1}}],
    }
    parts = {"path": {}, "query": dict(query), "body": dict(body), "header": {}}
    for name, field in route.request.model_fields.items():
        if name in changes or field.is_required():
            parts[route.places[name]][name] = (fields | dict(changes))[name]
    path = route.path.format(**{name: quote(value) for name, value in parts["path"].items()})
    content = json.dumps(parts["body"]) if parts["body"] else None
    return desk.http.request(route.method, path, params=parts["query"], content=content)


def test_every_field_of_every_route_refuses_what_it_cannot_hold(desk):
    in_text = ["a\0b", "x" * 21_000]
    values = {"path": in_text, "query": [*in_text, ""], "body": [*in_text, 1.5, [[]], 2**64]}
    wrong = {}
    for route in set(USE_CASES) - {routes.JOIN}:
        for name, place in route.places.items():
            # A signed token is judged after its run is found, so that a bad one is audited.
            for value in values.get(place, ()) if name != "token" else ():
                if type(value) is route.request.model_fields[name].annotation is float:
                    continue
                field = blamed(send(desk, route, {name: value}))
                if str(field).partition(".")[0] != name:
                    wrong[route.summary, name, str(value)[:9]] = field
    assert wrong == {}


def test_no_route_ignores_a_misspelt_or_misplaced_field(desk):
    for route in set(USE_CASES) - {routes.JOIN}:
        assert blamed(send(desk, route, query={"tenat": "other"})) == "tenat"
        assert blamed(send(desk, route, query={"\0": "1"})) == "\ufffd"
        if route.method == "POST":
            assert blamed(send(desk, route, body={"approved": True})) == "approved"
        if place := route.places.get("tenant"):
            elsewhere = {"body" if place == "query" else "query": {"tenant": "other"}}
            assert blamed(send(desk, route, **elsewhere)) == "tenant"


def test_bad_queries_and_paths_are_refused(desk):
    one = f"/v1/operations/{desk.waiting.id}"
    for url, field in {
        **{f"{one}?wait={each}": "wait" for each in ("-1", "nan", "inf", "1&wait=2", "%D9%A3")},
        **{f"/v1/operations?limit={each}": "limit" for each in ("0", "201", "1.5", "9" * 30)},
        **{f"/v1/audit?cursor={each}": "cursor" for each in ("x", "-1", "9" * 30, "%C2%B2")},
        "/v1/operations?state=done": "state.0",
        "/v1/principals/%ED%A0%80/tokens": "name",
        **dict.fromkeys(("/v1/operations/%FF", "/v1/operations/a%2Fb", "/v1/%00", "/docs")),
    }.items():
        assert blamed(desk.http.get(url)) == field, url


def test_bad_headers_are_refused(desk):
    async def post(*headers):
        # In process, because an HTTP server turns a NUL in a header away before the gate sees it.
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(desk.gate.app)) as http:
            url, call = "http://127.0.0.1/v1/operations", {"tool": "echo"}
            return await http.post(url, json=call, headers=list(headers))

    known = (b"Authorization", f"Bearer {desk.token}".encode())
    for keys in ([b"a\0b"], [b"\xff"], [b""], [b"k" * 256], [b"a", b"b"]):
        response = asyncio.run(post(known, *((b"Idempotency-Key", key) for key in keys)))
        assert blamed(response) == "Idempotency-Key"
    for credential in (b"", b"Basic YTpi", b"Bearer \0", b"Bearer \xff", known[1] + b"0"):
        response = asyncio.run(post((b"Authorization", credential)))
        assert (response.status_code, blamed(response)) == (401, None)


def test_every_route_asks_for_a_token_before_it_reads_the_request(desk):
    desk.http.headers["Authorization"] = "Bearer sayso_unknown"
    for route in USE_CASES:
        response = send(desk, route, query={"nonsense": "1"})
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
