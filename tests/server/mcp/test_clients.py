import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.server.mcp.support import PACKAGES, node
from tests.support.programs import ROOT

pytestmark = pytest.mark.slow


@contextmanager
def started(command, **variables):
    env = os.environ | variables
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_the_typescript_client_times_out_and_still_completes_once(demo, order, transport):
    plan = {"url": f"{demo.url}/mcp", "token": demo.tokens["agent"]}
    plan["call"] = {"name": "issue_refund", "arguments": order.refund(400)}
    if transport == "stdio":
        env = {"SAYSO_URL": demo.url, "SAYSO_TOKEN": plan["token"]}
        plan["launch"] = {"command": sys.executable, "args": ["-m", "sayso", "mcp"], "env": env}
    command = [node(), Path(__file__).with_name("impatient_client.cjs")]
    with started(command, PLAN=json.dumps(plan), NODE_PATH=str(PACKAGES.parent)) as client:
        assert [client.stdout.readline() for _ in range(2)] == ["timed out\n"] * 2
        (stored,) = order.operations()
        assert (stored.state, order.paid()) == ("pending", [])
        demo.approve(stored)
        told = json.loads(client.stdout.readlines()[-1])
    assert (told["operation"], told["state"], order.paid()) == (stored.id, "succeeded", [40_000])


def test_the_example_runs(demo):
    command = [sys.executable, ROOT / "examples/mcp-client/refund.py"]
    with started(command, SAYSO_URL=demo.url, SAYSO_TOKEN=demo.tokens["agent"]) as example:
        assert "issue_refund" in example.stdout.readline()
        assert "Not done yet" in example.stdout.readline()
        listed = demo["reviewer"].operations(decidable=True).items
        demo.approve(next(op for op in listed if op.arguments["order_id"] == "5200"))
        assert "Done, and confirmed" in example.communicate()[0]
    assert example.returncode == 0
    assert [row for row in demo.refunds() if row[0] == "5200"] == [("5200", 25_000, "ACCT-5200")]
