"""What else changes when an operation changes state."""

from typing import Literal, NamedTuple

from sayso.kernel.checks import concerns
from sayso.kernel.lifecycle import HOLDS_TARGET, UNSENT, State, may_move
from sayso.kernel.model.operations import FOREVER, Operation, Standing
from sayso.kernel.model.traits import Traits
from sayso.values.reasons import Reason

_STANDINGS: dict[State, Standing] = {
    **dict.fromkeys(UNSENT | HOLDS_TARGET, "open"),
    State.SUCCEEDED: "applied",
    State.UNVERIFIED: "applied",
}


class Change(NamedTuple):
    """What must commit together with the operation."""

    has_moved: bool  # it is new, or in another state
    is_news: bool  # that, or it has another reason. The audit log and people hear of it.
    frees_limits: bool
    wakes: Literal["all", "next"] | None  # of the writes that wait for its target


def enter(
    op: Operation,
    state: State,
    why: Reason | None,
    tool: Traits,
    now: float,
    *,
    request_seconds: int,
    due_in: float | None = None,
    standing: Standing | None = None,
    may_be_made: bool = False,
    is_new_turn: bool = False,
) -> Change:
    """Put `op` in this state. `may_be_made`: the gate may have sent it and forgotten.

    `is_new_turn`: another stage of reviewers is asked now. They are told, and get their own time.
    """
    source, is_new = op.state, op.is_new
    if not may_move(source, state):
        raise AssertionError(f"{op.id} cannot move from {source} to {state}")
    has_moved = is_new or state is not source
    is_news = has_moved or is_new_turn or (why and why.code) != (op.reason and op.reason.code)
    if state is State.REFUSED and (may_be_made or concerns.may_be_done_by_hand(op)):
        standing = standing or "lapsed"  # or cancelling and calling again would shed the doubt
        why = concerns.refusal_in_doubt(op, why) if why and may_be_made else why

    was_in_doubt, held_target = op.is_in_doubt, op.holds_target_until == FOREVER
    awaited_window = op.awaits_window
    op.state, op.reason = state, why
    doubt_changed, frees_limits = op.is_in_doubt != was_in_doubt, False
    if has_moved or doubt_changed or is_new_turn or op.awaits_window != awaited_window:
        op.changed_at, op.paused_seconds = now, 0.0
        op.standing = (standing or _STANDINGS.get(state)) if op.is_write else None
        op.expires_at = now + request_seconds if state in (State.PENDING, State.HELD) else None
        frees_limits = bool(op.is_write and op.claimed_at and op.standing in (None, "lapsed"))
    if op.awaits_window and due_in is not None:  # which is when it opens
        op.expires_at, op.paused_seconds = now + due_in + request_seconds, 0.0
    if holds_target := _holds_target(op, tool):
        op.holds_target_until = FOREVER
    elif held_target:
        op.holds_target_until = now
    times = (op.expires_at, op.lease_until, None if due_in is None else now + due_in)
    op.due_at = min((time for time in times if time is not None), default=None)

    wakes: Literal["all", "next"] | None = None
    if op.is_write and not is_new:
        had_the_turn = held_target or (has_moved and source is State.READY)
        # A doubt changes why each of them waits. Otherwise only the first in line can go on.
        wakes = "all" if doubt_changed else "next" if had_the_turn and not holds_target else None
    return Change(has_moved, is_news, frees_limits, wakes)


def _holds_target(op: Operation, tool: Traits) -> bool:
    if not op.is_settling:
        return op.is_write and op.state in HOLDS_TARGET
    # Until the source shows it, a later write could overtake it, or be taken for it. Neither can
    # happen to a payment that carries its operation id.
    is_labelled = tool.irreversible and tool.has_readback and not tool.reads_before
    return not (op.evidence or is_labelled)
