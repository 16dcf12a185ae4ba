"""Call tools, and follow what becomes of the calls."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from sayso.cli import arguments
from sayso.cli.exits import FOR_STATE
from sayso.cli.options import Cursor, Json, Limit, OperationId, Wait, connect
from sayso.cli.remote import views
from sayso.cli.screen import Screen, print_json
from sayso.kernel.lifecycle import State
from sayso.values.errors import InvalidInput

if TYPE_CHECKING:
    from sayso.wire.replies import Operation, Page

app = Typer()

_PANEL = "Operations"
_A_YEAR_SECONDS = 365 * 86_400

Ids = Annotated[bool, Option("--ids", help="Print only the ids, one a line.")]
ToolFilter = Annotated[str | None, Option(metavar="NAME", help="Only calls of this tool.")]


@app.command(rich_help_panel=_PANEL)
def call(
    tool: Annotated[str, Argument(metavar="TOOL")],
    pairs: arguments.Pairs = None,
    inline: arguments.Inline = None,
    file: arguments.File = None,
    wait: Wait = None,
    key: Annotated[
        str | None, Option(metavar="TEXT", help="The same key and call is the same operation.")
    ] = None,
    repeat_of: Annotated[
        str | None, Option(metavar="ID", help="Deliberately repeat that operation.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Propose a write, or run a read. Calling again is safe."""
    with connect() as gate:
        schema = next((each.arguments for each in gate.tools() if each.name == tool), {})
        given = arguments.gather(schema, pairs, inline, file)
        finish(gate.call(tool, given, wait=wait, key=key, repeat_of=repeat_of), as_json)


@app.command(rich_help_panel=_PANEL)
def wait(
    operation_id: OperationId,
    seconds: Annotated[
        float | None, Option("--wait", metavar="SECONDS", help="Give up after this long.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Wait while an operation is pending, ready or running."""
    with connect() as gate:
        finish(
            gate.get(operation_id, wait=_A_YEAR_SECONDS if seconds is None else seconds), as_json
        )


@app.command(rich_help_panel=_PANEL)
def pending(
    tool: ToolFilter = None,
    limit: Limit = 50,
    cursor: Cursor = None,
    ids: Ids = False,
    as_json: Json = False,
) -> None:
    """List what waits for your decision."""
    with connect() as gate:
        page = gate.operations(decidable=True, tool=tool, limit=limit, cursor=cursor)
    _list(page, "Nothing waits for you.", ids, as_json)


@app.command("list", rich_help_panel=_PANEL)
def list_operations(
    state: Annotated[
        list[str] | None,
        Option("--state", metavar="STATE", help=f"Repeat it for several: {', '.join(State)}."),
    ] = None,
    tool: ToolFilter = None,
    limit: Limit = 50,
    cursor: Cursor = None,
    ids: Ids = False,
    as_json: Json = False,
) -> None:
    """List the operations that you may see, newest first."""
    states = list(dict.fromkeys(name for each in state or () for name in each.split(",")))
    if not set(states) <= set(State):
        raise InvalidInput(f"must be one of: {', '.join(State)}.", field="--state")
    with connect() as gate:
        page = gate.operations(state=states, tool=tool, limit=limit, cursor=cursor)
    _list(page, "No operations.", ids, as_json)


@app.command(rich_help_panel=_PANEL)
def show(
    operation_id: OperationId,
    history: Annotated[bool, Option("--history", help="Add its audit entries.")] = False,
    as_json: Json = False,
) -> None:
    """Show one operation in full, as a reviewer must see it."""
    with connect() as gate:
        review = gate.review(operation_id)
    if as_json:
        # Flat, so that `.state` and `.digest` are where every other command has them.
        fields = review.model_dump(mode="json")
        print_json(fields.pop("operation") | {"review": fields})
        return
    screen = Screen()
    views.proposal(screen, review)
    views.aftermath(screen, review)
    if history:
        screen.heading("History")
        views.history(screen, review.history, of_one=True)


def finish(op: "Operation", as_json: bool) -> None:
    """Show the outcome, and exit with the code of its state."""
    views.outcome(op, as_json)
    raise Exit(FOR_STATE[op.state])


def _list(page: "Page[Operation]", when_empty: str, ids: bool, as_json: bool) -> None:
    if as_json:
        print_json(page)
    elif ids:
        for op in page.items:
            Screen().say(op.id)
        views.more(page.next)
    else:
        views.listing(page, when_empty)
