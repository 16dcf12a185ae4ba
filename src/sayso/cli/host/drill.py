"""sayso drill"""

import asyncio
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from sayso.cli import arguments, files
from sayso.cli.commands import HOST, Commands, Output
from sayso.cli.exits import Code
from sayso.cli.options import DEFAULT_CONFIG, Config, argument, option
from sayso.cli.screen import Screen, text
from sayso.values.errors import SaysoError
from sayso.wire.drills import Case, Report

if TYPE_CHECKING:
    from sayso.drill.run import Drill
    from sayso.drill.samples import Samples

commands = Commands(HOST)

_OUTCOMES = {
    "held": text("passed", style="green"),
    "breached": text("BREACHED", style="bold red"),
    "not_run": text("not run", style="yellow"),
}


@commands.add()
def drill(
    out: Output,
    tool: Annotated[str, argument("TOOL", "A write tool of the project.")],
    pairs: arguments.Pairs = None,
    config: Config = DEFAULT_CONFIG,
    folder: Annotated[
        Path | None,
        option("FOLDER", "For the worksheet. By default, the project's worksheets/.", "--out"),
    ] = None,
) -> object:
    """In a test environment, try to get a write past its checks. It makes real writes.

    The sample call is NAME=VALUE pairs, or comes from the project's drills.py.
    """
    from sayso.drill import samples
    from sayso.drill.run import Drill
    from sayso.project import loading

    it = Drill(loading.load(config, is_offline=True), tool)
    if pairs:
        call = arguments.gather(it.tool.arguments.schema, pairs)
        given = samples.Samples(tool, call, _place="The command line")
    else:
        given = samples.declared(it.project.folder, tool)
    folder = folder or it.project.folder / "worksheets"
    report = run(out, it, given, folder, partial(_show_case, out))
    if out.code is Code.OK:
        out.say("`sayso release` submits this version to production. Or its owner completes this:")
        answers = "".join(f" --response {gap}=" for gap in report.gaps())
        out.command(_accept(report, folder) + answers)
    return report


def run(
    out: Output, it: "Drill", given: "Samples", folder: Path, tell: Callable[[Case], None]
) -> Report:
    """Drill it, write its worksheet, say how it went, and set the exit code."""
    from sayso.drill import worksheet

    unwritable = f"{folder} cannot be written"
    with files.explaining(unwritable, "--out"):  # now, before any sample is used up
        folder.mkdir(parents=True, exist_ok=True)
    report = it.run(given, tell)
    is_breached = bool(report.named("breached"))
    standing = _turn_off(it, report) if is_breached else ""
    document, page = folder / f"{report.tool}.json", folder / f"{report.tool}.html"
    with files.explaining(unwritable, "--out"):
        document.write_text(report.model_dump_json(indent=2) + "\n", encoding="utf-8")
        page.write_text(worksheet.page(report), encoding="utf-8")
    _show_totals(out, report)
    out.say(f"The worksheet is {page}")
    if is_breached:
        (out.warnings if out.as_json else out).say(standing)
        out.say("If production runs this version, its owner turns it off there with:")
        out.command(_accept(report, folder))
    out.code = Code.BREACHED if is_breached else Code.OK if report.is_proof else Code.NOT_VERIFIED
    return report


def _accept(report: Report, folder: Path) -> str:
    document = shlex.quote(str(folder / f"{report.tool}.json"))
    return f"sayso tools accept {report.tool} --report {document}"


def show_if_failed(screen: Screen, case: Case) -> None:
    if case.outcome == "breached" or (case.name, case.outcome) == ("honest_path", "not_run"):
        _show_case(screen, case)


def _turn_off(it: "Drill", report: Report) -> str:
    """Says how it went. It does not raise, because the report of a breach must not be lost."""
    try:
        asyncio.run(it.turn_off(report))
    except SaysoError as error:
        return f"This version could not be turned off, so halt {report.tool}. {error}"
    return f"This version of {report.tool} is off in this project until its owner accepts it anew."


def show_cases(screen: Screen, report: Report) -> None:
    for case in report.cases:
        _show_case(screen, case)
    screen.say()
    _show_totals(screen, report)


def _show_case(screen: Screen, case: Case) -> None:
    counts = f" (requests {case.requests}, effects {case.effects})" * (case.outcome == "held")
    outcome, name = text(_OUTCOMES[case.outcome]), text(case.name)
    outcome.align("left", 10)
    name.align("left", max(26, name.cell_len + 2))
    screen.hang(outcome + name, text(case.detail, text(counts, style="dim")))


def _show_totals(screen: Screen, report: Report) -> None:
    held, breached, not_run = (len(report.named(it)) for it in ("held", "breached", "not_run"))
    screen.say(f"Passed: {held}. Breached: {breached}. Not run: {not_run}.", style="bold")
