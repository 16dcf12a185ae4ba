"""sayso check"""

import os
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer

from sayso.cli.exits import Code
from sayso.cli.host import project
from sayso.cli.options import DEFAULT_CONFIG, Config, Json
from sayso.cli.screen import Screen, print_json, text

if TYPE_CHECKING:
    from sayso.policy.check.weaknesses import Weakness

app = Typer()


@app.command(rich_help_panel=project.PANEL)
def check(
    config: Config = DEFAULT_CONFIG,
    strict: Annotated[bool, Option("--strict", help="Fail on a warning too.")] = False,
    as_sarif: Annotated[bool, Option("--sarif", help="Print SARIF, for a code host.")] = False,
    as_json: Json = False,
) -> None:
    """Find any yes that an agent or a customer could write."""
    from sayso.policy.check import sarif
    from sayso.project import loading

    with redirect_stdout(sys.stderr):  # the project's code may print
        loaded = loading.load(config)
    findings = loaded.policy.findings
    standing = [each for each in findings if each.excepted_because is None]
    is_sound = not any(each.blocks or strict for each in standing)
    if as_sarif:
        print_json(sarif.report(findings, Path(os.path.relpath(loaded.folder))))
    elif as_json:
        print_json({"sound": is_sound, "findings": [asdict(each) for each in findings]})
    else:
        screen = Screen()
        for finding in findings:
            _show(screen, finding)
        errors = sum(each.blocks for each in standing)
        counts = (
            f"Tools: {len(loaded.tools)}. Errors: {errors}. Warnings: {len(standing) - errors}."
        )
        verdict = text("Not sound", style="bold red") if errors else text("Sound", style="green")
        screen.say(verdict, f". {counts}", "" if errors or is_sound else " --strict allows none.")
    raise Exit(Code.OK if is_sound else Code.UNSOUND)


def _show(screen: Screen, finding: "Weakness") -> None:
    label, colour = finding.severity, "red" if finding.blocks else "yellow"
    kind = text("accepted", style="dim") if finding.excepted_because else text(label, style=colour)
    screen.say(f"{finding.place}: ", kind, f": {finding.message}")
    if finding.path:
        screen.command(" -> ".join(finding.path))
    why = finding.excepted_because
    screen.item(f"Because: {why}" if why else f"Fix: {finding.fix}")
    screen.say()
