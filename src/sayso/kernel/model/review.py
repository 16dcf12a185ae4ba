"""Who must say yes, and whose yes counts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sayso.kernel.model.principals import Credential, Principal
from sayso.kernel.model.signatures import Signature
from sayso.values.passkeys import Passkey
from sayso.values.reasons import INITIATOR

Seats = Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Demand:
    """One cause for review: a rule, a limit or a concern."""

    code: str
    message: str
    role: str
    quorum: int
    valid_seconds: int
    rule: str | None = None  # the id of the rule that asks, where one does
    stage: int | None = None  # None: the first stage that asks this role anyway, or else stage 1
    wait_seconds: int = 0  # how long each stage may take
    escalate_to: str | None = None
    escalate_seconds: int = 0
    signed: bool = False  # the approvals of its stage must be signed with a passkey


class Escalation(NamedTuple):
    """Once a stage has waited this long, holders of the role `to` may fill the seats of `role`."""

    stage: int
    role: str
    to: str
    after_seconds: int


@dataclass(frozen=True, slots=True)
class Requirement:
    code: str
    message: str
    seats: Seats  # of all stages together
    valid_seconds: int
    rules: list[str] = field(default_factory=list)  # the ids of the rules that asked
    other_causes: list[str] = field(default_factory=list)  # the codes of demands that no rule made
    stages: list[Seats] = field(default_factory=list)  # from stage 1 on. Some may have no seats.
    wait_seconds: int = 0
    escalations: list[Escalation] = field(default_factory=list)
    turn: int = 1  # the stage that was being asked when the votes were last counted
    signed: list[int] = field(default_factory=list)  # the stages that count only signed approvals

    def __post_init__(self) -> None:
        # Stored JSON has plain lists for escalations, and no stages if it is of an earlier format.
        object.__setattr__(self, "stages", self.stages or [self.seats])
        object.__setattr__(self, "escalations", [Escalation(*it) for it in self.escalations])

    @classmethod
    def of(cls, demands: Sequence[Demand]) -> "Requirement":
        """The strictest reading of all the demands. The first one names the cause."""
        placed = _by_stage_and_role(demands)
        seats: dict[str, int] = {}
        stages: list[dict[str, int]] = [{} for _ in range(max(stage for stage, _ in placed))]
        for (stage, role), alike in placed.items():
            stages[stage - 1][role] = quorum = max(each.quorum for each in alike)
            seats[role] = seats.get(role, 0) + quorum
        message = " ".join(dict.fromkeys(demand.message for demand in demands))
        # A limit or a concern may borrow a rule's terms, and has a code of its own.
        by_rule = [each for each in demands if each.rule and each.code == "review_required"]
        return cls(
            *(demands[0].code, message, seats, min(each.valid_seconds for each in demands)),
            rules=sorted({each.rule for each in by_rule if each.rule}),
            other_causes=sorted({each.code for each in demands if each not in by_rule}),
            stages=list(stages),
            wait_seconds=max(each.wait_seconds for each in demands),
            escalations=_escalations(placed),
            signed=sorted({at for (at, _), alike in placed.items() for it in alike if it.signed}),
        )

    @property
    def order(self) -> dict[int, Seats]:
        """The stages that have seats, by number."""
        return {number: seats for number, seats in enumerate(self.stages, start=1) if seats}

    def lasts(self, stage: int) -> int:
        """For how many seconds an approval at this stage is good.

        One of the last stage must be fresh. An earlier one also outlasts the longest time for
        which the request may go on waiting, or a slow reviewer would undo those before them.
        """
        later = sum(number > stage for number in self.order)
        return self.valid_seconds + (self.wait_seconds * (later + 1) if later else 0)

    def escalations_of(self, stage: int) -> list[Escalation]:
        return [each for each in self.escalations if each.stage == stage]


_Placed = dict[tuple[int, str], list[Demand]]


def _by_stage_and_role(demands: Sequence[Demand]) -> _Placed:
    # Nobody fills two stages. So if a limit asks for the CFO, who is asked second anyway, it
    # must join that stage, or it would take two CFOs.
    first: dict[str, int] = {}
    for demand in demands:
        if demand.stage:
            first[demand.role] = min(demand.stage, first.get(demand.role, demand.stage))
    placed: _Placed = {}
    for demand in demands:
        stage = demand.stage or first.get(demand.role, 1)
        placed.setdefault((stage, demand.role), []).append(demand)
    return placed


def _escalations(placed: _Placed) -> list[Escalation]:
    """A seat is escalated only if all that ask for it agree. A stage's seats are, all at once."""
    after: dict[int, int] = {}
    agreed = []
    for (stage, role), alike in placed.items():
        if (to := alike[0].escalate_to) and all(each.escalate_to == to for each in alike):
            agreed.append((stage, role, to))
            after[stage] = max(after.get(stage, 0), *(each.escalate_seconds for each in alike))
    return [Escalation(stage, role, to, after[stage]) for stage, role, to in agreed]


@dataclass(frozen=True, slots=True)
class Approval:
    """A yes to one digest. `approver` is a person, or the rule or grant that waives review."""

    kind: Literal["person", "rule", "grant"]
    approver: str
    role: str | None
    digest: str
    comment: str | None
    given_at: float
    expires_at: float
    spent: bool = False
    renewed_for: float | None = None  # the opening of a window, from which its validity counts
    stage: int = 1
    escalated: bool = False  # it was given after its stage had been escalated
    on_behalf_of: str | None = None  # the reviewer whose deputy gave it
    appointment: str | None = None  # which made them that
    is_disowned: bool = False  # the appointment has been revoked since
    credential: Credential | None = None  # None if an earlier release stored it
    signature: Signature | None = None
    passkey: Passkey | None = None  # the one that the signature names, unless it has been removed
    last_withdrawal: float = 0.0  # by its giver, of this operation or of the one that it undoes
    is_signed: bool = False  # `votes.count` has checked the signature

    @property
    def names(self) -> set[str]:
        """Whose one say it uses up."""
        return {self.approver, self.on_behalf_of or self.approver}

    def is_live(self, need: Requirement, now: float) -> bool:
        since = self.renewed_for or self.given_at
        return now < min(self.expires_at, since + need.lasts(self.stage))


@dataclass(frozen=True, slots=True)
class Requesters:
    """Everyone who had a hand in asking, and so cannot be the second pair of eyes."""

    tenant: str
    initiator: str
    others: frozenset[str]
    allows_deputies: bool = True

    def may_fill(self, person: Principal, role: str) -> bool:
        if person.kind != "person" or person.disabled or person.tenant != self.tenant:
            return False
        if role == INITIATOR:
            return person.name == self.initiator
        asking = (self.initiator, *self.others)
        return (
            role in person.roles
            and person.name not in asking
            and person.inviters.isdisjoint(asking)
        )

    def may_stand_in(self, deputy: Principal, reviewer: Principal) -> bool:
        """Neither may have had a hand in asking, so an initiator's own seat has no deputy."""
        is_able = self.allows_deputies and deputy.kind == "person" and not deputy.disabled
        return is_able and {deputy.name, reviewer.name}.isdisjoint({self.initiator, *self.others})


def open_seats(seats: Seats, people: Iterable[Principal], requesters: Requesters) -> list[str]:
    """The roles of the seats left once these people are placed as well as they can be."""
    roles = [role for role, count in sorted(seats.items()) for _ in range(count)]
    seated: dict[int, Principal] = {}

    def place(person: Principal, tried: set[int]) -> bool:
        # Someone with two roles moves over if that lets another person sit.
        for seat, role in enumerate(roles):
            if seat not in tried and requesters.may_fill(person, role):
                tried.add(seat)
                if seat not in seated or place(seated[seat], tried):
                    seated[seat] = person
                    return True
        return False

    # Count people, not votes: one person with two credentials fills one seat.
    for person in {each.name: each for each in people}.values():
        place(person, set())
    return [role for seat, role in enumerate(roles) if seat not in seated]


def describe(roles: Sequence[str], initiator: str = "the person it is for") -> str:
    def who(role: str, count: int) -> str:
        if role == INITIATOR:
            return initiator
        return f"someone in {role}" if count == 1 else f"{count} people in {role}"

    return " and ".join(who(role, roles.count(role)) for role in dict.fromkeys(roles))
