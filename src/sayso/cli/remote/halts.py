"""Stop writes, and let them go on, also after a restore."""

from typing import Annotated

from sayso.cli.commands import Commands, Output, as_page
from sayso.cli.options import argument, flag, option
from sayso.cli.screen import Screen, quoted, text
from sayso.client.blocking import Client
from sayso.presentation.vocabulary import when
from sayso.values.errors import InvalidInput
from sayso.wire.replies import Halt

commands = Commands("Halts")


@commands.add()
def halt(
    out: Output,
    gate: Client,
    reason: Annotated[str, option("TEXT", "Why. Callers can read it.")],
    tool: Annotated[str | None, option("NAME", "Only this tool.")] = None,
    build: Annotated[str | None, option("DIGEST", "Only this build.")] = None,
    agent: Annotated[str | None, option("NAME", "Only what is asked by or for them.")] = None,
    tenant: Annotated[str | None, option("NAME", "Only this tenant.")] = None,
) -> object:
    """Stop a tool, an agent or everything, at once.

    A halt covers whatever matches all the options that you give, and with none it covers
    everything. It names the writes that were sent already, and may still land.

      sayso halt --tool issue_refund --reason "Refunds go out twice"
    """
    thrown = gate.halt(reason, tool=tool, build=build, agent=agent, tenant=tenant)
    _show(out, thrown)
    out.say(f"Lift it with: sayso resume {thrown.id}")
    return thrown


@commands.add()
def halts(out: Output, gate: Client) -> object:
    """List the halts in force."""
    found = gate.halts()
    for each in found:
        _show(out, each)
    if not found:
        out.say("No halt is in force.")
    return as_page(found)


@commands.add()
def resume(
    out: Output,
    gate: Client,
    halt_id: Annotated[str, argument("ID", "The halt's id.")],
) -> object:
    """Lift a halt.

    What it held is checked afresh.
    """
    lifted = gate.resume(halt_id)
    out.say(f"Lifted the halt on {_scope(lifted)}. What was on hold is checked again.")
    return lifted


@commands.add()
def reconcile(
    out: Output,
    gate: Client,
    end: Annotated[bool, flag("--end", "Let policy decide again what is reviewed.")] = False,
    comment: Annotated[
        str | None, option("TEXT", "With --end: what you checked, for the audit log.")
    ] = None,
) -> object:
    """Show whether a restored gate is still being reconciled, or end that."""
    if end != (comment is not None):
        raise InvalidInput("--end and --comment go together.", code="usage")
    it = gate.reconciliation() if comment is None else gate.end_reconciliation(comment)
    if it.restored_at:
        out.say(f"Being reconciled since {when(it.restored_at)}.", style="bold yellow")
        out.item(f"{it.reason} Every change needs review.")
        out.item("End it with: sayso reconcile --end --comment TEXT")
    else:
        out.say("Reconciliation has ended." if end else "The gate is not being reconciled.")
    for halt in it.halts:
        out.item(f"It is still halted. Lift that with: sayso resume {halt}")
    if it.waiting:
        out.item(f"Changes that wait for a person because of the restore: {it.waiting}.")
    return it


def _scope(it: Halt) -> str:
    scopes = {"action": it.tool, "version": it.build, "agent": it.agent, "organisation": it.tenant}
    return ", ".join(f"{kind} {name}" for kind, name in scopes.items() if name) or "everything"


def _show(screen: Screen, it: Halt) -> None:
    screen.say(it.id, "  ", text(f"halts {_scope(it)}", style="bold red"))
    screen.item(f"By {it.thrown_by}, {when(it.thrown_at)}: ", quoted(it.reason))
    screen.item(f"Requests on hold: {it.held:,}.")
    if it.in_flight:
        sent = " ".join(it.in_flight)
        screen.item(f"These requests were already sent, and may still land: {sent}", style="yellow")
    else:
        screen.item("Nothing is on its way.")
