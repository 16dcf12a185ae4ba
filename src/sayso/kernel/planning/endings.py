"""What a plan has come to: exactly what was made, what was not, and who acts next."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Literal

from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.kernel.planning.plans import DOUBTS, PART_OF_A_PLAN, Plan, Progress, progress_of
from sayso.values.reasons import CALLER, Reason, reason

PlanState = Literal[
    "pending",
    "running",
    "held",
    "succeeded",  # the source shows every step
    "unverified",  # every step was made, some on a receiver's or a person's word alone
    "partial",
    "undone",  # all that was made has been undone
    "failed",  # a step was sent, and none was made
    "refused",  # nothing was sent
]

_WORDS: dict[Progress, str] = {
    "made": "Made",
    "settling": "Taken by the other system, and not finished",
    "sending": "Being sent",
    "doubt": "Outcome not known",
    "record_in_doubt": "Outcome not known",
    "failed": "Not made",
    "stopped": "Not sent",
    "left_out": "Rejected",
    "held": "On hold",
    "asks": "Waiting for people",
    "waits": "Still to be sent",
}
_WITH_THE_PLAN = ("plan_stopped", "plan_refused")


def went_with_its_plan(why: Reason | None) -> bool:
    """It was refused only because of another step, which says what happened."""
    return why is not None and why.code in _WITH_THE_PLAN


def is_undo(op: Operation) -> bool:
    """It was added by its plan, and not proposed."""
    return op.undoes is not None and not (op.step and op.step.was_gathered)


def state_of(plan: Plan, operations: Sequence[Operation]) -> PlanState:
    if plan.phase != "ended":
        return plan.phase
    steps = [op for op in operations if not is_undo(op)]
    made = [op for op in steps if progress_of(op) == "made"]
    standing = [op for op in made if not op.undone_at]
    if len(standing) == len(steps):
        return "succeeded" if all(op.state is State.SUCCEEDED for op in steps) else "unverified"
    if made:
        return "partial" if standing else "undone"
    return "failed" if any(op.claimed_at for op in steps) else "refused"


def reason_of(plan: Plan, operations: Sequence[Operation]) -> Reason | None:
    """That of the step which matters most, under its position."""
    op = min((op for op in operations if op.reason), key=_urgency, default=None)
    if op is None or op.reason is None or (plan.phase == "running" and not op.is_settling):
        undone = [op for op in operations if op.undone_at]
        message = f"Someone had {positions(undone)} undone afterwards."
        return reason("undone", message, CALLER) if undone and plan.phase == "ended" else None
    subject = "An undo" if is_undo(op) else positions([op]).capitalize()
    why = replace(op.reason, message=f"{subject}: {op.reason.message}", for_staff=None)
    is_partial = state_of(plan, operations) == "partial"
    if not is_partial or op.state is State.UNVERIFIED:
        return why
    step = f"{why.next_step} What was made stays made, so do not propose the whole plan again."
    return replace(why, next_step=step, retry=False)


def _urgency(op: Operation) -> tuple[int, ...]:
    """Lowest first. Among steps that wait for people, an unusual cause comes before the usual."""
    assert op.reason
    order: list[Progress] = ["asks", *DOUBTS, "held", "settling", "failed", "stopped", "left_out"]
    progress = progress_of(op)
    if op.reason.code in _WITH_THE_PLAN or progress not in order:
        return len(order), op.reason.code in _WITH_THE_PLAN
    is_usual = op.reason.code == "review_required"
    return order.index(progress), is_usual, PART_OF_A_PLAN in op.reason.message


def account(plan: Plan, operations: Sequence[Operation]) -> str:
    """Such as "Made: steps 1 to 4. Not made: step 5. Not sent: steps 6 and 7."."""
    groups: dict[str, list[Operation]] = defaultdict(list)
    for op in operations:
        if not is_undo(op):
            groups[_words_for(plan, op)].append(op)
    return " ".join(f"{words}: {positions(ops)}." for words, ops in groups.items())


def _words_for(plan: Plan, op: Operation) -> str:
    progress = progress_of(op)
    if op.awaits_window:
        return "Scheduled"
    if op.undone_at:
        return "Made and then undone"
    if op.is_made and plan.is_undoing:
        return "Made, and not undone"
    if op.state is State.UNVERIFIED:
        return "Sent, and not confirmed"
    if progress != "made" and op.standing == "applied":
        return "Left to a person"
    if op.state is State.REFUSED and op.standing == "lapsed":
        return "Stopped, and to be checked in the other system before any retry"
    return _WORDS[progress]


def positions(steps: Sequence[Operation]) -> str:
    return numbered([op.step.position for op in steps if op.step])


def numbered(numbers: Sequence[int]) -> str:
    """Such as "steps 1 to 4, 6 and 9"."""
    parts: list[str] = []
    for _, pairs in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        run = [str(number) for _, number in pairs]
        parts += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    listed = " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))
    return f"step{'s' * (len(numbers) != 1)} {listed}"
