"""Open and close runs, and manage their grants."""

import sys
from typing import Annotated

from sayso.cli import arguments
from sayso.cli.commands import Commands, Output, as_page
from sayso.cli.options import ToolName, argument, option
from sayso.cli.remote.tools import schema_of
from sayso.cli.screen import Screen, block, spans
from sayso.client.blocking import Client
from sayso.presentation.spans import pairs, value
from sayso.presentation.vocabulary import when
from sayso.values.errors import InvalidInput
from sayso.values.text import saved
from sayso.values.text.sentences import label
from sayso.wire.replies import Grant, Run

_LONGEST_TOKEN = 20_000

commands = Commands("Runs")
runs = commands.group("runs", "Open, add to, show and close runs.")
grants = commands.group("grants", "Make, list and revoke a run's grants.")

RunId = Annotated[str, argument("RUN", "The run's id.")]
ValidFor = Annotated[str | None, option("LENGTH", "How long it lasts, such as 15m or 2h.")]


@runs.add("open")
def open_run(
    out: Output,
    gate: Client,
    agent: Annotated[str, argument("AGENT", "The agent's name.")],
    initiator: Annotated[
        str | None, option("NAME", "Whom the agent acts for. By default, you.")
    ] = None,
    request: Annotated[str | None, option("TEXT", "The initiator's own words.")] = None,
    scope: Annotated[list[str] | None, option("TOOL", "Let it call only this tool.")] = None,
    valid_for: ValidFor = None,
) -> object:
    """Open a run, and print the token with which the agent works on it."""
    run = gate.open_run(
        agent, initiator=initiator, request=request, scope=scope or None, valid_for=valid_for
    )
    note = f"Task {run.id} of {run.agent} for {run.initiator}. Its token is shown once."
    out.secret(run.token, note)
    return run


@runs.add()
def show(out: Output, gate: Client, run_id: RunId) -> object:
    """Show a run."""
    return _run(out, gate.get_run(run_id))


@runs.add()
def message(
    out: Output,
    gate: Client,
    run_id: RunId,
    text: Annotated[str, argument("TEXT", "What they said.")],
) -> object:
    """Add the initiator's own later words to a run that you opened."""
    return _run(out, gate.add_message(run_id, text))


@runs.add()
def close(out: Output, gate: Client, run_id: RunId) -> object:
    """End a run's token, its grants and its sub-agents' runs."""
    return _run(out, gate.close_run(run_id))


@grants.add()
def add(
    out: Output,
    gate: Client,
    run_id: RunId,
    tool: ToolName,
    fixed: arguments.Pairs = None,
    at_most: Annotated[list[str] | None, option("NAME=AMOUNT", "A ceiling, for each use.")] = None,
    currency: Annotated[
        str | None, option("CODE", "The ceiling's currency, if the tool takes several.")
    ] = None,
    uses: Annotated[int, option("N", "How many calls it covers.")] = 1,
    valid_for: ValidFor = None,
) -> object:
    """Let calls with these arguments run without review, in this run."""
    schema = schema_of(gate, tool)
    values, ceilings = (arguments.gather(schema, each) for each in (fixed, at_most))
    grant = gate.grant(
        run_id, tool, values, at_most=ceilings, currency=currency, uses=uses, valid_for=valid_for
    )
    return _grant(out, grant)


@grants.add()
def exchange(out: Output, gate: Client, run_id: RunId) -> object:
    """Turn a signed token, read from standard input, into a grant."""
    token = saved.leniently(sys.stdin.buffer.read(2 * _LONGEST_TOKEN)).strip()
    if not token:
        raise InvalidInput("Pipe the signed token into this command.")
    return _grant(out, gate.exchange(run_id, token))


@grants.add("list")
def list_grants(out: Output, gate: Client, run_id: RunId) -> object:
    """List a run's grants."""
    found = gate.grants(run_id)
    for grant in found:
        _grant(out, grant)
    if not found:
        out.say("This task has no standing approvals.")
    return as_page(found)


@grants.add()
def revoke(
    out: Output,
    gate: Client,
    grant_id: Annotated[str, argument("ID", "Its id, from `grants list`.")],
) -> object:
    """End a grant at once."""
    return _grant(out, gate.revoke_grant(grant_id))


def _run(screen: Screen, run: Run) -> Run:
    screen.say(run.id, "  A task", style="bold")
    screen.field("Agent", " > ".join([*run.delegators, run.agent]), f", for {run.initiator}")
    screen.field("Asked", block(value(run.request)) if run.request else "None.")
    for each in run.messages:
        screen.field("Then", block(value(each.text)))
    screen.field(
        "Scope", "Every action." if run.scope is None else ", ".join(run.scope) or "No action."
    )
    screen.field("Opened", f"By {run.opened_by}, {when(run.created_at)}")
    screen.field("Closed" if run.closed_at else "Expires", when(run.closed_at or run.expires_at))
    return run


def _grant(screen: Screen, grant: Grant) -> Grant:
    screen.say(grant.id, "  Standing approval  ", label(grant.tool), style="bold")
    screen.item("With ", spans(pairs(grant.arguments)) if grant.arguments else "any details")
    if grant.at_most:
        screen.item("At most ", spans(pairs(grant.at_most)), f" ({grant.currency})")
    status = f"until {when(grant.expires_at)}"
    if grant.revoked_at:
        status = "revoked"
    elif grant.footing == "fallen":
        status = f"ended with the approval of request {grant.rests_on}"
    elif grant.footing == "waits":
        status = f"from when request {grant.rests_on} is done {status}"
    screen.item(f"By {grant.maker}, used {grant.used} of {grant.uses}, {status}", style="dim")
    return grant
