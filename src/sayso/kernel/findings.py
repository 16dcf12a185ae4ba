"""What follows when a person settles an outcome that the gate could not."""

from sayso.kernel.evidence import Comparison, Expected
from sayso.kernel.model.operations import Standing
from sayso.values.reasons import CALLER, Reason, reason


def is_contradicted(shown: Comparison, expected: Expected) -> bool:
    """For "not applied". An effect with other values is not this change. One shown twice is."""
    standing = (each for each in shown.effects if each.status != "failed")
    return shown.basis != "respelt" and any(not expected.differences(each) for each in standing)


def outcome(
    applied: bool, next_by: str | None, message: str, owner: str, by_hand: str
) -> tuple[Standing | None, Reason]:
    """The standing decides what a retry gets: this answer, a run by policy, or a reviewer."""
    if applied:
        return "applied", reason("finding", message, owner)
    if next_by == "person":
        step = f"{by_hand} The agent must not repeat it."
        return "applied", reason("finding", message, owner, next_step=step)
    if next_by == "agent":
        step = "{Who} proposes it again. Nobody makes it by hand."
        return None, reason("finding", message, CALLER, next_step=step, retry=True)
    step = "{Who} may propose it again. A reviewer then checks that nobody made it by hand."
    return "lapsed", reason("finding", message, CALLER, next_step=step, retry=True)
