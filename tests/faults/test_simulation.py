"""The real engine under faults. `python -m bench.faults --seed N` replays a seed that fails."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from bench.faults.command import gaps
from bench.faults.simulation import (
    FLOWS,
    Outcome,
    Script,
    at_every_commit,
    ideal,
    ordinary,
    scripted,
)
from bench.faults.source import RECEIVERS
from bench.faults.store import FATES
from sayso.kernel import authorize
from sayso.values import intents, spelling

pytestmark = [pytest.mark.slow, pytest.mark.lagging]  # on its virtual clock, a wait costs nothing

lived = cache(ideal)
JOBS = 40  # for an ordinary seed, which is about 100 operations

SCRIPTS = [
    *(Script(tool, "unreviewed", None) for tool in RECEIVERS),
    *(Script("guarded", flow, "delivered late") for flow in FLOWS),
    Script("keyed", "reviewed", "request lost"),
]


def test_random_faults_break_no_invariant_and_every_kind_happens():
    total = Outcome()
    for seed in range(40):
        outcome = lived(seed)
        assert outcome.violations == [], f"seed {seed}"
        total.add(outcome)
        if seed >= 3 and not gaps(total, "ideal"):
            break
    assert gaps(total, "ideal") == []


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda each: f"{each[0]}-{each[1]}-{each[2]}")
def test_a_crash_or_an_error_at_any_commit_breaks_no_invariant(script):
    total = Outcome()
    for chosen, outcome in at_every_commit(script):
        assert outcome.violations == [], chosen
        assert outcome.operations, chosen
        total.add(outcome)
    assert all(total.faults[fate] >= 2 for fate in FATES)  # at least the claim and the ending


@pytest.mark.parametrize(
    ("tool", "delivery", "state"),
    [
        ("guarded", "request lost", "failed"),
        ("guarded", "answer lost", "succeeded"),
        ("keyed", "request lost", "succeeded"),
        ("observable", "request lost", "resolved"),
        ("blind", None, "unverified"),
    ],
)
def test_each_class_ends_as_it_promises(tool, delivery, state):
    assert scripted(Script(tool, "reviewed", delivery)).endings == {(tool, state): 1}


def test_a_seed_gives_the_same_trace_in_another_process():
    replay = [sys.executable, "-m", "bench.faults", "--sources", "ideal", "--seed", "1"]
    printed = subprocess.run(
        replay,
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "7"},
        capture_output=True,
        text=True,
        check=True,
    )
    trace = lived(1).trace
    assert len(trace) > 1_000
    assert printed.stdout.splitlines() == trace


def test_an_engine_that_ignores_halts_is_caught(monkeypatch):
    monkeypatch.setattr(authorize, "switched_on", lambda facts, build: None)
    found = (each.invariant for seed in range(5) for each in ideal(seed).violations)
    assert "revoked" in found


@pytest.mark.parametrize("seed", [0, 1])
def test_ordinary_sources_break_no_invariant(seed):
    outcome = ordinary(seed, JOBS)
    assert (outcome.violations, outcome.figures["intents carried out"] > JOBS) == ([], True)


def is_caught(invariant):
    found = (each for seed in range(12) for each in ordinary(seed, JOBS).violations)
    return invariant in (each.invariant for each in found)


def test_an_engine_that_takes_a_reworded_call_for_new_work_is_caught(monkeypatch):
    monkeypatch.setattr(intents, "payment", lambda values, *_: [spelling.loose(values)] * 2)
    assert is_caught("intent")


def test_an_engine_that_gives_each_spelling_of_an_id_its_own_limit_is_caught(monkeypatch):
    monkeypatch.setattr(spelling, "_loose_text", lambda text: text)
    assert is_caught("limit")
