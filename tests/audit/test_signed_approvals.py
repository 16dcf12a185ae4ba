"""An auditor with their own keys, against a forger who has the database and the gate's key."""

import json
from contextlib import ExitStack

import pytest

from sayso.audit import exports, receipts, sealing
from sayso.audit.approvers import Expectation
from sayso.audit.notes import encode
from sayso.kernel.model.proposals import Content
from sayso.values import merkle
from sayso.values.documents import canonical, digest
from tests.plans.support import refund
from tests.support.bank import decline
from tests.support.passkeys import office_of
from tests.support.programs import eventually

EXPECT = '\n[[expect]]\ntool = "refund"\n'
ABOVE = EXPECT + 'above = "100.00"\ncurrency = "USD"\n'


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    """With a signed refund, one that ran alone, and a plan that undid itself."""
    with ExitStack() as stack:
        office = stack.enter_context(office_of(tmp_path_factory.mktemp("gate") / "sayso.db"))
        office.give_key("fay", by="root")
        office.give_key("finn", by="fay")
        office.paid, office.small = office.refund(500), office.refund(50, 2)
        office.sign(office.paid)
        office.ended(office.paid)
        office.store.next(None, decline)
        steps = [refund(n, 200) for n in (3, 4, 5)]
        plan = office["agent"].propose_plan("Refunds", steps, on_failure="undo")
        office.sign(plan, without=[plan.steps[1].id])
        office.plan = eventually(
            lambda: (
                (it := office["root"].get_plan(plan.id)).state in ("undone", "partial")
                and it.undos
                and it
            )
        )
        office.ended(office.plan.undos[0])
        yield office


@pytest.fixture
def check(office, audit, verify, tmp_path):
    """Verifies a file with the keys as the gate gave them, and these expectations."""
    assert audit(office, "passkeys", "kept.toml", by="root").code == 0
    keys = (tmp_path / "kept.toml").read_text()

    def run(file, expect=ABOVE, *more, edit=str):
        (tmp_path / "kept.toml").write_text(edit(keys) + expect)
        return verify(file, "--passkeys", "kept.toml", *more)

    return run


def forge(office, op, change, folder):
    """Write a receipt and an export of the changed history, sealed with the gate's own key."""
    real = office["root"].receipt(op.id)
    entries, payloads = [json.loads(each.line) for each in real.entries], list(real.payloads)
    change(entries, payloads)
    lines = [
        json.dumps(each | {"index": index}, separators=(",", ":"))
        for index, each in enumerate(entries)
    ]
    hashes, tree = [merkle.leaf(each.encode()) for each in lines], merkle.Tree()
    for each in hashes:
        tree.add(each)
    signer = office.gate._block(sealing.signer)
    head = signer.head("default", tree).signed_checkpoint

    def subtree(height, number):
        return merkle.root_of(hashes[number << height : (number + 1) << height])

    proven = [
        {"line": line, "proof": [*map(encode, merkle.inclusion(subtree, index, len(lines)))]}
        for index, line in enumerate(lines)
    ]
    named = receipts.named(entries)
    receipt = {"format": receipts.FORMAT, "operation": entries[0]["operation_id"]}
    receipt |= {"checkpoint": head, "entries": proven}
    receipt["payloads"] = [each for each in payloads if digest(each.encode()) in named]
    receipt["signature"] = signer.key.sign(receipts.statement(receipt))
    (folder / "forged.json").write_text(json.dumps(receipt, indent=2))
    log = exports.heading(head) + "".join(f"{each}\n" for each in lines).encode()
    (folder / "forged.jsonl").write_bytes(log)


def the(entries, event):
    return next(each for each in entries if each["event"] == event)


def with_arguments(**arguments):
    def change(entries, payloads):
        old = entries[0]["detail"]["digest"]
        proposal = json.loads(next(it for it in payloads if digest(it.encode()) == old))
        proposal["arguments"] |= arguments
        payloads.append(canonical(proposal).decode())
        for each in entries:
            if each["detail"].get("digest") == old:
                each["detail"]["digest"] = digest(payloads[-1].encode())

    return change


def as_another_operation(entries, payloads):
    for each in entries:
        each["operation_id"] = "op_other"


def as_another_person(entries, payloads):
    the(entries, "approved")["actor"] = "finn"
    the(entries, "running")["detail"] |= {"approvers": ["finn"], "signed_by": ["finn"]}


def restated(**fields):
    return lambda entries, _: the(entries, "approved")["detail"]["signature"]["statement"].update(
        fields
    )


def after_a_withdrawal(entries, payloads):
    at = entries.index(approved := the(entries, "approved"))
    entries[at:at] = [approved, approved | {"event": "withdrawn", "detail": {}}]


def stripped(entries, payloads):
    del the(entries, "approved")["detail"]["signature"]


def as_if_unsigned(entries, payloads):
    stripped(entries, payloads)
    del the(entries, "running")["detail"]["signed_by"]


def as_if_it_ran_alone(entries, payloads):
    entries.remove(the(entries, "approved"))
    the(entries, "running")["detail"] |= {"approvers": [], "signed_by": [], "rules": ["small"]}


def without_its_claim(entries, payloads):
    entries[:] = [each for each in entries if each["event"] not in ("approved", "running")]


def sent_twice(entries, payloads):
    entries += entries


def test_a_signed_approval_verifies_offline(office, audit, check):
    for op in (office.paid, office.plan.steps[0], office.plan.undos[0]):
        audit(office, "receipt", op.id, "receipt.json", by="root")
        done = check("receipt.json", ABOVE + '[[expect]]\ntool = "recall"\nby = ["fay"]\n')
        assert (
            done.code,
            f"Signed by fay, with the passkey {office.keys['fay'].fingerprint}" in done.out,
        ) == (0, True), done.err


def test_an_export_verifies_and_names_what_only_a_receipt_can_show(office, audit, check):
    audit(office, "export", "log.jsonl", by="root")
    found = check("log.jsonl", ABOVE, "--json").json["signatures"]
    # Three refunds and an undo. The confirmations of the two passkeys are no writes.
    assert (found["signed"], found["unsigned"]) == (4, 0)
    assert found["need_receipts"] == [office.small.id]
    assert office.small.id in check("log.jsonl", EXPECT).err
    assert check("log.jsonl", EXPECT + "since = 9000-01-01\n").code == 0
    audit(office, "receipt", office.small.id, "small.json", by="root")
    assert (check("small.json").code, check("small.json", EXPECT).code) == (0, 8)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda *_: None, ""),
        (with_arguments(amount="900.00"), "given for something else"),
        (as_another_operation, "given for something else"),
        (as_another_person, "not their approval"),
        (restated(verdict="reject"), "not their approval"),
        (restated(gate="https://other.example.com"), "not their approval"),
        (restated(nonce="fresh"), "not their approval"),
        (restated(size="many"), "is damaged"),
        (after_a_withdrawal, "had withdrawn"),
        (stripped, "without a valid signature of fay"),
        (as_if_unsigned, "0 valid signatures"),
        (as_if_it_ran_alone, "0 valid signatures"),
        (without_its_claim, "0 valid signatures"),
        (sent_twice, "spent already"),
    ],
)
def test_a_forgery_with_the_gates_own_key_does_not_verify(
    office, check, verify, tmp_path, change, said
):
    forge(office, office.paid, change, tmp_path)
    for file, expect in (("forged.json", ABOVE), ("forged.jsonl", EXPECT)):
        done = check(file, expect)
        assert (done.code, said in " ".join(done.err.split())) == (8 if said else 0, True), done.err
    assert verify("forged.jsonl").code == 0  # so the seal alone would not have shown it


def test_an_undo_with_other_arguments_than_were_shown_does_not_verify(office, check, tmp_path):
    forge(office, office.plan.undos[0], with_arguments(order_id="9"), tmp_path)
    assert "something else" in " ".join(check("forged.json").err.split())


def test_a_step_that_was_left_out_cannot_borrow_its_plans_signature(office, check, tmp_path):
    left_out = office.plan.steps[1]

    def change(entries, payloads):
        leaf = the(entries, "approved")["detail"]["signature"]["leaf"]
        leaf |= {"operation": left_out.id, "digest": left_out.digest}
        for each in entries:
            each["operation_id"] = left_out.id
            each["detail"] |= {"digest": left_out.digest}

    forge(office, office.plan.steps[0], change, tmp_path)
    assert "not their approval" in " ".join(check("forged.jsonl").err.split())


def test_the_command_line_sends_a_reviewer_to_the_inbox(office, sayso):
    op = office.refund(700, 9)
    done = sayso("approve", op.id, "--yes", to=(office, "fay"))
    assert (done.code != 0, f"/inbox/operations/{op.id}" in done.err) == (True, True)


def test_only_the_auditors_own_keys_and_terms_count(office, audit, check):
    audit(office, "receipt", office.paid.id, "receipt.json", by="root")
    for edit in (
        lambda keys: "",
        lambda keys: keys.replace(office.address, "https://other.example.com"),
        lambda keys: keys.replace('"fay"', '"fay"\nremoved_at = 2001-01-01T00:00:00Z'),
    ):
        assert check("receipt.json", edit=edit).code == 8
    for terms in ("signatures = 2\n", 'by = ["finn"]\n'):
        assert check("receipt.json", EXPECT + terms).code == 8
    assert "would pass" in " ".join(check("receipt.json", "").out.split())


def test_the_kept_file_is_only_added_to_and_a_slip_in_it_is_named(office, audit, check, tmp_path):
    audit(office, "receipt", office.paid.id, "receipt.json", by="root")
    kept = tmp_path / "kept.toml"
    kept.write_bytes(saved := (kept.read_text() + EXPECT).replace("\n", "\r\n").encode("utf-16"))
    assert audit(office, "passkeys", "kept.toml", "--json", by="root").json["added"] == []
    assert kept.read_bytes() == saved
    assert "Only the roles" in audit(office, "passkeys", "own.toml", by="fay").err
    assert "expect 1 signature" in check("receipt.json", EXPECT + "signature = 2\n").err
    swapped = [office.keys[name].fingerprint for name in ("fay", "finn")]
    assert "fingerprint" in check("receipt.json", edit=lambda keys: keys.replace(*swapped)).err


@pytest.mark.parametrize(
    ("amount", "is_spared"),
    [("100.00", True), ("100." + "0" * 30 + "1", False), ("1e9999999", False), ("NaN", False)],
)
def test_only_an_amount_that_is_exactly_within_the_threshold_is_spared(amount, is_spared):
    call = Content("op", "t", "fay", "agent", "refund", "", None, {"amount": amount}, "USD", None)
    assert Expectation(tool="refund", above="100.00", currency="USD").spares(call) is is_spared
