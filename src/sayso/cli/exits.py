"""Exit codes. Scripts rely on them, so a number never changes its meaning."""

from collections.abc import Iterable
from enum import IntEnum

from sayso.kernel.lifecycle import IN_DOUBT, UNSENT, State
from sayso.kernel.planning.endings import PlanState
from sayso.values import errors


class Code(IntEnum):
    OK = 0
    ERROR = 1
    BAD_INPUT = 2
    NOT_ALLOWED = 3
    NOT_FOUND = 4
    CONFLICT = 5
    UNREACHABLE = 6
    ANSWERED_NO = 7
    UNSOUND = 8
    BREACHED = 9
    WAITING = 10
    NOT_DONE = 11
    IN_DOUBT = 12
    NOT_VERIFIED = 13
    PARTLY_DONE = 14
    FOUND = 14
    INCOMPLETE = 15
    INTERRUPTED = 130


# `sayso --help-all` and the reference page say the following.
BY_STATE = (
    "`call`, `plan`, `undo`, `wait`, `approve`, `edit` and `recheck` exit by the state of the"
    " operation or the plan. Other commands exit with 0 when they did what was asked."
)
MEANINGS = {
    Code.OK: "It did what was asked. An operation or a plan is `succeeded`.",
    Code.ERROR: "An unexpected error.",
    Code.BAD_INPUT: "The command line, the arguments or the project's files are wrong.",
    Code.NOT_ALLOWED: "There is no valid token, or this is not yours to do.",
    Code.NOT_FOUND: "It does not exist, or is not yours to see.",
    Code.CONFLICT: "A conflict, such as a stale digest or a file that exists.",
    Code.UNREACHABLE: "The gate did not answer. It may have taken a call, and the same call"
    " again is safe.",
    Code.ANSWERED_NO: "You did not answer yes.",
    Code.UNSOUND: "A check failed: `check`, `doctor`, `policy test`, `replay`, `upstream diff` or"
    " `audit verify`.",
    Code.BREACHED: "A drill found a breach.",
    Code.WAITING: "It is still `pending`, `held`, `ready` or `running`.",
    Code.NOT_DONE: "It is `refused` or `failed`, or a plan is `undone`.",
    Code.IN_DOUBT: "It is `unknown` or `mismatch`, or a plan is held for such a step. Do not repeat"
    " it.",
    Code.NOT_VERIFIED: "It is `unverified` or `resolved`, or a drill's honest call failed.",
    Code.PARTLY_DONE: "A plan is `partial`, a sweep has unexplained findings, or a statement has"
    " exceptions.",
    Code.INCOMPLETE: "A sweep or a statement is incomplete.",
    Code.INTERRUPTED: "You interrupted it. What the gate has taken goes on.",
}


class AnsweredNo(errors.SaysoError):
    code = "answered_no"


class Interrupted(errors.SaysoError):
    code = "interrupted"


FOR_STATE = {
    State.SUCCEEDED: Code.OK,
    **dict.fromkeys((*UNSENT, State.RUNNING), Code.WAITING),
    **dict.fromkeys((State.REFUSED, State.FAILED), Code.NOT_DONE),
    **dict.fromkeys(IN_DOUBT, Code.IN_DOUBT),
    **dict.fromkeys((State.UNVERIFIED, State.RESOLVED), Code.NOT_VERIFIED),
}

_FOR_PLAN: dict[PlanState, Code] = {
    "succeeded": Code.OK,
    "unverified": Code.NOT_VERIFIED,
    "partial": Code.PARTLY_DONE,
    **dict.fromkeys(("pending", "running", "held"), Code.WAITING),
    **dict.fromkeys(("refused", "failed", "undone"), Code.NOT_DONE),
}

_FOR_ERROR = {
    errors.InvalidInput: Code.BAD_INPUT,
    errors.ConfigError: Code.BAD_INPUT,
    errors.Unauthenticated: Code.NOT_ALLOWED,
    errors.Forbidden: Code.NOT_ALLOWED,
    errors.NotFound: Code.NOT_FOUND,
    errors.ChangeWaits: Code.WAITING,
    errors.Conflict: Code.CONFLICT,
    errors.Unavailable: Code.UNREACHABLE,
    AnsweredNo: Code.ANSWERED_NO,
    Interrupted: Code.INTERRUPTED,
}


def for_plan(state: PlanState, steps: Iterable[State]) -> Code:
    is_in_doubt = state == "held" and any(each in IN_DOUBT for each in steps)
    return Code.IN_DOUBT if is_in_doubt else _FOR_PLAN[state]


def for_error(error: errors.SaysoError) -> Code:
    if error.code == "unproven":
        return Code.UNSOUND
    return next((code for kind, code in _FOR_ERROR.items() if isinstance(error, kind)), Code.ERROR)
