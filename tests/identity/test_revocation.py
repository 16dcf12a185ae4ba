"""What a revoked token asked for is sent only on a person's later yes."""

import threading
from contextlib import closing

import pytest

import sayso
from tests.support.bank import HOUR, code_of, down, why
from tests.support.gates import served, sql
from tests.support.pages import Visitor

ASKED = ("pending", "token_revoked")
HOST = {"hosts": {"host": {"grants": {"pay": {"at_most": "500.00"}}}}}


def id_of(token):
    return token.split("_")[1]


def revoke(rig, token):
    rig["admin"].revoke_token(id_of(token))
    rig.idle()


def pay(rig, token, amount=40, account_id="a"):
    return rig.gates[-1].client(token).call("pay", {"account_id": account_id, "amount": amount})


def resume(rig, halt):
    rig["admin"].resume(halt.id)
    rig.idle()


def hosts(rig):
    """Two tokens of one host, on a gate where it may grant."""
    gate = rig.start(config=HOST)
    rig.token("agent"), rig.token("ivy")
    return [gate.enrol("host", "service") for _ in range(2)]


def open_run(rig, token, **details):
    return rig.gates[-1].client(token).open_run("agent", initiator="ivy", **details)


def test_a_held_write_waits_for_a_person_who_is_told_why(rig, bank):
    rig.start()
    leaked, sound = rig.token("agent"), rig["olga"].issue_token("agent").token
    halt = rig["admin"].halt("Its token leaked.", agent="agent")
    theirs, ours = pay(rig, leaked), pay(rig, sound, 41, "b")
    revoke(rig, leaked)
    resume(rig, halt)
    assert (why(rig.now(theirs)), rig.now(ours).state) == (ASKED, "succeeded")
    said = rig["fay"].review(theirs.id).operation.reason.message
    assert f"The token {id_of(leaked)}, which proposed it, has been revoked" in said
    assert pay(rig, sound).id == theirs.id
    assert bank.paid == [("b", "41.00")]
    assert rig.approve(theirs, wait=60).state == "succeeded"
    assert bank.paid == [("b", "41.00"), ("a", "40.00")]


def test_no_approval_from_before_counts(rig, bank):
    rig.start(policy={"quorum": 2})
    half, whole = rig.pay(150, "a"), rig.pay(150, "b")
    halt = rig["admin"].halt("Stop")
    rig.approve(half), rig.approve(whole), rig.approve(whole, "finn", wait=60)
    rig["admin"].revoke_token(id_of(rig.token("agent")))
    assert why(rig.now(half)) == ASKED  # at once
    resume(rig, halt)
    assert why(rig.now(whole)) == why(rig.approve(half, "finn", wait=0)) == ASKED
    revoke(rig, rig.token("agent"))  # which changes nothing the second time
    assert bank.requests == []
    assert rig.approve(half, wait=60).state == "succeeded"
    assert bank.paid == [("a", "150.00")]


def test_a_write_in_line_is_not_sent_when_its_turn_comes(rig, bank):
    rig.start()
    first, go = rig.stall()
    second = rig.pay(41, wait=0)
    assert second.state == "ready"
    rig["admin"].revoke_token(id_of(rig.token("agent")))
    go.set()
    rig.reaches(first, "succeeded")
    rig.idle()
    assert (why(rig.now(second)), bank.paid) == (ASKED, [("a", "40.00")])


@pytest.mark.both_databases
@pytest.mark.parametrize("is_revoked", [True, False])
def test_a_lost_write_is_not_sent_again(rig, bank, is_revoked):
    rig.start(keyed_for="24h")
    admin, token = rig["admin"], rig.token("agent")
    bank.next(lambda apply: down(is_revoked and admin.revoke_token(id_of(token))))
    op = rig.pay(wait=0)
    rig.reaches(op, "unknown", "succeeded")
    rig.pass_time(HOUR)
    expected = ("unknown", []) if is_revoked else ("succeeded", [("a", "40.00")])
    assert (rig.now(op).state, bank.paid) == expected
    if is_revoked:
        assert "has been revoked" in rig["owner"].review(op.id).operation.reason.message


@pytest.mark.both_databases
def test_rotation_and_expiry_change_nothing_but_a_later_revocation_does(rig, bank):
    rig.start()
    rig.token("agent")
    rotated, brief, leaked = (rig["olga"].issue_token("agent", valid_for="1h") for _ in range(3))
    halt = rig["admin"].halt("Stop")
    ops = [
        pay(rig, each.token, 40, to)
        for each, to in zip((rotated, brief, leaked), "abc", strict=True)
    ]
    rig["olga"].rotate_token(rotated.id, overlap="1s")
    successor = rig["olga"].rotate_token(leaked.id, overlap="1s")
    pay(rig, successor.token, 40, "d")
    rig.pass_time(2 * HOUR)
    revoke(rig, leaked.token)
    resume(rig, halt)
    assert (sorted(to for to, _ in bank.paid), why(rig.now(ops[2]))) == (["a", "b", "d"], ASKED)


@pytest.mark.both_databases
def test_a_token_that_has_ended_can_be_revoked_on_its_holders_page(rig, bank):
    gate = rig.start()
    rig.token("agent")
    brief, halt = rig["olga"].issue_token("agent", valid_for="1h"), rig["admin"].halt("Stop")
    op = pay(rig, brief.token)
    rig.pass_time(2 * HOUR)
    with served(gate.app) as url, closing(Visitor(gate, url, "admin")) as admin:
        assert f'value="{brief.id}"' in admin.page("/people/agent").text
        admin.submit("/people/agent/revoke-token", token=brief.id)
    resume(rig, halt)
    assert (why(rig.now(op)), bank.requests) == (ASKED, [])


def test_an_edit_from_before_the_revocation_waits_too(rig, bank):
    rig.start()
    op, halt = rig.pay(150), rig["admin"].halt("Stop")
    edited = rig["fay"].edit(op.id, op.digest, {"amount": "40.00"})
    revoke(rig, rig.token("agent"))
    resume(rig, halt)
    assert (why(rig.now(edited)), bank.requests) == (ASKED, [])
    assert "which proposed it" in rig.now(edited).reason.message


def test_the_runs_that_it_opened_end_and_no_grant_covers_their_writes(rig, bank):
    leaked, sound = hosts(rig)
    run, other = open_run(rig, leaked), open_run(rig, sound)
    inner = rig.gates[-1].client(run.token).open_run("agent")
    rig["fay"].grant(run.id, "pay", {"account_id": "a"}, at_most={"amount": "200.00"})
    halt = rig["admin"].halt("Stop")
    ops = [pay(rig, run.token, 150, "a"), pay(rig, inner.token, 40, "b")]
    pay(rig, other.token, 40, "c")
    revoke(rig, leaked)
    resume(rig, halt)
    assert [why(rig.now(op)) for op in ops] == [ASKED, ASKED]
    for ended in (run, inner):
        assert code_of(sayso.Unauthenticated, pay, rig, ended.token, 40, "d")
    assert bank.paid == [("c", "40.00")]


@pytest.mark.both_databases
def test_rejoining_a_run_puts_only_that_runs_token_in_doubt(rig, bank):
    leaked, sound = hosts(rig)
    ours, theirs = (open_run(rig, token, key="ticket-1") for token in (sound, leaked))
    rig["fay"].grant(ours.id, "pay", at_most={"amount": "200.00"}, uses=2)
    halt = rig["admin"].halt("Stop")
    op, _ = pay(rig, theirs.token, 150, "a"), pay(rig, ours.token, 150, "b")
    revoke(rig, leaked)
    resume(rig, halt)
    assert code_of(sayso.Unauthenticated, pay, rig, theirs.token, 40, "c")
    assert (why(rig.now(op)), bank.paid) == (ASKED, [("b", "150.00")])


@pytest.mark.both_databases
@pytest.mark.parametrize("is_revoked", [True, False])
def test_closing_a_run_is_no_revocation_but_one_can_follow(rig, bank, is_revoked):
    host, _ = hosts(rig)
    run, halt = open_run(rig, host), rig["admin"].halt("Stop")
    pay(rig, run.token)
    rig["admin"].close_run(run.id)
    if is_revoked:
        revoke(rig, run.token)
    resume(rig, halt)
    assert bank.paid == ([] if is_revoked else [("a", "40.00")])


def forget_tokens(database):
    """As the first formats stored calls and runs."""
    sql(database, "UPDATE operations SET token_id = NULL")
    sql(database, "DELETE FROM token_uses")


def test_a_call_that_names_no_token_waits_if_this_one_could_have_made_it(rig, bank, database):
    host, _ = hosts(rig)
    run, halt = open_run(rig, host), rig["admin"].halt("Stop")
    rig.pay(40, "a")
    leaked = rig["olga"].issue_token("agent").token
    ops = [pay(rig, leaked, 40, "b"), pay(rig, run.token, 40, "c"), pay(rig, leaked, 150, "d")]
    ops[2] = rig["fay"].edit(ops[2].id, ops[2].digest, {"amount": "40.00"})
    rig.pay(40, "e", by="ivys-agent")
    forget_tokens(database)
    revoke(rig, leaked), revoke(rig, host)
    resume(rig, halt)
    assert [why(rig.now(op)) for op in ops] == [ASKED] * 3
    assert "may have proposed it" in rig.now(ops[0]).reason.message
    assert sorted(to for to, _ in bank.paid) == ["a", "e"]


def test_a_copy_that_overtook_it_is_still_named(rig):
    rig.start()
    op, copy = rig.pay(150), rig.pay(150, by="other-agent")
    rig.approve(copy, wait=60)
    revoke(rig, rig.token("agent"))
    assert copy.id in rig.now(op).reason.message


@pytest.mark.both_databases
def test_every_write_in_a_race_is_claimed_before_the_revocation_or_waits(rig, bank, database):
    rig.start()
    ops = [rig.pay(150, to) for to in "abcdefgh"]
    admin, fay, token = rig["admin"], rig["fay"], rig.token("agent")
    halt = admin.halt("Stop")
    for op in ops:
        fay.approve(op.id, op.digest, wait=60)
    # The revocation comes while the gate reads the records in order to claim these.
    fourth = threading.Semaphore(3)
    bank.on_read = lambda: fourth.acquire(blocking=False) or admin.revoke_token(id_of(token))
    resume(rig, halt)
    query = "SELECT MIN(id) FROM audit WHERE event = 'token_revoked'"
    query = f"SELECT operation_id FROM audit WHERE event = 'running' AND id < ({query})"
    claimed_first = {name for (name,) in sql(database, query)}
    assert {entry["operation_id"] for entry in bank.entries} == claimed_first
    assert len(claimed_first) <= 3
    assert {why(rig.now(op)) for op in ops if op.id not in claimed_first} == {ASKED}


def test_an_edit_after_the_revocation_does_not_shed_the_doubt(rig, bank):
    rig.start()
    op = rig.pay(150, by="ivys-agent")
    revoke(rig, rig.token("ivys-agent"))
    edited = rig["ivy"].edit(op.id, op.digest, {"amount": "40.00"})
    assert (why(edited), bank.requests) == (ASKED, [])
    assert rig.approve(edited, wait=60).state == "succeeded"


def test_what_it_approved_or_granted_does_not_go_through(rig, bank):
    host, _ = hosts(rig)
    leaked = rig.gates[-1].client(token := rig["fay"].issue_token("fay").token)
    run, theirs, ours = open_run(rig, host), rig.pay(150, "a"), rig.pay(150, "b")
    leaked.grant(run.id, "pay", {"account_id": "c"}, at_most={"amount": "200.00"})
    rig["fay"].grant(run.id, "pay", {"account_id": "d"}, at_most={"amount": "200.00"})
    halt = rig["admin"].halt("Stop")
    leaked.approve(theirs.id, theirs.digest, wait=60), rig.approve(ours, wait=60)
    pay(rig, run.token, 150, "c"), pay(rig, run.token, 150, "d")
    revoke(rig, token)
    resume(rig, halt)
    assert (why(rig.now(theirs)), sorted(to for to, _ in bank.paid)) == (ASKED, ["b", "d"])


@pytest.mark.both_databases
def test_a_revocation_from_before_an_upgrade_counts(rig, bank, database):
    host, _ = hosts(rig)
    run, halt = open_run(rig, host), rig["admin"].halt("Stop")
    op, _ = rig.pay(40, "a"), pay(rig, run.token, 40, "b")
    rig["admin"].close_run(run.id)
    rig.stop()
    forget_tokens(database)
    ended = "UPDATE tokens SET revoked_at = (SELECT MAX(recorded_at) FROM audit) WHERE id = ?"
    sql(database, ended, id_of(rig.token("agent")))
    rig.start(config=HOST)
    resume(rig, halt)
    assert (why(rig.now(op)), bank.paid) == (ASKED, [("b", "40.00")])
    assert rig.approve(op, wait=60).state == "succeeded"


def test_a_revocation_does_not_hide_a_receiver_that_never_asked(rig):
    rig.start(guarded_by="receiver", fence=True)
    op, go = rig.stall()
    rig["admin"].revoke_token(id_of(rig.token("agent")))
    go.set()
    assert why(rig.reaches(op, "mismatch", "succeeded")) == ("mismatch", "not_redeemed")


def test_cancelling_it_keeps_the_doubt_that_staff_did_it_during_the_hold(rig, bank):
    rig.start(target=False)
    sound, halt = rig.token("ivys-agent"), rig["admin"].halt("Stop")
    op = rig.pay()
    revoke(rig, rig.token("agent"))
    resume(rig, halt)
    rig["admin"].cancel(op.id)
    assert (why(pay(rig, sound)), bank.requests) == (("pending", "possibly_done"), [])
