"""The causes for review that no rule or grant can waive. The write may be done already, or
rest on a token that was revoked.

An operation has one concern, whose message gathers every cause. Raising a cause moves its time
on, so that approvals from people who were not told of it no longer count.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from sayso.kernel import duplicates
from sayso.kernel.duplicates import Twin
from sayso.kernel.model.operations import Concern, Operation, Reading
from sayso.kernel.model.principals import Halt
from sayso.kernel.model.proposals import readable
from sayso.kernel.model.traits import Traits
from sayso.values.reasons import Reason

# Stored concerns and reasons are recognised by these words, so they cannot be changed.
_ALREADY_THERE = "already shows a change with these values."
BY_HAND = "Someone may have made the change by hand."
RESTORED = "The gate was restored from a backup, and may have made this change and forgotten it."
_MAY_BE_MADE = "Do not repeat it: it may have been made already."
_REVOKED = "has been revoked, and may have been in the wrong hands."
_REVOCATION = re.compile(rf"The token \w+, which [\w ]+, {re.escape(_REVOKED)}")

LOOK_FIRST = f"{_MAY_BE_MADE} A person first looks in the other system."


def before_the_claim(
    op: Operation, tool: Traits, reading: Reading, twins: Sequence[Twin], now: float
) -> Concern | None:
    """The operation's concern, with whatever its twins and this reading add."""
    concern = add(op.concern, duplicates.concern(op, twins, tool.irreversible, now))
    concern = add(concern, after_a_hold(op, tool, reading, now))
    if reading.already_there and not (concern and _ALREADY_THERE in concern.message):
        message = f"The other system {_ALREADY_THERE}"
        concern = add(concern, Concern("possible_duplicate", message, now))
    return concern


def after_a_hold(op: Operation, tool: Traits, reading: Reading, now: float) -> Concern | None:
    """While the gate holds a write, or the plan that it is in, staff may make the change."""
    is_told = op.concern and BY_HAND in op.concern.message
    is_open = op.is_stuck or (_was_held_up(op) and not is_told)
    if is_open and (cause := _cannot_rule_out_a_change(op, tool, reading)):
        return Concern("possibly_done", f"It was on hold, and {cause}. {BY_HAND}", now)
    return None


def _was_held_up(op: Operation) -> bool:
    return bool(op.step and op.step.was_held_up and not op.claimed_at)


def add(earlier: Concern | None, new: Concern | None) -> Concern | None:
    """The first cause keeps naming the concern."""
    if not (earlier and new):
        return new or earlier
    added = "" if new.message in earlier.message else f" {new.message}"
    return Concern(earlier.code, earlier.message + added, new.raised_at)


def _cannot_rule_out_a_change(op: Operation, tool: Traits, reading: Reading) -> str | None:
    before, after = op.record, reading.snapshot
    if before and after and after.changes_since(before):
        return f"{readable(op.target)} changed meanwhile"
    if tool.is_state:
        return None  # to set a value or remove a record a second time does no harm
    if not tool.has_record or (after and (before is None or after.version is None)):
        return "the gate cannot tell whether a record changed meanwhile"
    return None


def after_an_edit(
    edited: Operation, tool: Traits, reading: Reading, may_be_forgotten: bool, now: float
) -> Concern | None:
    """An edit makes a new operation, which must not shed the doubts about the old one."""
    concern = revocations_among([edited], now)
    if is_restored(edited):
        return with_restore(concern, now)
    message = f"It replaces request {edited.id}, which may have been made already."
    is_held_in_doubt = after_a_hold(edited, tool, reading, now) is not None
    is_in_doubt = may_be_forgotten or is_held_in_doubt or _says_possibly_done(edited.concern)
    return add(concern, Concern("possibly_done", message, now) if is_in_doubt else None)


def may_be_done_by_hand(op: Operation) -> bool:
    return op.is_stuck or _was_held_up(op) or _says_possibly_done(op.concern)


def _says_possibly_done(concern: Concern | None) -> bool:
    return concern is not None and (concern.code == "possibly_done" or BY_HAND in concern.message)


# A token was revoked, so whatever it asked for or approved may have been a thief's doing.


def revocation(token_id: str, part: str) -> str:
    """`part` is what the token did, such as "proposed it"."""
    return f"The token {token_id}, which {part}, {_REVOKED}"


def revocations(op: Operation) -> list[str]:
    return _REVOCATION.findall(op.concern.message) if op.concern else []


def revocations_among(steps: Sequence[Operation], now: float) -> Concern | None:
    """For a new operation that rests on the same tokens as these: an edit, or a plan's undo."""
    told = " ".join(dict.fromkeys(each for op in steps for each in revocations(op)))
    return with_revocation(None, told, now) if told else None


def with_revocation(earlier: Concern | None, message: str, since: float) -> Concern:
    if earlier is None:
        return Concern("token_revoked", message, since)
    return Concern(earlier.code, f"{message} {earlier.message}", max(since, earlier.raised_at))


# The database was put back to an earlier state, so the gate may have sent a write and forgotten it.


def reconciliation(halts: Sequence[Halt]) -> Halt | None:
    """It is in force from a restore until an owner ends it."""
    return next((each for each in halts if each.kind == "reconciliation"), None)


def during_reconciliation(op: Operation, halts: Sequence[Halt], now: float) -> Concern | None:
    """Any write, even a new one, may repeat one that the gate has forgotten."""
    if halts and op.is_write and reconciliation(halts) and not is_restored(op):
        return with_restore(op.concern, now)
    return op.concern


def is_restored(op: Operation) -> bool:
    return op.concern is not None and RESTORED in op.concern.message


def with_restore(earlier: Concern | None, now: float) -> Concern:
    restored = Concern("restored", RESTORED, now)
    return add(earlier, restored) or restored


def may_have_been_redeemed(op: Operation) -> bool:
    """It was claimed before a restore, so the lack of a redemption proves nothing."""
    restored_at = op.concern.raised_at if op.concern and is_restored(op) else 0.0
    return bool(op.claimed_at and op.claimed_at <= restored_at)


def says_to_look_first(why: Reason | None) -> bool:
    return why is not None and why.next_step.startswith(_MAY_BE_MADE)


def refusal_in_doubt(op: Operation, refusal: Reason) -> Reason:
    """For a write that may have been made. Nobody is told to retry it or to make it by hand."""
    if is_restored(op):
        stop = "" if refusal.message.endswith((".", "!", "?")) else "."
        refusal = replace(refusal, message=f"{refusal.message}{stop} {RESTORED}", for_staff=None)
    if refusal.code in ("rejected", "superseded", "proposal_altered"):
        return refusal  # their advice invites neither
    return replace(refusal, next_step=LOOK_FIRST, retry=False)
