"""Limits that only a running gate shows, at their real size."""

import pytest

import sayso
from sayso.engine import grant, runs, sources
from tests.support.bank import code_of


@pytest.fixture
def database(tmp_path):
    return str(tmp_path / "sayso.db")


@pytest.fixture
def run(rig):
    rig.start()
    rig.token("agent")
    return rig["olga"].open_run("agent")


def below(rig, run):
    return rig.gates[-1].client(run.token).open_run("agent")


def test_runs_nest_only_so_deep(rig, run):
    for _ in range(runs._DEEPEST):
        run = below(rig, run)
    assert code_of(sayso.Conflict, below, rig, run) == "too_many_runs"


def test_a_family_of_runs_is_only_so_large(rig, run):
    for _ in range(runs._LARGEST_FAMILY - 1):
        below(rig, run)
    assert code_of(sayso.Conflict, below, rig, run) == "too_many_runs"


def test_a_run_holds_only_so_many_grants(rig):
    rig.start()
    rig.token("agent")
    run = rig["olga"].open_run("agent")

    def one_more():
        return rig["fay"].grant(run.id, "pay", {"account_id": "a"}, at_most={"amount": "200.00"})

    for _ in range(grant._MOST_GRANTS):
        one_more()
    assert code_of(sayso.Conflict, one_more) == "too_many_grants"


@pytest.mark.parametrize(("more", "state"), [(0, "succeeded"), (1, "unknown")])
def test_a_readback_that_is_too_long_proves_nothing(rig, more, state):
    other = sayso.Effect({"account_id": "a", "amount": "1.00"}, operation_id="op_other")
    rig.start()
    rig.bank.on_readback = lambda own: own + [other] * (sources._MOST_EFFECTS + more - len(own))
    operation = rig.pay(wait=60)
    assert (operation.state, rig.bank.paid) == (state, [("a", "40.00")])
