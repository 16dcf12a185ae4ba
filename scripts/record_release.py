"""Record what later releases must keep, for the tests in tests/released.

It adds a populated database of the current format, notes the digests of the migrations, and
rewrites the snapshots of the Python API, the command line, the settings and OpenAPI.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from sayso.db import dumps, migrate, tables

ROOT = Path(__file__).resolve().parent.parent
RELEASED = ROOT / "tests" / "released"


def record_database() -> None:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "src"), str(ROOT)])}
        command = [sys.executable, "-m", "tests.released.populate"]
        subprocess.run(command, cwd=folder, env=environment, check=True)
        with tables.snapshot(Path(folder, "copy.db")) as made:
            number = dumps.format_of(made)
            dump = RELEASED / "databases" / f"format-{number}.jsonl"
            dump.write_bytes(b"".join(dumps.lines(dumps.items(made, number))))
        shutil.copy(Path(folder, "facts.json"), dump.with_suffix(".json"))
    print(f"Recorded a database of format {number}.")


def record_migrations() -> None:
    digests = [hashlib.sha256(each.encode()).hexdigest() for each in migrate.scripts()]
    (RELEASED / "migrations.json").write_text(json.dumps(digests, indent=1) + "\n")


def record_surfaces(allow_breaks: bool) -> None:
    sys.path.insert(0, str(ROOT))
    from tests.released import surfaces

    found = {name: set(describe()) for name, describe in surfaces.SURFACES.items()}
    if not allow_breaks:
        broken = [it for n in found for it in surfaces.breaks(surfaces.recorded(n), found[n])]
        if broken:
            sys.exit("\n".join([*broken, "Nothing was recorded. See --allow-breaks."]))
    for name, facts in found.items():
        (surfaces.FOLDER / f"{name}.txt").write_text("\n".join(sorted(facts)) + "\n", "utf-8")
        print(f"Recorded {len(facts)} facts about {name}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--allow-breaks", action="store_true", help="for what was never released")
    record_surfaces(parser.parse_args().allow_breaks)
    record_migrations()
    record_database()
