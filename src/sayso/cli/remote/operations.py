"""Call tools, and follow what becomes of the calls."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from sayso.cli import arguments
from sayso.cli.commands import Commands, Output
from sayso.cli.options import Cursor, Limit, OperationId, Wait, flag, option
from sayso.cli.remote import layouts
from sayso.cli.remote.tools import schema_of
from sayso.kernel.lifecycle import State
from sayso.values.errors import InvalidInput

if TYPE_CHECKING:
    from sayso.client.blocking import Client
    from sayso.wire.replies import Operation, Page

commands = Commands("Operations")

_A_YEAR_SECONDS = 365 * 86_400

Ids = Annotated[bool, flag("--ids", "Print only the ids, one a line.")]
ToolFilter = Annotated[str | None, option("NAME", "Only calls of this tool.")]


@commands.add()
def call(
    out: Output,
    gate: "Client",
    tool: Annotated[str, Argument(metavar="TOOL")],
    pairs: arguments.Pairs = None,
    inline: arguments.Inline = None,
    file: arguments.File = None,
    wait: Wait = None,
    key: Annotated[
        str | None, option("TEXT", "The same key and call is the same operation.")
    ] = None,
    repeat_of: Annotated[str | None, option("ID", "Deliberately repeat that operation.")] = None,
) -> object:
    """Propose a write, or run a read. Calling again is safe."""
    given = arguments.gather(schema_of(gate, tool), pairs, inline, file)
    op = gate.call(tool, given, wait=wait, key=key, repeat_of=repeat_of)
    return layouts.outcome(out, op, sets_code=True)


@commands.add()
def wait(
    out: Output,
    gate: "Client",
    operation_id: OperationId,
    seconds: Annotated[
        float | None, option("SECONDS", "Give up after this long.", "--wait")
    ] = None,
) -> object:
    """Wait while an operation is pending, ready or running."""
    op = gate.get(operation_id, wait=_A_YEAR_SECONDS if seconds is None else seconds)
    return layouts.outcome(out, op, sets_code=True)


@commands.add()
def pending(
    out: Output,
    gate: "Client",
    tool: ToolFilter = None,
    limit: Limit = 50,
    cursor: Cursor = None,
    ids: Ids = False,
) -> object:
    """List what waits for your decision."""
    page = gate.operations(decidable=True, tool=tool, limit=limit, cursor=cursor)
    return _list(out, page, "Nothing waits for you.", ids)


@commands.add("list")
def list_operations(
    out: Output,
    gate: "Client",
    state: Annotated[
        list[str] | None, option("STATE", f"Repeat it for several: {', '.join(State)}.", "--state")
    ] = None,
    tool: ToolFilter = None,
    limit: Limit = 50,
    cursor: Cursor = None,
    ids: Ids = False,
) -> object:
    """List the operations that you may see, newest first."""
    states = list(dict.fromkeys(name for each in state or () for name in each.split(",")))
    if not set(states) <= set(State):
        raise InvalidInput(f"must be one of: {', '.join(State)}.", field="--state")
    page = gate.operations(state=states, tool=tool, limit=limit, cursor=cursor)
    return _list(out, page, "No operations.", ids)


@commands.add()
def show(
    out: Output,
    gate: "Client",
    operation_id: OperationId,
    history: Annotated[bool, flag("--history", "Add its audit entries.")] = False,
) -> object:
    """Show one operation in full, as a reviewer must see it."""
    review = gate.review(operation_id)
    layouts.proposal(out, review)
    layouts.aftermath(out, review)
    if history:
        out.heading("History")
        layouts.audit_entries(out, review.history, of_one=True)
    # Flat, so that `.state` and `.digest` are where every other command has them.
    fields = review.model_dump(mode="json")
    return fields.pop("operation") | {"review": fields}


def _list(out: Output, page: "Page[Operation]", when_empty: str, ids: bool) -> object:
    if ids:
        for op in page.items:
            out.say(op.id)
    else:
        layouts.listing(out, page, when_empty)
    out.more(page.next)
    return page
