"""The gate's terms in a reviewer's words."""

from datetime import datetime
from typing import Any

from starlette.responses import Response

from sayso.kernel import restoring
from sayso.kernel.lifecycle import State
from sayso.kernel.operations import is_in_doubt
from sayso.presentation import wording
from sayso.server.web.visits import Visit
from sayso.values.errors import Conflict, Forbidden, InvalidInput, SaysoError
from sayso.values.reasons import CALLER, Reason
from sayso.values.sentences import label
from sayso.wire import replies

# What a form can be told. Anything else is not about what was typed.
REFUSALS = (InvalidInput, Forbidden, Conflict)
PARTLY_DONE = "partly_done"  # the code of a refusal that came after the form had an effect

_STATES = {
    State.PENDING: "Waiting for approval",
    State.HELD: "On hold",
    State.READY: "About to be sent",
    State.RUNNING: "Being sent",
    State.SUCCEEDED: "Done and confirmed",
    State.REFUSED: "Not done",
    State.FAILED: "Failed",
    State.UNKNOWN: "Outcome unknown",
    State.MISMATCH: "Does not match",
    State.UNVERIFIED: "Sent, not confirmed",
    State.RESOLVED: "Settled by a person",
}
_ENDINGS = {
    "rejected": "Rejected",
    "superseded": "Replaced by an edit",
    "cancelled": "Cancelled",
    "request_expired": "Expired",
    "done_by_hand": "Taken over by hand",
}
_PROBLEMS = {
    "stale_digest": "This changed after you opened it, so nothing was done. Read it again.",
    "not_pending": "This is no longer waiting, so nothing was done.",
}


def page(visit: Visit, name: str, error: SaysoError | None, /, **values: Any) -> Response:
    return visit.page(
        f"inbox/{name}.html",
        status=error.status if error else 200,
        section="queue",
        error=error,
        problem=problem(error) if error else None,
        wording=wording,
        label=label,
        standing=standing,
        is_settling=is_settling,
        is_for_staff=is_for_staff,
        time_left=time_left,
        **values,
    )


def stale() -> Conflict:
    return Conflict(_PROBLEMS["stale_digest"], code="stale_digest")


def problem(error: SaysoError) -> str:
    if error.code in _PROBLEMS:
        return _PROBLEMS[error.code]
    if error.field in (None, "arguments"):
        return error.message[:1].upper() + error.message[1:]
    name = str(error.field).removeprefix("arguments.").removeprefix("at_most.")
    return f"{label(name)}: {error.message}"


def typed(visit: Visit, name: str) -> str:
    """A browser sends each line break as CR LF."""
    return visit.field(name).replace("\r\n", "\n")


def is_settling(op: replies.Operation) -> bool:
    return op.state is State.UNKNOWN and not is_in_doubt(op.state, op.reason)


def is_for_staff(why: Reason) -> bool:
    """Whether to show its next step. One for the agent matters if it keeps staff from acting."""
    return why.responsible != CALLER or why.retry or why.next_step == restoring.LOOK_FIRST


def standing(op: replies.Operation) -> str:
    if is_settling(op):
        return "Taken, not finished"
    if op.reason and op.reason.next_step == restoring.LOOK_FIRST:
        return "Stopped, may have been made"
    return _ENDINGS.get(op.reason.code if op.reason else "") or _STATES[op.state]


def time_left(until: datetime, now: float) -> str:
    """Rounded down: nobody should think that they have longer than they do."""
    seconds = until.timestamp() - now
    for unit, size, least in (("day", 86_400, 2), ("hour", 3_600, 2), ("minute", 60, 1)):
        if (count := int(seconds // size)) >= least:
            return f"{count} {unit}{'s' * (count > 1)} left"
    return "Under a minute left" if seconds > 0 else "Expired"
