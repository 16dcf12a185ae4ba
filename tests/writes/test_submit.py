"""Retries, duplicates and deliberate repeats."""

import random

import pytest

import sayso
from tests.support.bank import DAY, Account, code_of, decline, why

DUPLICATE = ("pending", "possible_duplicate")


def rejected(rig, amount=150, **options):
    op = rig.pay(amount, **options)
    return rig["fay"].reject(op.id, op.digest, comment="Not owed")


def switch(rig, *, is_set=True, **options):
    """Start with a tool that sets a value. Returns a function that calls it, and its log."""
    tools, log, bank = sayso.Toolset("bank", owner="payments"), [], rig.bank

    def account(account_id: str) -> Account:
        found = bank.accounts[account_id]
        bank.on_read()
        return found

    @tools.write(target=account, **options)
    def freeze(ctx: sayso.Attempt, account_id: str, frozen: bool):
        bank.change(account_id, frozen=frozen)
        log.append(sayso.Effect(ctx.arguments, operation_id=ctx.operation_id))

    freeze.readback(lambda: log)
    if is_set:
        freeze.is_set(lambda record, frozen: record.frozen == frozen)
    policy = {"callers": ["support"], "review": "never", "reviewers": "finance"}
    rig.start(toolsets=[tools], config={"tools": {"freeze": policy}})
    agent = rig["agent"]
    return lambda frozen: agent.call("freeze", {"account_id": "a", "frozen": frozen}), log


def test_an_unsettled_call_is_the_same_operation_at_any_age(rig, bank):
    rig.start(policy={"expires_after": "90d"})
    op = rig.pay(150)
    bank.change("a")
    rig.pass_time(60 * DAY)
    again = rig.pay("150.00")
    assert (again.id, again.replayed) == (op.id, True)


def test_a_payment_answers_for_its_window_and_then_a_person_looks(rig, bank):
    rig.start()
    op = rig.pay()
    rig.pass_time(DAY - 600)
    again = rig.pay()
    assert (again.id, "nothing new was done" in again.summary) == (op.id, True)
    rig.pass_time(1200)
    assert (why(rig.pay()), len(bank.requests)) == (DUPLICATE, 1)


def test_a_rejection_answers_for_its_window_and_then_a_person_looks(rig, bank):
    rig.start()
    op = rejected(rig)
    assert (rig.pay(150).id, "Not owed" in op.summary) == (op.id, True)
    rig.start(policy={"review": "never"})
    rig.pass_time(DAY + 1)
    assert (why(rig.pay(150)), bank.requests) == (DUPLICATE, [])


@pytest.mark.parametrize(("irreversible", "state"), [(False, "succeeded"), (True, "pending")])
def test_after_the_window_only_what_cannot_be_undone_waits(rig, irreversible, state):
    freeze, _ = switch(rig, is_set=False, window="1h", irreversible=irreversible)
    freeze(True)
    rig.pass_time(3601)
    again = freeze(True)
    assert (again.state, again.replayed) == (state, False)


def test_what_failed_or_was_refused_can_be_called_again(rig, bank):
    rig.start()
    bank.next(decline)
    assert [rig.pay(by="stranger").state, rig.pay().state] == ["refused", "failed"]
    rig["admin"].add_role("stranger", "support")
    assert (rig.pay(by="stranger").state, len(bank.entries)) == ("succeeded", 1)


def test_a_key_is_one_call_for_ever_and_is_the_callers_own(rig, bank):
    rig.start()
    op = rig.pay(key="k")
    rig.pass_time(400 * DAY)
    assert rig.pay(key="k").id == op.id
    assert code_of(sayso.Conflict, rig.pay, 41, key="k") == "key_reused"
    assert rig.pay(41, by="other-agent", key="k").state == "succeeded"
    assert rig.pay(40, "acme-1", by=("agent", "acme"), key="k").state == "succeeded"
    assert len(bank.entries) == 3


def test_an_effect_is_matched_whatever_the_key_caller_or_wording(rig, bank):
    rig.start(effect=["account_id", "amount"], target=False, policy={"tenants": ["*"]})
    rig.pay(memo="Late parcel")
    copies = [rig.pay(key="k"), rig.pay(by="other-agent"), rig.pay(memo="The parcel was late")]
    assert ([why(op) for op in copies], len(bank.requests)) == ([DUPLICATE] * 3, 1)
    assert rig.pay(by=("agent", "acme")).state == "succeeded"


def test_a_rejection_binds_the_effect_and_copies_that_already_wait(rig, bank):
    rig.start()
    first, copy = rig.pay(150), rig.pay(150, by="other-agent")
    rig["fay"].reject(first.id, first.digest)
    assert why(rig.pay(150, key="new")) == ("refused", "rejected")
    assert (why(rig.approve(copy, "finn")), bank.requests) == (("refused", "rejected"), [])


def test_rejecting_a_copy_says_nothing_of_the_original(rig, bank):
    rig.start()
    first = rig.pay(150)
    rejected(rig, key="copy")
    assert rig.approve(first).state == "succeeded"
    assert rig.pay(150).id == first.id


@pytest.mark.parametrize("how", ["approved", "taken over"])
def test_an_original_that_its_copy_overtook_is_asked_about_again(rig, bank, how):
    rig.start(target=False)
    first, copy = rig.pay(150), rig.pay(150, key="copy")
    rig.approve(copy) if how == "approved" else rig["fay"].take_over(copy.id)
    sent = len(bank.requests)
    assert (why(rig.approve(first, "finn")), len(bank.requests)) == (DUPLICATE, sent)
    assert rig.approve(first, "finn").state == "succeeded"


def test_a_copy_that_overtook_it_is_named_however_long_the_original_waited(rig, bank):
    rig.start(target=False, policy={"expires_after": "7d"})
    first, copy = rig.pay(150), rig.pay(150, key="copy")
    rig.approve(copy)
    rig.pass_time(3 * DAY)
    asked_again = rig.approve(first, "finn")
    assert (why(asked_again), bank.paid) == (DUPLICATE, [("a", "150.00")])
    assert copy.id in asked_again.reason.message


def test_a_deliberate_repeat_needs_a_person(rig, bank):
    rig.start()
    first, other = rig.pay(), rig.pay(41)
    for wrong in (other.id, "op_none"):
        assert code_of(sayso.InvalidInput, rig.pay, repeat_of=wrong) == "invalid_input"
    repeat = rig.pay(repeat_of=first.id)
    assert (why(repeat), len(bank.entries)) == (("pending", "repeat"), 2)
    assert rig.approve(repeat).state == "succeeded"
    assert (rig.pay(repeat_of=first.id).id, len(bank.entries)) == (repeat.id, 3)


def test_a_repeat_cannot_hide_a_rejection_by_naming_another_operation(rig):
    rig.start()
    harmless = rig["agent"].cancel(rig.pay(150).id)
    refused = rejected(rig)
    repeat = rig.pay(150, repeat_of=harmless.id)
    assert why(repeat) == ("pending", "repeat")
    assert f"{refused.id} has the same effect, and a person rejected it" in repeat.summary


def test_a_value_can_be_set_again_once_it_was_changed(rig, bank):
    freeze, log = switch(rig)
    replies = [freeze(each) for each in (True, True, False, True)]
    assert [op.replayed for op in replies] == [False, True, False, False]
    assert [each.values["frozen"] for each in log] == [True, False, True]


def test_a_reading_from_before_a_value_was_set_does_not_show_it_undone(rig, bank):
    def overtake():
        bank.on_read = lambda: None
        freeze(True)

    freeze, log = switch(rig)
    bank.on_read = overtake
    assert (freeze(True).replayed, len(log)) == (True, 1)


def test_bad_calls_leave_no_operation(rig, bank):
    rig.start()
    with pytest.raises(sayso.InvalidInput, match="Did you mean 'pay'"):
        rig["agent"].call("pai")
    with pytest.raises(sayso.InvalidInput) as raised:
        rig["stranger"].call("pai")
    assert "pay" not in str(raised.value)
    for arguments in ({}, {"account_id": "a", "amount": 1, "approved": True}):
        assert code_of(sayso.InvalidInput, rig["agent"].call, "pay", arguments)
    assert (rig["investigator"].operations().items, bank.reads) == ([], 0)


@pytest.mark.both_databases
def test_an_id_that_is_too_long_for_an_index_works_like_any_other(rig, bank):
    # Fewer characters than PostgreSQL can index, but more bytes, and they do not compress.
    name = "".join(map(chr, random.Random(0).choices(range(0x4E00, 0x9FFF), k=1_500)))
    bank.accounts[name] = bank.accounts["a"]
    rig.start()
    op = rig.pay(150, account_id=name)
    assert rig.approve(op).state == "succeeded"
    assert [each["account_id"] for each in bank.entries] == [name]
