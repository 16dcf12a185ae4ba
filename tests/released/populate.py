"""Leave copy.db and facts.json in the current folder, made by whichever Sayso is on the path."""

import json
import os
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

import sayso
from sayso.identity import principals_sql, sessions
from tests.released import project
from tests.support.gates import sql
from tests.support.programs import eventually
from tests.support.web import Scripted, reply

CAST = {
    "fay": ("person", ["finance"]),
    "owner": ("person", ["payments"]),
    "admin": ("person", ["admin", "investigator"]),
    "agent": ("agent", ["support"]),
    "stopped": ("agent", ["support"]),
    "host": ("service", ["support"]),
}


def lose(entry):
    raise ConnectionError


def decline(entry):
    raise sayso.Declined("No funds")


def sign_in(gate):
    def body(tx):
        fay = principals_sql.principal(tx, "default", "fay")
        return sessions.start(
            tx, fay, sessions.Browser("", "127.0.0.1", "test", 86_400), "password"
        )

    return gate._block(lambda engine: engine.store.write(body))


def populate(gate, till):
    tokens = {name: gate.enrol(name, kind, roles=roles) for name, (kind, roles) in CAST.items()}
    tokens["elsewhere"] = gate.enrol("olga", "person", roles=["investigator"], tenant="acme")
    fay, owner, admin, agent, stopped, host, _ = map(gate.client, tokens.values())
    revoked = admin.issue_token("agent")
    admin.revoke_token(revoked.id)

    def pay(account_id, amount="40.00", by=agent, receive=till.enter, **options):
        till.receive = receive
        arguments = {"account_id": account_id, "amount": amount, "memo": "Größe 42 🧾"}
        return by.call("pay", arguments, **options)

    ops = {"succeeded": pay("succeeded", "90.00", key="first"), "pending": pay("pending", "120.00")}
    asked = pay("approved", "120.00")
    ops["approved"] = fay.approve(asked.id, asked.digest, comment="Checked the till.")
    asked = pay("refused", "120.00")
    ops["refused"] = fay.reject(asked.id, asked.digest, comment="Not ours.")
    ops["failed"] = pay("failed", receive=decline)
    ops["unknown"] = pay("unknown", receive=lose)
    ops["mismatch"] = pay("mismatch", receive=lambda entry: None)
    lost = pay("resolved", receive=lose)
    ops["resolved"] = owner.resolve(lost.id, applied=False, evidence="The till has no entry.")
    ops["unverified"] = agent.call("ring", {"times": 2})
    halt = admin.halt("It loops.", agent="stopped")
    ops["held"] = pay("held", by=stopped)

    run = host.open_run("agent", request="Pay the account granted.")
    host.grant(run.id, "pay", {"account_id": "granted"}, at_most={"amount": "130.00"})
    ops["read"] = gate.client(run.token).call("holder", {"account_id": "granted"})

    arrived, go = threading.Event(), threading.Event()
    ops["running"] = pay(
        "busy", receive=lambda entry: (till.enter(entry), arrived.set(), go.wait(60)), wait=0
    )
    assert arrived.wait(60)
    ops["ready"] = pay("busy", "41.00", wait=0)
    eventually(lambda: sql("sayso.db", "SELECT 1 FROM messages WHERE tries > 0"))
    states = {name: admin.get(op.id).state for name, op in ops.items()}
    for name, state in states.items():
        expected = "succeeded" if name in ("approved", "read") else name
        assert state == expected, f"{name}: {admin.get(ops[name].id).summary}"
    is_sealed = hasattr(admin, "audit_checkpoint")
    facts = {
        "tokens": tokens | {"run": run.token, "revoked": revoked.token},
        "session": sign_in(gate),
        "halt": halt.id,
        "operations": {name: admin.get(op.id).model_dump(mode="json") for name, op in ops.items()},
        "entries": list(till.entries),
        "checkpoint": admin.audit_checkpoint().checkpoint if is_sealed else None,
        "audit_key": Path("audit.key").read_text() if is_sealed else None,
        "made_at": time.time(),
    }
    with closing(sqlite3.connect("sayso.db")) as live, closing(sqlite3.connect("copy.db")) as copy:
        live.backup(copy)
    go.set()
    Path("facts.json").write_text(json.dumps(facts, indent=1) + "\n")


if __name__ == "__main__":
    os.environ["RELEASED_HOOK"] = project.HOOK_SECRET
    with Scripted() as hook:
        hook.routes["*"] = reply(503)  # so that messages stay in the outbox
        till = project.Till()
        with project.gate_for(till, "sayso.db", hook.url) as gate:
            populate(gate, till)
