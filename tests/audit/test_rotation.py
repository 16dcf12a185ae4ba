from pathlib import Path

from sayso.audit.notes import PrivateKey
from sayso.demo.shop.ledger import OTHER_TENANT


def test_old_evidence_verifies_after_a_rotation_beside_a_running_gate(shop, sayso, audit, verify):
    op = shop.refund("10.00")
    shop.enrol("outsider", "person", roles=["investigator"], tenant=OTHER_TENANT)
    audit(shop, "export", "old")
    audit(shop, "receipt", op.id, "receipt")
    audit(shop, "checkpoint", "kept", "--key", "key")
    key_file = shop.gate._project.engine().keyring.place
    secret = key_file.read_text()
    rotated = sayso("audit", "rotate", "--config", "demo")
    assert secret not in key_file.read_text()
    assert audit(shop, "export", "new").code == 0
    assert audit(shop, "export", "other", by="outsider").code == 0
    assert "was rotated" in verify("new").err
    assert audit(shop, "key").out == rotated.out
    Path("key").write_text(rotated.out)
    assert [verify(each).code for each in ("old", "receipt", "new", "other")] == [0] * 4
    assert all("audit_key_rotated" in Path(each).read_text() for each in ("new", "other"))
    # A key that has leaked is struck off. What was kept before still holds the log to account.
    Path("key").write_text(rotated.out.split()[-1])
    assert verify("old").code == 8
    assert verify("new", "--checkpoint", "kept", "--checkpoint", "old").code == 0


def test_a_lost_key_is_replaced_only_when_asked_and_the_log_says_so(lite, sayso, audit, verify):
    audit(lite, "export", "old")
    Path("demo/audit.key").unlink()
    assert sayso("audit", "rotate", "--config", "demo").code == 6
    assert not Path("demo/audit.key").exists()
    Path("key").write_text(sayso("audit", "rotate", "--lost", "--config", "demo").out)
    assert audit(lite, "export", "new").code == verify("new", "--checkpoint", "old").code == 0
    assert '"lost":true' in Path("new").read_text()


def test_a_second_key_in_the_environment_takes_over_and_the_first_never_returns(rig, monkeypatch):
    old, new = PrivateKey.new(), PrivateKey.new()
    monkeypatch.setenv("AUDIT_KEY", old.secret)
    rig.start(config={"audit": {"key": {"env": "AUDIT_KEY"}}})
    reader = rig["investigator"]
    reader.audit_checkpoint()
    for held in ((old, new), (new, old), (new,), (old,)):
        monkeypatch.setenv("AUDIT_KEY", " ".join(key.secret for key in held))
        found = reader.audit_keys()
        assert found.keys == [str(old.public), str(new.public)]
        assert bool(found.warning) == (held == (old,))
    assert not Path("audit.key").exists()
