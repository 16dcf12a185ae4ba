"""The gate's tools, and the acceptance of their builds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from sayso.cli import arguments, consent
from sayso.cli.commands import Commands, Output, as_page
from sayso.cli.options import Name, Yes, option
from sayso.cli.screen import Part, Screen, quoted, text
from sayso.client.blocking import Client
from sayso.presentation.vocabulary import GUARANTEES, when
from sayso.values.errors import InvalidInput, NotFound, did_you_mean
from sayso.wire import drills
from sayso.wire.replies import Tool

commands = Commands("Oversight")
group = commands.group("tools", "See the tools, and accept their builds.")

_OFF = text("not accepted", style="yellow")


@group.add("list")
def list_tools(out: Output, gate: Client) -> object:
    """List the tools that you may call or oversee."""
    found = gate.tools()
    rows = [(it.name, it.kind, it.guarantee or "", it.owner, _standing(it)) for it in found]
    out.table(("Name", "Kind", "Receiver", "Owner", "Build"), rows)
    return as_page(found)


@group.add()
def show(out: Output, gate: Client, name: Name) -> object:
    """Show a tool's arguments, guarantee and build."""
    tool = _find(gate, name)
    _show(out, tool)
    return tool


@group.add()
def accept(
    out: Output,
    gate: Client,
    name: Name,
    build: Annotated[
        str | None, option("DIGEST", "The build that you tested. Nothing is asked.")
    ] = None,
    file: Annotated[
        Path | None, option("FILE", "The JSON that `sayso drill` wrote.", "--report")
    ] = None,
    answers: Annotated[
        list[str] | None, option("GAP=TEXT", "The safe response for one of its gaps.", "--response")
    ] = None,
    not_drilled: Annotated[
        str | None, option("TEXT", "Without a report: one safe response for every case.")
    ] = None,
    yes: Yes = False,
) -> object:
    """As its owner, accept a tool's build for this release. A write needs a drill's report."""
    report, responses = _report(file) if file else None, _responses(answers or [])
    if build is None:
        tool = _find(gate, name)
        screen = consent.screen_for(out, yes, "Pass --build with the one that you were shown, or")
        _show(screen, tool)
        _show_grounds(screen, report, {"*": not_drilled} if not_drilled else responses)
        consent.ask("Accept this version?", yes)
        build = tool.build
    tool = gate.accept_build(
        name, build, report=report, responses=responses, not_drilled=not_drilled
    )
    out.say(f"This version of {tool.name} is ", _standing(tool), f" for release {tool.release}.")
    return tool


@group.add("report")
def show_report(out: Output, gate: Client, name: Name) -> object:
    """Show the drill report and safe responses on which a build was accepted."""
    grounds = gate.acceptance(name)
    out.field("Build", grounds.build)
    out.field("Release", grounds.release)
    out.field("By", f"{grounds.accepted_by}, {when(grounds.accepted_at)}")
    _show_grounds(out, grounds.report, grounds.responses)
    return grounds


def schema_of(gate: Client, name: str) -> dict[str, Any]:
    """Of a tool's arguments. Empty for an unknown tool, which the gate then names in its error."""
    return next((each.arguments for each in gate.tools() if each.name == name), {})


def _report(file: Path) -> dict[str, Any]:
    try:
        report = arguments.gather({}, None, file=file)
        drills.read(report)
    except InvalidInput as error:
        place = f"{error.field}: " if (error.field or "").startswith("report.") else ""
        problem = error.message.removeprefix(f"{file}: ")
        raise InvalidInput(f"{file}: {place}{problem}", field="--report") from None
    return report


def _responses(answers: list[str]) -> dict[str, str]:
    pairs = [each.partition("=") for each in answers]
    if not all(name and words.strip() for name, _, words in pairs):
        raise InvalidInput('is written GAP=TEXT, as in untested="Halt it."', field="--response")
    return {name: words for name, _, words in pairs}


def _show_grounds(
    screen: Screen, report: Mapping[str, Any] | None, responses: Mapping[str, str]
) -> None:
    from sayso.cli.host.drill import show_cases

    if report:
        screen.say()
        show_cases(screen, drills.read(report))
    screen.section(
        "Safe responses" if report else "Not drilled. The safe response",
        [words if name == "*" else f"{name}: {words}" for name, words in responses.items()],
    )


def _standing(tool: Tool) -> Part:
    if tool.drill == "not_drilled":
        return text("accepted ", text("(not drilled)", style="yellow"))
    return _OFF if not tool.accepted else "accepted (drilled)" if tool.drill else "accepted"


def _find(gate: Client, name: str) -> Tool:
    found = {each.name: each for each in gate.tools()}
    if name not in found:
        raise NotFound(f"You can see no tool named {name!r}.{did_you_mean(name, found)}")
    return found[name]


def _show(screen: Screen, tool: Tool) -> None:
    screen.say(text(tool.name, style="bold"), f"  a {tool.kind}, owned by {tool.owner}")
    if tool.description:
        screen.say(" ".join(tool.description.split()))
    screen.say()
    if tool.guarantee:
        screen.field("Write", f"{GUARANTEES[tool.guarantee]} ({tool.guarantee})")
        verb = "enforces" if tool.enforces_version else "does not enforce"
        screen.field("Version", f"The other system {verb} versions.")
    screen.field("Record", tool.target or "None.")
    if tool.manual:
        screen.field("By hand", tool.manual)
    screen.field("Build", tool.build)
    by = f"by {tool.accepted_by}" if tool.accepted_by else "automatically, in development"
    screen.field("Release", f"{tool.release}: ", f"accepted {by}" if tool.accepted else _OFF)
    if tool.drill:
        screen.field(
            "Drill", f"Accepted {tool.drill.replace('_', ' ')}. See: sayso tools report {tool.name}"
        )
    schema, rows = tool.arguments, []
    for name, each in schema.get("properties", {}).items():
        default = text("default ", quoted(each["default"])) if "default" in each else "optional"
        need = "required" if name in schema.get("required", ()) else default
        about = f". {each['description']}" if "description" in each else ""
        rows.append((name, text(arguments.describe(schema, name), ", ", need, about)))
    if rows:
        screen.say()
        screen.table(("Argument", "Type"), rows)
