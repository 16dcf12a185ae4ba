import json
import subprocess
import sys

import pytest

from tests.support.programs import ROOT


@pytest.mark.slow
def test_the_benchmark_reads_both_ways_from_both_kinds_of_server(tmp_path):
    options = ["--reads", "3", "--output", tmp_path / "reads.json"]
    subprocess.run([sys.executable, "-m", "bench.reads", *options], cwd=ROOT, check=True)
    figures = json.loads((tmp_path / "reads.json").read_text())["figures"]
    assert list(figures) == ["http", "stdio"]
    assert all(each["ratio"] == each["gated_ms"] / each["direct_ms"] for each in figures.values())
