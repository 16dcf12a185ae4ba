import json
from pathlib import Path

import pytest

from sayso.audit import receipts
from sayso.audit.notes import PrivateKey
from sayso.demo.shop.ledger import OTHER_TENANT
from tests.support.gates import sql


def test_a_receipt_tells_the_whole_story_and_no_one_elses(shop, audit, verify):
    others = [shop.refund("1.00", str(order)) for order in range(5010, 5020)]
    op = shop.approve(shop.refund("400.00"), comment="Parcel lost \x1b[2J", wait=30)
    assert audit(shop, "receipt", op.id, "receipt", by="reviewer").code == 0
    report = verify("receipt", "--json").json
    said, payloads = {each["event"]: each for each in report["history"]}, report["payloads"]
    proposed, approved = said["proposed"]["detail"], said["approved"]["detail"]
    assert (said["proposed"]["actor"], said["approved"]["actor"]) == ("agent", "reviewer")
    assert proposed["digest"] == approved["digest"] == op.digest
    assert payloads[op.digest]["arguments"] == op.arguments
    assert payloads[proposed["record"]]["fields"]["account"] == "ACCT-5001"
    assert said["running"]["detail"]["approvers"] == ["reviewer"]
    seen = payloads[said["succeeded"]["detail"]["observation"]]
    assert (seen["verdict"], seen["effects"][0]["values"]["amount"]) == ("present", "400.00")
    assert (report["missing"], report["erased"]) == ([], False)
    shown = verify("receipt").out
    assert all(words in shown for words in ("approved by reviewer", "Parcel lost", '"present"'))
    assert "\x1b" not in shown
    assert not any(each.id in Path("receipt").read_text() for each in others)


def test_a_rejection_and_a_late_answer_are_bound_too(lite, audit, verify):
    waiting = lite.refund("400.00")
    lite["reviewer"].reject(waiting.id, waiting.digest, comment="Not ours")
    lite.fault("readback_down")
    late = lite.refund("10.00", "5002")
    lite.fault("none")
    lite.reaches(late, "succeeded")
    for op, words in ((waiting, ["Not ours"]), (late, ['"unreadable"', '"present"'])):
        audit(lite, "receipt", op.id, "receipt")
        assert verify("receipt", "--json").json["missing"] == []
        assert all(each in verify("receipt").out for each in words)


def test_a_receipt_is_for_those_who_oversee_the_operation(lite, audit):
    op = lite.refund("10.00")
    lite.enrol("outsider", "person", roles=["investigator", "admin"], tenant=OTHER_TENANT)
    codes = [audit(lite, "receipt", op.id, "r", by=by).code for by in ("agent", "outsider", "host")]
    assert codes == [3, 4, 4]
    assert not Path("r").exists()


@pytest.mark.parametrize("signs_again", [False, True])
def test_no_part_of_a_receipt_can_be_changed(lite, audit, verify, signs_again):
    other, op = lite.refund("10.00", "5002"), lite.approve(lite.refund("400.00"), wait=30)
    audit(lite, "receipt", op.id, "receipt")
    text, key = Path("receipt").read_text(), Path("demo/audit.key").read_text().strip()
    good = json.loads(text)
    changes = {
        "not in the signed log": json.loads(text.replace('actor\\":\\"reviewer', 'actor\\":\\"x')),
        "does not name": json.loads(text.replace("400.00", "4.00")),
        "another operation": good | {"operation": other.id},
        "damaged": good | {"entries": [1]},
    }
    if not signs_again:
        changes["was changed"] = good | {"entries": good["entries"][:1] + good["entries"][2:]}
        changes["after the gate signed"] = good | {"payloads": []}
    for expected, changed in changes.items():
        if signs_again:
            del changed["signature"]
            changed["signature"] = PrivateKey.parse(key).sign(receipts.statement(changed))
        Path("changed").write_text(json.dumps(changed))
        ran = verify("changed")
        assert (ran.code, expected in ran.err, ran.out) == (8, True, ""), ran.err
    Path("saved").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert verify("saved").code == 0


def test_a_payload_changed_in_the_database_is_left_out_and_said_to_be(lite, audit, verify):
    op = lite.refund("10.00")
    forge = "UPDATE operations SET observation = replace(observation, 'present', 'forged')"
    sql(lite.gate._project.database, forge)
    audit(lite, "receipt", op.id, "receipt")
    assert "forged" not in Path("receipt").read_text()
    assert "records no erasure" in verify("receipt").out
