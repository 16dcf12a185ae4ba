"""What people decide about an operation."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option, Typer

from sayso.cli import arguments, consent
from sayso.cli.options import Comment, Json, OperationId, Wait, Yes, connect
from sayso.cli.remote import views
from sayso.cli.remote.operations import finish
from sayso.cli.screen import Screen
from sayso.kernel.lifecycle import UNSENT
from sayso.values.errors import Conflict, Forbidden, InvalidInput

if TYPE_CHECKING:
    from sayso.wire.replies import Review

app = Typer()

_PANEL = "Decisions"

Digest = Annotated[
    str | None,
    Option("--digest", metavar="DIGEST", help="The one that `show` printed. Nothing is asked."),
]


@app.command(rich_help_panel=_PANEL)
def approve(
    operation_id: OperationId,
    digest: Digest = None,
    yes: Yes = False,
    comment: Comment = None,
    wait: Wait = None,
    as_json: Json = False,
) -> None:
    """Show an operation, ask, and approve exactly what was shown."""
    with connect() as gate:
        if digest is None:
            review = gate.review(operation_id)
            if review.open_seats and not review.can_decide:
                raise Forbidden(
                    f"It waits for {' and '.join(review.open_seats)}, and your approval would not"
                    " count: you lack the role, had a hand in asking, or have approved already.",
                    code="not_a_reviewer",
                )
            _show(review, yes, as_json)
            consent.ask("Approve it?", yes)
            digest = review.operation.digest
        finish(gate.approve(operation_id, digest, comment=comment, wait=wait), as_json)


@app.command(rich_help_panel=_PANEL)
def reject(
    operation_id: OperationId,
    digest: Digest = None,
    yes: Yes = False,
    comment: Comment = None,
    as_json: Json = False,
) -> None:
    """Show an operation, ask, and reject it."""
    with connect() as gate:
        if digest is None:
            review = gate.review(operation_id)
            _show(review, yes, as_json)
            consent.ask("Reject it?", yes)
            digest = review.operation.digest
        views.outcome(gate.reject(operation_id, digest, comment=comment), as_json)


@app.command(rich_help_panel=_PANEL)
def withdraw(operation_id: OperationId, as_json: Json = False) -> None:
    """Take back your approval of an operation that has not been sent."""
    with connect() as gate:
        views.outcome(gate.withdraw(operation_id), as_json)


@app.command(rich_help_panel=_PANEL)
def edit(
    operation_id: OperationId,
    pairs: arguments.Pairs = None,
    inline: arguments.Inline = None,
    file: arguments.File = None,
    digest: Digest = None,
    yes: Yes = False,
    wait: Wait = None,
    as_json: Json = False,
) -> None:
    """Replace some arguments. That makes a new operation, which policy may let run at once."""
    with connect() as gate:
        review = gate.review(operation_id)
        schema = review.tool.arguments if review.tool else {}
        if not (changes := arguments.gather(schema, pairs, inline, file)):
            raise InvalidInput("Name an argument to replace, as in amount=40.00.")
        if digest is None:
            screen = _show(review, yes, as_json)
            screen.heading("Replaced by")
            screen.values(changes)
            consent.ask("Edit it? If policy asks for no review, it is sent at once.", yes)
            digest = review.operation.digest
        finish(gate.edit(operation_id, digest, changes, wait=wait), as_json)


@app.command(rich_help_panel=_PANEL)
def cancel(operation_id: OperationId, comment: Comment = None, as_json: Json = False) -> None:
    """End an operation that has not been sent."""
    with connect() as gate:
        views.outcome(gate.cancel(operation_id, comment=comment), as_json)


@app.command(rich_help_panel=_PANEL)
def take_over(operation_id: OperationId, comment: Comment = None, as_json: Json = False) -> None:
    """Close an unsent operation, before you make its change by hand."""
    with connect() as gate:
        views.outcome(gate.take_over(operation_id, comment=comment), as_json)


@app.command(rich_help_panel=_PANEL)
def recheck(
    operation_id: OperationId,
    wait: Annotated[
        float | None, Option(metavar="SECONDS", help="Wait this long for its state to change.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Have the gate look at held or doubtful work now."""
    with connect() as gate:
        finish(gate.recheck(operation_id, wait=wait), as_json)


@app.command(rich_help_panel=_PANEL)
def resolve(
    operation_id: OperationId,
    evidence: Annotated[str, Option(metavar="TEXT", help="What you saw, and where.")],
    applied: Annotated[bool, Option("--applied", help="The change was made.")] = False,
    not_applied: Annotated[bool, Option("--not-applied", help="It was not.")] = False,
    next_by: Annotated[
        Literal["agent", "person"] | None,
        Option(help="Who makes it now: the agent, or you by hand. Else a retry needs review."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Record what you found in the source system about a doubtful outcome."""
    if applied == not_applied:
        raise InvalidInput("Pass one of --applied and --not-applied.")
    with connect() as gate:
        found = gate.resolve(operation_id, applied=applied, evidence=evidence, next_by=next_by)
        views.outcome(found, as_json)


def _show(review: "Review", yes: bool, as_json: bool) -> Screen:
    op = review.operation
    if op.state not in UNSENT:
        raise Conflict(f"The operation's state is {op.state}. {op.summary}", code="not_pending")
    screen = consent.screen_for(yes, as_json, "--digest")
    views.proposal(screen, review)
    return screen
