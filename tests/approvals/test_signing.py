"""Where policy asks for a signature, nothing else approves."""

import json
import logging
from dataclasses import asdict, replace

import pytest

import sayso
from sayso.kernel.model.signatures import Statement
from sayso.values.passkeys import encode
from tests.plans.support import move, refund
from tests.support import gates
from tests.support.bank import code_of, decline
from tests.support.passkeys import Authenticator, office_of, refusal
from tests.support.programs import eventually

TWO = {"reviewers": "finance", "review": {"above": "100.00"}, "signed": True, "quorum": 2}


@pytest.fixture
def office(database, request):
    with office_of(database, getattr(request, "param", None)) as office:
        office.give_key("fay", by="root")
        yield office


def signature_on(office, op):
    query = "SELECT signature FROM approvals WHERE operation_id = ? ORDER BY id DESC"
    return json.loads(office.sql(query, op.id)[0][0])


def write_by_hand(office, op, approver, signature):
    now = office.sql("SELECT MAX(recorded_at) FROM audit")[0][0]
    office.sql(
        "INSERT INTO approvals (operation_id, kind, approver, role, digest, given_at, expires_at,"
        " spent, signature) VALUES (?, 'person', ?, 'finance', ?, ?, ?, 0, ?)",
        *(op.id, approver, op.digest, now, now + 3_600, signature and json.dumps(signature)),
    )


def plan_reaches(office, plan, state):
    return eventually(lambda: (it := office["root"].get_plan(plan.id)).state == state and it)


@pytest.mark.both_databases
def test_a_signed_approval_sends_the_write(office):
    op = office.refund()
    assert "must be signed with a passkey" in op.reason.message
    assert office.sign(op).status_code == 200
    office.ended(op)
    assert office.store.made == ["refund 1 500.00"]
    assert office["root"].review(op.id).attempts[0].authority["signed_by"] == ["fay"]


def test_no_token_session_or_batch_stands_in_and_each_says_what_to_do(office):
    op, fay = office.refund(), office.visitor("fay")
    instead = f"Open {office.address}/inbox/operations/{op.id}"
    for token in (office.tokens["fay"], office.gate.enrol("fay", "person")):
        with pytest.raises(sayso.Forbidden, match=instead):
            office.gate.client(token).approve(op.id, op.digest)
    assert instead in refusal(_unsigned(fay, op))
    page = fay.page("/batch", id=op.id).text
    assert "on its own page" in page
    grounds = page.split(f'name="grounds.{op.id}" value="')[1].split('"')[0]
    form = {f"digest.{op.id}": op.digest, f"grounds.{op.id}": grounds}
    assert "does not count" in fay.submit("/batch", id=op.id, rest="approve", **form).text
    assert (office["root"].review(op.id).approvals, office.store.sent) == ([], [])


def _unsigned(visitor, op):
    grounds = visitor.page(f"/operations/{op.id}").text.split('name="grounds" value="')[1]
    form = {"digest": op.digest, "grounds": grounds.split('"')[0]}
    return visitor.submit(f"/operations/{op.id}/approve", **form)


def test_rejecting_needs_no_signature(office):
    op = office.refund()
    assert office["finn"].reject(op.id, op.digest).reason.code == "rejected"


@pytest.mark.parametrize("signed", [False, True])
def test_a_grant_does_not_stand_in_for_a_signature(rig, signed):
    rig.start(policy={"signed": signed})
    rig.token("agent")
    rig["admin"].add_role("olga", "support")
    run = rig["olga"].open_run("agent")
    rig["fay"].grant(run.id, "pay", {"account_id": "a"}, at_most={"amount": "500.00"})
    op = rig.gates[-1].client(run.token).call("pay", {"account_id": "a", "amount": 200})
    assert op.state == ("pending" if signed else "succeeded")


STAGES = [{"reviewers": "finance"}, {"reviewers": "cfo"}]


@pytest.mark.parametrize(
    ("office", "signer"),
    [
        ({"stages": [STAGES[0] | {"signed": True}, STAGES[1]]}, "fay"),
        ({"stages": [STAGES[0], STAGES[1] | {"signed": True}]}, "cleo"),
    ],
    indirect=["office"],
)
def test_one_stage_can_ask_for_a_signature(office, signer):
    office.give_key("cleo", by="fay")
    op = office.refund()
    for name in ("fay", "cleo"):
        if name == signer:
            code = code_of(sayso.Forbidden, office[name].approve, op.id, op.digest)
            assert (code, office.sign(op, name).status_code) == ("signature_required", 200)
        else:
            office[name].approve(op.id, op.digest)
    office.ended(op)


def test_a_rule_asks_for_a_signature_only_where_it_applies(rig, tmp_path):
    rule = '@signed forbid (principal, action == Action::"pay", resource)'
    rule += ' when { context.args.amount.greaterThan(decimal("300.00")) };'
    (tmp_path / "review.cedar").write_text(rule)
    rig.start()
    assert rig.approve(rig.pay(200)).state == "succeeded"
    assert code_of(sayso.Forbidden, rig.approve, rig.pay(400)) == "signature_required"
    (tmp_path / "review.cedar").write_text(rule.replace("@signed", '@signed("no")'))
    with pytest.raises(sayso.ConfigError, match="@signed by itself"):
        rig.start()


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        (None, "is not set"),
        ("https://192.0.2.7", "IP address 192.0.2.7"),
        ("http://[::1]:8700", "IP address ::1"),
        ("http://sayso.example.com", "plain HTTP"),
        ("https://sayso.example.com/gate", None),
    ],
)
def test_a_gate_where_nobody_could_sign_says_so_at_its_start(rig, caplog, address, cause):
    with caplog.at_level(logging.WARNING):
        rig.start(policy={"signed": True}, config={"server": {"public_url": address}})
    said = [each for each in caplog.messages if "signed approvals of pay" in each]
    assert [cause in each for each in said] == [True] * bool(cause)


def test_a_deputy_signs_with_their_own_key(office):
    office.give_key("cleo", by="fay")
    office["fay"].add_deputy("cleo", valid_for="1d")
    op = office.refund()
    borrowed = office.answer(op, "cleo", key=office.keys["fay"])
    assert "somebody else's" in refusal(office.sign(op, "cleo", borrowed))
    office.sign(op, "cleo")
    office.ended(op)
    assert signature_on(office, op)["statement"]["person"] == "cleo"


def test_an_answer_is_good_only_for_its_operation_session_and_origin(office):
    office.give_key("finn", by="fay")
    op, other, key = office.refund(), office.refund(600, 2), office.keys["fay"]
    assert "changed" in refusal(office.sign(other, answer=office.answer(op, "fay")))
    assert "was used" in refusal(office.sign(op, "finn", office.answer(op, "fay")))
    key.verifies_user = False
    assert "not accepted" in refusal(office.sign(op))
    key.verifies_user, key.origin = True, "http://localhost:1"
    assert "not accepted" in refusal(office.sign(op))
    key.origin = office.address
    late = office.answer(op, "fay")
    gates.pass_time(office.gate, 301)
    assert "took too long" in refusal(office.sign(op, answer=late))
    for junk in (
        "{",
        "[]",
        '{"challenge": "\\u0000"}',
        late.replace('"signature": "', '"signature": "A'),
    ):
        assert office.sign(op, answer=junk).status_code in (400, 403, 422)
    assert office.store.sent == []


@pytest.mark.parametrize("office", [TWO], indirect=True)
def test_a_withdrawn_signature_cannot_be_brought_back(office):
    office.give_key("finn", by="fay")
    op = office.refund()
    answer, spare = office.answer(op, "fay"), office.answer(op, "fay")
    office.sign(op, answer=answer)
    office["fay"].withdraw(op.id)
    assert "was used" in refusal(office.sign(op, answer=answer))
    assert "changed" in refusal(office.sign(op, answer=spare))
    office.sql("UPDATE approvals SET withdrawn_at = NULL")
    office.sign(op, "finn")
    assert (office.recheck(op), office.store.sent) == ("pending", [])
    office.sign(op)
    office.ended(op)


@pytest.mark.parametrize("office", [TWO], indirect=True)
def test_a_row_written_by_hand_does_not_pass_the_claim(office):
    key = office.give_key("finn", by="fay")
    op, other = office.refund(), office.refund(600, 2)
    office.sign(op)
    office.sign(other, "finn")
    fays, finns = signature_on(office, op), signature_on(office, other)
    renamed = fays["statement"] | {"person": "finn"}
    for forged in (
        None,
        {"not": "a signature"},
        fays,  # another person's
        finns,  # for another operation
        finns | {"leaf": fays["leaf"]},  # for a step that its tree does not have
        fays | {"statement": renamed, "passkey": key.fingerprint},
    ):
        write_by_hand(office, op, "finn", forged)
        assert (office.recheck(op), office.store.sent) == ("pending", []), forged


@pytest.mark.parametrize(
    ("difference", "state"),
    [
        ({}, "succeeded"),
        ({"verdict": "reject"}, "pending"),
        ({"gate": "https://other.example.com"}, "pending"),
    ],
)
@pytest.mark.parametrize("office", [TWO], indirect=True)
def test_a_genuine_signature_of_something_else_does_not_pass(office, difference, state):
    key, op = office.give_key("finn", by="fay"), office.refund()
    office.sign(op)
    model = signature_on(office, op)
    said = replace(Statement(**model["statement"]), person="finn", **difference)
    answer = json.loads(key.get(encode(said.challenge)))
    assertion = {name: answer[name] for name in model["assertion"]}
    signed = {"passkey": key.fingerprint, "statement": asdict(said), "assertion": assertion}
    write_by_hand(office, op, "finn", model | signed)
    assert office.recheck(op) == state


@pytest.mark.parametrize("office", [TWO], indirect=True)
def test_a_new_date_does_not_bring_an_expired_signature_back(office):
    office.give_key("finn", by="fay")
    op = office.refund()
    office.sign(op)
    old = signature_on(office, op)
    gates.pass_time(office.gate, 7_200)
    office.sign(op, "finn")
    write_by_hand(office, op, "fay", old)
    assert (office.recheck(op), office.store.sent) == ("pending", [])


def test_removing_a_key_ends_its_approvals_that_are_not_spent(office):
    office.give_key("finn", by="fay")
    op = office.refund()
    halt = office["root"].halt("Wait", tool="refund")
    office.sign(op)
    office["root"].remove_passkey(office.keys["fay"].fingerprint)
    office["root"].resume(halt.id)
    assert (office.recheck(op), office.store.sent) == ("pending", [])
    assert "its passkey was removed" in office["root"].get(op.id).reason.message
    office.sign(op, "finn")
    office.ended(op)


def test_a_key_that_waits_or_is_unknown_signs_nothing(office):
    waiting, _ = office.ask_for_key("finn")
    op = office.refund()
    reply = office.visitor("finn").submit(f"/operations/{op.id}/challenge", digest=op.digest)
    assert "no passkey that works" in reply.json()["problem"]
    for key, why in ((waiting, "still waits"), (Authenticator(office.address), "does not know")):
        assert why in refusal(office.sign(op, answer=office.answer(op, "fay", key=key)))


@pytest.mark.both_databases
def test_one_signature_covers_a_plan_and_exactly_the_steps_left_out(office):
    plan = office["agent"].propose_plan("Refunds", [refund(n, 200) for n in range(1, 6)])
    code = code_of(sayso.Forbidden, office["fay"].approve_plan, plan.id, plan.digest)
    second, third = plan.steps[1].id, plan.steps[2].id
    answer = office.answer(plan, "fay", without=[second])
    for without in ([], [third], [second, third]):
        assert office.sign(plan, answer=answer, without=without).status_code == 409
    office.sign(plan, answer=answer, without=[second])
    plan_reaches(office, plan, "partial")
    assert (code, office.store.made) == (
        "signature_required",
        [f"refund {n} 200.00" for n in (1, 3, 4, 5)],
    )
    assert len(signature_on(office, plan.steps[0])["path"]) == 2


def test_a_step_that_would_run_alone_is_signed_with_its_plan(office):
    plan = office["agent"].propose_plan("Both", [move(1, "B"), refund(2, 200)])
    office.sign(plan)
    plan = plan_reaches(office, plan, "succeeded")
    assert signature_on(office, plan.steps[0])["leaf"]["tool"] == "set_address"


def test_the_writes_of_a_run_are_signed_together(office):
    office.tokens["sam"] = office.gate.enrol("sam", "person", roles=["support"])
    office.gate.enrol("helper", "agent", roles=["support"], owner="sam")
    run = office["sam"].open_run("helper")
    writes = [office.gate.client(run.token).call(**refund(1, amount)) for amount in (200, 300)]
    gathered = office["fay"].get_plan(run.id)
    with pytest.raises(sayso.Forbidden, match=f"/inbox/plans/{run.id}"):
        office["fay"].approve_plan(run.id, gathered.digest)
    office.sign(gathered)
    office.ended(writes[1])
    assert office.store.made == ["refund 1 200.00", "refund 1 300.00"]


@pytest.mark.parametrize("office", [TWO], indirect=True)
def test_a_second_signer_is_sent_to_the_plan_that_a_runs_writes_have_become(office):
    office.tokens["sam"] = office.gate.enrol("sam", "person", roles=["support"])
    office.gate.enrol("helper", "agent", roles=["support"], owner="sam")
    second = office.gate.client(office.gate.enrol("finn", "person", roles=["finance"]))
    run = office["sam"].open_run("helper")
    writes = [office.gate.client(run.token).call(**refund(1, amount)) for amount in (200, 300)]
    office.sign(office["fay"].get_plan(run.id))
    plan = second.get_plan(second.get(writes[0].id).plan)
    with pytest.raises(sayso.Forbidden, match=f"/inbox/plans/{plan.id} "):
        second.approve_plan(plan.id, plan.digest)


def test_a_plans_signature_covers_the_undos_that_it_showed(office):
    office.store.next(None, decline)
    steps = [refund(1, 200), refund(2, 300)]
    plan = office["agent"].propose_plan("Refunds", steps, on_failure="undo")
    office.sign(plan)
    (undo,) = plan_reaches(office, plan, "undone").undos
    assert office.store.made == ["refund 1 200.00", "recall r0"]
    assert office["root"].review(undo.id).attempts[0].authority["signed_by"] == ["fay"]


def test_taking_the_setting_out_of_the_file_does_not_end_it(database):
    with office_of(database):
        pass
    with office_of(database, {"reviewers": "finance", "review": {"above": "100.00"}}) as office:
        op = office.refund()
        code = code_of(sayso.Forbidden, office["fay"].approve, op.id, op.digest)
        assert (code, office.store.sent) == ("signature_required", [])
