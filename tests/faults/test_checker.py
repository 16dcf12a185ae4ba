"""A true history passes, and each way of doctoring it is caught by the right invariant."""

import subprocess
import sys
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest

from bench.faults.checker import INVARIANTS, check
from bench.faults.history import Effect, Limit, Policy, Rule, Told
from tests.support.bank import Rig, decline
from tests.support.gates import sql

RULE = Rule("support", "finance", above=Decimal(100))


def lived(rig):
    rig.start()
    ops = {"small": rig.pay(40, "a"), "large": rig.pay(500, "b"), "rejected": rig.pay(600, "c")}
    ops["large"] = rig.approve(ops["large"], wait=30)
    ops["rejected"] = rig["fay"].reject(ops["rejected"].id, ops["rejected"].digest)
    rig.bank.next(decline)
    ops["failed"] = rig.pay(41, "d")
    ops["repeat"] = rig.approve(rig.pay(40, "a", repeat_of=ops["small"].id), wait=30)
    halt = rig["admin"].halt("Drill")
    rig["admin"].resume(halt.id)
    rig["admin"].remove_role("fay", "finance")
    rig["admin"].add_role("fay", "finance")
    rig["admin"].disable("agent")
    rig["admin"].enable("agent")
    ops["last"] = rig.approve(rig.pay(700, "e"), wait=30)
    rig.stop()
    told = [Told(op.state, op.id) for op in ops.values()]
    told += [Told("halted", None, {"halt": halt.id})]
    told += [Told("approved", ops["large"].id, {"actor": "fay"})]
    ledger = [
        Effect(e["operation_id"], {"account_id": e["account_id"], "amount": str(e["amount"])})
        for e in rig.bank.entries
    ]
    ids = {name: op.id for name, op in ops.items()}
    return SimpleNamespace(ledger=ledger, told=told, policy=Policy({"pay": RULE}), **ids)


@pytest.mark.both_databases
def test_a_true_history_passes_and_a_doctored_one_does_not_on_either_database(rig):
    it = lived(rig)
    assert len(it.ledger) == 4
    assert check(rig.database, it.ledger, it.told, it.policy) == []
    sql(rig.database, "DELETE FROM approvals WHERE operation_id = ?", it.large)
    found = check(rig.database, it.ledger, it.told, it.policy)
    assert [(each.invariant, each.operation) for each in found] == [("approval", it.large)]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(folder)
        return folder / "gate.db", lived(Rig(str(folder / "gate.db"), monkeypatch))


def run(statement, name=None):
    return lambda it: sql(it.database, statement, *([getattr(it, name)] if name else []))


def approval(change):
    return run(f"UPDATE approvals SET {change} WHERE operation_id = ?", "large")


def happened_last(event):
    return run(f"UPDATE audit SET id = 9999 WHERE event = '{event}'")


def rule(**changes):
    return lambda it: setattr(it, "policy", Policy({"pay": replace(RULE, **changes)}))


def limit(per="tenant", **bounds):
    policy = Policy({"pay": RULE}, [Limit(["pay"], per, 3600, **bounds)])
    return lambda it: setattr(it, "policy", policy)


def effect_of(name, **values):
    return lambda it: it.ledger.append(Effect(getattr(it, name, None), values))


def another_amount(it):
    it.ledger[0] = Effect(it.small, {"amount": "400.00"})


def one_key(it):
    it.told += [Told("succeeded", name, key="k") for name in (it.small, it.large)]


DOCTORED = {
    "approval": {
        "a stranger's write": effect_of("nobody"),
        "another amount": another_amount,
        "expired": approval("expires_at = given_at"),
        "given afterwards": approval("given_at = given_at + 60"),
        "withdrawn": approval("withdrawn_at = given_at"),
        "of another digest": approval("digest = 'other'"),
        "by the agent's owner": approval("approver = 'olga'"),
        "by an agent": approval("approver = 'agent'"),
        "without the role": approval("approver = 'admin'"),
        "by a grant that does not exist": approval("kind = 'grant'"),
        "after the role was lost": happened_last("role_granted"),
        "short of a quorum": rule(quorum=2),
        "older than policy allows": rule(valid_seconds=0),
        "below the threshold": rule(above=Decimal(39)),
        "altered bytes": run("UPDATE operations SET body = x'7b7d' WHERE id = ?", "small"),
    },
    "once": {
        "applied twice": effect_of("small"),
        "a repeat that nobody saw": run("DELETE FROM approvals WHERE operation_id = ?", "repeat"),
        "two operations for one key": one_key,
    },
    "succeeded": {"no effect": lambda it: it.ledger.pop()},
    "not_applied": {"failed": effect_of("failed"), "refused": effect_of("rejected")},
    "kept": {
        "an operation": lambda it: it.told.append(Told("pending", "op_gone")),
        "an ending": run("UPDATE operations SET state = 'unknown' WHERE id = ?", "small"),
        "a refusal": run("UPDATE operations SET state = 'pending' WHERE id = ?", "rejected"),
        "an approval": run("DELETE FROM audit WHERE event = 'approved'"),
        "a halt": run("DELETE FROM audit WHERE event = 'halted'"),
        "a lifting": run("UPDATE halts SET lifted_at = NULL"),
        "a role": run("UPDATE principals SET roles = '' WHERE name = 'fay'"),
        "an attempt": run("UPDATE operations SET sends = NULL WHERE id = ?", "failed"),
        "a claim": run("DELETE FROM audit WHERE event = 'running' AND operation_id = ?", "small"),
    },
    "limit": {
        "count": limit(count=3),
        "sum": limit(amount=Decimal("1279.99")),
        "two spellings of one account": limit(
            lambda given: given["account_id"].replace("b", "a"), count=2
        ),
    },
    "revoked": {
        "halted": happened_last("resumed"),
        "disabled": happened_last("enabled"),
        "without the role": rule(callers="sales"),
        "under a replaced policy": run(
            "UPDATE audit SET event = 'policy_loaded', detail = '{\"policy\": \"other\"}'"
            " WHERE event = 'approved'"
        ),
    },
}


def violations(original, tmp_path, doctor):
    database, history = original
    it = SimpleNamespace(**vars(history), database=str(tmp_path / "copy.db"))
    it.ledger, it.told = list(it.ledger), list(it.told)
    sql(database, "VACUUM INTO ?", it.database)
    doctor(it)
    return {each.invariant for each in check(it.database, it.ledger, it.told, it.policy)}


@pytest.mark.parametrize(
    ("invariant", "case"), [(name, case) for name in INVARIANTS for case in DOCTORED[name]]
)
def test_doctored_history_is_caught(original, tmp_path, invariant, case):
    assert invariant in violations(original, tmp_path, DOCTORED[invariant][case])


def test_a_limit_may_be_reached_and_a_failed_write_spends_nothing(original, tmp_path):
    assert not violations(original, tmp_path, limit(count=4, amount=Decimal(1280)))


def test_each_id_that_the_source_tells_apart_has_a_limit_of_its_own(original, tmp_path):
    assert not violations(original, tmp_path, limit(lambda given: given["account_id"], count=2))


def test_the_checker_loads_none_of_the_gates_code():
    code = (
        "import sys, bench.faults.checker, bench.faults.intents; sys.exit('sayso' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
