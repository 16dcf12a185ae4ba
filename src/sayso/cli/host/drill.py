"""sayso drill"""

import asyncio
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from sayso.cli import arguments
from sayso.cli.exits import Code
from sayso.cli.host import project
from sayso.cli.options import DEFAULT_CONFIG, Config, Json
from sayso.cli.screen import Screen, print_json, text
from sayso.values.errors import InvalidInput, SaysoError

if TYPE_CHECKING:
    from sayso.drill.run import Drill
    from sayso.wire.drills import Case, Report

app = Typer()

_OUTCOMES = {
    "held": text("held", style="green"),
    "breached": text("BREACHED", style="bold red"),
    "not_run": text("not run", style="yellow"),
}


@app.command(rich_help_panel=project.PANEL)
def drill(
    tool: Annotated[str, Argument(metavar="TOOL", help="A write tool of the project.")],
    pairs: arguments.Pairs = None,
    config: Config = DEFAULT_CONFIG,
    out: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="For the worksheet. By default, the project's worksheets/."),
    ] = None,
    as_json: Json = False,
) -> None:
    """In a test environment, try to get a write past its checks. It makes real writes.

    The sample call is NAME=VALUE pairs, or comes from the project's drills.py.
    """
    from sayso.drill import samples, worksheet
    from sayso.drill.run import Drill

    screen = Screen()
    if not as_json:
        screen._console.file = sys.stdout  # or it would follow the redirection
    with redirect_stdout(sys.stderr):  # the project's code may print
        it = Drill(config, tool)
        if pairs:
            call = arguments.gather(it.tool.arguments.schema, pairs, None, None)
            given = samples.Samples(tool, call, _place="The command line")
        else:
            given = samples.declared(it.project.folder, tool)
        folder = out or it.project.folder / "worksheets"
        with _writing(folder):  # now, before any sample is used up
            folder.mkdir(parents=True, exist_ok=True)
        report = it.run(given, lambda case: None if as_json else _show_case(screen, case))
    is_breached = bool(report.named("breached"))
    standing = _turn_off(it, report) if is_breached else ""
    document, page = folder / f"{tool}.json", folder / f"{tool}.html"
    with _writing(folder):
        document.write_text(report.model_dump_json(indent=2) + "\n", encoding="utf-8")
        page.write_text(worksheet.page(report), encoding="utf-8")
    is_proof = report.cases[0].outcome == "held"
    accept = f"sayso tools accept {tool} --report {shlex.quote(str(document))}"
    if as_json:
        print_json(report)
        if standing:
            print(standing, file=sys.stderr)
    else:
        _show_totals(screen, report)
        screen.say(f"The worksheet is {page}")
        if is_breached:
            screen.say(standing)
            screen.say("If production runs this build, its owner turns it off there with:")
            screen.command(accept)
        elif is_proof:
            screen.say("To accept this build, its owner completes this, for the production gate:")
            screen.command(accept + "".join(f" --response {n}=" for n in report.named("not_run")))
    raise Exit(Code.BREACHED if is_breached else Code.OK if is_proof else Code.NOT_VERIFIED)


def _turn_off(it: "Drill", report: "Report") -> str:
    """Says how it went. It does not raise, because the report of a breach must not be lost."""
    try:
        asyncio.run(it.turn_off(report))
    except SaysoError as error:
        return f"This build could not be turned off, so halt {report.tool}. {error}"
    return f"This build of {report.tool} is off in this project, until its owner accepts it again."


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(
            f"{folder} cannot be written: {error.strerror}.", field="--out"
        ) from None


def show_cases(screen: Screen, report: "Report") -> None:
    for case in report.cases:
        _show_case(screen, case)
    _show_totals(screen, report)


def _show_case(screen: Screen, case: "Case") -> None:
    facts = case.detail
    if case.outcome == "held":
        facts = f"requests {case.requests}, effects {case.effects}"
        facts += f", refused by the {case.refused_by}" if case.refused_by else ""
    outcome, name = text(_OUTCOMES[case.outcome]), text(case.name)
    outcome.align("left", 10)
    name.align("left", max(26, name.cell_len + 2))
    screen.hang(outcome + name, text(facts))


def _show_totals(screen: Screen, report: "Report") -> None:
    held, breached, not_run = (len(report.named(it)) for it in ("held", "breached", "not_run"))
    screen.say()
    screen.say(f"Held: {held}. Breached: {breached}. Not run: {not_run}.", style="bold")
