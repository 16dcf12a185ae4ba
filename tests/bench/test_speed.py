import json
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from bench.speed import command, history, load, ours, report
from bench.speed.offline import Offline
from tests.support.gates import sql
from tests.support.programs import ROOT


@pytest.fixture
def contender(tmp_path):
    with ExitStack() as stack:
        yield ours.InTasks(tmp_path, stack)


def test_every_counted_write_is_in_the_database(contender, tmp_path):
    (figures,) = command.race([(contender, 4)], rounds=2, writes=6)
    assert (figures.writes, len(figures.rounds_per_second)) == (12, 2)
    states = sql(tmp_path / "sayso.db", "SELECT state, COUNT(*) FROM operations GROUP BY state")
    assert dict(states) == {"pending": 1, "succeeded": 6 + 12}  # the policy probe, and the warm-up


def test_writes_that_did_not_run_give_no_figures(contender, monkeypatch):
    monkeypatch.setattr(load, "SMALL_MINOR", load.LARGE_MINOR)
    with pytest.raises(load.Invalid, match="exactly once"):
        load.measure(contender, 2, 1)


def test_writes_that_were_not_read_back_give_no_figures(contender, monkeypatch):
    monkeypatch.setattr("sayso.Effect", lambda *values, **more: "not an effect")
    with pytest.raises(load.Invalid, match="recorded 0 of 2"):
        load.measure(contender, 2, 1)


def test_a_policy_that_lets_the_probe_through_gives_no_figures(contender, monkeypatch):
    monkeypatch.setattr(load, "LARGE_MINOR", load.THRESHOLD_MINOR)
    with pytest.raises(load.Invalid, match="not in force"):
        load.require_policy(contender)


def test_a_history_has_all_the_rows_of_each_write(tmp_path):
    history.grow(tmp_path, 50)
    path = tmp_path / "sayso.db"
    assert sql(path, "SELECT COUNT(DISTINCT effect_key) FROM operations") == [(50,)]
    for table in ("proposals", "approvals", "attempts", "observations", "audit"):
        assert sql(path, f"SELECT COUNT(DISTINCT operation_id) FROM {table}") == [(50,)]
    assert sql(path, "PRAGMA foreign_key_check") == []


def test_ratios_use_each_peer_at_its_best_and_a_miss_is_called_one():
    seconds = {"sayso, asyncio": 1, "sayso, HTTP": 4, "agentbarrier, a": 8, "agentbarrier, b": 4}
    seconds |= {"ctrlrun": 2, report.SMALL: 10, report.LARGE: 11}
    figures = [
        report.summarise(name, callers, [load.Round([each] * 80, each, 0)])
        for name, each in seconds.items()
        for callers in (1, 32)
    ]
    ratios = report.ratios(figures, full_history=True)
    assert list(ratios.values()) == [2, 0.5, 0.25, 1.1]
    verdicts = [line.split("|")[-2].strip() for line in report.tables([], ratios).splitlines()[-4:]]
    assert verdicts == ["missed", "missed", "met", "met"]


def test_a_connection_to_anything_but_the_gate_spoils_the_run():
    offline = Offline()
    with socket.create_server(("127.0.0.1", 0)) as gate:
        offline.server = gate.getsockname()
        offline("socket.connect", (None, gate.getsockname()))
        offline.require_silence()
        with pytest.raises(load.Invalid):
            offline("socket.connect", (None, ("127.0.0.1", 0)))
    with pytest.raises(load.Invalid):
        offline.require_silence()


@pytest.mark.slow
def test_the_command_claims_no_ratio_that_it_did_not_measure(tmp_path):
    options = ["--rounds=1", "--writes=8", "--stored=20", "--no-peers"]
    output = tmp_path / "speed.json"
    run = [sys.executable, "-m", "bench", *options, "--output", output]
    printed = subprocess.run(run, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    result = json.loads(output.read_text())
    for name in ("embedded_vs_best_peer", "http_vs_best_peer", "single_p50_vs_agentbarrier"):
        assert result[name] is None
    assert (result["p50_1m_vs_10k"], printed.count("not measured")) == (None, 4)
    assert {each["contender"] for each in result["figures"]} >= {"sayso, HTTP", report.LARGE}
    assert list(tmp_path.iterdir()) == [output]
