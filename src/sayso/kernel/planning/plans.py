"""A plan is an ordered list of operations. This says whose turn it is, and how the plan stands.

A plan adds no way to a write. Each step passes the dispatch checks at its own claim, and waiting
for its turn is one more of them.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from sayso.kernel.lifecycle import State, Stop
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.review import Demand
from sayso.kernel.model.runs import Grant
from sayso.values.documents import canonical, digest
from sayso.values.reasons import CALLER, Reason, reason

MOST_STEPS = 1_000
PART_OF_A_PLAN = "Its plan needs review."

OnFailure = Literal["stop", "continue", "undo"]
Phase = Literal["pending", "running", "held", "ended"]
# What a step's state means for its plan.
Progress = Literal[
    "asks",  # it waits for people
    "waits",  # for its turn, or for its claim
    "held",
    "sending",
    "settling",  # the source shows it as pending, which is enough for the next step to start
    "doubt",  # nobody knows what came of it, nor which record that concerns
    "record_in_doubt",  # the same for a step with a target, which it holds meanwhile
    "made",
    "left_out",  # by a reviewer
    "stopped",  # by a person, by its caller, or with its plan
    "failed",
]
UNSENT: tuple[Progress, ...] = ("asks", "waits", "held")
DOUBTS: tuple[Progress, ...] = ("doubt", "record_in_doubt")

_BY_STATE: dict[State, Progress] = {
    State.PENDING: "asks",
    State.READY: "waits",
    State.HELD: "held",
    State.RUNNING: "sending",
}
_STOPS = ("cancelled", "done_by_hand", "plan_stopped")


@dataclass(slots=True)
class Plan:
    id: str
    tenant: str
    title: str  # the agent's own words
    on_failure: OnFailure
    created_at: float
    changed_at: float
    phase: Phase = "running"
    is_undoing: bool = False  # its undos have been added
    keeps_its_work: bool = False  # no failure from now on has it undo anything
    asking: str | None = None  # what its reviewers were last told
    is_due: bool = False  # the gate has work to do on it
    # The position of the first step of each kind. Nothing below needs to see every step.
    first: Mapping[Progress, int] = field(default_factory=dict)

    def first_of(self, *kinds: Progress) -> int | None:
        return min((self.first[kind] for kind in kinds if kind in self.first), default=None)


def progress_of(op: Operation) -> Progress:
    if op.is_in_doubt:
        return "record_in_doubt" if op.target else "doubt"
    if op.is_settling:
        return "settling" if op.evidence else "sending"
    if op.is_made:
        return "made"
    if op.standing in ("rejected", "superseded"):
        return "left_out"
    if op.state is State.REFUSED and op.reason and op.reason.code in _STOPS:
        return "stopped"
    if op.standing == "applied":  # a finding has left it to a person, as a takeover does
        return "stopped"
    return _BY_STATE.get(op.state, "failed")


def digest_of(plan: Plan, steps: Sequence[Operation]) -> str:
    """What a decision names. It also changes when a step raises a doubt that nobody has seen."""
    each = [
        [op.digest, list(op.step.undo or ()) if op.step else [], op.concern and op.concern.message]
        for op in steps
    ]
    return digest(canonical({"plan": plan.id, "on_failure": plan.on_failure, "steps": each}))


# Review.


def shared_demands(asked: Iterable[tuple[Sequence[Demand], Grant | None]]) -> list[Demand]:
    """What every step needs, given each step's own demands and the grant that covers them.

    Grants stand in only if they cover the whole plan. Otherwise people see all of it.
    """
    needy = [(demands, grant) for demands, grant in asked if demands]
    uses = Counter(grant.id for _, grant in needy if grant)
    if all(grant and grant.used + uses[grant.id] <= grant.uses for _, grant in needy):
        return []
    terms = (
        replace(demand, code="review_required", message=PART_OF_A_PLAN, rule=None)
        for demands, _ in needy
        for demand in demands
    )
    return list(dict.fromkeys(terms))


def with_shared(own: Sequence[Demand], shared: Sequence[Demand]) -> list[Demand]:
    """A step that has causes of its own gives only those as its reason."""
    return [*own, *(replace(each, message=own[0].message) if own else each for each in shared)]


# Order.


def must_stop(plan: Plan) -> bool:
    """Once any step is known not to be made, no other begins, wherever it stands in the order."""
    goes_on = plan.on_failure == "continue" or plan.is_undoing
    return not goes_on and plan.first_of("failed", "stopped") is not None


def keeps_its_work(plan: Plan) -> bool:
    """Once it has ended, or someone has stopped it, people rely on what was made.

    So a payment that bounces a week later, or fails just after a cancellation, undoes no other.
    """
    was_stopped = "stopped" in plan.first and "failed" not in plan.first
    return plan.keeps_its_work or was_stopped or plan.phase == "ended"


def must_undo(plan: Plan) -> bool:
    """Only for a failure. Nobody asked for an undo by cancelling, least of all an agent."""
    is_still = plan.first_of(*UNSENT, *DOUBTS, "sending", "settling") is None
    is_wanted = plan.on_failure == "undo" and not (plan.is_undoing or keeps_its_work(plan))
    return is_wanted and is_still and "failed" in plan.first and "made" in plan.first


def has_work(plan: Plan) -> bool:
    """Whether the gate must refuse the remaining steps, or add the undos."""
    return must_undo(plan) or (must_stop(plan) and plan.first_of(*UNSENT) is not None)


def turn(plan: Plan) -> int | None:
    """The position of the step that may come to its claim now."""
    blocking: list[Progress] = ["asks", "sending", "doubt"]
    if plan.on_failure != "continue" and not plan.is_undoing:
        blocking.append("record_in_doubt")  # otherwise only the steps on that record are held
    if must_stop(plan) or plan.first_of(*blocking) is not None:
        return None
    return plan.first_of("waits", "held")


def phase_of(plan: Plan) -> Phase:
    if has_work(plan) or "sending" in plan.first:
        return "running"
    if "asks" in plan.first:
        return "pending"
    if (position := turn(plan)) and position == plan.first.get("waits"):
        return "running"
    if plan.first_of("held", *DOUBTS):
        return "held"
    return "running" if "settling" in plan.first else "ended"


def in_turn(op: Operation, plan: Plan | None) -> Stop | None:
    """The last of the dispatch checks."""
    if op.step is None or op.claimed_at or (plan and turn(plan) == op.step.position):
        return None
    return Stop(State.READY, in_line(op))


def in_line(op: Operation) -> Reason:
    assert op.step
    message = f"It is step {op.step.position} of the plan {op.step.plan}, and waits for its turn."
    return reason("in_line", message, CALLER)


def stopped_by(position: int) -> Stop:
    message = f"Its plan stopped, because step {position} was not made."
    return Stop(State.REFUSED, reason("plan_stopped", message, CALLER))


def never_begun(position: int) -> Stop:
    message = f"Its plan did not begin, because step {position} was refused."
    return Stop(State.REFUSED, reason("plan_refused", message, CALLER))


# Retries.


def answers_a_retry(
    plan: Plan, steps: Sequence[Operation], window_seconds: int, now: float
) -> bool:
    """Whether the same steps, proposed without a key, mean this plan and not a new one."""
    if plan.phase != "ended":
        return True
    is_recent = now - plan.changed_at < window_seconds
    has_an_answer = plan.first_of("made", "left_out") is not None
    return is_recent and has_an_answer and not any(op.undo_id for op in steps)
