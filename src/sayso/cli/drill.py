"""sayso drill"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from sayso.cli import arguments, host
from sayso.cli.exits import Code
from sayso.cli.options import DEFAULT_CONFIG, Config, Json
from sayso.cli.screen import Screen, print_json, text

if TYPE_CHECKING:
    from sayso.wire.drills import Case, Report

app = Typer()

_OUTCOMES = {
    "held": text("held    ", style="green"),
    "breached": text("BREACHED", style="bold red"),
    "not_run": text("not run ", style="yellow"),
}


def show_cases(screen: Screen, report: "Report") -> None:
    for case in report.cases:
        _show_case(screen, case)
    _show_totals(screen, report)


def _show_case(screen: Screen, case: "Case") -> None:
    facts = case.detail
    if case.outcome == "held":
        facts = f"requests {case.requests}, effects {case.effects}"
        facts += f", refused by the {case.refused_by}" if case.refused_by else ""
    screen.hang(text(_OUTCOMES[case.outcome], f"  {case.name:<26}"), text(facts))


def _show_totals(screen: Screen, report: "Report") -> None:
    held, breached, not_run = (len(report.named(it)) for it in ("held", "breached", "not_run"))
    screen.say()
    screen.say(f"Held: {held}. Breached: {breached}. Not run: {not_run}.", style="bold")
