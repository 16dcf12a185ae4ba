"""Leave a gate's database in the current folder as copy.db, and facts about it as facts.json."""

import json
import os
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

import sayso
from sayso.audit import retention
from sayso.db.base import Store
from sayso.identity import principals_sql
from sayso.identity.sign_in import sessions
from tests.released import project
from tests.support.gates import reaches, sql
from tests.support.programs import eventually
from tests.support.web import Scripted, reply

DAY = 86_400
CAST = {
    "fay": ("person", ["finance"]),
    "finn": ("person", ["finance"]),
    "owner": ("person", ["payments"]),
    "admin": ("person", ["admin", "investigator"]),
    "agent": ("agent", ["support"]),
    "stopped": ("agent", ["support"]),
    "host": ("service", ["support"]),
}
# Of the operations that are not named for their state.
STATES = {
    **dict.fromkeys(("approved", "read", "erased", "late"), "succeeded"),
    **dict.fromkeys(("half approved", "proposed twice"), "pending"),
    "noted": "unknown",
}


def trail(client, operation_id):
    """What staff are shown of how an operation came about, and what its receipt holds."""
    review = client.review(operation_id)
    shown = review.model_dump(mode="json", include={"approvals", "attempts", "observations"})
    return shown | {"payloads": sorted(client.receipt(operation_id).payloads)}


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
    fay, _, owner, admin, agent, stopped, host, _ = map(gate.client, tokens.values())
    for tool in owner.tools():
        why = None if tool.name == "holder" else "It is only a till."
        owner.accept_build(tool.name, tool.build, not_drilled=why)
    revoked = admin.issue_token("agent")
    admin.revoke_token(revoked.id)

    def pay(account_id, amount="40.00", by=agent, receive=till.enter, **options):
        till.receive = receive
        arguments = {"account_id": account_id, "amount": amount, "memo": "Größe 42 🧾"}
        return by.call("pay", arguments, **options)

    ops = {"erased": pay("erased", key="long ago")}
    Store.skew_seconds = 0.0
    while gate._block(lambda engine: retention.erase_some(engine, DAY)):
        pass
    ops |= {
        "succeeded": pay("succeeded", "90.00", key="first"),
        "pending": pay("pending", "120.00"),
    }
    asked = agent.call("wire", {"account_id": "half approved", "amount": "500.00"})
    ops["half approved"] = fay.approve(asked.id, asked.digest)
    asked = pay("approved", "120.00")
    till.changes["approved"] = {"remark": "Moved house."}  # so its attempt has a record of its own
    ops["approved"] = fay.approve(asked.id, asked.digest, comment="Checked the till.")
    asked = pay("refused", "120.00")
    ops["refused"] = fay.reject(asked.id, asked.digest, comment="Not ours.")
    ops["failed"] = pay("failed", receive=decline)
    ops["unknown"] = pay("unknown", receive=lose)
    on_its_way = []
    ops["late"] = pay("late", receive=lambda entry: (on_its_way.append(entry), lose(entry)))
    till.enter(*on_its_way)
    reaches(admin, ops["late"], "succeeded")
    till.enter({"account_id": "noted", "text": "Call back.", "id": "older"})
    till.receive = lose
    ops["noted"] = agent.call("note", {"account_id": "noted", "text": "Call back."})
    ops["mismatch"] = pay("mismatch", receive=lambda entry: None)
    lost = pay("resolved", receive=lose)
    ops["resolved"] = owner.resolve(lost.id, applied=False, evidence="The till has no entry.")
    ops["unverified"] = agent.call("ring", {"times": 2})
    pause = admin.halt("Stocktaking.", agent="stopped")
    ops["proposed twice"] = pay("proposed twice", by=stopped)
    till.changes["proposed twice"] = {"holder": "Her heir"}
    admin.resume(pause.id)
    reaches(admin, ops["proposed twice"], "pending")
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
        assert state == STATES.get(name, name), f"{name}: {admin.get(ops[name].id).summary}"
    facts = {
        "tokens": tokens | {"run": run.token, "revoked": revoked.token},
        "session": sign_in(gate),
        "halt": halt.id,
        "operations": {name: admin.get(op.id).model_dump(mode="json") for name, op in ops.items()},
        "trails": {name: trail(admin, op.id) for name, op in ops.items()},
        "entries": list(till.entries),
        "checkpoint": admin.audit_checkpoint().checkpoint,
        "audit_key": Path("audit.key").read_text(),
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
        Store.skew_seconds = -2 * DAY  # until the first write, which is then old enough to erase
        with project.gate_for(till, "sayso.db", hook.url) as gate:
            populate(gate, till)
