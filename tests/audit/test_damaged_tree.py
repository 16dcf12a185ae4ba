"""One tenant's damaged audit tree stops its own sealing only."""

import json

import pytest

import sayso
from sayso.audit import exports, notes, sealing
from sayso.node import vitals_sql
from tests.support.gates import engine_of, sql
from tests.support.programs import eventually


def sealed(client):
    """The ids in a log that verifies."""
    note = client.audit_checkpoint().checkpoint
    keys = [notes.PublicKey.parse(each) for each in client.audit_keys().keys]
    lines = client.audit_lines(limit=notes.Checkpoint.parse(notes.opened(note, keys)).size).lines
    exports.verify([exports.heading(note), *(f"{each}\n".encode() for each in lines)], keys)
    return [json.loads(each)["id"] for each in lines]


@pytest.mark.both_databases
def test_others_are_sealed_and_after_a_repair_nothing_is_missing(rig, monkeypatch):
    def stored(tenant):
        rows = sql(rig.database, "SELECT id FROM audit WHERE tenant = ? ORDER BY id", tenant)
        return [row[0] for row in rows]

    monkeypatch.setattr(sealing, "OTHERS_SECONDS", 0)
    monkeypatch.setattr(sealing, "BATCH", 3)
    gate = rig.start()
    before = sealed(rig["investigator", "acme"])
    ((peaks,),) = sql(rig.database, "SELECT peaks FROM audit_trees WHERE tenant = 'acme'")
    change = "UPDATE audit_trees SET peaks = ? WHERE tenant = 'acme'"
    sql(rig.database, change, bytes(len(peaks)))
    for amount in (1, 2, 3):
        assert rig.pay(amount, "acme-1", by=("agent", "acme")).state == "succeeded"
        op = rig.pay(amount)

    assert sealed(rig["investigator"]) == stored("default")
    assert rig["investigator"].receipt(op.id)
    with pytest.raises(sayso.Unavailable, match="not as it was signed"):
        sealed(rig["investigator", "acme"])
    waiting = gate._block(lambda engine: engine.store.read(vitals_sql.unsealed))
    assert waiting.size == len(stored("acme")) - len(before) > 2 * sealing.BATCH

    gate = rig.start()
    eventually(lambda: engine_of(gate).keyring.trouble)
    sql(rig.database, change, peaks)
    rig.pay(4, "acme-1", by=("agent", "acme"))
    assert sealed(rig["investigator", "acme"]) == stored("acme")
    eventually(lambda: not engine_of(gate).keyring.trouble)
