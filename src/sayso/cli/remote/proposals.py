"""Propose a plan from a file, or the undo of a write."""

import json
from pathlib import Path
from typing import Annotated, Literal

from sayso.cli.commands import Commands, Output
from sayso.cli.options import StepId, Wait, argument, choice, flag, option
from sayso.cli.remote import layouts, plans
from sayso.cli.steps import cells, sheet, source
from sayso.client.blocking import Client
from sayso.values.errors import InvalidInput, SaysoError
from sayso.values.text.typed import Mark
from sayso.wire.replies import Plan

commands = Commands("Operations")

_LOST_ZEROS = (
    "If an id there is not as it should be: a spreadsheet drops leading zeros, unless the column"
    " is formatted as text."
)


@commands.add()
def plan(
    out: Output,
    gate: Client,
    file: Annotated[Path, argument("FILE", "CSV or JSON; - is standard input.")],
    title: Annotated[
        str | None, option("TEXT", "For reviewers. By default, the file's name.")
    ] = None,
    tool: Annotated[str | None, option("NAME", "The tool of every step.")] = None,
    on_failure: Annotated[
        Literal["stop", "continue", "undo"] | None,
        choice("What follows a step that fails. By default, stop."),
    ] = None,
    ignore: Annotated[
        list[str] | None, option("COLUMN", "Leave out the column with this heading or letter.")
    ] = None,
    decimal: Annotated[
        Mark | None, choice("The decimal mark, where the file leaves a doubt.")
    ] = None,
    dates: Annotated[
        cells.Order | None, choice("Day or month first, where the file leaves a doubt.")
    ] = None,
    dry_run: Annotated[bool, flag("--dry-run", "Print the steps, and propose nothing.")] = False,
    wait: Wait = None,
    key: Annotated[str | None, option("TEXT", "The same key and steps are the same plan.")] = None,
) -> object:
    """Propose several writes, to be approved once and sent in order.

    Proposing again is safe. The exit code tells the plan's state, as for `sayso call`, and is 14
    if only some steps were made.

    Save a sheet as "CSV UTF-8", with a heading for each of the tool's arguments and a row for each
    step:

      Order ID,Amount,Destination
      5001,$80.00,ACCT-5001
      5002,"$1,000.00",ACCT-5002
      Total,"$1,080.00",

      sayso plan refunds.csv --tool issue_refund --title "Refunds of week 12"

    The file is UTF-8, or UTF-16 with a byte-order mark, of up to 2 MiB. Commas, semicolons or tabs
    separate its cells. Case, spaces and underscores in a heading do not matter. A title above the
    headings and blank rows are skipped, and a blank cell leaves its argument out. An error names
    the row and the column, and then nothing is proposed.

      1,040.50  1.040,50   Each is 1040.50. One file has one decimal mark.
      1,200  1.200         1200, if another number in the file proves that.
                           Otherwise pass --decimal.
      $40  40 EUR          The gate checks the currency, and converts nothing.
                           A heading "Amount (EUR)" or a column "currency" can
                           name it too.
      31/01/2031           A date, as are 1/31/2031 and 31 Jan 2031. If no date
                           in the file shows the order, pass --dates.
      Total, Subtotal      Such a row is no step, and must add up. A last row
                           with only sums is no step either.
      1.2E+11  #N/A        An error, because the spreadsheet lost something. So
                           is the id 977 in a column with 00412: write ="977".
                           If every id lost its zeros, the file cannot show it.

    A column "tool" names each step's tool, in place of --tool. A column "repeat_of" names an
    operation that the step deliberately repeats. Any other column that is no argument is an error,
    unless you pass --ignore.

    For line items, head a column with the list's name, a dot and the field. A row with only such
    cells adds an item to the step above. If every row repeats its invoice, add a column "step"
    with the same value in all the rows of one step. A list or an object can also be one cell of
    JSON.

      invoice_id,lines.text,lines.amount
      INV-1,Desk,100.00
      ,Lamp,20.00
      INV-2,Ink,5.00

    A JSON file holds a list of steps, each {"tool", "arguments"}, or an object with "steps",
    "title" and "on_failure". With --tool, a step can be just its arguments.
    """
    tools = {each.name: each.arguments for each in gate.tools() if each.kind == "write"}
    if tool is not None and tool not in tools:
        raise InvalidInput(sheet.unknown_tool(tool, tools), field="--tool")
    table = sheet.Sheet(tools, tool, ignore or (), cells.Notation(decimal, dates))
    given = source.read(file, tools, tool, table)
    for note in table.notes:
        out.warnings.say(note, style="dim")
    if dry_run:
        out.raw(json.dumps(given.steps, indent=2))
        return given.steps
    try:
        proposed = gate.propose_plan(
            title if title is not None else given.settings.get("title", Path(given.name).name),
            given.steps,
            on_failure=on_failure or given.settings.get("on_failure", "stop"),
            wait=0 if wait is not None else None,
            key=key,
        )
    except SaysoError as error:
        raise given.placed(error) from None
    latest = plans.follow(out, gate, proposed, wait)
    places = [each.place for each in given.found] if given.is_table else ()
    plans.outcome(out, latest, sets_code=True, places=places)
    if given.is_table and _lacks_a_numbered_record(latest):
        out.say(_LOST_ZEROS)
    return latest


@commands.add()
def undo(out: Output, gate: Client, operation_id: StepId, wait: Wait = None) -> object:
    """Propose the call that reverses a write.

    Asking again finds the same undo. The exit code tells its state, as for `sayso call`.
    """
    return layouts.outcome(out, gate.undo(operation_id, wait=wait), sets_code=True)


def _lacks_a_numbered_record(refused: Plan) -> bool:
    return any(
        isinstance(value, str) and value.isdecimal() and value in (op.target or "")
        for op in refused.steps
        if op.reason and op.reason.code == "not_permitted"
        for value in op.arguments.values()
    )
