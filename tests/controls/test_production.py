"""Production refuses the demo, and nothing else that began in development."""

import pytest

import sayso
from sayso.cli.host import starter
from sayso.demo import folder as files
from sayso.demo.running import running
from sayso.project.doctor.run import examine
from tests.support.gates import sql


def edit(folder, old, new):
    path = folder / "sayso.toml"
    path.write_text(path.read_text().replace(old, new))


def test_the_demo_does_not_start_in_production(tmp_path):
    files.write_project(tmp_path)
    edit(tmp_path, 'environment = "development"', "")
    with pytest.raises(sayso.ConfigError, match="one click"), running(tmp_path, 0):
        pass
    assert not {"sayso.db", "tokens.json"} & {path.name for path in tmp_path.iterdir()}


def test_the_demo_s_database_is_refused_and_its_files_are_not(tmp_path):
    with running(tmp_path, 0) as demo:
        rules = sql(tmp_path / "sayso.db", "SELECT policy, code FROM rules")
    edit(tmp_path, '"development"', '"production"')
    with pytest.raises(sayso.ConfigError, match="demo's database") as raised, sayso.Gate(tmp_path):
        pass
    assert raised.value.code == "demo_in_production"
    assert sql(tmp_path / "sayso.db", "SELECT policy, code FROM rules") == rules
    assert ("environment", "problem") in [each[:2] for each in examine(tmp_path)]

    edit(tmp_path, "sayso.db", "real.db")
    with sayso.Gate(tmp_path) as gate, pytest.raises(sayso.Unauthenticated):
        gate.client(demo.tokens["admin"]).me()


def test_a_starter_project_goes_to_production(tmp_path):
    starter.create(tmp_path)
    edit(tmp_path, '"development"', '"production"')
    with sayso.Gate(tmp_path) as gate:
        token = (tmp_path / "tokens/developer").read_text().strip()
        assert gate.client(token).me().environment == "production"
