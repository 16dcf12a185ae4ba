"""The short version of `make chaos`."""

import json
import subprocess
import sys

import pytest

from bench.chaos.storage import find_postgres
from tests.support.programs import ROOT, missing


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.skipif(sys.platform != "linux", reason="It fills a disk in ways that only Linux has.")
@pytest.mark.parametrize("name", ["sqlite", "postgres"])
def test_real_nodes_come_through_every_kind_of_fault(name, tmp_path):
    if name == "postgres" and not find_postgres():
        missing("PostgreSQL is not installed. Run scripts/install-test-programs.")
    faults = {"kills": 5, "pauses": 1, "drains": 1, "database-restarts": 1, "full-disks": 1}
    options = [f"--{fault}={count}" for fault, count in faults.items()]
    options += ["--database", name, "--nice=0", f"--output={tmp_path}/chaos.json"]
    command = [sys.executable, "-m", "bench.chaos", *options]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    result = json.loads((tmp_path / "chaos.json").read_text())[name]
    assert {fault: result[fault] for fault in faults} == faults
    assert (result["violations"], result["problems"]) == ([], [])
    assert result["effects in the ledger"] == result["operations"]["succeeded"] > 0
