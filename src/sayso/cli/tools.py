"""The gate's tools, and the acceptance of their builds."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from sayso.cli import arguments, consent, views
from sayso.cli.options import Json, Yes, connect
from sayso.cli.screen import Screen, print_json, text, value
from sayso.core.errors import NotFound, did_you_mean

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
    rows = [
        (it.name, it.kind, it.guarantee or "", it.owner, "accepted" if it.accepted else _OFF)
        for it in found
    ]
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
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """As its owner, accept a tool's build for this release."""
    with connect() as gate:
        if build is None:
            tool = _find(gate, name)
            _show(consent.screen_for(yes, as_json, "--build"), tool)
            consent.ask("Accept this build?", yes)
            build = tool.build
        tool = gate.accept_build(name, build)
    if as_json:
        print_json(tool)
    else:
        Screen().say(f"This build of {tool.name} is accepted for release {tool.release}.")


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
    schema, rows = tool.arguments, []
    for name, each in schema.get("properties", {}).items():
        default = text("default ", value(each["default"])) if "default" in each else "optional"
        need = "required" if name in schema.get("required", ()) else default
        about = f". {each['description']}" if "description" in each else ""
        rows.append((name, text(arguments.describe(schema, name), ", ", need, about)))
    if rows:
        screen.say()
        screen.table(("Argument", "Type"), rows)
