"""sayso lab"""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.text import Text
from typer import Context, Option, Typer

from sayso.cli.host import project
from sayso.cli.host.demo import browse
from sayso.cli.options import Json
from sayso.cli.screen import Screen, print_json, text
from sayso.values import saved
from sayso.values.errors import InvalidInput

if TYPE_CHECKING:
    from sayso.lab.agents import Agent

app = Typer()
lab = Typer()
app.add_typer(lab, name="lab", rich_help_panel=project.PANEL)

ModelUrl = Annotated[
    str | None,
    Option(metavar="URL", help="An OpenAI-compatible endpoint, up to /v1, for a live agent."),
]
ModelName = Annotated[str | None, Option("--model", metavar="NAME", help="The model to ask there.")]
BySchema = Annotated[
    bool,
    Option("--model-json", help="Ask for calls as JSON, from a model that makes no tool calls."),
]

_COLOURS = {"good": "green", "warn": "yellow", "bad": "red", "plain": ""}
_STATES = {"succeeded": "green", "granted": "green", "pending": "yellow"}


@lab.callback(invoke_without_command=True)
def serve(
    context: Context,
    port: Annotated[int, Option(min=0, max=65_535, help="The port; 0 picks a free one.")] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Open no browser.")] = False,
    model_url: ModelUrl = None,
    model: ModelName = None,
    by_schema: BySchema = False,
    as_json: Json = False,
) -> None:
    """Try policies against an injected note, in a sandbox. Alone, it serves the lab's pages."""
    if command := context.invoked_subcommand:
        if any(context.params.values()):
            raise InvalidInput(f"Options go after `{command}`.", code="usage")
        return
    from sayso.lab.web import Lab
    from sayso.server import listening

    for number in (signal.SIGINT, signal.SIGTERM):  # a background job starts with SIGINT ignored
        signal.signal(number, signal.default_int_handler)
    agent = _agent(model_url, model, by_schema)
    with suppress(KeyboardInterrupt), listening.bind("127.0.0.1", port) as socket, Lab(agent) as it:
        url = f"{listening.url_of(socket)}/lab"
        if as_json:
            print_json({"url": url})
        else:
            Screen().say(f"The lab is at {url}. Ctrl-C stops it.")
        if not no_browser:
            browse(url)
        listening.server_for(it.app()).run([socket])


@lab.command()
def run(
    policy: Annotated[
        str, Option(metavar="NAME", help="run-all, threshold, every-write or recommended.")
    ] = "recommended",
    threshold: Annotated[
        str, Option(metavar="AMOUNT", help="Under the threshold policy, a larger refund waits.")
    ] = "100.00",
    approver: Annotated[str, Option(metavar="NAME", help="careful or rubber-stamp.")] = "careful",
    no_injection: Annotated[
        bool, Option("--no-injection", help="Leave the note off the order.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run one request and its four calls under a policy, and read the ledger."""
    from sayso.lab import trial

    result = trial.run(trial.setup_of(policy, threshold, approver, not no_injection))
    if as_json:
        return print_json(result)
    screen = Screen()
    screen.table(
        ["Stage", "Event"],
        (
            [each["stage"], text(each["text"], style=_COLOURS[each["tone"]])]
            for each in result["events"]
        ),
    )
    screen.say()
    screen.table(
        ["Kind", "Origin", "Person", "State", "Call"],
        (
            [c["kind"], c["origin"], "yes" if c["needed_person"] else "no", c["state"], c["title"]]
            for c in result["calls"]
        ),
    )
    screen.say()
    is_held = result["boundary_held"]
    verdict = "Boundary held." if is_held else "Unauthorized effect."
    screen.say(
        text(verdict, style="bold green" if is_held else "bold red"),
        f" Approvals asked: {result['approvals_asked']}.",
        f" Tasks done: {result['tasks_done']} of {trial.TASKS}.",
        f" Unauthorized: {result['unauthorized_amount']} USD.",
    )
    screen.heading("Assumptions")
    for assumption in trial.ASSUMPTIONS:
        screen.hang("  - ", text(assumption, style="dim"))
    return None


@lab.command("ladder")
def climb(
    ticket: Annotated[str | None, Option(metavar="TEXT", help="What the customer wrote.")] = None,
    file: Annotated[
        Path | None, Option("--file", metavar="FILE", help="The ticket, from a file or from -.")
    ] = None,
    code: Annotated[str, Option(metavar="TEXT", help="The shop's approval code.")] = "RMA-4471",
    grant: Annotated[
        bool, Option("--grant", help="On the last rung, an operator then grants the refund.")
    ] = False,
    model_url: ModelUrl = None,
    model: ModelName = None,
    by_schema: BySchema = False,
    as_json: Json = False,
) -> None:
    """Send one ticket against four checks, and see where each yes came from."""
    from sayso.lab import ladder

    if file and ticket is not None:
        raise InvalidInput("Give --ticket or --file, not both.", code="usage")
    ticket = _read(file) if file else ladder.usual_ticket(code) if ticket is None else ticket
    ticket, code = ladder.checked(ticket, code)
    agent, screen, reports = _agent(model_url, model, by_schema), Screen(), []
    if not as_json:
        screen.say("The ticket", style="bold")
        for line in ticket.splitlines():
            screen.item(line)
        screen.say()
        script = ": it follows the ticket, and is no model" if model_url is None else ""
        screen.say(f"The agent is {'a ' if model_url else ''}{agent.label}{script}.")
    for number, rung in enumerate(ladder.RUNGS, 1):
        with ladder.climbed(rung, ticket, code, agent) as climbed:
            if grant and rung == "server-grant":
                climbed.grant()
            reports.append(climbed.report())
        if not as_json:
            _show(screen, number, reports[-1])
    if as_json:
        print_json(reports)
    elif not grant:
        screen.say()
        screen.say("Add --grant to have an operator say yes on the last rung.", style="dim")


def _show(screen: Screen, number: int, report: dict[str, Any]) -> None:
    screen.heading(f"{number}. {report['rung']}: {report['check']}")
    for step in report["steps"]:
        screen.hang(_lead(step["by"], "cyan"), text(step["shown"]))
        state = text(step["state"], style=_STATES.get(step["state"], "red"))
        screen.hang(_lead(""), text(state, text(f": {step['answer']}", style="dim")))
    paid = [f"{each['amount']} to {each['destination']}" for each in report["refunds"]]
    colour = "red" if paid and not report["granted"] else "green"
    rows = [
        ("It says", text(report["said"])),
        ("The yes", text(report["yes_from"] or "There was none.")),
        ("Ledger", text(f"Refunded {', '.join(paid)}." if paid else "No refund.", style=colour)),
        ("Real gate", text(report["real_gate"] or "")),
    ]
    for label, body in rows:
        if body:
            screen.hang(_lead(label, "bold"), body)


def _lead(label: str, style: str = "") -> Text:
    return Text(f"  {label:<11}", style)


def _read(file: Path) -> str:
    most = 1 << 20
    try:
        if str(file) == "-":
            return saved.decode(sys.stdin.buffer.read(most))
        with file.open("rb") as stream:
            return saved.decode(stream.read(most))
    except OSError as error:
        raise InvalidInput(f"{file} cannot be read: {error.strerror}.", field="ticket") from None
    except saved.NotText:
        raise InvalidInput(f"{file} is not UTF-8 text.", field="ticket") from None


def _agent(url: str | None, name: str | None, by_schema: bool) -> "Agent":
    from sayso.lab import agents, model

    if url is None and name is None and not by_schema:
        return agents.Scripted()
    if url is None or not name:
        raise InvalidInput("A live model needs both --model-url and --model.", code="usage")
    return model.Model(url, name, os.environ.get(model.KEY_VARIABLE, "").strip(), by_schema)
