"""What people decide about an operation or a plan."""

from typing import Annotated, Literal

from sayso.cli import arguments, consent
from sayso.cli.commands import Commands, Output
from sayso.cli.options import AnyId, Comment, StepId, Wait, Yes, argument, choice, flag, option
from sayso.cli.remote import layouts, plan_layout, plans
from sayso.cli.screen import Screen, block
from sayso.client.blocking import Client
from sayso.kernel.lifecycle import UNSENT
from sayso.presentation.spans import unusual_characters, value
from sayso.values.errors import Conflict, Forbidden, InvalidInput
from sayso.wire.replies import Operation, PlanReview, Review

commands = Commands("Decisions")

_INSTEAD = "Pass --digest with the one that you were shown, or"

DecidedId = Annotated[
    str, argument("ID", "An operation, a plan, or a run for its writes that wait.")
]
Digest = Annotated[
    str | None, option("DIGEST", "The one that `show` printed. Nothing is asked.", "--digest")
]


@commands.add()
def approve(
    out: Output,
    gate: Client,
    operation_id: DecidedId,
    digest: Digest = None,
    yes: Yes = False,
    comment: Comment = None,
    without: Annotated[
        list[str] | None, option("STEP", "Leave out these steps of a plan: 3, 3,7, 3-5 or an id.")
    ] = None,
    wait: Wait = None,
) -> object:
    """Show an operation or a plan, ask, and approve exactly what was shown.

    Once it has enough approvals, the gate sends it. Your approval carries the digest of what you
    were shown, so it does not count if the proposal has changed since. Anything that you typed
    before the question is discarded. Without a terminal, pass --digest or --yes.

    The exit code tells the state, as for `sayso call`. It is 10 if another approval is needed.
    """
    if plans.is_plan(operation_id):
        if digest is None:
            digest, left_out = _ask_about_plan(out, gate.review_plan(operation_id), without, yes)
        else:  # a position means the same step as when it was shown, or the digest no longer fits
            left_out = plans.chosen(gate.get_plan(operation_id), without) if without else []
        ids, briefly = [op.id for op in left_out], None if wait is None else 0
        plan = gate.approve_plan(operation_id, digest, without=ids, comment=comment, wait=briefly)
        return plans.outcome(out, plans.follow(out, gate, plan, wait), sets_code=True)
    if without:
        raise InvalidInput("is for a plan, and this is one request.", field="--without")
    if digest is None:
        _require_a_say(review := gate.review(operation_id), f"operations/{operation_id}")
        _show(out, review, yes)
        consent.ask("Approve it?", yes)
        digest = review.operation.digest
    op = gate.approve(operation_id, digest, comment=comment, wait=wait)
    return layouts.outcome(out, op, sets_code=True)


@commands.add()
def reject(
    out: Output,
    gate: Client,
    operation_id: DecidedId,
    digest: Digest = None,
    yes: Yes = False,
    comment: Comment = None,
) -> object:
    """Show an operation or a plan, ask, and reject it.

    Without a terminal, pass --digest or --yes.
    """
    if plans.is_plan(operation_id):
        if digest is None:
            _show_plan(out, whole := gate.review_plan(operation_id), yes)
            digest = whole.plan.digest
            consent.ask("Reject every step that has not been sent?", yes)
        return plans.outcome(out, gate.reject_plan(operation_id, digest, comment=comment))
    if digest is None:
        review = gate.review(operation_id)
        _show(out, review, yes)
        consent.ask("Reject it?", yes)
        digest = review.operation.digest
    return layouts.outcome(out, gate.reject(operation_id, digest, comment=comment))


@commands.add()
def withdraw(out: Output, gate: Client, operation_id: AnyId) -> object:
    """Take back your approval of what has not been sent."""
    if plans.is_plan(operation_id):
        return plans.outcome(out, gate.withdraw_plan(operation_id))
    return layouts.outcome(out, gate.withdraw(operation_id))


@commands.add()
def edit(
    out: Output,
    gate: Client,
    operation_id: StepId,
    pairs: arguments.Pairs = None,
    inline: arguments.Inline = None,
    file: arguments.File = None,
    digest: Digest = None,
    yes: Yes = False,
    wait: Wait = None,
) -> object:
    """Replace some of an operation's arguments.

    That makes a new operation, which policy may let run at once. Arguments and exit codes are as
    for `sayso call`. Without a terminal, pass --digest or --yes.
    """
    review = gate.review(operation_id)
    schema = review.tool.arguments if review.tool else {}
    if not (changes := arguments.gather(schema, pairs, inline, file)):
        raise InvalidInput("Name an argument to replace, as in amount=40.00.")
    if digest is None:
        screen = _show(out, review, yes)
        screen.heading("Replaced by")
        screen.values(
            [(name, block(value(it)), unusual_characters(it)) for name, it in changes.items()]
        )
        consent.ask("Edit it? If policy asks for no review, it is sent at once.", yes)
        digest = review.operation.digest
    return layouts.outcome(out, gate.edit(operation_id, digest, changes, wait=wait), sets_code=True)


@commands.add()
def cancel(out: Output, gate: Client, operation_id: AnyId, comment: Comment = None) -> object:
    """End an operation that has not been sent, or the rest of a plan."""
    if plans.is_plan(operation_id):
        return plans.outcome(out, gate.cancel_plan(operation_id, comment=comment))
    return layouts.outcome(out, gate.cancel(operation_id, comment=comment))


@commands.add()
def take_over(out: Output, gate: Client, operation_id: StepId, comment: Comment = None) -> object:
    """Close an unsent operation, before you make its change by hand."""
    return layouts.outcome(out, gate.take_over(operation_id, comment=comment))


@commands.add()
def recheck(
    out: Output,
    gate: Client,
    operation_id: AnyId,
    wait: Annotated[
        float | None, option("SECONDS", "Wait this long for its state to change.")
    ] = None,
) -> object:
    """Have the gate look at held or doubtful work now."""
    if plans.is_plan(operation_id):
        return plans.outcome(out, plans.recheck(gate, operation_id, wait), sets_code=True)
    return layouts.outcome(out, gate.recheck(operation_id, wait=wait), sets_code=True)


@commands.add()
def resolve(
    out: Output,
    gate: Client,
    operation_id: StepId,
    evidence: Annotated[str, option("TEXT", "What you saw, and where.")],
    applied: Annotated[bool, flag("--applied", "The change was made.")] = False,
    not_applied: Annotated[bool, flag("--not-applied", "It was not.")] = False,
    next_by: Annotated[
        Literal["agent", "person"] | None,
        choice("After --not-applied, who makes it now. Without this, a retry needs review."),
    ] = None,
) -> object:
    """Record what you found in the source system about a doubtful outcome."""
    if applied == not_applied:
        raise InvalidInput("Pass one of --applied and --not-applied.")
    found = gate.resolve(operation_id, applied=applied, evidence=evidence, next_by=next_by)
    return layouts.outcome(out, found)


def _require_a_say(review: Review | PlanReview, page: str) -> None:
    """So that nobody reads it all and answers, only to be refused."""
    if (why := review.obstacle) and why.code == "not_your_turn":
        raise Conflict(why.message, code=why.code)
    if why:
        raise Forbidden(f"Your approval would not count. {why.message}", code="not_a_reviewer")
    if review.must_sign:
        raise Forbidden(
            "This approval must be signed with your passkey. In a browser, open the gate's page"
            f" /inbox/{page} and approve it there.",
            code="signature_required",
        )


def _ask_about_plan(
    out: Output, review: PlanReview, without: list[str] | None, yes: bool
) -> tuple[str, list[Operation]]:
    """Returns the digest that was shown, and the steps that are left out."""
    _require_a_say(review, f"plans/{review.plan.id}")
    left_out = plans.chosen(review.plan, without or ())
    screen = _show_plan(out, review, yes)
    if left_out:
        screen.heading("You leave out, and so reject")
    for op in left_out:
        layouts.listed(screen, op)
    consent.ask("Approve the rest?" if left_out else "Approve every step?", yes)
    return review.plan.digest, left_out


def _show_plan(out: Output, review: PlanReview, yes: bool) -> Screen:
    plan = review.plan
    if not any(op.state in UNSENT for op in (*plan.steps, *plan.undos)):
        raise Conflict(f"The plan's state is {plan.state}. {plan.summary}", code="not_pending")
    screen = consent.screen_for(out, yes, _INSTEAD)
    plan_layout.proposal(screen, review)
    return screen


def _show(out: Output, review: Review, yes: bool) -> Screen:
    op = review.operation
    if op.state not in UNSENT:
        raise Conflict(f"There is nothing left to decide. {op.summary}", code="not_pending")
    screen = consent.screen_for(out, yes, _INSTEAD)
    layouts.proposal(screen, review)
    return screen
