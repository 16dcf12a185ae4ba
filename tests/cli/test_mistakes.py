"""A newcomer's everyday mistakes. Each message names the true cause."""

import socket

import httpx2
import pytest

import sayso
from sayso.client import transports
from tests.support.gates import served, sql


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("recheek", "Did you mean 'recheck'"),  # which is not on the first screen
        ("verify", "Did you mean `sayso audit verify`?"),
        ("help", "Did you mean `sayso --help`?"),
        ("version", "Did you mean `sayso --version`?"),
        ("status", "See: sayso --help-all"),
        ("policy", "`sayso policy` needs one of these after it: test."),
        ("pending --token a-secret", "Put the token in SAYSO_TOKEN"),
        ("pending --url x", "address in SAYSO_URL"),
        ("pending --config x", "finds it by SAYSO_URL"),
        ("pending --limt 1", "has no option --limt. Did you mean --limit?"),
        ("--config x check", "Options go after the command."),
        ("call refund --order_id 1", "is written order_id=VALUE."),
        ("approve op_1 a-secret", "more than `sayso approve ID` takes"),
        ("mcp --print vim", "'--print': 'vim' is not one of"),
        ("serve --port 99999", "--port"),
    ],
)
def test_a_command_line_that_does_not_parse(local, line, cause):
    ran = local(*line.split())
    assert (ran.code, ran.out) == (2, "")
    assert cause in ran.err
    assert "a-secret" not in ran.err


@pytest.mark.parametrize(
    "line",
    [
        "replay --tool",
        "audit export log --config . --tenant",
        "openapi add crm spec --url http://127.0.0.1:1 --owner it --callers it --only",
    ],
)
def test_an_empty_variable_does_not_widen_what_a_command_covers(local, tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    local("init")
    ran = local(*line.split(), "")
    assert (ran.code, f"{line.split()[-1]}: is empty." in ran.err) == (2, True), ran.err


def test_a_wrong_id(cli, propose):
    op = propose().id
    for words, code, cause in [
        (("show", "7731"), 4, "The id of an operation begins with op_."),
        (("show", op[:12]), 4, "The id looks cut short"),
        (("wait", "halt_1"), 4, "That is the id of a halt, not of an operation."),
        (("resume", op), 4, "That is the id of an operation, not of a halt. `sayso halts`"),
        (("resume", "refund"), 4, "The id of a halt begins with halt_."),
        (("runs", "show", op), 4, "not of a run."),
        (("tokens", "revoke", "clerk"), 4, "`sayso tokens list NAME` shows the ids"),
        (("approve", ""), 2, "id: is empty."),
    ]:
        ran = cli("admin", *words)
        assert (ran.code, cause in ran.err) == (code, True), ran.err
    whole = cli("admin", "show", op[:-4] + "zzzz").err
    assert whole == "Error: There is no such request, or it is not yours to see.\n"


def test_a_wrong_tool_argument_or_option(cli):
    for who, line, code, cause in [
        ("agent", "call zzz", 2, "See: sayso tools list"),
        ("agent", "call refund order_id=1", 2, "See: sayso tools show refund"),
        ("agent", "call refund 7731", 2, "The tool takes: order_id, amount, memo."),
        ("agent", "call refund memo=two words", 2, "Quote a value with spaces."),
        ("agent", "pending", 0, "This is the token of agent, and only people decide."),
        ("reviewer", "pending --tool refnd", 0, "Did you mean 'refund'?"),
        ("reviewer", "list --tool refnd", 0, "Did you mean 'refund'?"),
        ("admin", "observed --tool refnd", 0, "Did you mean 'refund'?"),
        ("admin", "tokens issue --valid-for 90", 2, "Error: --valid-for: must be"),
        ("admin", "people remove-role reviewer financ", 0, "Did you mean 'finance'?"),
    ]:
        ran = cli(who, *line.split())
        assert (ran.code, cause in ran.err) == (code, True), ran.err
    assert cli("reviewer", "list", "--tool", "refund").err == ""


def test_an_approval_that_would_not_count_says_why(cli, gate, tokens):
    tokens["asker"] = gate.enrol("asker", "person", roles=["support", "finance"])
    tokens["agent"] = gate.enrol("agent", "agent", acts_for="asker")
    op = gate.client(tokens["agent"]).call("mail", {"body": "Hello"})
    assert cli("reviewer", "approve", op.id, "--yes").code == 10
    for who, cause in {
        "agent": "This is the token of the agent agent, and only people decide.",
        "asker": "You had a hand in asking for this, so someone else must decide it.",
        "admin": "Only someone in finance may decide this.",
        "reviewer": "Your approval is already counted, or its seat is taken.",
    }.items():
        ran = cli(who, "approve", op.id, "--yes")
        assert (ran.code, f"would not count. {cause}" in ran.err) == (3, True), ran.err
    cli("second", "reject", op.id, "--yes")
    assert "There is nothing left to decide." in cli("second", "approve", op.id, "--yes").err


def test_a_wrong_token(cli, gate, tokens, tmp_path):
    admin = gate.client(tokens["admin"])
    revoked, expired = admin.issue_token("admin"), admin.issue_token("admin", valid_for="1h")
    admin.revoke_token(revoked.id)
    sql(tmp_path / "gate.db", f"UPDATE tokens SET expires_at = 1 WHERE id = '{expired.id}'")
    admin.add_principal("new", "person")
    tokens["invited"] = admin.invite("new").token
    assert cli("invited", "join").code == 0
    assert len(revoked.token) == 87
    for token, cause in {
        revoked.token: "This token was revoked.",
        expired.token: "This token has expired.",
        tokens["invited"]: "This invitation has been used already.",
        revoked.token[:-8] + "0" * 8: "It may be another gate's.",  # and not that it was revoked
        tokens["clerk"][:40]: "has 87 characters, and this one does not.",
        "tokens/agent": "A token begins with sayso_",
        f"Bearer {tokens['clerk']}": 'Leave out the word "Bearer".',
    }.items():
        tokens["someone"] = token
        ran = cli("someone", "whoami")
        assert (ran.code, cause in ran.err, token in ran.err) == (3, True, False), ran.err


def test_a_wrong_address(cli, gate, monkeypatch):
    async def other_program(scope, receive, send):
        if scope["type"] == "http":
            await send({"type": "http.response.start", "status": 404})
            await send({"type": "http.response.body"})

    with socket.socket() as unused, served(gate.app) as url, served(other_program) as other:
        unused.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{unused.getsockname()[1]}"
        for address, cause in {
            down: "Nothing listens there.",
            url.removeprefix("http://"): "SAYSO_URL: The gate's address must look like",
            url.replace("http:", "https:"): "is at http://, not https://.",
            f"{url}/inbox": "Leave /inbox off the gate's address",
            f"{url}/mcp": "Leave /mcp off the gate's address",
            other: "Something else answers there",
        }.items():
            monkeypatch.setenv("SAYSO_URL", address)
            said = cli("clerk", "whoami").err
            assert (cause in said, "is not set" in said) == (True, False), said
        monkeypatch.delenv("SAYSO_URL")
        monkeypatch.setattr(transports, "DEFAULT_URL", down)
        for words in (["whoami"], ["audit", "key"]):
            assert "SAYSO_URL is not set" in cli("clerk", *words).err


def test_a_host_that_has_no_address(monkeypatch):
    def fail(*ignored, **also):
        raise httpx2.ConnectError("") from socket.gaierror()

    monkeypatch.setattr(httpx2.Client, "request", fail)
    with sayso.Client("http://127.0.0.1:1", "x") as client, pytest.raises(sayso.Unavailable) as it:
        client.me()
    assert "cannot be looked up" in it.value.message


def test_the_wrong_folder(local, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "`sayso init` makes a project." in local("check").err
    project = tmp_path / "project"
    local("init", project)
    for folder in (tmp_path, project / "tokens"):
        monkeypatch.chdir(folder)
        ran = local("check")
        assert (ran.code, f"There is a project in {project}." in ran.err) == (2, True)
    assert "Name its sayso.toml." in local("check", "--config", project / "tools.py").err
