"""What the kernel asks of a tool's policy. `sayso.policy` answers with Cedar, which is pure too."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from sayso.kernel.checks.windows import Window
from sayso.kernel.model.limits import Limit
from sayso.kernel.model.principals import Principal
from sayso.kernel.model.proposals import Content, Snapshot
from sayso.kernel.model.review import Demand
from sayso.values.provenance import Origin


class Question(NamedTuple):
    """All that a rule may read of a call: what it is, its record, and where its values are from."""

    content: Content
    snapshot: Snapshot | None
    origins: Sequence[Origin] = ()
    time: float | None = None
    since_change: Mapping[str, float] = {}  # in seconds, by record.field. The rest are unchanged.
    sums: Mapping[str, str] | None = None  # of a plan, to be read in place of the call's amounts


class Answer(NamedTuple):
    """What access.cedar says about one principal."""

    allowed: bool
    forbidden_because: str | None = None
    error: str | None = None
    outright: bool = False  # it is no, whatever the record and the arguments
    is_in_a_permit: bool = False  # the error is, so no permit is known to cover this record

    @property
    def is_closed(self) -> bool:
        """No permit covers them on this record, so they may not learn that it exists."""
        is_plain = not (self.allowed or self.forbidden_because or self.error or self.outright)
        return is_plain or self.is_in_a_permit

    @property
    def rank(self) -> tuple[bool, bool]:
        """The lowest is given. Whoever lacks the permission learns nothing from a rule's reason."""
        return self.allowed, not self.is_closed


class Review(NamedTuple):
    """What review.cedar says: who must be asked, or which rules let the call run alone."""

    demands: Sequence[Demand] = ()
    waived_by: Sequence[str] = ()
    error: str | None = None

    @classmethod
    def of(cls, reviews: Sequence["Review"]) -> "Review":
        """What several sets of rules say together. A call runs alone only if none asks."""
        demands = [demand for each in reviews for demand in each.demands]
        # A longer wait would keep the approvals of earlier stages alive for longer.
        wait_seconds = min((each.wait_seconds for each in demands), default=0)
        return cls(
            list(dict.fromkeys(replace(each, wait_seconds=wait_seconds) for each in demands)),
            list(dict.fromkeys(rule for each in reviews for rule in each.waived_by)),
            next((each.error for each in reviews if each.error), None),
        )


class Rules(Protocol):
    sets: Sequence["Rules"]  # the accepted rules and the changed ones, where it stands for both
    limits: list[Limit]
    window: Window | None
    is_per_record: bool  # a permit can cover one record and not another

    def serves(self, tenant: str, /) -> bool: ...
    def might_permit(self, principal: Principal, /) -> bool: ...
    def opens_every_record(self, principal: Principal, /) -> bool: ...
    def access(self, principal: Principal, question: Question, /) -> Answer: ...
    def may_read_back(self, principal: Principal, question: Question, /) -> bool: ...
    def review(self, principal: Principal, question: Question, /) -> Review: ...
    def demand(self, code: str, message: str, role: str | None = None, /) -> Demand: ...
