"""Plans under faults. Each of the checks notices a gate that lacks the guard behind it."""

from types import SimpleNamespace

import pytest

from bench.faults import plan_checks, simulation
from bench.faults.history import Policy
from bench.faults.plan_checks import Change, Story
from bench.faults.plans import world
from sayso.kernel.planning import endings, own_changes, plans
from sayso.plans import decide, plans_sql, totals

JOBS = 20


@pytest.mark.slow
@pytest.mark.lagging
@pytest.mark.parametrize("seed", [0, 1])
def test_plans_under_faults_break_no_invariant(seed):
    outcome = simulation.plans(seed, JOBS)
    assert (outcome.violations, outcome.figures["plans"] > JOBS / 2) == ([], True)


@pytest.mark.slow
@pytest.mark.lagging
def test_a_seed_of_plans_gives_the_same_trace_again():
    assert simulation.plans(16, 5).trace == simulation.plans(16, 5).trace


def undoes_whatever_it_was_told(plan):
    is_still = set(plan.first) <= {"made", "failed", "stopped", "left_out"}
    return is_still and "made" in plan.first and not plan.is_undoing


LAST_FIRST = plans_sql._FIRSTS.replace("MIN(", "MAX(")
WITHOUT = {
    "order": (plans_sql, "_FIRSTS", LAST_FIRST),
    "stop": (plans, "must_stop", lambda plan: False),
    "left out": (decide, "_left_out", lambda request, loaded: []),
    "changed": (own_changes, "author", lambda *readings: "plan"),
    "sum": (totals, "_sum_by_tool", lambda engine, steps: None),
    "undo": (plans, "must_undo", undoes_whatever_it_was_told),
    "ending": (endings, "progress_of", lambda op: "made"),
    "settles": (plans_sql, "wake", lambda tx, plan_id, position: False),
}


@pytest.mark.slow
@pytest.mark.lagging
@pytest.mark.parametrize("invariant", plan_checks.INVARIANTS)
def test_a_gate_without_its_guard_is_caught(invariant, monkeypatch):
    monkeypatch.setattr(*WITHOUT[invariant])
    jobs = JOBS
    if invariant == "settles":  # or it would wait for hours
        jobs = 2
        monkeypatch.setattr(world, "_MOST_WAITS", 5)
        monkeypatch.setattr(simulation, "_MOST_WAITS", 5)
    found = (each for seed in range(8) for each in simulation.plans(seed, jobs).violations)
    assert invariant in (each.invariant for each in found)


@pytest.mark.parametrize(
    ("story", "said"),
    [
        (Story(["set", "undo"]), None),
        (Story(["set", "undo", "again"]), "was undone 2 times"),
        (Story(["undo"]), "was not made before it"),
        (Story(["undo", "set"]), "was not made before it"),
        (Story(["set", "undo"], [], {"undo": 9}, {"undo": Change("a", 5)}), "wiped out"),
        (Story(["set", "undo"], [], {"undo": 4}, {"undo": Change("a", 5)}), None),
    ],
)
def test_an_undo_is_judged_by_the_ledger(story, said):
    links = {"set": None, "undo": "set", "again": "set"}
    records = SimpleNamespace(
        operations={it: {"id": it, "undoes": links[it], "plan_id": None} for it in links},
        attempts={name: [{"digest": "d"}] for name in links},
        approvals={name: [] for name in links},
    )
    found = plan_checks.check(records, story, Policy({}))
    assert [said in each.message for each in found] == ([True] if said else [])
