"""The README's quick start, block by block, against localstripe."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import stripe

from tests.support import localstripe
from tests.support.programs import ROOT, eventually
from tests.support.terminal import on_terminal


def blocks():
    section = (ROOT / "README.md").read_text().split("\n## Quick start\n")[1].split("\n## ")[0]
    return re.findall(r"^```\w+\n(.*?)^```$", section, re.MULTILINE | re.DOTALL)


def append(path, text):
    path.write_text(f"{path.read_text()}\n{text}")


def bash(script, folder, env):
    return subprocess.run(
        ["bash", "-c", script], cwd=folder, env=env, capture_output=True, text=True
    )


@pytest.fixture
def stripe_url():
    with localstripe.running() as url:
        yield url


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_quick_start_pays_once_and_only_after_approval(tmp_path, stripe_url):
    install, tool, policy, serve, call, approve, show = blocks()
    api = stripe.StripeClient(localstripe.SECRET_KEY, base_addresses={"api": stripe_url}).v1
    # This Python is the reader's python3, and nothing of this environment's is on their PATH.
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").symlink_to(Path(sys.executable).resolve())
    others = [each for each in os.get_exec_path() if not Path(each, "sayso").exists()]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
        "PATH": os.pathsep.join([str(tmp_path / "bin"), *others]),
        "PIP_CONSTRAINT": str(ROOT / "constraints.txt"),
        "SAYSO_CHECKOUT": str(ROOT),
        "STRIPE_API_KEY": localstripe.SECRET_KEY,
        "STRIPE_API_BASE": stripe_url,
    }
    installed = bash("set -e\n" + install, tmp_path, env)
    assert installed.returncode == 0, installed.stderr

    folder, log = tmp_path / "refunds", tmp_path / "serve.log"
    append(folder / "tools.py", tool)
    append(folder / "sayso.toml", policy)
    append(folder / "sayso.toml", "[server]\nport = 0\n")  # the usual port may be someone's
    # Each block gets a shell of its own, so what an earlier one set is set again.
    activate = "set -e\n. .venv/bin/activate\n"
    with log.open("w") as output:
        first_terminal = subprocess.Popen(
            ["bash", "-c", activate + serve],
            cwd=folder,
            env=env,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        eventually(lambda: "serving" in log.read_text() or first_terminal.poll() is not None, 200)
        assert first_terminal.poll() is None, log.read_text()
        env["SAYSO_URL"] = re.search(r"serving (\S+)", log.read_text())[1]

        called = bash(call, folder, env)
        answers = re.findall(r"^(op_\w+) +(\w+)", called.stdout, re.MULTILINE)
        assert answers, called.stderr
        operation_id = answers[0][0]
        assert answers == [(operation_id, "pending")] * 5
        assert api.refunds.list().data == []

        with on_terminal(["bash", "-c", activate + approve], env, cwd=folder) as terminal:
            terminal.expect("[y/N]")
            assert '"250.00"' in terminal.shown
            assert api.refunds.list().data == []
            terminal.type("y\n")
            assert terminal.finish() == 0, terminal.shown

        token = (folder / "tokens/developer").read_text()
        shown = bash(activate + show, folder, env | {"SAYSO_TOKEN": token}).stdout
        late = bash(call, folder, env)
    finally:
        if first_terminal.poll() is None:
            os.killpg(first_terminal.pid, signal.SIGTERM)
        first_terminal.wait()

    (saved,) = api.refunds.list().data
    assert saved.payment_intent == (folder / "payment.txt").read_text().strip()
    assert (saved.amount, saved.metadata["operation"]) == (25_000, operation_id)
    assert shown.startswith(f"{operation_id}  succeeded")
    assert saved.id in shown.partition("Evidence from the source system")[2]
    assert (late.returncode, late.stdout.count("nothing new was done")) == (0, 5)
