"""What a gate must doubt once its database has been put back to an earlier state."""

from collections.abc import Sequence
from dataclasses import replace

from sayso.kernel.operations import Concern, Operation
from sayso.kernel.principals import Halt
from sayso.values.reasons import Reason

DOUBT = "The gate was restored from a backup, and may have made this change and forgotten it."
LOOK_FIRST = (
    "Do not repeat it: it may have been made already. A person first looks in the source system."
)
WENT_BACK = (
    "The gate's database went back in time: a source has a write that the gate had forgotten."
    " It may have forgotten others, and revocations too."
)


def reconciliation(in_force: Sequence[Halt]) -> Halt | None:
    return next((each for each in in_force if each.kind == "reconciliation"), None)


def is_doubted(op: Operation) -> bool:
    return op.concern is not None and DOUBT in op.concern.message


def doubt(earlier: Concern | None, now: float) -> Concern:
    """As a concern, no rule or grant waives it, and no approval from before `now` counts."""
    if earlier is None:
        return Concern("restored", DOUBT, now)
    added = "" if DOUBT in earlier.message else f" {DOUBT}"
    return Concern(earlier.code, earlier.message + added, now)


def with_doubt(refusal: Reason) -> Reason:
    """Or it would pass for "never sent", which the gate cannot know."""
    stop = "" if refusal.message.endswith((".", "!", "?")) else "."
    return replace(refusal, message=f"{refusal.message}{stop} {DOUBT}")


def without_invitation(refusal: Reason) -> Reason:
    """For a write that may have been made: nobody is told to retry it or to make it by hand."""
    if refusal.code in ("rejected", "superseded", "proposal_altered"):
        return refusal  # these invite neither
    return replace(refusal, next_step=LOOK_FIRST, retry=False)


def concern(op: Operation, in_force: Sequence[Halt], now: float) -> Concern | None:
    """The operation's concern, with the doubt added while a reconciliation is in force."""
    if in_force and op.is_write and reconciliation(in_force) and not is_doubted(op):
        return doubt(op.concern, now)
    return op.concern


def may_have_been_redeemed(op: Operation) -> bool:
    """It was claimed before a restore, so the lack of a redemption proves nothing."""
    doubted_at = op.concern.raised_at if op.concern and is_doubted(op) else 0.0
    return bool(op.claimed_at and op.claimed_at <= doubted_at)
