"""Delivery survives dead channels, restarts and several nodes."""

import ssl
import threading

import pytest

from sayso.kernel.model.principals import Identity, Principal
from sayso.notify import courier, threads
from sayso.outbox import recipients
from tests.support.bank import DAY, HOUR
from tests.support.gates import sql
from tests.support.notify import HOOK_SECRET, PUBLIC_URL, Endpoint
from tests.support.programs import eventually
from tests.support.web import reply


def failed(rig, tries):
    """Wait until the one message has been put back, rather than leased, this many times."""
    return eventually(
        lambda: rig.outbox() == [("webhook all", tries, f"the endpoint answered 50{tries}")]
    )


def test_a_webhook_is_signed_and_keeps_hidden_characters_in_sight(rig, endpoint):
    rig.notify({"webhooks": endpoint.settings()}, people=[])
    op = rig.pay(500, memo="to \u202eevil")
    rig.delivered()
    (event,) = endpoint.events()
    assert event["type"] == "operation.pending"
    assert event["data"]["url"] == f"{PUBLIC_URL}/inbox/operations/{op.id}"
    assert event["data"]["operation"]["arguments"] == op.arguments
    assert 'Memo: "to <U+202E>evil"' in event["data"]["text"]
    assert endpoint.seen[0].body.isascii()


@pytest.mark.both_databases
def test_a_message_is_retried_ever_more_slowly_under_one_id(rig, endpoint):
    endpoint.routes["*"] = lambda seen: reply(500 + len(endpoint.seen))
    rig.notify({"webhooks": endpoint.settings()}, people=[])
    rig.pay(500)
    for tries, pause in enumerate([200, 400, 800, 900], start=1):
        failed(rig, tries)
        now = rig.gates[0]._block(lambda engine: engine.store.read(lambda tx: tx.now))
        ((due_at,),) = sql(rig.database, "SELECT due_at FROM messages")
        assert pause - 90 < due_at - now <= pause
        if tries == 4:
            endpoint.routes["*"] = reply(204)
        rig.pass_time(pause)
    rig.delivered()
    assert (len(endpoint.events()), len(set(endpoint.ids))) == (5, 1)


def test_an_endpoint_gets_nothing_until_its_certificate_is_trusted(rig, pem, monkeypatch):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pem)
    with Endpoint(tls) as endpoint:
        rig.notify({"webhooks": endpoint.settings()}, people=[])
        rig.pay(500)
        eventually(lambda: rig.outbox() and rig.outbox()[0][2])
        assert endpoint.seen == []
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        rig.notify({"webhooks": endpoint.settings()}, people=[])
        rig.pass_time(HOUR)
        rig.delivered()
        assert endpoint.heard() == [("operation.pending", "first")]


def test_a_redirect_is_not_followed(rig, endpoint):
    endpoint.routes["POST /all"] = reply(307, Location=f"{endpoint.url}/elsewhere")
    rig.notify({"webhooks": endpoint.settings()}, people=[])
    rig.pay(500)
    eventually(lambda: [error for *_, error in rig.outbox()] == ["the endpoint answered 307"])
    assert {each.target for each in endpoint.seen} == {"/all"}


def test_a_hanging_channel_holds_up_no_write_and_no_other_channel(rig, endpoint, monkeypatch):
    monkeypatch.setattr(threads, "LONGEST_SECONDS", 600)
    monkeypatch.setattr("sayso.notify.webhooks.SEND_SECONDS", 600)
    go = threading.Event()
    with Endpoint() as stuck:
        stuck.routes["*"] = lambda seen: (go.wait(120), reply(204))[1]
        rig.notify({"webhooks": stuck.settings("stuck") | endpoint.settings()}, people=[])
        ops = [rig.pay(500, account) for account in "abcdef"]
        eventually(lambda: stuck.seen and len(endpoint.seen) == 6)
        assert rig.pay(40, "g").state == "succeeded"
        go.set()
        rig.delivered()
        assert len(set(stuck.ids)) == len(ops)


def test_a_server_that_drips_is_given_up_on_and_tried_again(rig, endpoint, monkeypatch):
    def drip(seen):
        yield b"HTTP/1.1 204 X\r\nSlow: "
        while not endpoint.ended.wait(0.05):
            yield b"x"

    monkeypatch.setattr(threads, "LONGEST_SECONDS", 0.1)
    endpoint.routes["*"] = drip
    rig.notify({"webhooks": endpoint.settings()}, people=[])
    rig.pay(500)
    eventually(lambda: [error for *_, error in rig.outbox()] == ["no answer came in time"])


@pytest.mark.both_databases
def test_a_dead_channel_is_reported_and_loses_nothing_over_a_restart(rig, endpoint, caplog):
    endpoint.routes["*"] = reply(501)
    settings = {"webhooks": endpoint.settings()}
    gate = rig.notify(settings, people=[])
    op = rig.pay(500)
    failed(rig, 1)
    rig.pass_time(HOUR)
    eventually(lambda: "by webhook all are behind (1 waiting): the endpoint" in caplog.text)
    assert HOOK_SECRET not in caplog.text

    def backlog(tenant, role):
        who = Identity("", Principal(tenant, "someone", "person", frozenset([role])), "someone", 0)
        late = gate._block(lambda it: it.store.read(lambda tx: recipients.backlog(tx, it, who)))
        return [each[:2] for each in late]

    assert backlog("default", "admin") == [("webhook all", 1)]
    assert backlog("default", "finance") == backlog("acme", "admin") == []
    rig.stop()
    endpoint.routes["*"] = reply(204)
    endpoint.seen.clear()
    rig.notify(settings, people=[])
    rig.pass_time(HOUR)
    rig.delivered()
    assert [each["data"]["operation"]["id"] for each in endpoint.events()] == [op.id]


@pytest.mark.both_databases
def test_messages_for_a_channel_that_is_gone_are_kept_for_a_week(rig, endpoint, caplog):
    endpoint.routes["POST /all"] = reply(501)
    rig.notify({"webhooks": endpoint.settings()}, people=[])
    op = rig.pay(500)
    failed(rig, 1)
    rig.approve(op)
    rig.notify({"webhooks": endpoint.settings("new")}, people=[])
    eventually(lambda: "it is not configured" in caplog.text)
    assert len(rig.outbox()) == 1
    rig.pass_time(8 * DAY)
    rig.delivered()
    assert endpoint.events("new") == []


@pytest.mark.both_databases
def test_two_nodes_share_the_outbox_and_send_each_message_once(rig, endpoint):
    settings = {"webhooks": endpoint.settings()}
    rig.notify(settings, people=[])
    rig.notify(settings, people=[], beside=True)
    clients = [gate.client(rig.token("agent")) for gate in rig.gates]
    for number in range(12):
        clients[number % 2].call("pay", {"account_id": "a", "amount": 500 + number})
    rig.delivered()
    rig.pass_time(5 * HOUR)  # both find all the reminders due at once
    rig.delivered()
    assert sorted(stage for _, stage in endpoint.heard()) == ["first"] * 12 + ["reminder"] * 12


@pytest.mark.both_databases
def test_another_node_sends_what_a_dead_one_had_in_hand(rig, endpoint):
    go, settings = threading.Event(), {"webhooks": endpoint.settings()}
    endpoint.routes["*"] = lambda seen: (len(endpoint.seen) == 1 and go.wait(120), reply(204))[1]
    first = rig.notify(settings, people=[])
    rig.pay(500)
    eventually(lambda: endpoint.seen)
    with rig.frozen(first):
        rig.notify(settings, people=[], beside=True)
        rig.pass_time(courier.LEASE_SECONDS + 1)
        rig.delivered()
        go.set()
    assert (len(endpoint.events()), len(set(endpoint.ids))) == (2, 1)
