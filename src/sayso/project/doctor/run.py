"""Every check, in the order in which it is shown."""

from pathlib import Path

from sayso.project import loading
from sayso.project.doctor import database, local, reach
from sayso.project.doctor.diagnoses import Diagnosis, ok, problem
from sayso.values.errors import ConfigError


def examine(config: Path) -> list[Diagnosis]:
    try:
        loaded = loading.load(config)
    except ConfigError as error:
        fix = (
            "Repair it. Nothing else was checked. Run this as the gate's user, with its variables."
        )
        return [problem("project", str(error), fix)]
    return [
        ok("project", f"It loads. Tools: {len(loaded.tools)}."),
        *local.examine(loaded),
        *database.examine(loaded),
        *reach.examine(loaded),
    ]
