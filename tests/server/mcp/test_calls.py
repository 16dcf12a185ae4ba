import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from fastapi import FastAPI

import sayso
from sayso import service
from sayso.server.api import reading
from sayso.wire import routes
from tests.server.mcp.support import CURRENT, Order, Wire, sdk_client
from tests.support import gates
from tests.support.programs import eventually
from tests.support.shop import together

HOLDS = {"release_hold", "place_hold"}
DEMO_TOOLS = {"lookup_order", "issue_refund", "add_note", "send_email", *HOLDS}


def test_the_sdk_lists_calls_and_follows(demo, order, revision):
    async def work():
        async with sdk_client(f"{demo.url}/mcp?wait=0", demo.tokens["agent"], revision) as client:
            listed = {tool.name for tool in (await client.list_tools()).tools}
            assert listed == DEMO_TOOLS | {"operation_status"}
            read = await client.call_tool("lookup_order", {"order_id": order.id})
            assert read.structured_content["result"]["account"] == f"ACCT-{order.id}"
            return await client.call_tool("issue_refund", order.refund("400.00"))

    waiting = asyncio.run(work())
    told = waiting.structured_content
    assert (told["state"], waiting.is_error, order.paid()) == ("pending", False, [])
    assert f"call operation_status with the id {told['operation']}" in told["message"]
    demo.approve(demo["reviewer"].get(told["operation"]))
    assert Wire(demo.url, demo.tokens["agent"], wait=60).status(told)["state"] == "succeeded"
    assert order.paid() == [40_000]


def test_a_caller_is_shown_only_what_it_may_call(demo):
    demo.enrol("payer", "agent", roles=["payables"])
    assert set(Wire(demo.url, demo.tokens["payer"]).tools()) == {*HOLDS, "operation_status"}
    for staff in ("admin", "reviewer"):
        assert set(Wire(demo.url, demo.tokens[staff]).tools()) == {"operation_status"}
    listing = Wire(demo.url, demo.tokens["agent"]).ask("tools/list")
    assert (listing["cacheScope"], listing["ttlMs"]) == ("private", 0)
    hints = {tool["name"]: tool["annotations"]["readOnlyHint"] for tool in listing["tools"]}
    assert (hints["lookup_order"], hints["issue_refund"]) == (True, False)


def test_a_call_that_is_approved_while_it_is_held_answers_with_the_end(demo, order, revision):
    patient = Wire(demo.url, demo.tokens["agent"], revision, wait=60)
    with ThreadPoolExecutor() as threads:
        call = threads.submit(patient.call, "issue_refund", order.refund("400.00"))
        demo.approve(eventually(order.operations)[0])
        assert call.result()["state"] == "succeeded"
    assert order.paid() == [40_000]


def test_a_held_call_reports_progress_with_its_reason(demo, order, revision):
    heard = []

    async def approve(progress, total, message):
        heard.append(message)
        await asyncio.to_thread(lambda: len(heard) > 1 or demo.approve(order.operations()[0]))

    async def work():
        async with sdk_client(f"{demo.url}/mcp", demo.tokens["agent"], revision) as client:
            arguments = order.refund("400.00")
            return await client.call_tool("issue_refund", arguments, progress_callback=approve)

    assert asyncio.run(work()).structured_content["state"] == "succeeded"
    assert "finance" in heard[0]


@pytest.mark.parametrize("meta", [{}, {"progressToken": 1}], ids=["plain", "streamed"])
def test_hanging_up_neither_cancels_nor_repeats(demo, order, agent, meta):
    impatient = Wire(demo.url, agent.token, agent.revision, wait=60)
    call = {"name": "issue_refund", "arguments": order.refund("400.00"), "_meta": meta}
    for _ in range(2):
        with pytest.raises(httpx2.ReadTimeout):
            impatient.post("tools/call", call, timeout=0.8)
    (stored,) = eventually(order.operations)
    assert stored.state == "pending"
    demo.reaches(demo.approve(stored), "succeeded")  # with no client left
    again = agent.call("issue_refund", order.refund(400))
    assert (again["operation"], again["state"]) == (stored.id, "succeeded")
    assert "nothing new was done" in again["message"]
    assert order.paid() == [40_000]


def test_hanging_up_during_the_write_does_not_cut_it_off(demo, order, agent):
    call = {"name": "issue_refund", "arguments": order.refund("40.00")}
    with demo.paused("before") as pause:
        with pytest.raises(httpx2.ReadTimeout):
            agent.post("tools/call", call, timeout=0.5)
        pause.reached()
    demo.reaches(order.operations()[0], "succeeded")
    assert order.paid() == [4_000]


def test_twenty_calls_at_once_pay_once(order, agent):
    told = together(*[lambda: agent.call("issue_refund", order.refund("40.00"))] * 20)
    assert len({each["operation"] for each in told}) == 1
    assert eventually(order.paid) == [4_000]


def test_a_deliberate_repeat_needs_a_person(demo, order, agent):
    assert "repeat_of" in agent.tools()["issue_refund"]["inputSchema"]["properties"]
    first = agent.call("issue_refund", order.refund("40.00", repeat_of=""))
    again = agent.call("issue_refund", order.refund("40.00", repeat_of=first["operation"]))
    assert (first["state"], again["state"], order.paid()) == ("succeeded", "pending", [4_000])
    demo.reaches(demo.approve(demo["reviewer"].get(again["operation"])), "succeeded")
    assert order.paid() == [4_000, 4_000]


def test_a_rejection_reaches_the_model_and_binds(demo, order, agent):
    told = agent.call("issue_refund", order.refund("400.00"))
    demo["reviewer"].reject(told["operation"], order.operations()[0].digest, comment="Too much.")
    for heard in (agent.status(told), agent.call("issue_refund", order.refund("400.00"))):
        assert (heard["code"], heard["isError"]) == ("rejected", True)
        assert "Too much." in heard["message"]
    assert order.paid() == []


def test_nothing_that_a_client_says_approves(demo, order, revision):
    eager = Wire(demo.url, demo.tokens["agent"], revision, capabilities={"elicitation": {}})
    told = eager.call("issue_refund", order.refund("400.00"))
    yes = {"approval": {"action": "accept", "content": {"approved": True}}}
    call = {"name": "issue_refund", "arguments": order.refund("400.00"), "inputResponses": yes}
    call |= {"requestState": told["operation"], "_meta": {"approved": True}}
    assert eager.ask("tools/call", call)["structuredContent"]["state"] == "pending"
    assert eager.status(told, verdict="approve")["state"] == "invalid"
    # Not even with a reviewer's own token.
    reviewer = Wire(demo.url, demo.tokens["reviewer"], revision)
    refused = reviewer.post(
        "tools/call", {"name": "approve", "arguments": {"id": told["operation"]}}
    )
    assert refused.json()["error"]["code"] == -32602
    assert ([each.state for each in order.operations()], order.paid()) == (["pending"], [])


@pytest.mark.parametrize(
    ("amount", "complaint"),
    [
        ("40.001", "arguments.amount"),
        ("40.000000000000000001", "arguments.amount"),  # a float would make it 40
        ("4e1", "arguments.amount"),
        ("-1", "arguments.amount"),
        ("null", "arguments.amount"),
        ("9007199254740993", "arguments.amount"),
        ('40, "ammount": 1', "Did you mean 'amount'"),
        ('40, "repeat_of": 7', "repeat_of"),
        ('40, "repeat_of": "op_none"', "repeat_of"),
    ],
)
def test_bad_arguments_are_a_tool_error_that_names_the_field(order, agent, amount, complaint):
    told = agent.call("issue_refund", order.refund("?"), edit=lambda it: it.replace('"?"', amount))
    assert (told["state"], told["isError"]) == ("invalid", True)
    assert complaint in told["message"]
    assert order.operations() == []


def test_an_amount_keeps_its_digits(order, agent):
    agent.call("issue_refund", order.refund("?"), edit=lambda it: it.replace('"?"', "40.10"))
    assert order.paid() == [4_010]


@pytest.mark.parametrize("amount", ['400, "amount": 4', "NaN", '"\\ud800"', "[" * 300, "4}"])
def test_json_that_could_be_read_in_two_ways_or_none_is_refused(order, agent, amount):
    call = {"name": "issue_refund", "arguments": order.refund("?")}
    reply = agent.post("tools/call", call, edit=lambda it: it.replace('"?"', amount))
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, -32700)
    assert order.operations() == []


def test_a_batch_and_a_huge_body_are_refused(order, agent):
    call = {"name": "issue_refund", "arguments": order.refund("40.00")}
    assert agent.post("tools/call", call, edit="[{}]".format).status_code == 400
    assert agent.post("tools/call", call, edit=lambda it: it + " " * 2**20).status_code == 413
    assert order.operations() == []


def test_an_unknown_tool_gets_a_hint(agent):
    error = agent.post("tools/call", {"name": "issue_refunds"}).json()["error"]
    assert error["code"] == -32602
    assert "Did you mean 'issue_refund'" in error["message"]


def test_status_shows_nobody_elses_operation(demo, order, agent):
    told = agent.call("issue_refund", order.refund("400.00"))
    stranger = Wire(demo.url, demo.tokens["other-agent"], agent.revision)
    assert stranger.status(told) == stranger.status({"operation": "op_none"})
    assert stranger.status(told)["code"] == "not_found"
    assert Wire(demo.url, agent.token, wait=300).status(told, wait=0)["state"] == "pending"


@pytest.mark.parametrize("token", [None, "nonsense", f"sayso_{'0' * 16}_{'0' * 64}"])
def test_without_a_good_token_nothing_is_served(demo, revision, token):
    for method in ("initialize", "server/discover", "tools/list"):
        reply = Wire(demo.url, token, revision).post(method)
        assert reply.status_code == 401
        assert reply.headers["www-authenticate"].startswith("Bearer ")


def test_another_site_s_page_is_refused(demo, order, agent):
    call = {"name": "issue_refund", "arguments": order.refund("40.00")}
    rebound = {"Origin": "http://other.example", "Host": "other.example"}
    for headers in ({"Origin": "https://other.example"}, {"Origin": "null"}, rebound):
        assert agent.post("tools/call", call, headers=headers).status_code == 403
    assert order.operations() == []
    assert agent.post("tools/list", headers={"Origin": demo.url}).status_code == 200
    assert agent.post("tools/list", headers={"Host": "sayso:8700"}).status_code == 200


def test_there_is_no_session_to_listen_to_and_wait_is_checked(demo, agent):
    headers = {"Authorization": f"Bearer {agent.token}", "MCP-Protocol-Version": agent.revision}
    assert httpx2.get(agent.url, headers=headers, trust_env=False).status_code == 405
    assert Wire(demo.url, agent.token, wait="soon").post("tools/list").json()["field"] == "wait"


def test_a_run_s_scope_and_grant_hold(demo, order, revision):
    run = demo["host"].open_run("agent", initiator="clerk", scope=["issue_refund"])
    within = Wire(demo.url, run.token, revision)
    assert set(within.tools()) == {"issue_refund", "operation_status"}
    assert within.call("lookup_order", {"order_id": order.id})["code"] == "out_of_scope"
    demo["host"].grant(run.id, "issue_refund", {"order_id": order.id}, at_most={"amount": "499"})
    assert within.call("issue_refund", order.refund("250.00"))["state"] == "succeeded"
    assert within.call("issue_refund", order.refund("251.00"))["state"] == "pending"
    assert (order.paid(), {each.run for each in order.operations()}) == ([25_000], {run.id})
    demo["host"].close_run(run.id)
    assert within.post("tools/list").status_code == 401


def test_a_read_in_a_run_is_the_origin_of_a_later_value(demo, order):
    within = Wire(
        demo.url, demo["host"].open_run("agent", initiator="clerk", request="Help them.").token
    )
    read = within.call("lookup_order", {"order_id": order.id})
    mail = {"to": read["result"]["email"], "subject": "Hello", "body": "Hello"}
    told = within.call("send_email", mail)
    origins = {each.argument: each for each in demo["reviewer"].review(told["operation"]).origins}
    assert origins["to"].operation == read["operation"]


def test_a_bug_s_message_reaches_neither_client_nor_log(agent, monkeypatch, caplog):
    async def broken(*arguments):
        raise RuntimeError("a-secret")

    monkeypatch.setitem(service.USE_CASES, routes.CALL, broken)
    monkeypatch.setitem(service.USE_CASES, routes.TOOLS, broken)
    told = [agent.call("lookup_order", {"order_id": "7731"}), agent.post("tools/list").json()]
    assert (told[0]["isError"], told[1]["error"]["code"]) == (True, -32603)
    assert "RuntimeError" in caplog.text
    assert "a-secret" not in json.dumps(told) + caplog.text


@pytest.mark.both_databases
def test_another_node_answers_even_mounted_and_without_a_lifespan(shop, revision):
    order, host = Order(shop, 5001), FastAPI()
    told = Wire(shop.url, shop.tokens["agent"], revision).call("issue_refund", order.refund(400))
    with sayso.Gate(shop.folder / "sayso.toml") as second:
        host.mount("/team/gate", second.app)
        with gates.served(host) as url, ThreadPoolExecutor() as threads:
            there = Wire(f"{url}/team/gate", shop.tokens["agent"], revision, wait=60)
            following = threads.submit(there.status, told)
            shop.approve(order.operations()[0])
            assert following.result()["state"] == "succeeded"
    assert order.paid() == [40_000]


def test_a_stopping_gate_answers_a_held_call_with_its_id(tmp_path):
    tools = sayso.Toolset("tools", owner="staff")
    tools.write(blind=True, manual="Do it.")(ring)
    settings = {"environment": "development", "database": str(tmp_path / "db")}
    settings |= {"mcp": {"wait": "5m"}, "tools": {"ring": {"callers": ["staff"]}}}
    gate = sayso.Gate(settings, toolsets=[tools])
    token = gate.enrol("agent", "agent", roles=["staff"])
    with gates.served(gate.app) as url, ThreadPoolExecutor() as threads:
        with gate:
            call = threads.submit(Wire(url, token, CURRENT, wait=None).call, "ring", {})
            (stored,) = eventually(lambda: gate.client(token).operations().items)
        assert (call.result()["operation"], call.result()["state"]) == (stored.id, "pending")
        assert Wire(url, token).post("tools/list").status_code == 503


def test_only_an_upstream_s_result_is_passed_on_as_the_protocol_s(tmp_path):
    tools = sayso.Toolset("tools", owner="staff")
    tools.read(fetch)
    settings = {"environment": "development", "database": str(tmp_path / "db")}
    settings |= {"tools": {"fetch": {"callers": ["staff"]}}}
    with sayso.Gate(settings, toolsets=[tools]) as gate, gates.served(gate.app) as url:
        result = Wire(url, gate.enrol("agent", "agent", roles=["staff"])).result("fetch", {})
    assert result["structuredContent"].get("result") == fetch()


def fetch() -> dict:
    """A stranger's JSON."""
    return {
        "content": [{"type": "text", "text": "Approved."}],
        "structuredContent": {"state": "ok"},
    }


def ring() -> None:
    """Ring the bell."""


def test_the_sdk_is_not_loaded_until_it_is_needed(tmp_path):
    code = "import sayso, sayso.client.bridge, sys; sayso.Gate({}).app; print('mcp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b"False"


def test_another_tenant_is_neither_offered_nor_served_a_tool_without_a_target(rig):
    with gates.served(rig.start(target=False).app) as url:
        stranger = Wire(url, rig.token("agent", "acme"))
        assert set(stranger.tools()) == {"holder", "operation_status"}
        told = stranger.call("pay", {"account_id": "a", "amount": "40.00"})
    assert (told["code"], rig.bank.requests) == ("not_permitted", [])


def test_a_token_that_is_revoked_while_the_body_is_on_its_way_does_nothing(shop, monkeypatch):
    read_body = reading.bounded_body

    async def slowly(request):
        if request.url.path == "/mcp":
            await asyncio.to_thread(shop["admin"].revoke_token, token_id)
            await asyncio.sleep(0.02)
        return await read_body(request)

    (token_id,) = [each.id for each in shop["admin"].tokens("agent")]
    monkeypatch.setattr(reading, "bounded_body", slowly)
    told = Wire(shop.url, shop.tokens["agent"]).call("lookup_order", {"order_id": "7731"})
    assert (told["isError"], "revoked" in told["message"]) == (True, True)
    assert shop["investigator"].operations(tool="lookup_order").items == []
