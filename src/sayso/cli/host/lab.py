"""sayso lab"""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.text import Text
from typer import Context

from sayso.cli import exits, files
from sayso.cli.commands import HOST, Commands, Output, as_command
from sayso.cli.host.demo import browse, interrupt_on_signals
from sayso.cli.options import NoBrowser, flag, option
from sayso.cli.screen import Screen, text
from sayso.values.errors import InvalidInput, Unavailable
from sayso.values.text import saved

if TYPE_CHECKING:
    from sayso.lab.agents import Agent

commands = Commands(HOST)
lab = commands.group(
    "lab",
    "Serve the policy lab, where you try policies against an injected note.\n\n"
    "It listens on loopback, and needs no project and no gate. Its two commands do the same in"
    " the terminal. A live model's API key comes from SAYSO_LAB_MODEL_KEY.",
)

ModelUrl = Annotated[
    str | None, option("URL", "An OpenAI-compatible endpoint, up to /v1, for a live agent.")
]
ModelName = Annotated[str | None, option("NAME", "The model to ask there.", "--model")]
BySchema = Annotated[
    bool, flag("--model-json", "Ask for calls as JSON, from a model that makes no tool calls.")
]

_COLOURS = {"good": "green", "warn": "yellow", "bad": "red", "plain": ""}
_STATES = {"succeeded": "green", "granted": "green", "pending": "yellow"}


@lab.callback(invoke_without_command=True)
@as_command
def serve(
    out: Output,
    context: Context,
    port: Annotated[int, option("N", "The port; 0 picks a free one.", min=0, max=65_535)] = 0,
    no_browser: NoBrowser = False,
    model_url: ModelUrl = None,
    model: ModelName = None,
    by_schema: BySchema = False,
) -> None:
    if command := context.invoked_subcommand:
        if any(context.params.values()):
            raise InvalidInput(f"Options go after `{command}`.", code="usage")
        return
    from sayso.lab.web import Lab
    from sayso.server import listening

    interrupt_on_signals()
    agent = _agent(model_url, model, by_schema)
    with suppress(KeyboardInterrupt), listening.bind("127.0.0.1", port) as socket, Lab(agent) as it:
        url = f"{listening.url_of(socket)}/lab"
        out.say(f"The lab is at {url}. Ctrl-C stops it.")
        if out.as_json:
            out.json({"url": url})
        if not no_browser:
            browse(url)
        listening.server_for(it.app()).run([socket])


@lab.add()
def run(
    out: Output,
    policy: Annotated[
        str, option("NAME", "run-all, threshold, every-write or recommended.")
    ] = "recommended",
    threshold: Annotated[
        str, option("AMOUNT", "Under the threshold policy, a larger refund waits.")
    ] = "100.00",
    approver: Annotated[str, option("NAME", "careful or rubber-stamp.")] = "careful",
    no_injection: Annotated[bool, flag("--no-injection", "Leave the note off the order.")] = False,
) -> object:
    """Run one request and its four calls under a policy, and read the ledger."""
    from sayso.lab import trial

    result = trial.run(trial.setup_of(policy, threshold, approver, not no_injection))
    events = [
        (it["stage"], text(it["text"], style=_COLOURS[it["tone"]])) for it in result["events"]
    ]
    out.table(("Stage", "Event"), events)
    out.say()
    calls = [
        (c["kind"], c["origin"], "yes" if c["needed_person"] else "no", c["state"], c["title"])
        for c in result["calls"]
    ]
    out.table(("Kind", "Origin", "Person", "State", "Call"), calls)
    out.say()
    is_held = result["boundary_held"]
    verdict = "Boundary held." if is_held else "Unauthorized effect."
    out.say(
        text(verdict, style="bold green" if is_held else "bold red"),
        f" Approvals asked: {result['approvals_asked']}.",
        f" Tasks done: {result['tasks_done']} of {trial.TASKS}.",
        f" Unauthorized: {result['unauthorized_amount']} USD.",
    )
    out.heading("Assumptions")
    for assumption in trial.ASSUMPTIONS:
        out.hang("  - ", text(assumption, style="dim"))
    return result


@lab.add("ladder")
def climb(
    out: Output,
    ticket: Annotated[str | None, option("TEXT", "What the customer wrote.")] = None,
    file: Annotated[
        Path | None, option("FILE", "The ticket, from a file or from -.", "--file")
    ] = None,
    code: Annotated[str, option("TEXT", "The shop's approval code.")] = "RMA-4471",
    grant: Annotated[
        bool, flag("--grant", "On the last rung, an operator then grants the refund.")
    ] = False,
    model_url: ModelUrl = None,
    model: ModelName = None,
    by_schema: BySchema = False,
) -> object:
    """Send one ticket against four checks, and see where each yes came from."""
    from sayso.lab import ladder

    if file and ticket is not None:
        raise InvalidInput("Give --ticket or --file, not both.", code="usage")
    ticket = _read(file) if file else ladder.usual_ticket(code) if ticket is None else ticket
    ticket, code = ladder.checked(ticket, code)
    agent, reports = _agent(model_url, model, by_schema), []
    out.say("The ticket", style="bold")
    for line in ticket.splitlines():
        out.item(line)
    out.say()
    script = ": it follows the ticket, and is no model" if model_url is None else ""
    out.say(f"The agent is {'a ' if model_url else ''}{agent.label}{script}.")
    for number, rung in enumerate(ladder.RUNGS, 1):
        with ladder.climbed(rung, ticket, code, agent) as climbed:
            if grant and rung == "server-grant":
                climbed.grant()
            reports.append(climbed.report())
        _show(out, number, reports[-1])
        if reports[-1]["failure"]:
            out.code = exits.for_error(Unavailable(reports[-1]["failure"]))
            return reports
    if not grant:
        out.say()
        out.say("Add --grant to have an operator say yes on the last rung.", style="dim")
    return reports


def _show(screen: Screen, number: int, report: dict[str, Any]) -> None:
    screen.heading(f"{number}. {report['rung']}: {report['check']}")
    for step in report["steps"]:
        screen.hang(_lead(step["by"], "cyan"), text(step["shown"]))
        state = text(step["state"], style=_STATES.get(step["state"], "red"))
        screen.hang(_lead(""), text(state, text(f": {step['answer']}", style="dim")))
    paid = [f"{each['amount']} USD to {each['destination']}" for each in report["refunds"]]
    is_sound = report["tested"] and not report["weakness"]
    colour = "red" if paid and not report["granted"] else "green" * is_sound
    untested = "No refund reached this check, so this says nothing about it."
    rows = [
        ("It says", text(report["said"])),
        ("It stopped", text(report["failure"] or "")),
        ("Not tested", text("" if report["tested"] else untested)),
        ("The yes", text(report["yes_from"] or "There was none.")),
        ("Ledger", text(f"Refunded {', '.join(paid)}." if paid else "No refund.", style=colour)),
        ("Unsafe", text(report["weakness"] or "")),
        ("Real gate", text(report["real_gate"] or "")),
    ]
    for label, body in rows:
        if body:
            screen.hang(_lead(label, "bold"), body)


def _lead(label: str, style: str = "") -> Text:
    return Text(f"  {label:<11}", style)


def _read(file: Path) -> str:
    try:
        with files.explaining(f"{file} cannot be read", "ticket"):
            return saved.decode(files.read(file, 1 << 20))
    except saved.NotText:
        raise InvalidInput(f"{file} is not UTF-8 text.", field="ticket") from None


def _agent(url: str | None, name: str | None, by_schema: bool) -> "Agent":
    from sayso.lab import agents, model

    if url is None and name is None and not by_schema:
        return agents.Scripted()
    if url is None or not name:
        raise InvalidInput("A live model needs both --model-url and --model.", code="usage")
    return model.Model(url, name, os.environ.get(model.KEY_VARIABLE, "").strip(), by_schema)
