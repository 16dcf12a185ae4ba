"""Open and close runs, and manage their grants."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from sayso.cli import arguments
from sayso.cli.options import Json, connect
from sayso.cli.remote import tokens
from sayso.cli.screen import Screen, pairs, print_json, value, when
from sayso.values import saved
from sayso.values.errors import InvalidInput

if TYPE_CHECKING:
    from sayso.wire.replies import Grant, Run

_PANEL = "Runs"
_LONGEST_TOKEN = 20_000

app = Typer()
runs = Typer(help="Open, show and close runs.")
grants = Typer(help="Make, list and revoke a run's grants.")
app.add_typer(runs, name="runs", rich_help_panel=_PANEL)
app.add_typer(grants, name="grants", rich_help_panel=_PANEL)

RunId = Annotated[str, Argument(metavar="RUN", help="The run's id.")]
ValidFor = Annotated[str | None, Option(metavar="LENGTH", help="Such as 15m or 2h.")]


@runs.command("open")
def open_run(
    agent: Annotated[str, Argument(metavar="AGENT")],
    initiator: Annotated[str | None, Option(metavar="NAME", help="By default, you.")] = None,
    request: Annotated[
        str | None, Option(metavar="TEXT", help="The initiator's own words.")
    ] = None,
    scope: Annotated[
        list[str] | None, Option(metavar="TOOL", help="Only this tool. Repeat it for more.")
    ] = None,
    valid_for: ValidFor = None,
    as_json: Json = False,
) -> None:
    """Print a token with which the agent can work on this run alone."""
    with connect() as gate:
        run = gate.open_run(
            agent, initiator=initiator, request=request, scope=scope or None, valid_for=valid_for
        )
    note = f"Run {run.id} of {run.agent} for {run.initiator}. Its token is shown once."
    print_json(run) if as_json else tokens.hand_over({"token": run.token}, note, False)


@runs.command()
def show(run_id: RunId, as_json: Json = False) -> None:
    """Show a run."""
    with connect() as gate:
        _run(gate.get_run(run_id), as_json)


@runs.command()
def close(run_id: RunId, as_json: Json = False) -> None:
    """End a run's token, its grants and its sub-agents' runs."""
    with connect() as gate:
        _run(gate.close_run(run_id), as_json)


@grants.command()
def add(
    run_id: RunId,
    tool: Annotated[str, Argument(metavar="TOOL")],
    fixed: arguments.Pairs = None,
    at_most: Annotated[
        list[str] | None, Option(metavar="NAME=AMOUNT", help="A ceiling, for each use.")
    ] = None,
    currency: Annotated[str | None, Option(metavar="CODE", help="If the tool takes any.")] = None,
    uses: Annotated[int, Option(metavar="N")] = 1,
    valid_for: ValidFor = None,
    as_json: Json = False,
) -> None:
    """Let calls with these arguments run without review, in this run."""
    with connect() as gate:
        schema = next((each.arguments for each in gate.tools() if each.name == tool), {})
        values, ceilings = (arguments.gather(schema, each, None, None) for each in (fixed, at_most))
        grant = gate.grant(
            run_id,
            tool,
            values,
            at_most=ceilings,
            currency=currency,
            uses=uses,
            valid_for=valid_for,
        )
    print_json(grant) if as_json else _grant(grant)


@grants.command()
def exchange(run_id: RunId, as_json: Json = False) -> None:
    """Turn a signed token, read from standard input, into a grant."""
    token = saved.leniently(sys.stdin.buffer.read(2 * _LONGEST_TOKEN)).strip()
    if not token:
        raise InvalidInput("Pipe the signed token into this command.")
    with connect() as gate:
        grant = gate.exchange(run_id, token)
    print_json(grant) if as_json else _grant(grant)


@grants.command("list")
def list_grants(run_id: RunId, as_json: Json = False) -> None:
    """List a run's grants."""
    with connect() as gate:
        found = gate.grants(run_id)
    if as_json:
        print_json({"items": found, "next": None})
    elif not found:
        Screen().say("This run has no grants.")
    for grant in () if as_json else found:
        _grant(grant)


@grants.command()
def revoke(grant_id: Annotated[str, Argument(metavar="ID")], as_json: Json = False) -> None:
    """End a grant at once."""
    with connect() as gate:
        grant = gate.revoke_grant(grant_id)
    print_json(grant) if as_json else _grant(grant)


def _run(run: "Run", as_json: bool) -> None:
    if as_json:
        print_json(run)
        return
    screen = Screen()
    screen.say(run.id, style="bold")
    screen.field("Agent", " > ".join([*run.delegators, run.agent]), f", for {run.initiator}")
    screen.field("Request", value(run.request, in_lines=True) if run.request else "None.")
    screen.field(
        "Scope", "Every tool." if run.scope is None else ", ".join(run.scope) or "No tool."
    )
    screen.field("Opened", f"By {run.opened_by}, {when(run.created_at)}")
    screen.field("Closed" if run.closed_at else "Expires", when(run.closed_at or run.expires_at))


def _grant(grant: "Grant") -> None:
    screen = Screen()
    screen.say(grant.id, "  ", grant.tool, style="bold")
    screen.item("With ", pairs(grant.arguments) if grant.arguments else "any arguments")
    if grant.at_most:
        screen.item("At most ", pairs(grant.at_most), f" ({grant.currency})")
    status = f"until {when(grant.expires_at)}"
    if grant.revoked_at:
        status = "revoked"
    elif grant.footing == "fallen":
        status = f"ended with the approval of {grant.rests_on}"
    elif grant.footing == "waits":
        status = f"from when {grant.rests_on} is done {status}"
    screen.item(f"By {grant.maker}, used {grant.used} of {grant.uses}, {status}", style="dim")
