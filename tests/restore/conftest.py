import json
from pathlib import Path

import pytest

from sayso.cli import main


class Host:
    """Runs the host's commands for a project that has nothing but a `database`."""

    def __init__(self, folder, capsys, new_database):
        self.folder, self._capsys, self.new_database = folder, capsys, new_database
        self.tenant = "default"

    def run(self, database, *words):
        config = self.folder / "host.toml"
        config.write_text(f'tenant = "{self.tenant}"\ndatabase = {json.dumps(str(database))}\n')
        self._capsys.readouterr()
        code = main.run([*map(str, words), "--config", str(config)])
        return code, "".join(self._capsys.readouterr())

    def do(self, database, *words):
        code, printed = self.run(database, *words, "--json")
        assert code == 0, printed
        return json.loads(printed)

    def back_up(self, database, name="backup.gz"):
        return Path(self.do(database, "backup", self.folder / name)["file"])

    def restored(self, rig, backup, **options):
        """Start the rig on a new database that holds this backup. Returns the halt's id."""
        rig.stop()
        rig.database = self.new_database(like=rig.database)
        halt = self.do(rig.database, "restore", backup)["halt"]
        rig.start(**options)
        return halt


@pytest.fixture
def host(request, tmp_path, capsys):
    made = []

    def new_database(like):
        if not str(like).startswith("postgres"):
            made.append(None)
            return str(tmp_path / f"new-{len(made)}.db")
        made.append(request.getfixturevalue("cluster").create_database())
        return made[-1]

    return Host(tmp_path, capsys, new_database)
