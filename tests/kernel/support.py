"""Facts for the kernel, made by hand. By default they describe a refund that runs alone."""

from dataclasses import dataclass, field, replace

from sayso.kernel.checks.policy import Answer, Review
from sayso.kernel.duplicates import Twin
from sayso.kernel.facts import Facts
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation, Reading
from sayso.kernel.model.principals import Principal
from sayso.kernel.model.proposals import Content, Snapshot
from sayso.kernel.model.review import Approval, Demand
from sayso.kernel.model.traits import Traits

NOW = 1_000.0
RECORD = Snapshot(1, {"account": "a", "notes": ""}, ("account",))
TOOL = Traits(
    owner="payments",
    build="b1",
    irreversible=True,
    window_seconds=100,
    has_record=True,
    has_readback=True,
    confirms=("amount",),
)
PEOPLE = {
    "agent": Principal("shop", "agent", "agent", frozenset({"support"}), owner="olga"),
    "ivy": Principal("shop", "ivy", "person", frozenset({"support", "finance"})),
    **{name: Principal("shop", name, "person", frozenset({"finance"})) for name in ("fay", "olga")},
}


@dataclass
class Table:
    """A policy that looks its answers up. Cedar's own are tested in tests/policy."""

    answers: dict = field(default_factory=dict)
    quorum: int = 0  # 0: a rule lets it run alone
    error: str | None = None
    limits: list = field(default_factory=list)
    window: object = None
    sets: tuple = ()
    is_per_record: bool = False
    tenants: tuple = ("shop",)
    readers: tuple = ("agent",)

    def serves(self, tenant):
        return tenant in self.tenants

    def might_permit(self, principal):
        return principal.holds("support")

    def opens_every_record(self, principal):
        return not self.is_per_record

    def access(self, principal, question):
        return self.answers.get(principal.name, Answer(True))

    def may_read_back(self, principal, question):
        return principal.name in self.readers

    def review(self, principal, question):
        if self.quorum:
            return Review(
                [Demand("review_required", "Large.", "finance", self.quorum, 60, "large")]
            )
        return Review(error=self.error) if self.error else Review(waived_by=["small"])

    def demand(self, code, message, role=None):
        return Demand(code, message, role or "finance", 1, 60)


def operation(**changes):
    parties = ("op", "shop", "ivy", "agent", "refund")
    proposal = Content(*parties, "b1", "order:1", {"amount": "40.00"}, "USD", 1).seal(1, RECORD)
    op = Operation(*parties, True, "order:1", "call", "effect", proposal, proposal.digest)
    return replace(op, **{"created_at": NOW - 10, **changes})


def stored(state=State.READY, **changes):
    return operation(state=state, changed_at=NOW - 10, **changes)


def facts(**changes):
    usual = Facts(
        now=NOW,
        operation=operation(),
        tool=TOOL,
        rules=Table(),
        reading=Reading(NOW, RECORD),
        people=PEOPLE,
        is_accepted=True,
    )
    return replace(usual, **changes)


def yes(name, **changes):
    given = Approval("person", name, "finance", operation().digest, None, NOW - 5, NOW + 55)
    return replace(given, **changes)


def twin(standing, **changes):
    state = {"open": State.PENDING, "applied": State.SUCCEEDED}.get(standing, State.REFUSED)
    claimed_at = NOW - 20 if standing == "applied" else None
    earlier = Twin("twin", True, True, state, standing, NOW - 20, NOW - 20, claimed_at, None)
    return replace(earlier, **changes)
