"""Call tools, and follow what becomes of the calls."""

from collections import Counter
from typing import Annotated

from sayso.cli import arguments
from sayso.cli.commands import Commands, Output
from sayso.cli.options import AnyId, Cursor, Limit, ToolName, Wait, flag, option
from sayso.cli.remote import layouts, plan_layout, plans
from sayso.cli.remote.tools import schema_of
from sayso.client.blocking import Client
from sayso.kernel.lifecycle import State
from sayso.values.errors import InvalidInput, did_you_mean
from sayso.wire.replies import Operation, Page

commands = Commands("Operations")

_A_YEAR_SECONDS = 365 * 86_400

Ids = Annotated[bool, flag("--ids", "Print only the ids, one a line.")]
ToolFilter = Annotated[str | None, option("NAME", "Only calls of this tool.")]


@commands.add()
def call(
    out: Output,
    gate: Client,
    tool: ToolName,
    pairs: arguments.Pairs = None,
    inline: arguments.Inline = None,
    file: arguments.File = None,
    wait: Wait = None,
    key: Annotated[
        str | None, option("TEXT", "The same key and call is the same operation.")
    ] = None,
    repeat_of: Annotated[str | None, option("ID", "Deliberately repeat that operation.")] = None,
) -> object:
    """Propose a write, or run a read.

    Calling again is safe, because it finds the same operation. Without --wait, it waits briefly
    for a write that is under way, and never for people.

      sayso call issue_refund order_id=7731 amount=40.00 destination=ACCT-1

    `sayso tools show TOOL` lists a tool's arguments. You can give them in any mix of these forms,
    but each name only once:

      order_id=7731            Text, where the tool takes text or an amount.
      count=3 tags='["a"]'     JSON, where the tool takes any other type.
      note:=null               JSON, whatever the tool takes.
      --arguments '{"a": 1}'   A JSON object. An amount keeps its exact digits,
                               and may not have an exponent.
      --file refund.json       The same from a file, in UTF-8, or in UTF-16 with
                               a byte-order mark.

    The exit code tells the operation's state: 0 succeeded, 10 still waiting, 11 not done, 12 in
    doubt, 13 ended without proof.
    """
    given = arguments.gather(schema_of(gate, tool), pairs, inline, file)
    op = gate.call(tool, given, wait=wait, key=key, repeat_of=repeat_of)
    return layouts.outcome(out, op, sets_code=True)


@commands.add()
def wait(
    out: Output,
    gate: Client,
    operation_id: AnyId,
    seconds: Annotated[
        float | None, option("SECONDS", "Give up after this long.", "--wait")
    ] = None,
) -> object:
    """Wait while an operation or a plan is pending, ready or running.

    The exit code tells its state, as for `sayso call`.
    """
    seconds = _A_YEAR_SECONDS if seconds is None else seconds
    if operation_id.startswith("run_"):
        raise InvalidInput("That is a task. Wait for one of its requests, or for their plan.")
    if plans.is_plan(operation_id):
        plan = plans.follow(out, gate, gate.get_plan(operation_id), seconds)
        return plans.outcome(out, plan, sets_code=True)
    return layouts.outcome(out, gate.get(operation_id, wait=seconds), sets_code=True)


@commands.add()
def pending(
    out: Output,
    gate: Client,
    tool: ToolFilter = None,
    limit: Limit = 50,
    cursor: Cursor = None,
    ids: Ids = False,
) -> object:
    """List what waits for your decision.

    A plan is listed once, by its own id. With --json, it is listed by its first step that waits.
    """
    page = gate.operations(decidable=True, tool=tool, limit=limit, cursor=cursor)
    if not page.items:
        note_unknown_tool(out, gate, tool)
    _list(out, gate, page, ids, "Nothing waits for you.", by_plan=True)
    runs = Counter(op.run for op in page.items if op.run and not op.plan and not ids)
    for run in (each for each, count in runs.items() if count > 1):
        out.notes.say(f"Several are of one task. To decide them at once: sayso approve {run}")
    if not page.items and (me := gate.me()).kind != "person":
        out.notes.say(f"This is the token of {me.name}, and only people decide. See: sayso list")
    return page


@commands.add("list")
def list_operations(
    out: Output,
    gate: Client,
    state: Annotated[
        list[str] | None, option("STATE", f"Only this state: {', '.join(State)}.", "--state")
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
    if not page.items:
        note_unknown_tool(out, gate, tool)
    _list(out, gate, page, ids, "No requests.", by_plan=False)
    return page


@commands.add()
def show(
    out: Output,
    gate: Client,
    operation_id: AnyId,
    history: Annotated[bool, flag("--history", "Add its audit entries.")] = False,
) -> object:
    """Show an operation or a plan in full, as a reviewer must see it.

    With a run's id, it shows the writes of that run which wait for you. --json prints the
    operation or the plan, with the rest under "review".

    No value is ever shortened. Strings are quoted, and whatever could hide in one or pass for
    something else is spelt out:

      \\n \\r \\t         A line break, a carriage return and a tab.
      <U+202E>         A control, invisible or direction-changing character, or
                       an unusual space.
      <U+0020 x200>    Four or more spaces, or four or more of such a character.
      <U+0410>CCT-1    A look-alike, such as a Cyrillic letter in a Latin word.

    A further line then names those characters. A euro sign, an accent or ordinary Russian raises
    no warning, but a typographic dash in an account or an id does. Nothing marks look-alikes
    within ASCII, such as l and 1.
    """
    if plans.is_plan(operation_id):
        if history:
            raise InvalidInput("is for one request. Give the id of a step.", field="--history")
        plan_layout.proposal(out, whole := gate.review_plan(operation_id))
        fields = whole.model_dump(mode="json")
        return fields.pop("plan") | {"review": fields}
    review = gate.review(operation_id)
    layouts.proposal(out, review)
    layouts.aftermath(out, review)
    if history:
        out.heading("History")
        layouts.audit_entries(out, review.history, of_one=True)
    # Flat, so that `.state` and `.digest` are where every other command has them.
    fields = review.model_dump(mode="json")
    return fields.pop("operation") | {"review": fields}


def note_unknown_tool(out: Output, gate: Client, tool: str | None) -> None:
    """For an empty list. It is no error, because a tool that is gone still has its past calls."""
    if tool and tool not in (known := [each.name for each in gate.tools()]):
        out.notes.say(f"You can see no tool named {tool!r}.{did_you_mean(tool, known)}")


def _list(
    out: Output, gate: Client, page: Page[Operation], ids: bool, when_empty: str, *, by_plan: bool
) -> None:
    """With `by_plan`, a step stands for its plan: of each, the gate has listed only one."""
    for index, op in enumerate(page.items):
        plan_id = op.plan if by_plan else None
        if index and not ids:
            out.say()
        if ids:
            out.say(plan_id or op.id)
        elif plan_id:
            plans.listed(out, gate.get_plan(plan_id))
        else:
            layouts.listed(out, op)
    if not (page.items or page.next or ids):
        out.say(when_empty)
    out.more(page.next)
