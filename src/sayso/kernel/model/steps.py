"""What an operation keeps about the plan that it is a step of."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sayso.kernel.model.limits import Usage
from sayso.kernel.model.proposals import Snapshot
from sayso.kernel.model.review import Demand
from sayso.values.documents import Document


class Undo(NamedTuple):
    """The call that would reverse a step, as the plan's reviewers are shown it."""

    tool: str
    build: str
    arguments: Document  # with a placeholder for whatever only the write itself can tell


@dataclass(frozen=True, slots=True)
class Step:
    plan: str
    position: int  # from 1. Undos come after the steps that were proposed.
    # It was proposed alone and joined the plan when it was approved, so it keeps its own review.
    was_gathered: bool = False
    undo: Undo | None = None
    was_held_up: bool = False  # by an earlier step's hold, so staff may have made it by hand too

    # What makes splitting a payment useless.
    demands: list[Demand] = field(default_factory=list)  # the strictest of all the plan's steps
    sums: dict[str, str] = field(default_factory=dict)  # of its tool and currency, by argument
    later: dict[str, Usage] = field(default_factory=dict)  # what later steps add, by limit
    changed: list[str] = field(
        default_factory=list
    )  # by earlier steps, of what its rules ask about

    # For steps that share a record.
    basis: Snapshot | None = None  # the record as earlier steps have left it, or are expected to
    follows: str | None = None  # the step whose change `basis` accounts for
    is_followed: bool = False  # a later step, or an undo, needs to know how this one left it
    left: Snapshot | None = None  # the record just after this step's write
