"""Compare a source with what the gate sent, and explain what differs."""

import json
from collections.abc import Iterable, Iterator
from typing import Annotated

from sayso.cli.commands import Commands, Output
from sayso.cli.exits import Code
from sayso.cli.options import Cursor, Limit, ToolName, argument, flag, option
from sayso.cli.screen import Part, progress, quoted, spans, text
from sayso.client.blocking import Client
from sayso.presentation import spans as worded
from sayso.presentation.sweeps import HEADLINES, counted
from sayso.presentation.vocabulary import when
from sayso.wire.sweeps import FindingKind, Sweep, SweepFinding

commands = Commands("Oversight")

_MOST_SHOWN = 20  # of each kind


@commands.add()
def sweep(
    out: Output,
    gate: Client,
    tool: ToolName,
    since: Annotated[str | None, option("TIME", "From this day or time, in UTC.")] = None,
    until: Annotated[str | None, option("TIME", "Up to this one, which is left out.")] = None,
) -> None:
    """Compare a source with what the gate sent, to find what went round it.

    It is for investigators and the tool's owner. By default it covers all that the source lists.
    It exits with 14 if there are findings that nobody has explained, and 15 if it is incomplete.
    """
    it = gate.sweep(tool, since=since, until=until, wait=0.5)
    with progress(f"Sweeping {tool}", None) as advance:
        shown = 0
        while not it.ended_at:
            it = gate.get_sweep(it.id, wait=0.5)
            advance(it.listed - shown)
            shown = it.listed
    out.code = Code.OK if it.clean else Code.FOUND if it.complete else Code.INCOMPLETE
    if out.as_json:
        _write_json(out, gate, it)
    else:
        _show_sweep(out, it, tool)


@commands.add()
def findings(
    out: Output,
    gate: Client,
    tool: ToolName,
    explained: Annotated[bool, flag("--explained", "Those that someone has explained.")] = False,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> object:
    """List what sweeps have found and nobody has explained, latest first."""
    page = gate.findings(tool, explained=explained, limit=limit, cursor=cursor)
    _show_findings(out, page.items)
    if not page.items:
        out.say("No finding has been explained." if explained else "No finding is open.")
    out.more(page.next)
    return page


@commands.add()
def explain(
    out: Output,
    gate: Client,
    tool: ToolName,
    comment: Annotated[str, option("TEXT", "What happened. It goes on record under your name.")],
    ids: Annotated[list[str] | None, argument("FINDING", "An id from `sayso findings`.")] = None,
    before: Annotated[str | None, option("TIME", "All open findings dated before this.")] = None,
) -> object:
    """As a tool's owner, explain findings of a sweep."""
    done = gate.explain(tool, ids or (), comment=comment, before=before)
    out.say(f"Findings explained: {done.explained:,}.")
    return done


def _write_json(out: Output, gate: Client, it: Sweep) -> None:
    """A finding at a time, because there may be a million."""
    head = it.model_dump(mode="json", exclude=set[str](it.open))
    out.file.write(json.dumps(head, indent=2).removesuffix("\n}"))
    for kind in it.open:
        out.file.write(f',\n  "{kind}": [')
        for number, each in enumerate(_every(gate, it, kind)):
            out.file.write(f"{',' * bool(number)}\n    {json.dumps(each.model_dump(mode='json'))}")
        out.file.write("]")
    print("\n}", file=out.file, flush=True)


def _every(gate: Client, it: Sweep, kind: FindingKind) -> Iterator[SweepFinding]:
    first: list[SweepFinding] = getattr(it, kind)
    yield from first
    cursor = first[-1].id if len(first) < it.open[kind] else None
    while cursor:
        page = gate.findings(it.tools[0], sweep=it.id, kind=kind, cursor=cursor, limit=len(first))
        yield from page.items
        cursor = page.next


def _show_sweep(out: Output, it: Sweep, tool: str) -> None:
    if not it.complete:
        out.say(text("Incomplete. ", style="bold yellow"), it.problem or "")
    if any(it.open.values()):
        out.say(f"Found: {counted(it.open)}.", style="bold red")
    elif it.complete and (it.explained or it.by_staff):
        out.say("Clean. Every difference is explained, or was made by staff.", style="bold green")
    elif it.complete:
        out.say("Clean. The other system and the gate agree.", style="bold green")
    others = {"made by staff": it.by_staff, "explained earlier": it.explained}
    also = "".join(f", {count:,} {what}" for what, count in others.items() if count)
    out.say(f"{', '.join(it.tools)}: {it.matched:,} matched{also}.")
    for kind in it.open:
        _show_findings(out, getattr(it, kind)[:_MOST_SHOWN])
    if any(count > _MOST_SHOWN for count in it.open.values()):
        out.say(f"See the rest with: sayso findings {it.tools[0]}")
    if any(it.open.values()):
        out.say()
        out.say("The action's owner explains a finding, or halts the action:")
        out.command(f"sayso explain {it.tools[0]} FINDING --comment TEXT")
        out.command(f"sayso halt --tool {tool} --reason TEXT")


def _show_findings(out: Output, found: Iterable[SweepFinding]) -> None:
    for it in found:
        out.say()
        out.say(text(HEADLINES[it.kind], style="bold"), "  ", it.id)
        if it.values:
            out.item(spans(worded.pairs(it.values)))
        item: list[Part] = ["Item ", quoted(it.item_id), ", "] if it.item_id else ["Sent "]
        maker: list[Part] = [", by ", quoted(it.made_by)] if it.made_by else []
        out.item(*item, when(it.made_at), *maker, f", in {it.tenant}.")
        out.item(it.detail, *([" Request: ", it.operation_id] if it.operation_id else []))
        if it.gone_at:
            out.item(f"The sweep of {when(it.gone_at)} no longer saw this.")
        if it.explained_by:
            out.item(f"Explained by {it.explained_by}: ", quoted(it.explanation or ""))
