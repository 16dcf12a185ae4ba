"""Whoever issued a token does not approve its calls, and the record says what was used."""

import json

import pytest

import sayso
from sayso.db.migrations import format_12
from tests.support.gates import served, sql
from tests.support.notify import HOOK_SECRET, PUBLIC_URL, Endpoint
from tests.support.pages import Visitor
from tests.support.programs import eventually

PAYMENT = {"account_id": "a", "amount": 500}


@pytest.fixture
def boss(firm):
    firm.open("admin", "fay", "other-agent", config={"hosts": {"app": {}}}, quorum=1)
    return firm.enrolled("boss", "admin", "finance")


def is_barred(firm, reviewer, token):
    op = firm.gates[-1].client(token).call("pay", PAYMENT)
    with pytest.raises(sayso.Forbidden, match="had a hand in asking"):
        reviewer.approve(op.id, op.digest)
    assert (reviewer.operations(decidable=True).items, firm.bank.paid) == ([], [])
    return op


def test_whoever_issued_the_token_cannot_approve_its_calls(firm, boss):
    op = is_barred(firm, boss, boss.issue_token("other-agent").token)
    assert firm.approve(op).state == "succeeded"


def test_rotating_the_token_does_not_free_its_issuer(firm, boss):
    is_barred(firm, boss, firm["admin"].rotate_token(boss.issue_token("other-agent").id).token)


def test_a_run_does_not_free_the_issuer_of_the_token_that_opened_it(firm, boss):
    boss.add_principal("app", "service")
    host = firm.gates[-1].client(boss.issue_token("app").token)
    run = host.open_run("other-agent", initiator=firm["ivy"].me().name)
    is_barred(firm, boss, run.token)
    with pytest.raises(sayso.Forbidden, match="may not grant it"):
        boss.grant(run.id, "pay", {"account_id": "a"}, at_most={"amount": "500.00"})


def test_an_edit_does_not_free_the_issuer(firm, boss):
    op = is_barred(firm, boss, boss.issue_token("other-agent").token)
    edited = firm["fay"].edit(op.id, op.digest, {"amount": 400})
    with pytest.raises(sayso.Forbidden):
        boss.approve(edited.id, edited.digest)


@pytest.mark.both_databases
def test_approval_attempt_and_receipt_name_the_credential_and_the_channel(firm, boss):
    issued = boss.issue_token("other-agent")
    with served(firm.gates[-1].app) as url, sayso.Client(url, firm.token("fay")) as fay:
        op = firm.gates[-1].client(issued.token).call("pay", PAYMENT)
        fay.approve(op.id, op.digest)
    used = {"id": firm.token("fay").split("_")[1], "kind": "token"}
    used |= {"issued_by": "the host", "channel": "api"}
    review = firm["investigator"].review(op.id)
    assert review.approvals[0].credential.on_record == used
    authority = review.attempts[0].authority
    assert authority["approved_with"] == {"fay": used}
    called_with = {"id": issued.id, "kind": "token", "issued_by": "boss", "channel": "embedded"}
    assert authority["called_with"] == called_with
    entries = [json.loads(it.line) for it in firm["investigator"].receipt(op.id).entries]
    assert [it["detail"]["credential"] for it in entries if it["event"] == "approved"] == [used]


def test_an_approval_that_an_earlier_release_stored_says_that_it_was_not_recorded(firm):
    firm.open("fay", "finn")
    op = firm.pay(500)
    firm.approve(op)
    sql(firm.database, "UPDATE approvals SET credential = NULL")
    with served(firm.gates[-1].app) as url, Visitor(firm.gates[-1], url, "finn") as finn:
        page = finn.page(f"/operations/{op.id}").text
        grounds = page.partition('name="grounds" value="')[2].partition('"')[0]
        finn.submit(f"/operations/{op.id}/approve", digest=op.digest, grounds=grounds)
    firm.reaches(op, "succeeded")
    used = firm["investigator"].review(op.id).attempts[0].authority["approved_with"]
    assert used["fay"] == "not recorded"
    assert (used["finn"]["kind"], used["finn"]["channel"]) == ("session", "inbox")


def test_a_token_from_the_host_shows_in_the_inbox_with_no_channel(firm):
    gate = firm.open("admin", "fay", "finn").gates[-1]
    warning = "made a token for fay"
    with served(gate.app) as url:

        def sees(name):
            with Visitor(gate, url, name) as visitor:
                return warning in visitor.page().text

        assert not sees("admin")
        gate.enrol("fay", "person")
        assert [sees(name) for name in ("fay", "admin", "finn")] == [True, True, False]
        firm.pass_time(8 * 86_400)
        assert not sees("admin")


@pytest.mark.parametrize(
    ("role", "is_told"),
    [("finance", True), ("payments", True), ("admin", True), ("support", False)],
)
def test_the_administrators_hear_when_the_host_adds_someone_with_authority(firm, role, is_told):
    gate = firm.open("admin").gates[-1]
    with served(gate.app) as url, Visitor(gate, url, "admin") as admin:
        firm.enrolled("sam", role)
        assert ("a new person, sam" in admin.page().text) == is_told


def test_a_person_can_tell_the_hosts_token_from_their_own(firm):
    gate = firm.open("fay").gates[-1]
    (hosts,), own = firm["fay"].tokens("fay"), firm["fay"].issue_token("fay")
    with served(gate.app) as url, Visitor(gate, url, "fay") as fay:
        page = fay.page("/account").text
    assert f"host</strong>, as <code>{hosts.id}" in page
    assert f"<code>{own.id}" not in page


@pytest.mark.both_databases
def test_a_token_that_is_made_beside_the_gate_is_announced_by_the_gate(database, monkeypatch):
    monkeypatch.setenv("HOOK", HOOK_SECRET)
    with Endpoint() as hook:
        notify = {"webhooks": hook.settings(role="admin")}
        config = {"database": database, "server": {"public_url": PUBLIC_URL}, "notify": notify}
        with sayso.Gate(config) as gate:
            gate.enrol("fay", "person", roles=["finance"])
            sayso.Gate(config).enrol("fay", "person", roles=["admin"])
            eventually(hook.events)
        (event,) = hook.events()
    assert event["type"] == "person.enrolled"
    assert "made a token for fay" in json.dumps(event)


@pytest.mark.both_databases
def test_an_upgrade_learns_from_the_audit_log_who_issued_each_token(firm, boss):
    token = firm["admin"].rotate_token(boss.issue_token("other-agent").id).token
    sql(firm.database, "UPDATE tokens SET issued_by = NULL, issuers = ''")
    firm.gates[-1]._block(lambda engine: engine.store.write(format_12.fill_issuers))
    assert [it.issued_by for it in boss.tokens("other-agent")] == ["the host", "boss", "admin"]
    is_barred(firm, boss, token)
