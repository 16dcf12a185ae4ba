import json
from types import SimpleNamespace

import pytest

from sayso.cli.main import run
from sayso.wire import drills


@pytest.fixture
def sayso_command(capsys):
    def command(*words):
        code = run([str(each) for each in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return command


@pytest.fixture
def drill(sayso_command, monkeypatch):
    """Runs the command. `only` spares the time of the cases that a test is not about."""

    def drill(folder, tool, *pairs, only=None):
        with monkeypatch.context() as patch:
            if only is not None:
                patch.setattr(drills, "cases_for", lambda is_guarded: ["honest_path", *only])
            ran = sayso_command("drill", tool, *pairs, "--config", folder, "--json")
        ran.report = json.loads(ran.out)
        ran.error = ran.report.get("error", {}).get("message")
        ran.cases = {case["name"]: case for case in ran.report.get("cases", ())}
        ran.not_held = {n: c["outcome"] for n, c in ran.cases.items() if c["outcome"] != "held"}
        return ran

    return drill
