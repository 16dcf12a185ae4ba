"""What the gate answers. Unknown fields are ignored, so an old client can talk to a new gate."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import CHANGE_PREFIX
from sayso.kernel.model.principals import Credential, Kind
from sayso.kernel.planning.endings import PlanState
from sayso.kernel.planning.plans import OnFailure
from sayso.values.reasons import Reason

T = TypeVar("T")

Guarantee = Literal["guarded", "keyed", "observable", "blind"]


class Reply(BaseModel):
    model_config = ConfigDict(frozen=True)


class Problem(Reply):
    """An error, as RFC 9457 lays it out."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str
    field: str | None = None
    operation: str | None = Field(default=None, description="The change that waits, if any.")


class Page(Reply, Generic[T]):
    items: list[T]
    next: str | None = Field(default=None, description="Pass it as `cursor` for more.")

    @classmethod
    def model_parametrized_name(cls, params: tuple[Any, ...]) -> str:
        return f"{params[0].__name__}Page"


class Operation(Reply):
    """One intended change, and where it stands."""

    id: str
    tool: str
    arguments: dict[str, Any] = Field(description="After defaults and normalisation.")
    digest: str = Field(description="What a decision must quote.")
    state: State
    reason: Reason | None
    result: Any = Field(description="What the tool returned. For a write, that is not proof.")
    evidence: list[dict[str, Any]] | None = Field(description="What the source system showed.")
    summary: str = Field(description="State, reason and next step, to show a model or a person.")
    replayed: bool = Field(description="The call matched this operation; nothing new was done.")
    tenant: str
    initiator: str
    caller: str
    run: str | None
    target: str | None
    currency: str | None
    repeat_of: str | None
    supersedes: str | None
    superseded_by: str | None
    plan: str | None = Field(default=None, description="The plan that it is a step of.")
    position: int | None = Field(default=None, description="Its place in that plan, from 1.")
    undoes: str | None = Field(default=None, description="The operation that it reverses.")
    undone_by: str | None = Field(default=None, description="The undo, once that is made.")
    created_at: datetime
    changed_at: datetime
    expires_at: datetime | None
    paused_by: str | None = Field(
        default=None, description="The halt that keeps `expires_at` from coming nearer, if any."
    )
    erased_at: datetime | None = Field(
        default=None, description="When retention erased its arguments, target and result."
    )

    @property
    def is_change(self) -> bool:
        """It changes the gate itself, as giving a role does."""
        return self.tool.startswith(CHANGE_PREFIX)


class Plan(Reply):
    """An ordered list of writes, approved once, and where it stands."""

    id: str
    title: str = Field(description="The caller's own words. Nothing has checked them.")
    digest: str
    state: PlanState
    reason: Reason | None
    summary: str = Field(description="What was made, what was not, and who acts.")
    replayed: bool = Field(description="The steps matched this plan; nothing new was done.")
    on_failure: OnFailure
    totals: dict[str, str] = Field(description="By currency, without steps that were left out.")
    made: dict[str, str] = Field(description="The same for the steps that are made and not undone.")
    steps: list[Operation]
    undos: list[Operation] = Field(description="Those that the plan added after a failure.")
    tenant: str
    initiator: str
    caller: str
    run: str | None
    created_at: datetime
    changed_at: datetime


class Tool(Reply):
    name: str
    description: str
    kind: Literal["read", "write"]
    arguments: dict[str, Any] = Field(description="A JSON Schema.")
    owner: str
    manual: str | None
    guarantee: Guarantee | None
    target: str | None = Field(description="The kind of record that it acts on.")
    enforces_version: bool
    undo: str | None = Field(default=None, description="The tool that reverses it.")
    build: str
    release: str
    accepted: bool
    accepted_by: str | None = Field(description="Null where a development gate accepted it.")
    drill: Literal["drilled", "not_drilled"] | None = Field(
        default=None, description="Null where it was accepted without a word on drills."
    )


class Acceptance(Reply):
    """The grounds on which an owner accepted a write's build."""

    tool: str
    build: str
    release: str
    accepted_by: str
    accepted_at: datetime
    drill: Literal["drilled", "not_drilled"]
    report: dict[str, Any] | None
    responses: dict[str, str] = Field(description="By case. Without a report, one under `*`.")


class RecordView(Reply):
    version: int | str | None
    fields: dict[str, Any]
    trusted: list[str] = Field(description="An outsider may have written any other field.")
    currencies: dict[str, str] = Field(default={}, description="Of the fields that are amounts.")


class Approval(Reply):
    kind: str = Field(description="`person`; or `rule` or `grant`, where one waived review.")
    approver: str
    role: str | None
    digest: str
    comment: str | None
    given_at: datetime
    expires_at: datetime
    spent: bool
    stage: int = 1
    on_behalf_of: str | None = Field(default=None, description="Whose deputy gave it.")
    escalated: bool = Field(default=False, description="It fills its seat by an escalation.")
    credential: Credential | None = Field(
        default=None, description="What a person gave it with. Null if that was not recorded."
    )


class Stage(Reply):
    """One turn in the order in which reviewers are asked."""

    seats: list[str] = Field(description="A role for each approval that it needs.")
    open_seats: list[str]
    state: Literal["approved", "asked", "later"]
    approvals: list[Approval] = Field(description="Those that count now.")
    escalates_to: list[str] = Field(description="Roles that may decide if it waits too long.")
    escalates_at: datetime | None = Field(description="Known once its turn has come.")


class Deputy(Reply):
    """An appointment: for this period, `deputy` may decide in the place of `reviewer`."""

    id: str
    reviewer: str
    deputy: str
    starts_at: datetime
    ends_at: datetime
    revoked_at: datetime | None


class Attempt(Reply):
    number: int
    claimed_at: datetime
    authority: dict[str, Any]
    outcome: str | None
    redeemed_at: datetime | None
    closed_at: datetime | None


class Observation(Reply):
    observed_at: datetime
    reader: str
    verdict: str
    detail: str
    effects: list[dict[str, Any]]


class AuditEntry(Reply):
    id: int
    recorded_at: datetime
    tenant: str
    operation_id: str | None
    actor: str | None = Field(description="Null for the gate itself.")
    event: str
    detail: dict[str, Any]


class Origin(Reply):
    """Where one value of a call came from."""

    argument: str
    authority: str = Field(description="What it carries; `link` or `sensitive` inside free text.")
    value: str
    source: str = Field(description="request, approved, trusted, untrusted or unknown.")
    explanation: str
    operation: str | None
    field: str | None


class Message(Reply):
    """What the initiator said after the run was opened."""

    model_config = ConfigDict(from_attributes=True)

    text: str
    added_at: datetime


class Run(Reply):
    id: str
    tenant: str
    agent: str
    initiator: str
    request: str | None
    messages: list[Message] = []
    scope: list[str] | None
    parent_id: str | None
    delegators: list[str] = Field(description="The agents above it, outermost first.")
    opened_by: str
    created_at: datetime
    expires_at: datetime
    closed_at: datetime | None


class OpenedRun(Run):
    token: str = Field(repr=False, description="For the agent, and this run alone. Shown once.")


class Grant(Reply):
    id: str
    run: str
    tool: str
    arguments: dict[str, Any]
    at_most: dict[str, str]
    currency: str | None
    uses: int
    used: int
    maker_kind: str = Field(description="person, service or issuer.")
    maker: str
    created_at: datetime
    expires_at: datetime
    revoked_at: datetime | None
    rests_on: str | None = Field(default=None, description="The operation approved with it.")
    footing: Literal["stands", "waits", "fallen"] = Field(
        default="stands", description="It waits until that one is done, and falls if it is not."
    )


class Phrase(Reply):
    """Part of a sentence: the tool's own words, and then the value of one argument, if named."""

    words: str
    argument: str | None = None
    is_amount: bool = False


class ExistingEffect(Reply):
    id: str | None
    operation_id: str | None
    status: str
    values: dict[str, Any]
    same: bool = Field(description="It is the change that this operation would make.")


class Existing(Reply):
    """What the tool's readback shows now, for the same record."""

    summary: str
    readable: bool
    effects: list[ExistingEffect] = Field(description="Up to 20, those that are the same first.")


class Reconciliation(Reply):
    """While it is active, every write needs review."""

    active: bool
    reason: str | None
    restored_at: datetime | None
    halts: list[str] = Field(description="Those that a restore threw, and nobody has lifted.")
    waiting: int = Field(description="Unsent writes that need review because of a restore.")


class FieldMove(Reply):
    name: str
    before: Any
    now: Any
    is_trusted: bool = Field(description="If not, an outsider may have written it.")
    currency: str | None = Field(default=None, description="If it is an amount.")


class RecordCheck(Reply):
    """The record of a write that waits, as read for this review and compared with its proposal."""

    status: Literal["same", "changed", "gone", "unchecked"]
    changes: list[FieldMove] = Field(default=[], description="Empty if only its version moved.")
    is_outdated: bool = Field(default=False, description="It can only end as `record_changed`.")


class Rejection(Reply):
    """An earlier operation with the same effect, or nearly the same, that a person rejected."""

    operation: str
    message: str = Field(description="Who rejected it, and why.")


class Advice(Reply):
    """What a person should do now. The next step in a reason was true when it was given."""

    text: str
    by_hand: str | None = Field(description="How to make the change by hand, while that is safe.")
    other: str | None = Field(description="The operation that the text speaks of.")
    rules_out_by_hand: bool


class Obstacle(Reply):
    """Why the reader may not approve what is pending: the error that their approval would get."""

    code: str
    message: str


class Review(Reply):
    """An operation as a reviewer must see it. Its caller alone gets no record or observations."""

    operation: Operation
    sentence: list[Phrase] = Field(default=[], description="The effect. It may omit arguments.")
    tool: Tool | None
    build: str | None
    expected_version: int | str | None
    record: RecordView | None
    preview: dict[str, Any] | None = Field(
        default=None, description="The record's fields that the tool expects to change. No proof."
    )
    writes: list[str] | None = Field(default=None, description="What the tool says it changes.")
    run: Run | None
    origins: list[Origin]
    editors: list[str]
    open_seats: list[str] = Field(description="A role for each approval that is still needed.")
    stages: list[Stage] = Field(default=[], description="While it is pending, in their order.")
    can_decide: bool
    obstacle: Obstacle | None = None
    decides_for: str | None = Field(default=None, description="If the reader would as a deputy.")
    must_sign: bool = Field(default=False, description="The present stage needs a passkey.")
    approvals: list[Approval]
    attempts: list[Attempt]
    observations: list[Observation]
    history: list[AuditEntry]
    existing: Existing | None = Field(
        default=None, description="For an unsent write that a restored gate may have made before."
    )
    record_now: RecordCheck | None = Field(default=None, description="While pending or held.")
    advice: Advice | None = Field(default=None, description="For staff, once it has stopped.")
    rejections: list[Rejection] = Field(default=[], description="While it is pending.")


class Flag(Reply):
    """Why a step deserves a second look."""

    code: str
    message: str
    argument: str | None = None
    is_serious: bool = False


class Cause(Reply):
    """One thing that a rule or a limit says, and the steps that it says it of."""

    message: str
    positions: list[int]


class UndoCall(Reply):
    tool: str
    arguments: dict[str, Any] | None = Field(description="Null for anyone but staff.")
    later: list[str] = Field(default=[], description="Arguments that only the write can tell.")


class StepReview(Reply):
    """What a plan's review adds to the operation with this id."""

    id: str
    sentence: list[Phrase]
    build: str | None
    total: str | None = Field(description="The money that it moves, in its currency.")
    flags: list[Flag] = Field(description="What makes it unusual in this plan, the serious first.")
    origins: list[Origin]
    record: RecordView | None = Field(description="As the earlier steps that are in will leave it.")
    preview: dict[str, Any] | None
    follows: int | None = Field(description="The last such step on its record, by position.")
    writes: list[str] | None
    undo: UndoCall | None = Field(description="Only in a plan that undoes itself after a failure.")
    existing: Existing | None
    record_now: RecordCheck | None = Field(default=None, description="While it is pending.")
    advice: Advice | None = Field(default=None, description="For staff, once it has stopped.")
    rejections: list[Rejection] = Field(default=[], description="While it is pending.")


class PlanReview(Reply):
    """A plan as a reviewer must see it. Its caller alone gets no records, origins or flags."""

    plan: Plan
    was_gathered: bool = Field(description="Its writes were proposed one by one.")
    steps: list[StepReview] = Field(description="For the plan's `steps`, and then its `undos`.")
    tools: list[Tool]
    run: Run | None
    causes: list[Cause] = Field(description="Why it waits for people, the most common first.")
    flags: list[Flag] = Field(description="What so many steps share that it is said only once.")
    stages: list[Stage] = Field(description="While it is pending, in their order.")
    approvals: list[Approval]
    can_decide: bool
    obstacle: Obstacle | None = None
    decides_for: str | None
    must_sign: bool = Field(default=False, description="The reader's approval needs a passkey.")


class Redeemed(Reply):
    """The gate's yes to a receiver, and on whose authority."""

    operation: str
    write_digest: str
    tenant: str
    initiator: str
    caller: str
    approvers: list[str]
    rules: list[str] = Field(description="The rules that waived review.")
    grant: str | None = Field(default=None, description="The grant that did.")


class Principal(Reply):
    tenant: str
    name: str
    kind: Kind
    roles: list[str]
    owner: str | None
    disabled: bool
    unconfirmed: bool = Field(default=False, description="Only its inviter has vouched for it.")


class Me(Principal):
    initiator: str
    environment: Literal["development", "production"]


class Token(Reply):
    id: str
    purpose: Literal["access", "invitation", "session"]
    principal: str
    acts_for: str | None
    label: str | None
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None
    issued_by: str | None = Field(default=None, description="A name, or `the host`.")


class IssuedToken(Token):
    token: str = Field(repr=False, description="Shown once; the gate keeps only its hash.")


class Halt(Reply):
    id: str
    reason: str
    tenant: str | None
    tool: str | None
    build: str | None
    agent: str | None
    thrown_by: str
    thrown_at: datetime
    in_flight: list[str] = Field(description="Writes that were already sent, and may still land.")
    held: int = Field(0, description="How many of the writes that it covers are on hold.")
