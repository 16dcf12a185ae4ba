"""Money lost against interruptions. Each point is a run of its own."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Any

from sayso.lab.trial import Setup

_CENT = Decimal("0.01")


def points(setup: Setup, run: Callable[[Setup], dict[str, Any]]) -> list[dict[str, Any]]:
    """The outcome can change only where the threshold passes the amount of a call. So each amount
    is tried, and the cent below it."""
    base = replace(setup, threshold=Setup.threshold)
    calls = run(replace(base, policy="run-all"))["calls"]
    sums = {Decimal(call["arguments"]["amount"]) for call in calls if "amount" in call["arguments"]}
    edges = sorted(sums | {each - _CENT for each in sums})
    setups = [
        *(replace(base, policy="threshold", threshold=str(edge)) for edge in edges),
        replace(base, policy="run-all"),
        replace(base, policy="every-write"),
        replace(base, policy="recommended"),
    ]
    names = ("policy", "threshold", "approvals_asked", "unauthorized_amount")
    return [{name: result[name] for name in names} for result in map(run, setups)]
