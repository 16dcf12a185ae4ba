"""Whether review does its job: how often people are asked, what they say, and how soon.

An interruption is an operation that waited for a person, however many were asked. A plan is one,
and so are the writes of a run that were decided at once. It counts under every cause that asked
for its latest review, so the rows can add up to more than the total.

A decision is one person's approval, rejection or edit. An approval counts even if it is withdrawn,
and approving a plan with steps left out counts as an edit. The time to decide runs from when the
operation was last put to people.
"""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

FLAG_DECISIONS = 10
FLAG_SECONDS = 30
LAST_BUCKET = 5  # runs with this many interruptions or more are counted together

Verdict = Literal["approved", "rejected", "edited"]


class Cause(NamedTuple):
    """A rule by its id, a tool that no rule lets run alone, or another reason by its code."""

    kind: Literal["rule", "tool", "reason"]
    name: str


class Decision(NamedTuple):
    reviewer: str
    verdict: Verdict
    seconds: float


class Interruption(NamedTuple):
    """One operation that was put to people."""

    run: str | None  # None outside the runs that are counted
    causes: Sequence[Cause]
    decisions: Sequence[Decision]


@dataclass
class Counts:
    interruptions: int = 0
    in_runs: int = 0
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    seconds: list[float] = field(default_factory=list)

    def add(self, it: Interruption, decisions: Iterable[Decision]) -> None:
        self.interruptions += 1
        self.in_runs += it.run is not None
        for decision in decisions:
            self.verdicts[decision.verdict] += 1
            self.seconds.append(decision.seconds)

    @property
    def approval_rate(self) -> float | None:
        return self.verdicts["approved"] / len(self.seconds) if self.seconds else None

    @property
    def median_seconds(self) -> float | None:
        return statistics.median(self.seconds) if self.seconds else None

    @property
    def nine_in_ten_seconds(self) -> float | None:
        rank = math.ceil(len(self.seconds) * 9 / 10)
        return sorted(self.seconds)[rank - 1] if rank else None

    @property
    def is_waved_through(self) -> bool:
        # Not the slowest: one request that sat over lunch would hide a rule that nobody reads.
        is_quick = (self.nine_in_ten_seconds or 0) <= FLAG_SECONDS
        return len(self.seconds) >= FLAG_DECISIONS and self.approval_rate == 1 and is_quick


@dataclass(frozen=True)
class Health:
    runs: int
    runs_by_interruptions: list[int]  # how many had none, one, two and so on
    overall: Counts
    by_cause: dict[Cause, Counts]
    by_reviewer: dict[str, Counts]

    def per_run(self, counts: Counts) -> float | None:
        return counts.in_runs / self.runs if self.runs else None


def measure(interruptions: Sequence[Interruption], runs: int) -> Health:
    overall = Counts()
    by_cause: dict[Cause, Counts] = defaultdict(Counts)
    by_reviewer: dict[str, Counts] = defaultdict(Counts)
    for it in interruptions:
        overall.add(it, it.decisions)
        for cause in it.causes:
            by_cause[cause].add(it, it.decisions)
        for name in {each.reviewer for each in it.decisions}:
            by_reviewer[name].add(it, (each for each in it.decisions if each.reviewer == name))
    per_run = Counter(it.run for it in interruptions if it.run)
    spread = Counter(min(count, LAST_BUCKET) for count in per_run.values())
    spread[0] = runs - len(per_run)
    counts = [spread[count] for count in range(LAST_BUCKET + 1)]
    return Health(runs, counts, overall, dict(by_cause), dict(by_reviewer))
