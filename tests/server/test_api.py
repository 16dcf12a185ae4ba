"""The HTTP API by its fixed names, with no Sayso client in between."""

import re
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from fastapi.openapi.models import OpenAPI

from sayso import ConfigError
from sayso.server import listening
from sayso.service import USE_CASES
from tests.support.desk import Desk
from tests.support.gates import engine_of, served
from tests.support.programs import eventually


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path / "sayso.db")
    with desk.gate as gate, served(gate.app) as url:
        tokens = {"agent": desk.agent(), "reviewer": desk.reviewer()}
        tokens["admin"] = gate.enrol("admin", "person", roles=["admin", "investigator"])
        with httpx2.Client(base_url=url, trust_env=False, timeout=60) as desk.http:

            def ask(who, method, path, body=None, **headers):
                headers["Authorization"] = f"Bearer {tokens[who]}"
                return desk.http.request(method, path, json=body, headers=headers)

            desk.ask = ask
            yield desk


def refund(desk, amount, query="", **headers):
    call = {"tool": "refund", "arguments": {"order_id": "1", "amount": amount}}
    return desk.ask("agent", "POST", f"/v1/operations{query}", call, **headers).json()


def test_a_wait_ends_with_the_decision(desk):
    waiting = refund(desk, 500, "?wait=0.01")
    assert {"id", "tool", "arguments", "digest", "state", "reason", "result"} <= set(waiting)
    assert set(waiting["reason"]) == {"code", "message", "responsible", "next_step", "retry"}
    path = f"/v1/operations/{waiting['id']}"
    with ThreadPoolExecutor() as threads:
        # Longer than the client's patience, so only the change can end it.
        answer = threads.submit(desk.ask, "agent", "GET", f"{path}?wait=300")
        eventually(lambda: engine_of(desk.gate).waiters.ids)
        decision = {"verdict": "approve", "digest": waiting["digest"]}
        stale = desk.ask("reviewer", "POST", f"{path}/decisions", decision | {"digest": "x"})
        assert (stale.status_code, desk.paid) == (409, [])
        assert desk.ask("reviewer", "POST", f"{path}/decisions", decision).status_code == 200
        assert (answer.result().json()["state"], desk.paid) == ("succeeded", ["500.00"])


def test_a_key_names_one_call(desk):
    key = {"Idempotency-Key": "k 1"}
    first, again, other = (refund(desk, each, "?wait=60", **key) for each in (1, "1.0", 2))
    assert (again["id"], other["status"], other["field"]) == (first["id"], 409, "Idempotency-Key")
    assert desk.paid == ["1.00"]


def test_roles_and_halts_answer_at_their_fixed_paths(desk):
    role = "/v1/principals/agent/roles/support"
    assert desk.ask("agent", "DELETE", role).status_code == 403
    assert desk.ask("admin", "DELETE", role).json()["roles"] == []
    assert refund(desk, 1)["reason"]["code"] == "not_permitted"
    assert desk.ask("admin", "PUT", role).json()["roles"] == ["support"]
    halt = desk.ask("admin", "POST", "/v1/halts", {"tool": "refund", "reason": "audit"}).json()
    assert (halt["in_flight"], refund(desk, 1)["reason"]["code"]) == ([], "halted")
    assert desk.ask("admin", "DELETE", f"/v1/halts/{halt['id']}").status_code == 200
    assert desk.paid == []


@pytest.mark.parametrize("path", ["/v1/operations", "/v1/principals", "/v1/audit"])
def test_pages_hold_each_item_once(desk, path):
    for amount in range(500, 505):
        refund(desk, amount)
    everything, paged, cursor = desk.ask("admin", "GET", path).json()["items"], [], ""
    while cursor is not None:
        page = desk.ask("admin", "GET", f"{path}?limit=2{cursor}").json()
        assert 0 < len(page["items"]) <= 2
        paged += page["items"]
        cursor = page["next"] and f"&cursor={page['next']}"
    assert len(paged) > 2
    assert paged == everything


def test_the_openapi_document_is_whole(desk):
    assert desk.http.get("/healthz").json() == {"status": "ok"}
    response = desk.http.get("/openapi.json")
    document = response.json()
    OpenAPI.model_validate(document)
    references = set(re.findall(r'"\$ref":"(.*?)"', response.text))
    assert references == {f"#/components/schemas/{n}" for n in document["components"]["schemas"]}
    described = [document["paths"][route.path][route.method.lower()] for route in USE_CASES]
    assert len({each["operationId"] for each in described}) == len(USE_CASES)
    for route, each in zip(USE_CASES, described, strict=True):
        in_path = [p["name"] for p in each["parameters"] if p["in"] == "path" and p["required"]]
        assert in_path == re.findall(r"{(\w+)}", route.path)


def test_a_fault_in_the_gate_is_a_problem_without_its_message(desk, caplog):
    engine_of(desk.gate).tools = type("Broken", (dict,), {"get": lambda *_: int("hunter2")})()
    problem = refund(desk, 1)
    assert (problem["status"], "ValueError" in caplog.text) == (500, True)
    assert "hunter2" not in str(problem) + caplog.text


def test_a_taken_port_is_a_plain_error():
    with listening.bind("127.0.0.1", 0) as taken, pytest.raises(ConfigError, match="in use"):
        listening.bind(*taken.getsockname())
