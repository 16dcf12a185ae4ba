"""Databases that earlier releases left behind, stopped in the middle of a write."""

import json
import time
from pathlib import Path

import pytest

import sayso
from sayso.audit import exports, notes, receipts
from sayso.db import dumps, migrate, tables
from sayso.db.base import Store
from sayso.identity.sign_in import sessions
from sayso.kernel.lifecycle import State
from sayso.project import backups
from tests.released import project
from tests.released.populate import trail
from tests.support.bank import code_of, why
from tests.support.gates import reaches, sql
from tests.support.notify import Endpoint
from tests.support.programs import eventually

DUMPS = sorted((Path(__file__).parent / "databases").glob("*.jsonl"))
MOVING = ("running", "ready", "noted")  # these go on as soon as the gate starts


def place(database):
    return database if database.startswith("postgresql://") else Path(database)


@pytest.fixture(params=DUMPS, ids=lambda path: path.stem)
def dump(request):
    return request.param


@pytest.fixture
def facts(dump, monkeypatch):
    """What was true when the dump was made. The clock is set to two minutes after that."""
    facts = json.loads(dump.with_suffix(".json").read_text())
    monkeypatch.setattr(Store, "skew_seconds", facts["made_at"] + 120 - time.time())
    return facts


def test_the_oldest_format_is_recorded():
    assert f"format-{migrate.OLDEST}" in [each.stem for each in DUMPS]


def test_a_released_database_opens_whole_and_works(dump, facts, database, tmp_path, monkeypatch):
    with tables.empty(place(database)) as target:
        dumps.load(target, dumps.read(dump))  # in its own format, for the gate to upgrade
    assert sql(database, "SELECT MAX(number) FROM sayso_migrations") == [(int(dump.stem[7:]),)]
    assert {row[0] for row in sql(database, "SELECT state FROM operations")} == set(State)
    unsent = {row[0] for row in sql(database, "SELECT id FROM messages")}
    (entries,) = sql(database, "SELECT COUNT(*) FROM audit WHERE tenant = 'default'")[0]
    (tmp_path / "audit.key").write_text(facts["audit_key"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RELEASED_HOOK", project.HOOK_SECRET)
    # The note whose answer was lost has arrived since, beside an older one just like it.
    arrived = {"account_id": "noted", "text": "Call back.", "id": "newer"}
    till = project.Till([*facts["entries"], arrived])
    with Endpoint() as hook, project.gate_for(till, database, hook.url) as gate:
        clients = {name: gate.client(token) for name, token in facts["tokens"].items()}
        ops = {name: sayso.Operation(**each) for name, each in facts["operations"].items()}
        reads_as_it_did(clients["admin"], facts["operations"])
        trails_are_whole(clients["admin"], ops, facts["trails"])
        credentials_hold(gate, clients, facts["session"])
        open_work_goes_on(clients, ops, till, facts["halt"])
        nothing_is_done_twice(clients, ops, till)
        eventually(lambda: unsent & set(hook.ids))
        assert verified(clients["admin"], facts["checkpoint"]) > entries
        assert verified(clients["elsewhere"], None) > 0


def reads_as_it_did(admin, recorded):
    for name, before in recorded.items():
        now = admin.review(before["id"]).operation.model_dump(mode="json")
        kept = {"arguments", "digest", "caller", "initiator", "target", "currency", "created_at"}
        if name not in MOVING:
            kept |= {"state", "result", "evidence", "changed_at", "erased_at"}
        assert {key: now[key] for key in kept} == {key: before[key] for key in kept}, name
    assert all(tool.accepted for tool in admin.tools())


def trails_are_whole(admin, ops, recorded):
    keys = [notes.PublicKey.parse(each) for each in admin.audit_keys().keys]
    for name in recorded.keys() - MOVING:
        now = trail(admin, ops[name].id)
        for part in ("approvals", "attempts"):  # a later release may show more of each
            for shown, before in zip(now[part], recorded[name][part], strict=True):
                assert shown.items() >= before.items(), name
        for part in ("observations", "payloads"):  # and the gate may have read the source again
            assert all(each in now[part] for each in recorded[name][part]), name
        proven = receipts.verify(admin.receipt(ops[name].id).model_dump(mode="json"), keys)
        assert proven.is_erased == bool(proven.missing) == (name == "erased"), name


def credentials_hold(gate, clients, cookie):
    assert (clients["fay"].me().roles, clients["elsewhere"].me().tenant) == (["finance"], "acme")
    assert code_of(sayso.Unauthenticated, clients["revoked"].me)
    assert gate._block(lambda engine: sessions.find(engine, cookie))[0].caller.name == "fay"


def open_work_goes_on(clients, ops, till, halt):
    admin = clients["admin"]
    for name in MOVING:
        reaches(admin, ops[name], "succeeded")
    assert [each["id"] for each in admin.get(ops["noted"].id).evidence] == ["newer"]
    assert till.paid("half approved") == []
    clients["finn"].approve(ops["half approved"].id, ops["half approved"].digest, wait=60)
    assert till.paid("half approved") == ["500.00"]
    assert till.paid("busy") == ["40.00", "41.00"]
    clients["fay"].approve(ops["pending"].id, ops["pending"].digest)
    reaches(admin, ops["pending"], "succeeded")
    assert (till.paid("pending"), till.paid("held")) == (["120.00"], [])
    assert [each.id for each in admin.halts()] == [halt]
    granted = clients["run"].call("pay", {"account_id": "granted", "amount": "125.00"})
    assert (granted.state, till.paid("granted")) == ("succeeded", ["125.00"])


def nothing_is_done_twice(clients, ops, till):
    agent, first = clients["agent"], ops["succeeded"]
    for options in ({"key": "first"}, {}):
        assert agent.call("pay", first.arguments, **options).id == first.id
    erased = first.arguments | {"account_id": "erased", "amount": "40.00"}
    assert agent.call("pay", erased, key="long ago").id == ops["erased"].id
    assert why(agent.call("pay", first.arguments, key="b")) == ("pending", "possible_duplicate")
    assert why(agent.call("pay", ops["refused"].arguments, key="c")) == ("refused", "rejected")
    assert why(agent.call("pay", first.arguments | {"amount": "70.00"}))[1] == "limit_reached"
    for reworded in ({"memo": "Size 42"}, {"account_id": " Succeeded"}):
        assert why(agent.call("pay", first.arguments | reworded))[1] == "possible_duplicate"
    respelt = first.arguments | {"account_id": "SUCCEEDED", "amount": "71.00"}
    assert why(agent.call("pay", respelt))[1] == "limit_reached"
    beside = ops["unknown"].arguments | {"amount": "1.00"}
    assert why(agent.call("pay", beside)) == ("held", "target_in_doubt")
    assert [till.paid(name) for name in ("succeeded", "refused", "unknown")] == [["90.00"], [], []]


def verified(client, kept):
    """The size of a log that verifies, and that extends the kept checkpoint."""
    note = client.audit_checkpoint().checkpoint
    keys = [notes.PublicKey.parse(each) for each in client.audit_keys().keys]
    size = notes.Checkpoint.parse(notes.opened(note, keys)).size
    lines = [f"{each}\n".encode() for each in client.audit_lines(limit=size).lines]
    earlier = [notes.Checkpoint.parse(notes.opened(kept, keys))] if kept else []
    exports.verify([exports.heading(note), *lines], keys, earlier)
    return size


def test_a_released_backup_restores(dump, facts, database):
    report = backups.restore(backups.GateDatabase(place(database), "default"), dump)
    counts = [report[key] for key in ("open_operations", "sessions_ended")]
    assert counts == [9, 1]
