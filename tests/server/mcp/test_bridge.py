import asyncio
import json
import os
import socket
import sys
import tomllib

import mcp
import pytest

from sayso.cli.main import run
from sayso.cli.remote.mcp import Client
from tests.server.mcp.support import CURRENT, OLDER, TASKS, Order, bridge, message, mode
from tests.support import web
from tests.support.programs import eventually
from tests.support.shop import Shop


def refund(order, amount, **options):
    return message(
        "tools/call", {"name": "issue_refund", "arguments": order.refund(amount)}, **options
    )


@pytest.fixture
def printed(demo, monkeypatch, capsys):
    def printed(*words, token="agent"):
        monkeypatch.setenv("SAYSO_URL", demo.url)
        monkeypatch.setenv("SAYSO_TOKEN", demo.tokens[token])
        return run(["mcp", *words]), *capsys.readouterr()

    return printed


def test_the_printed_settings_start_a_bridge_that_works(demo, order, printed, revision, tmp_path):
    (file := tmp_path / "a token").write_text(demo.tokens["agent"] + "\n")
    _, out, _ = printed("--print", "claude-desktop", "--token-file", str(file), token="admin")
    assert "sayso_" not in out
    launch = mcp.StdioServerParameters(**json.loads(out)["mcpServers"]["sayso"], cwd="/")

    async def approve(progress, total, message):
        if (waiting := order.operations()[0]).state == "pending":
            demo.approve(waiting)

    async def work():
        async with mcp.Client(mcp.stdio_client(launch, sys.__stderr__), mode=mode(revision)) as it:
            assert it.protocol_version == revision
            assert "issue_refund" in {tool.name for tool in (await it.list_tools()).tools}
            return await it.call_tool("issue_refund", order.refund(400), progress_callback=approve)

    assert asyncio.run(work()).structured_content["state"] == "succeeded"
    assert order.paid() == [40_000]


@pytest.mark.parametrize("client", Client)
def test_each_client_gets_its_own_format(demo, printed, client):
    code, out, err = printed("--print", client, "--wait", "3")
    settings = (tomllib if client == "codex" else json).loads(out)
    table = {"codex": "mcp_servers", "vscode": "servers"}.get(client, "mcpServers")
    launch = settings[table]["sayso"]
    assert (code, launch["args"][-3:]) == (0, ["mcp", "--wait", "3"])
    assert launch["env"] == {"SAYSO_URL": demo.url, "SAYSO_TOKEN": demo.tokens["agent"]}
    assert os.access(launch["command"], os.X_OK)
    assert "It holds the token" in err
    assert json.loads(printed("--print", client, "--wait", "3", "--json")[1]) == settings


@pytest.mark.parametrize(
    ("words", "token", "code", "cause"),
    [
        (["--print", "cursor"], "reviewer", 3, "reviewer, a person"),
        (["--print", "cursor"], "host", 3, "host, a service"),
        (["--print", "emacs"], "agent", 2, "claude-code"),
        (["--token-file", "nowhere"], "agent", 2, "nowhere cannot be read"),
        (["--token-file", os.devnull], "agent", 3, "is empty"),
        (["--wait", "nan"], "agent", 2, "--wait"),
    ],
)
def test_a_mistake_is_named_and_prints_no_settings(printed, words, token, code, cause):
    ran = printed(*words, token=token)
    assert (ran[:2], cause in ran[2]) == ((code, ""), True), ran


def test_a_person_s_token_starts_no_bridge(demo, order):
    with bridge(demo.url, demo.tokens["clerk"]) as pipe:
        out, err = pipe.process.communicate(json.dumps(refund(order, 40)) + "\n")
    assert (pipe.process.returncode, out, order.operations()) == (3, "", [])
    assert "Use an agent's" in err


def test_bad_lines_are_answered_and_digits_are_kept(demo, order):
    def with_amount(text):
        return json.dumps(refund(order, "?") | {"id": 7}).replace('"?"', text)

    with bridge(demo.url, demo.tokens["agent"]) as pipe:
        assert pipe.ask("{not json")["error"]["code"] == -32700
        twice = pipe.ask(with_amount('400, "amount": 4'))
        assert (twice["id"], twice["error"]["code"]) == (7, -32700)
        for amount in ("40.000000000000000001", f'"{"9" * 2**20}"'):
            assert pipe.ask(with_amount(amount))["result"]["isError"]
        for name in ("naïve\r\nX: y", ""):
            assert pipe.ask(message("tools/call", {"name": name})).keys() >= {"id", "jsonrpc"}
        assert order.operations() == []
        # What was asked before the input ended is still answered.
        out, _ = pipe.process.communicate(with_amount("40.10") + "\n")
    assert (json.loads(out)["id"], pipe.process.returncode, order.paid()) == (7, 0, [4_010])


def test_a_held_call_blocks_no_other_and_cancelling_it_ends_only_the_wait(demo, order):
    with bridge(demo.url, demo.tokens["agent"], "--wait", "300") as pipe:
        pipe.send(held := refund(order, 400))
        (stored,) = eventually(order.operations)
        task = pipe.ask(refund(order, 400, capabilities=TASKS))["result"]
        asked = message("tasks/get", {"taskId": task["taskId"]}, capabilities=TASKS)
        assert pipe.ask(asked)["result"]["status"] == "working"
        cancel = {"method": "notifications/cancelled", "params": {"requestId": held["id"]}}
        assert pipe.process.communicate(json.dumps(cancel) + "\n", timeout=60)[0] == ""
    demo.reaches(demo.approve(stored), "succeeded")
    assert order.paid() == [40_000]


@pytest.mark.parametrize("revision", [CURRENT, OLDER])
def test_without_a_gate_nothing_runs_and_the_error_says_so(revision):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        with bridge(url, "a-secret") as pipe:
            listing = pipe.ask(message("tools/list", revision=revision))
            call = pipe.ask(message("tools/call", {"name": "anything"}, revision))
            log = pipe.process.communicate()[1]
    assert f"The gate at {url} did not answer" in listing["error"]["message"]
    assert "nothing runs without it" in call["result"]["content"][0]["text"]
    assert (call["result"]["isError"], "resultType" in call["result"]) == (
        True,
        revision == CURRENT,
    )
    assert url in log
    assert "a-secret" not in log


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        web.reply(502, b"<html>"),
        web.reply(200, b": ping\n\n", Content_Type="text/event-stream"),
    ],
    ids=["hangs-up", "a-proxy", "stream-ends"],
)
def test_a_call_without_an_answer_is_not_sent_again(demo, answer):
    me = demo["agent"].me().model_dump(mode="json")
    with web.Scripted() as gate, bridge(gate.url, "a-token") as pipe:
        gate.routes |= {"GET /v1/me": web.reply(200, me, Connection="close"), "POST /mcp": answer}
        told = pipe.ask(message("tools/call", {"name": "anything"}))["result"]["structuredContent"]
    assert (told["state"], len(gate.asked("POST"))) == ("no_answer", 1)


def test_a_disabled_agent_is_told_so(tmp_path):
    with Shop(tmp_path) as shop, bridge(shop.url, shop.tokens["agent"]) as pipe:
        assert pipe.ask(message("tools/list"))["result"]["tools"]
        shop["admin"].disable("agent")
        told = pipe.ask(refund(Order(shop, 5001), 40))["result"]["structuredContent"]
        assert ("agent is disabled" in told["message"], shop.refunds()) == (True, [])
