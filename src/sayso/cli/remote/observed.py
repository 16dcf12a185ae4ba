"""sayso observed"""

from typing import Annotated

from rich.text import Text

from sayso.cli.commands import Commands, Output
from sayso.cli.options import option
from sayso.cli.remote.operations import note_unknown_tool
from sayso.client.blocking import Client
from sayso.presentation import observing as words
from sayso.values import amounts
from sayso.wire.observing import Threshold

commands = Commands("Oversight")

_BAR_WIDTH = 24


@commands.add()
def observed(
    out: Output,
    gate: Client,
    tool: Annotated[str | None, option("NAME", "Only this tool's calls.")] = None,
    days: Annotated[int | None, option("N", "How far back, also past changed rules.")] = None,
) -> object:
    """Show what the gate would have done with the calls that agents reported."""
    it = gate.observed(tool=tool, days=days)
    if not (it.tools or it.earlier):
        out.say(f"No calls of {tool} have been reported." if tool else words.NOTHING)
        note_unknown_tool(out, gate, tool)
        return it
    out.say(words.period(it), style="bold")
    out.say(f"Reviews per day: {words.per_day(it.reviews_per_day)}.")
    out.say()
    rows = []
    for each in it.tools:
        not_judged = sum(why.calls for why in each.causes if why.would is None)
        rows.append((each.name, *(f"{n:,}" for n in (*each.would.values(), not_judged))))
    out.table(("Action", *(words.ANSWERS[would] for would in (*it.would, None))), rows)
    for each in it.tools:
        lines = [f"{words.cause(why)}. {words.for_engineers(why)}" for why in each.causes]
        out.section(each.name, lines)
        for currency, curve in each.thresholds.items():
            out.heading(f"{each.name}: reviews against the threshold")
            _plot(out, curve, currency)
    return it


def _plot(out: Output, curve: list[Threshold], currency: str) -> None:
    most = max(each.reviews_per_day for each in curve) or 1
    rows = [
        (
            amounts.shown(each.amount, currency),
            amounts.shown(each.alone, currency),
            words.per_day(each.reviews_per_day),
            Text("#" * round(_BAR_WIDTH * each.reviews_per_day / most)),
        )
        for each in curve
    ]
    out.table(("Review above", "Runs alone", "Per day", ""), rows)
