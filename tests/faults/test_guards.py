"""Guards that no other test would miss, and the list that `make guards` works through."""

import pytest

import sayso
from scripts import remove_guards
from tests.support.bank import code_of
from tests.support.gates import sends, sql


def test_every_removal_still_applies():
    assert remove_guards.out_of_date(remove_guards.ROOT) == []


def test_a_claim_spends_its_approval_and_records_its_attempt(rig):
    rig.start()
    op = rig.approve(rig.pay(500), wait=30)
    assert sql(rig.database, "SELECT approver, spent FROM approvals") == [("fay", 1)]
    assert [send["digest"] for send in sends(rig.database)] == [op.digest]


@pytest.mark.both_databases
def test_a_node_whose_policy_was_replaced_claims_nothing(rig):
    old = rig.start().client(rig.token("agent"))
    rig.start(beside=True, policy={"review": "always"})
    call = ("pay", {"account_id": "a", "amount": 40})
    assert (code_of(sayso.Unavailable, old.call, *call), rig.bank.paid) == ("stale_rules", [])
