"""Tokens and webhook secrets are replaced without a gap."""

import base64
from datetime import timedelta

import pytest
from standardwebhooks import Webhook

import sayso
from sayso.cli.main import run
from tests.support.bank import DAY, code_of
from tests.support.gates import served
from tests.support.notify import HOOK_SECRET, PUBLIC_URL, Endpoint
from tests.support.programs import eventually


@pytest.fixture
def gate(rig):
    return rig.start(config={"environment": "production"})


def works(gate, token):
    try:
        return bool(gate.client(token).me())
    except sayso.Unauthenticated:
        return False


def id_of(token):
    return token.split("_")[1]


def test_both_work_during_the_overlap_and_then_only_the_new_one(rig, gate):
    rig.token("agent")
    old = rig["olga"].issue_token("agent", acts_for="olga", label="prod", valid_for="30d")
    rig.pass_time(10 * DAY)
    new = rig["olga"].rotate_token(old.id, overlap="10m")
    assert (new.principal, new.acts_for, new.label) == ("agent", "olga", "prod")
    assert new.expires_at - new.created_at == timedelta(days=30)
    assert (works(gate, old.token), works(gate, new.token)) == (True, True)
    with pytest.raises(sayso.Conflict, match=new.id):
        rig["olga"].rotate_token(old.id)
    rig.pass_time(601)
    assert (works(gate, old.token), works(gate, new.token)) == (False, True)
    assert code_of(sayso.Conflict, rig["olga"].rotate_token, old.id) == "token_ended"


def test_rotating_gives_nobody_a_token_that_they_could_not_issue(rig, gate):
    def refusal(by, whose):
        with pytest.raises(sayso.SaysoError) as raised:
            rig[by].rotate_token(id_of(rig.token(whose)), overlap="1s")
        return raised.value.status

    assert refusal("admin", "fay") == refusal("admin", "ivys-agent") == 403
    assert refusal("olga", "ivys-agent") == refusal("ivy", "ivys-agent") == 403
    assert refusal("agent", "agent") == 403
    assert refusal("fay", "agent") == refusal(("admin", "acme"), "agent") == 404
    rig.pass_time(5)
    assert all(works(gate, rig.token(name)) for name in ("fay", "agent", "ivys-agent"))
    assert rig["admin"].rotate_token(id_of(rig.token("agent"))).expires_at is None
    rig["admin"].add_principal("newcomer", "person")
    with pytest.raises(sayso.Forbidden):
        rig["admin"].rotate_token(rig["admin"].invite("newcomer").id)


def test_rotating_extends_neither_the_old_token_nor_the_one_that_asks(rig, gate):
    old = rig["fay"].issue_token("fay", valid_for="2h")
    rig.pass_time(3_600)
    thief = gate.client(old.token)
    with pytest.raises(sayso.Forbidden, match="outlives"):
        thief.rotate_token(old.id, valid_for="90d")
    new = thief.rotate_token(old.id, overlap="90d")
    rig.pass_time(3_601)
    assert (works(gate, old.token), works(gate, new.token)) == (False, False)


def test_the_command_prints_the_token_alone(rig, gate, monkeypatch, capsys):
    with served(gate.app) as url:
        monkeypatch.setenv("SAYSO_URL", url)
        monkeypatch.setenv("SAYSO_TOKEN", rig.token("admin"))
        assert run(["tokens", "rotate", rig.token("agent"), "--overlap", "soon"]) == 2
        assert run(["tokens", "rotate", rig.token("agent"), "--valid-for", "90d"]) == 0
    out, err = capsys.readouterr()
    assert (gate.client(out.strip()).me().name, "within 1h" in err) == ("agent", True)


def test_a_webhook_with_two_secrets_satisfies_a_receiver_with_either(rig, monkeypatch):
    newer = "whsec_" + base64.b64encode(bytes(range(32, 64))).decode()
    monkeypatch.setenv("HOOK", f"{newer} {HOOK_SECRET}")
    with Endpoint() as endpoint:
        notify = {"webhooks": endpoint.settings(), "grace": "1s"}
        rig.start(config={"server": {"public_url": PUBLIC_URL}, "notify": notify})
        rig.pay(500)
        (seen, *_) = eventually(lambda: endpoint.seen)
    for secret in (newer, HOOK_SECRET):
        assert Webhook(secret).verify(seen.body, dict(seen.headers))["type"] == "operation.pending"
