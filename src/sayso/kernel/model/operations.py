"""One intended change, as the gate stores it."""

from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from sayso.kernel.lifecycle import IN_DOUBT, State
from sayso.kernel.model.principals import Credential
from sayso.kernel.model.proposals import Content, Proposal, Snapshot
from sayso.kernel.model.review import Approval, Requirement
from sayso.kernel.model.steps import Step
from sayso.values import spelling
from sayso.values.documents import Document, key
from sayso.values.errors import InvalidInput
from sayso.values.provenance import Origin
from sayso.values.reasons import ADVICE, Reason

FOREVER = 1e15
CHANGE_PREFIX = "sayso."  # no declared tool has a dot in its name
RELEASE = "sayso.accept_release"

_LONGEST_SUBJECT_BYTES = 2_000  # PostgreSQL cannot index much more
_FACT_NAMES = ("outcome", "refusal", "redeemed_at", "closed_at", "ended_at", "retry_at", "item_id")
_FACTS = attrgetter(*_FACT_NAMES)
_MINE = attrgetter("id", "tenant", "initiator", "caller", "tool", "target")
_ITS = attrgetter("operation", "tenant", "initiator", "caller", "tool", "target")

# What an operation means for a later call with the same effect. None: nothing.
# "lapsed": it ended after a hold, a restore or a finding that names nobody to make the change,
# so the change may have been made all the same.
Standing = Literal["open", "applied", "rejected", "superseded", "lapsed"]

# What came of one send. None: it is still out, or its node died.
# "accepted": the receiver will do it later. "rate_limited": it turned the request away for now.
SendOutcome = Literal["acknowledged", "accepted", "declined", "rate_limited", "not_sent", "lost"]

# What an item was, before the send, to a source that stores no operation id. "old": somebody
# else's. The rest are for the record itself, which had other values, the proposed ones, those in
# another spelling, or values that only look like them.
Before = Literal["old", "unset", "set", "alike", "unlike"]
Baseline = dict[str, Before]  # by the item's id


class Intent(NamedTuple):
    """What a write is meant to do. Digests, so that they outlast the erasure of its arguments."""

    call: str  # equal for the same call by the same parties, however it is spelt
    effect: str  # equal for the same effect, however it is spelt
    near: str  # equal for calls that are nearly the same
    core: str  # as `near`, by only those arguments that every call has
    names: str  # a short digest of each id that says which record it acts on


def is_in_doubt(state: State, reason: Reason | None) -> bool:
    return state in IN_DOUBT and not (reason and reason.code == "effect_pending")


@dataclass(frozen=True, slots=True)
class Concern:
    """A cause for review that no rule waives. Approvals from before it was raised do not count."""

    code: str
    message: str
    raised_at: float


class Observation(NamedTuple):
    """What one reading of the source showed."""

    observed_at: float
    reader: str
    verdict: str
    detail: str
    effects: list[Document]


class Neighbour(NamedTuple):
    """Another write that holds the target, or held it while the record was being read."""

    id: str
    state: State
    holds_it_now: bool
    is_in_doubt: bool


@dataclass(slots=True)
class Operation:
    id: str
    tenant: str
    initiator: str
    caller: str
    tool: str
    is_write: bool
    target: str | None
    call_key: str
    effect_key: str
    proposal: Proposal
    digest: str
    intent: Intent | None = None  # None for a read
    client_key: str | None = None
    repeat_of: str | None = None
    supersedes: str | None = None
    editors: list[str] = field(default_factory=list)
    barred: list[str] = field(default_factory=list)  # others who may not approve it
    token_id: str | None = None  # the token that made the call
    credential: Credential | None = None  # the same, as the record names it
    run_id: str | None = None
    root_id: str | None = None
    delegators: list[str] = field(default_factory=list)  # the agents above its caller
    origins: list[Origin] = field(default_factory=list)
    step: Step | None = None
    undoes: str | None = None  # the operation that this one reverses
    undo_id: str | None = None  # the one that reverses this, from when that is claimed
    undone_at: float | None = None
    state: State = State.READY
    standing: Standing | None = None
    reason: Reason | None = None
    requirement: Requirement | None = None
    concern: Concern | None = None
    superseded_by: str | None = None
    result: Any = None
    evidence: list[Document] | None = None
    created_at: float = 0.0
    changed_at: float = 0.0
    expires_at: float | None = None
    due_at: float | None = None
    claimed_at: float | None = None
    lease_until: float | None = None
    holds_target_until: float | None = None
    erased_at: float | None = None  # by retention. It then has no content
    sends: list["Send"] = field(default_factory=list)
    observation: Observation | None = None  # the latest
    revision: int = 0  # counts the stored changes, but for those to `due_at` and `lease_until`
    # By which halts have moved `expires_at` on. It is worked out on loading, and not stored.
    paused_seconds: float = 0.0
    paused_by: str | None = None  # a halt that is stopping its clock now, found in the same way

    @property
    def waivers(self) -> list[Approval]:
        """The yes of each rule that let it be claimed without a person."""
        return [
            Approval("rule", rule, None, send.digest, None, send.claimed_at, send.claimed_at, True)
            for send in self.sends[:1]
            for rule in send.authority["rules"]
        ]

    @property
    def is_change(self) -> bool:
        """It changes the gate itself, and has no declared tool."""
        return self.tool.startswith(CHANGE_PREFIX)

    @property
    def is_new(self) -> bool:
        return not self.changed_at

    def copy(self) -> "Operation":
        return Operation(*_OF_AN_OPERATION(self))

    def end_redemptions(self) -> None:
        """From now on a guarded receiver that asks about any of its attempts is told no."""
        self.sends = [replace(send, redeemable=False) for send in self.sends]

    def has_expired(self, now: float) -> bool:
        return self.expires_at is not None and now >= self.expires_at

    def is_same_call(self, other: "Operation") -> bool:
        mine, theirs = self.intent, other.intent
        return self.call_key == other.call_key or bool(mine and theirs and mine.call == theirs.call)

    def is_nearly(self, other: "Operation") -> bool:
        mine, theirs = self.intent, other.intent
        is_near = (
            mine
            and theirs
            and (mine.near in (theirs.near, theirs.core) or theirs.near == mine.core)
        )
        return self.effect_key == other.effect_key or bool(is_near)

    @property
    def is_settling(self) -> bool:
        """The source has taken it and not finished. That is normal, and needs nobody."""
        return self.state is State.UNKNOWN and not self.is_in_doubt

    @property
    def awaits_window(self) -> bool:
        """It is held only until its window opens. That is normal, and needs nobody."""
        return bool(
            self.state is State.HELD and self.reason and self.reason.code == "window_closed"
        )

    @property
    def is_stuck(self) -> bool:
        """It is held for a fault or a halt, so staff may make the change by hand meanwhile."""
        return self.state is State.HELD and not self.awaits_window

    @property
    def is_made(self) -> bool:
        """By the source's word, a receiver's or a finding. Not if a person has only taken it on."""
        if self.state is State.RESOLVED and self.reason:
            is_plain = self.reason.next_step == ADVICE["finding"].next_step
            return self.standing == "applied" and is_plain
        return self.state in (State.SUCCEEDED, State.UNVERIFIED)

    @property
    def changed_nothing(self) -> bool:
        """It was confirmed by a record that was so already."""
        return any(each.get("basis") == "unchanged" for each in self.evidence or ())

    @property
    def record(self) -> Snapshot | None:
        """Its target as it was proposed for, with the changes of its plan's earlier steps."""
        return (self.step and self.step.basis) or self.proposal.snapshot

    @property
    def record_at_claim(self) -> Snapshot | None:
        return (self.sends[0].snapshot if self.sends else None) or self.record

    @property
    def is_in_doubt(self) -> bool:
        return is_in_doubt(self.state, self.reason)

    @property
    def subject(self) -> str:
        """What its write holds while it runs: the target, or for want of one its own effect."""
        if not self.target:
            return self.intent.near if self.intent else self.effect_key
        name = f"{self.tenant}/{spelling.loose_target(self.target)}"
        return name if len(name.encode()) <= _LONGEST_SUBJECT_BYTES else key(name)

    @property
    def locks(self) -> list[str]:
        """What a transaction holds in order to change it, its run's grants or its run's memory."""
        own = (self.subject, self.effect_key, self.intent and self.intent.core)
        shared = (self.run_id, self.root_id, self.step and self.step.plan, self.undoes)
        return [each for each in (*own, *shared) if each]

    @property
    def agents(self) -> list[str]:
        """Its caller, after those who handed the work down. It can do no more than any of them."""
        return list(dict.fromkeys((*self.delegators, self.caller)))

    @property
    def parties(self) -> list[str]:
        return list(dict.fromkeys((*self.delegators, self.caller, self.initiator)))

    @property
    def content(self) -> Content | None:
        """The proposal, provided that it is intact and is this operation's own."""
        content = self.proposal.content
        if content is None or self.proposal.digest != self.digest:
            return None
        if self.step and self.step.basis:  # the plan's own write has moved the version on
            content = content._replace(expected_version=self.step.basis.version)
        return content if _MINE(self) == _ITS(content) else None

    @property
    def as_counted(self) -> Content:
        """As limits see it: a sub-agent spends from the limits of the agent at the top."""
        content = self.content
        assert content
        return content._replace(caller=self.delegators[0]) if self.delegators else content


@dataclass(slots=True)
class Send:
    """An attempt: the authority decision, committed before anything was sent, and what followed."""

    number: int
    digest: str
    authority: Document
    claimed_at: float
    snapshot: Snapshot | None = None  # only where it differs from the proposal's
    baseline: Baseline | None = None
    outcome: SendOutcome | None = None
    refusal: Reason | None = None
    redeemed_at: float | None = None
    closed_at: float | None = None  # from when it can no longer land
    redeemable: bool = True
    ended_at: float | None = None  # when the tool's call returned or was given up
    retry_at: float | None = None  # before which it must not be sent again
    item_id: str | None = None  # the new item that the receiver's answer named

    @property
    def never_ran(self) -> bool:
        return self.outcome in ("declined", "rate_limited", "not_sent")

    def copy(self) -> "Send":
        return Send(*_OF_A_SEND(self))

    def completed_by(self, other: "Send") -> "Send":
        """Each fact is recorded once, so a slow node cannot undo what another has recorded."""
        if self.redeemable and not any(_FACTS(self)):
            return other
        return replace(self, **{n: getattr(self, n) or getattr(other, n) for n in _FACT_NAMES})


# Every write is copied, and `dataclasses.replace` takes several times as long as these.
_OF_AN_OPERATION, _OF_A_SEND = attrgetter(*Operation.__slots__), attrgetter(*Send.__slots__)


@dataclass(frozen=True, slots=True)
class Reading:
    """What the gate learnt from the source before a transaction, and when it began to ask."""

    started_at: float
    snapshot: Snapshot | None = None
    undone: bool = False  # the record no longer has the value that this call sets
    baseline: Baseline | None = None
    already_there: bool = False  # the source has an item like the one that this call adds
    missing: bool = False  # no such record in the caller's tenant
    is_unread: bool = False  # it only counts as missing, because the caller could not have it read
    nothing_to_remove: bool = False  # it is missing, and that is all that this call asks for
    failure: str | None = None
    misfit: InvalidInput | None = None  # the call's amounts cannot be in the record's currency
    drifted: bool = False  # the failure is that the tool's server differs from its pin

    @property
    def lacks_record(self) -> bool:
        return self.missing and not self.nothing_to_remove

    @property
    def saw_the_source(self) -> bool:
        return self.snapshot is not None or self.baseline is not None or self.nothing_to_remove

    @property
    def is_so_already(self) -> bool:
        """The record was seen as the call wants it."""
        return self.nothing_to_remove or "set" in (self.baseline or {}).values()
