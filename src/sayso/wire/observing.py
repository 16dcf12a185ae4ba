"""Reports of calls that did not go through the gate, and what the gate makes of them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from sayso.values.reasons import Reason
from sayso.wire.replies import Reply
from sayso.wire.requests import Request, Short

Would = Literal["run", "wait", "refuse", "replay"]
WOULD: tuple[Would, ...] = ("run", "wait", "refuse", "replay")
MOST_DAYS = 90  # for which a report is kept
_DAYS = "By default 30, or since the rules or tools last changed if that is less."


class ObservedCall(Request):
    tool: Short
    arguments: dict[str, Any] = Field(default={})
    missed: int = Field(
        default=0, ge=0, le=10**9, description="Earlier calls that could not be reported."
    )
    age_seconds: float = Field(default=0, ge=0, le=10**9, description="Since the call began.")


class ObservedPeriod(Request):
    tool: Short | None = None
    days: int | None = Field(default=None, ge=1, le=MOST_DAYS, strict=False, description=_DAYS)


class Prediction(Reply):
    would: Would
    reason: Reason | None


class ObservedCause(Reply):
    """Calls that got one answer, for one kind of reason."""

    would: Would | None = Field(description="Null for calls that could not be judged.")
    code: str
    calls: int
    example: str = Field(description="The message of the latest.")


class Threshold(Reply):
    amount: str
    reviews_per_day: float = Field(description="If calls above this amount waited.")
    alone: str = Field(description="The sum of the calls that would then have run alone.")


class ObservedTool(Reply):
    name: str
    would: dict[Would, int]
    reviews_per_day: float
    causes: list[ObservedCause]
    thresholds: dict[str, list[Threshold]] = Field(description="By currency.")


class Observed(Reply):
    first_at: datetime | None
    last_at: datetime | None
    days: float = Field(description="From the first call to the last, and at least 1.")
    would: dict[Would, int]
    reviews_per_day: float
    not_judged: int = Field(description="Calls left out of `would`. Their causes say why.")
    earlier: int = Field(description="Calls left out since other rules or tools judged them.")
    tools: list[ObservedTool]
