"""The gate's tools, and the acceptance of their builds."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from sayso.cli import arguments, consent
from sayso.cli.options import Json, Yes, connect
from sayso.cli.remote import views
from sayso.cli.screen import Part, Screen, print_json, text, value, when
from sayso.values.errors import InvalidInput, NotFound, did_you_mean

if TYPE_CHECKING:
    from sayso.client.blocking import Client
    from sayso.wire.replies import Tool

app = Typer()
group = Typer(help="See the tools, and accept their builds.")
app.add_typer(group, name="tools", rich_help_panel="Oversight")

_OFF = text("not accepted", style="yellow")

Name = Annotated[str, Argument(metavar="NAME")]


@group.command("list")
def list_tools(as_json: Json = False) -> None:
    """List the tools that you may call or oversee."""
    with connect() as gate:
        found = gate.tools()
    if as_json:
        print_json({"items": found, "next": None})
        return
    rows = [(it.name, it.kind, it.guarantee or "", it.owner, _standing(it)) for it in found]
    Screen().table(("Name", "Kind", "Receiver", "Owner", "Build"), rows)


@group.command()
def show(name: Name, as_json: Json = False) -> None:
    """Show a tool's arguments, guarantee and build."""
    with connect() as gate:
        tool = _find(gate, name)
    if as_json:
        print_json(tool)
    else:
        _show(Screen(), tool)


@group.command()
def accept(
    name: Name,
    build: Annotated[
        str | None, Option(metavar="DIGEST", help="The build that you tested. Nothing is asked.")
    ] = None,
    file: Annotated[
        Path | None, Option("--report", metavar="FILE", help="The JSON that `sayso drill` wrote.")
    ] = None,
    answers: Annotated[
        list[str] | None,
        Option("--response", metavar="CASE=TEXT", help="The safe response for a case not run."),
    ] = None,
    not_drilled: Annotated[
        str | None,
        Option(metavar="TEXT", help="Without a report: one safe response for every case."),
    ] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """As its owner, accept a tool's build for this release. A write needs a drill's report."""
    report, responses = _report(file) if file else None, _responses(answers or [])
    with connect() as gate:
        if build is None:
            tool = _find(gate, name)
            screen = consent.screen_for(yes, as_json, "--build")
            _show(screen, tool)
            _show_grounds(screen, report, {"*": not_drilled} if not_drilled else responses)
            consent.ask("Accept this build?", yes)
            build = tool.build
        tool = gate.accept_build(
            name, build, report=report, responses=responses, not_drilled=not_drilled
        )
    if as_json:
        print_json(tool)
    else:
        Screen().say(
            f"This build of {tool.name} is ", _standing(tool), f" for release {tool.release}."
        )


@group.command("report")
def show_report(name: Name, as_json: Json = False) -> None:
    """Show the drill report and safe responses on which a build was accepted."""
    with connect() as gate:
        grounds = gate.acceptance(name)
    if as_json:
        print_json(grounds)
        return
    screen = Screen()
    screen.field("Build", grounds.build)
    screen.field("Release", grounds.release)
    screen.field("By", f"{grounds.accepted_by}, {when(grounds.accepted_at)}")
    _show_grounds(screen, grounds.report, grounds.responses)


def _report(file: Path) -> dict[str, Any]:
    from sayso.wire import drills

    try:
        report = arguments.gather({}, None, None, file)
        drills.read(report)
    except InvalidInput as error:
        place = f"{error.field}: " if (error.field or "").startswith("report.") else ""
        raise InvalidInput(f"{file}: {place}{error.message}", field="--report") from None
    return report


def _responses(answers: list[str]) -> dict[str, str]:
    pairs = [each.partition("=") for each in answers]
    if not all(name and words.strip() for name, _, words in pairs):
        raise InvalidInput('is written CASE=TEXT, as in halt="Call payments."', field="--response")
    return {name: words for name, _, words in pairs}


def _show_grounds(
    screen: Screen, report: Mapping[str, Any] | None, responses: Mapping[str, str]
) -> None:
    from sayso.cli.host.drill import show_cases
    from sayso.wire import drills

    if report:
        screen.say()
        show_cases(screen, drills.read(report))
    if responses:
        screen.heading("Safe responses" if report else "Not drilled. The safe response")
        for name, words in responses.items():
            screen.item("" if name == "*" else f"{name}: ", words)


def _standing(tool: "Tool") -> Part:
    if tool.drill == "not_drilled":
        return text("accepted ", text("(not drilled)", style="yellow"))
    return _OFF if not tool.accepted else "accepted (drilled)" if tool.drill else "accepted"


def _find(gate: "Client", name: str) -> "Tool":
    found = {each.name: each for each in gate.tools()}
    if name not in found:
        raise NotFound(f"You can see no tool named {name!r}.{did_you_mean(name, found)}")
    return found[name]


def _show(screen: Screen, tool: "Tool") -> None:
    screen.say(text(tool.name, style="bold"), f"  a {tool.kind}, owned by {tool.owner}")
    if tool.description:
        screen.say(" ".join(tool.description.split()))
    screen.say()
    if tool.kind == "write":
        screen.field("Write", views.receiver(tool))
        verb = "enforces" if tool.enforces_version else "does not enforce"
        screen.field("Version", f"The receiver {verb} versions.")
    screen.field("Target", tool.target or "None.")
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
        default = text("default ", value(each["default"])) if "default" in each else "optional"
        need = "required" if name in schema.get("required", ()) else default
        about = f". {each['description']}" if "description" in each else ""
        rows.append((name, text(arguments.describe(schema, name), ", ", need, about)))
    if rows:
        screen.say()
        screen.table(("Argument", "Type"), rows)
