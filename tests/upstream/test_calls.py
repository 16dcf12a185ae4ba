"""Reads and writes of a server behind the gate, judged by what the server saved."""

import base64
import json
import logging
import subprocess
import sys

import pytest

import sayso
from tests.server.mcp.support import REVISIONS, Wire
from tests.support.gates import reaches, served
from tests.support.inbox import words
from tests.support.pages import Visitor
from tests.support.programs import eventually
from tests.upstream.bank_server import RICH
from tests.upstream.support import REFUND, SERVER, STDIO, TOOLS, is_alive

SECRET = "s3cret/of the+bank"


def test_a_write_waits_runs_once_and_is_read_back(project, database):
    project.edit("[review]", f"database = {json.dumps(database)}\n[review]")
    with project.declare().running() as it:
        op = it.agent.call("refund", REFUND)
        assert op.arguments == REFUND | {"speed": "slow", "left_to_the_server": {"speed": '"slow"'}}
        assert project.bank.calls("refund") == []
        assert it.approve(op).state == "succeeded"
        assert it.agent.call("refund", REFUND | {"speed": "slow", "cents": 40}).id == op.id
    sent = {"order_id": "7", "cents": 4000, "to": "acct-1", "key": op.id}
    assert project.bank.calls("refund") == [sent]


def test_null_is_sent_only_where_it_was_given(project):
    with project.declare().running() as it:
        assert it.approve(it.agent.call("refund", REFUND | {"memo": None})).state == "succeeded"
    assert project.bank.calls("refund")[0]["memo"] is None


@pytest.mark.parametrize(
    ("tool", "fault", "state", "saved"),
    [
        ("note", None, "unverified", 1),
        ("note", "refuse", "failed", 0),
        ("note", "fail after", "unknown", 1),
        ("note", "crash after", "unknown", 1),
        ("note", -32602, "unknown", 1),
        ("refund", -32601, "succeeded", 1),
        ("refund", "refuse", "failed", 0),
        ("refund", "lie", "mismatch", 0),
        ("refund", "fail after", "succeeded", 1),
        ("refund", "crash before", "unknown", 0),
        ("refund", "crash after", "succeeded", 1),
    ],
)
@pytest.mark.short_lag
def test_a_write_is_sent_once_whatever_the_server_does(project, tool, fault, state, saved):
    project.declare().bank.behave(faults={tool: fault})
    arguments = REFUND if tool == "refund" else {"text": "Hello"}
    with project.running() as it:
        op = it.approve(it.agent.call(tool, arguments), state)
        assert it.read("statement").state == "succeeded"  # a crashed server is started again
        if state != "failed":
            assert it.agent.call(tool, arguments).id == op.id
    assert (len(project.bank.calls(tool)), len(project.bank.saved(tool))) == (1, saved)
    if fault == "fail after":
        assert op.result["content"][0]["text"] == "The card network timed out"


def test_an_argument_in_an_error_does_not_make_it_a_refusal(project):
    project.declare().bank.behave(faults={"note": "quote"})
    with project.running() as it:
        assert it.approve(it.agent.call("note", {"text": "Not enough"})).state == "unknown"
    assert len(project.bank.saved("note")) == 1


def test_a_hung_server_is_replaced_and_its_write_is_found(project):
    project.declare(f'{STDIO}\ntimeout = "4s"').bank.behave(faults={"refund": "hang"})
    with project.running() as it:
        op = reaches(it.agent, it.agent.call("refund", REFUND), "pending")
        hung = project.bank.saved("starts")[-1]
        it.approve(op, "succeeded")
        eventually(lambda: not is_alive(hung))
    assert len(project.bank.calls("refund")) == 1


def test_a_line_over_the_limit_is_dropped_and_the_server_is_kept(project, caplog):
    project.declare(tools=TOOLS.replace("writes = [] }", 'writes = [], timeout = "4s" }'))
    project.bank.behave(faults={"note": "endless"})
    with project.running() as it:
        op = it.approve(it.agent.call("note", {"text": "Hello"}))
        assert (op.state, op.result) == ("unknown", None)
        assert it.read("order", order_id="é€").state == "succeeded"
    assert caplog.text.count("is dropped") == 1
    assert project.bank.calls("order") == [{"order_id": "é€"}]
    assert (len(project.bank.saved("note")), len(project.bank.saved("starts"))) == (1, 2)


def test_a_write_is_held_while_the_server_is_down(project):
    project.declare().bank.behave(down=True)
    assert project.sayso("check") == 0
    with project.running() as it:
        op = it.agent.call("note", {"text": "Hello"})
        assert (op.state, op.reason.code) == ("held", "source_unavailable")
        assert it.read("statement").reason.code == "source_unavailable"
        project.bank.behave()
        assert it.approve(reaches(it.agent, op, "pending")).state == "unverified"
    assert len(project.bank.saved("note")) == 1


@pytest.mark.short_lag
def test_a_readback_without_marks_counts_only_what_is_new(project):
    project.declare(tools=TOOLS.replace('operation_id = "key"', 'id = "id"'))
    project.bank.save("refund", REFUND | {"cents": 4000, "speed": "slow", "id": "earlier"})
    with project.running() as it:
        assert it.approve(it.agent.call("refund", REFUND)).evidence[0]["id"] == "r1"
        project.bank.behave(faults={"refund": "lie"})
        assert it.approve(it.agent.call("refund", REFUND | {"to": "b"})).state == "mismatch"


def test_part_of_a_list_proves_nothing(project):
    project.declare().bank.behave(has_more=True, faults={"refund": "lie"})
    with project.running() as it:
        op = it.approve(it.agent.call("refund", REFUND))
    assert op.state == "unknown"
    assert "more pages" in op.summary


def test_part_of_a_list_is_enough_if_it_has_the_operations_id(project):
    project.declare().bank.behave(has_more=True)
    with project.running() as it:
        assert it.approve(it.agent.call("refund", REFUND)).state == "succeeded"
    assert len(project.bank.saved("refund")) == 1


def test_a_record_that_changes_voids_the_approval(project):
    with project.declare().running() as it:
        assert it.agent.call("refund", REFUND | {"order_id": "none"}).state == "refused"
        op = it.agent.call("refund", REFUND)
        project.bank.behave(note="Disputed")
        assert it.approve(op).reason.code == "record_changed"
    assert project.bank.calls("refund") == []


def test_policy_and_provenance_see_the_arguments(project):
    (project.folder / "review.cedar").write_text("""
        @id("small") permit (principal, action == Action::"refund", resource)
        when { context.args.cents.lessThan(decimal("50.0")) && !(context.args has memo)
            && context.origin has to && context.origin.to == "trusted" };""")
    with project.declare().running() as it:
        assert it.agent.call("refund", REFUND, wait=50).state == "succeeded"
        for other in ({"cents": "50.00"}, {"to": "acct-666"}, {"memo": "Sorry"}):
            op = it.agent.call("refund", REFUND | {"order_id": "8"} | other)
            assert op.state == "pending", op.summary
        with pytest.raises(sayso.InvalidInput, match=r"arguments\.cents.*50000"):
            it.agent.call("refund", REFUND | {"cents": "500.01"})
    assert len(project.bank.saved("refund")) == 1


def test_a_reviewer_reads_and_edits_it_in_the_inbox(project):
    with project.declare().running() as it, served(it.gate.app) as url:
        op, sam = it.agent.call("refund", REFUND), Visitor(it.gate, url, "sam")
        page = words(sam.page(f"/operations/{op.id}"))
        assert "40.00" in page
        assert "Pay acct-666" in page
        assert "fast" in words(sam.page(f"/operations/{op.id}/edit"))
        edited = it.staff.edit(op.id, op.digest, {"cents": "30"})
        assert edited.arguments == op.arguments | {"cents": "30.00"}


def test_rich_results_pass_through(project):
    with project.declare().running() as it, served(it.gate.app) as url:
        whole = {"content": RICH, "structuredContent": {"balance": 12.5}}
        assert it.read("statement").result == whole
        for revision in REVISIONS:
            wire = Wire(url, it.token, revision, wait=40)
            result = wire.ask("tools/call", {"name": "statement", "arguments": {}})
            assert {name: result[name] for name in whole} == whole
        failed = it.read("order", order_id="none")
        assert (failed.state, failed.result["isError"]) == ("failed", True)
        project.bank.behave(faults={"statement": "huge"})
        assert "ask for less" in it.read("statement").summary


def test_secrets_stay_on_their_own_side(project, monkeypatch, caplog):
    monkeypatch.setenv("THE_BANKS", SECRET)
    monkeypatch.setenv("SAYSO_TOKEN", "the gate's own")
    caplog.set_level(logging.INFO)
    project.declare(STDIO + '\nenv = { BANK_TOKEN = { env = "THE_BANKS" }, MODE = "test" }')
    with project.running() as it:
        text, attached = it.read("whoami").result["content"]
        eventually(lambda: "MODE" in caplog.text)
    seen = json.loads(text["text"])
    assert (seen["BANK_TOKEN"], seen["MODE"]) == ("[hidden]", "test")
    assert not {"SAYSO_TOKEN", "THE_BANKS", "PYTEST_CURRENT_TEST"} & set(seen)
    assert json.loads(base64.b64decode(attached["resource"]["blob"])) == seen
    assert SECRET not in caplog.text
    files = [each for each in project.folder.rglob("*") if each.is_file()]
    assert not [each for each in files if SECRET.encode() in each.read_bytes()]


def test_a_secret_of_several_lines_stays_out_of_the_log(project, monkeypatch, caplog):
    monkeypatch.setenv(
        "THE_BANKS", "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\n-----END KEY-----"
    )
    caplog.set_level(logging.INFO)
    with project.declare(STDIO + '\nenv = { BANK_TOKEN = { env = "THE_BANKS" } }').running() as it:
        it.read("whoami")
        eventually(lambda: len([line for line in caplog.messages if line.startswith("bank:")]) == 3)
    assert "MIIEvQ" not in caplog.text


def test_servers_and_their_children_end_with_the_gate(project):
    project.declare().bank.behave(child=True)
    with project.running() as it:
        it.read("statement")
        server, child = project.bank.saved("starts")[-2:]
        assert is_alive(server)
        assert is_alive(child)
    assert not is_alive(server)
    eventually(lambda: not is_alive(child), 20)


@pytest.mark.slow
def test_a_hung_server_ends_with_a_gate_that_is_killed(project):
    project.declare().bank.behave(faults={"statement": "hang"})
    code = """if True:
        import sayso
        with sayso.Gate() as gate:
            gate.client(gate.enrol("bot", "agent", roles=["support"])).call("statement", wait=60)
    """
    with subprocess.Popen([sys.executable, "-c", code], cwd=project.folder) as gate:
        try:
            eventually(lambda: project.bank.calls("statement"), 120)
        finally:
            gate.kill()
    eventually(lambda: not is_alive(project.bank.saved("starts")[-1]), 20)


@pytest.mark.slow
def test_the_current_revision_over_stdio(project):
    with project.declare(f"command = {json.dumps([*SERVER, '--sdk'])}").running() as it:
        assert it.approve(it.agent.call("refund", REFUND)).state == "succeeded"
        assert it.read("statement").result["content"] == RICH
    assert len(project.bank.saved("refund")) == 1
