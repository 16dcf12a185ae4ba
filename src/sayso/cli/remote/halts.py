"""Stop writes, and let them go on."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from sayso.cli.options import Json, connect
from sayso.cli.screen import Screen, print_json, text, value, when

if TYPE_CHECKING:
    from sayso.wire.replies import Halt

app = Typer()

_PANEL = "Halts"


@app.command(rich_help_panel=_PANEL)
def halt(
    reason: Annotated[str, Option(metavar="TEXT", help="Why. Callers can read it.")],
    tool: Annotated[str | None, Option(metavar="NAME", help="Only this tool.")] = None,
    build: Annotated[str | None, Option(metavar="DIGEST", help="Only this build.")] = None,
    agent: Annotated[str | None, Option(metavar="NAME", help="Only this agent.")] = None,
    tenant: Annotated[str | None, Option(metavar="NAME", help="Only this tenant.")] = None,
    as_json: Json = False,
) -> None:
    """Stop whatever matches every scope given; with none, everything."""
    with connect() as gate:
        thrown = gate.halt(reason, tool=tool, build=build, agent=agent, tenant=tenant)
    if as_json:
        print_json(thrown)
    else:
        _show(thrown)
        Screen().say(f"Lift it with: sayso resume {thrown.id}")


@app.command(rich_help_panel=_PANEL)
def halts(as_json: Json = False) -> None:
    """List the halts in force."""
    with connect() as gate:
        found = gate.halts()
    if as_json:
        print_json({"items": found, "next": None})
    elif not found:
        Screen().say("No halt is in force.")
    else:
        for each in found:
            _show(each)


@app.command(rich_help_panel=_PANEL)
def resume(
    halt_id: Annotated[str, Argument(metavar="ID", help="The halt's id.")], as_json: Json = False
) -> None:
    """Lift a halt. What it held is evaluated afresh."""
    with connect() as gate:
        lifted = gate.resume(halt_id)
    if as_json:
        print_json(lifted)
    else:
        Screen().say(f"Lifted the halt on {_scope(lifted)}. What it held is evaluated afresh.")


def _scope(it: "Halt") -> str:
    scopes = {"tool": it.tool, "build": it.build, "agent": it.agent, "tenant": it.tenant}
    return ", ".join(f"{kind} {name}" for kind, name in scopes.items() if name) or "everything"


def _show(it: "Halt") -> None:
    screen = Screen()
    screen.say(it.id, "  ", text(f"halts {_scope(it)}", style="bold red"))
    screen.item(f"By {it.thrown_by}, {when(it.thrown_at)}: ", value(it.reason))
    if it.in_flight:
        screen.item(f"Already sent, and may still land: {' '.join(it.in_flight)}", style="yellow")
    else:
        screen.item("No write is in flight.")
