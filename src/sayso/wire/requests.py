"""What callers send. None of it says who they are: that comes from the token."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
)

from sayso.kernel.lifecycle import State
from sayso.kernel.model.principals import NAME, Kind, name_of, principal_name
from sayso.kernel.planning.plans import MOST_STEPS, OnFailure
from sayso.values import durations
from sayso.values.documents import place
from sayso.values.errors import InvalidInput
from sayso.values.reasons import CALLER, INITIATOR

MAX_WAIT_SECONDS = 300
LONGEST_MESSAGE = 20_000


def invalid(error: ValidationError, *prefix: str) -> InvalidInput:
    """The first problem, without the value: it may be a secret, or very long."""
    first = error.errors(include_url=False, include_input=False)[0]
    message = first["msg"].removeprefix("Value error, ").rstrip(".")
    match path := (*prefix, *first["loc"]):
        case ("steps", int(index), *_):
            message += f". This is step {index + 1}"
    return InvalidInput(f"{message}.", field=place(path))


def _role(text: str) -> str:
    if text in (CALLER, INITIATOR):
        raise ValueError("is a reserved word, and cannot be a role")
    return text


def _said(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


def _in_words(text: str) -> str:
    """No program can tell a good plan from a bad one, but it can tell a placeholder from a plan."""
    has_words = len(text.split()) > 1 or not text.isascii()  # some scripts put no space between
    if not has_words or len(set(filter(str.isalpha, text.casefold()))) < 5:
        raise ValueError("must say, in a sentence, what your team does if this goes wrong")
    return text


def _duration(text: str) -> str:
    durations.seconds(text)
    return text


Name = Annotated[str, AfterValidator(name_of), WithJsonSchema({"type": "string", "pattern": NAME})]
PrincipalName = Annotated[str, AfterValidator(principal_name)]
Role = Annotated[Name, AfterValidator(_role)]
Short = Annotated[str, Field(min_length=1, max_length=255)]
Comment = Annotated[str, Field(max_length=4000)]
Statement = Annotated[Comment, AfterValidator(_said)]
SafeResponse = Annotated[Statement, AfterValidator(_in_words)]
Length = Annotated[str, AfterValidator(_duration)]
Seconds = Annotated[float, Field(ge=0, strict=False, allow_inf_nan=False)]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Waiting(Request):
    wait: Seconds | None = Field(
        default=None,
        description="Seconds to wait while the operation is pending, ready or running. One request"
        f" waits {MAX_WAIT_SECONDS} at most. Without it, a POST waits briefly for a write that is"
        " under way, and never for people.",
    )


class InTenant(Request):
    tenant: Name | None = Field(
        default=None, description="Another tenant; for the home tenant's administrators."
    )


class Paging(Request):
    cursor: Short | None = Field(default=None, description="`next` from the page before.")
    limit: int = Field(default=50, ge=1, le=200, strict=False)


class One(Request):
    id: Short = Field(pattern="^[^/]*$")  # a slash would lead to another route


class Proposed(Request):
    tool: Short
    arguments: dict[str, Any] = {}
    repeat_of: Short | None = Field(
        default=None, description="The operation that this one deliberately repeats."
    )


class Step(Proposed):
    currency: Short | None = Field(
        default=None, description="A code or a sign. It is an error if the step is in another."
    )


class Keyed(Waiting):
    key: Short | None = Field(
        default=None,
        pattern=r"^[!-~]([ -~]*[!-~])?$",
        description="The same key with the same call is the same operation.",
    )
    call_id: Short | None = Field(
        default=None,
        description="Instead of a key, a model's id for this call. The same id with the same call"
        " is the same operation; a new id is still taken for a retry.",
    )


class Call(Keyed, Proposed):
    pass


def _within_a_plan(steps: object) -> object:
    if steps == []:
        raise ValueError("is empty, and a plan needs at least one step")
    if isinstance(steps, list) and len(steps) > MOST_STEPS:
        raise ValueError(f"has {len(steps):,} steps, and a plan takes {MOST_STEPS:,} at most")
    return steps


class NewPlan(Keyed):
    title: Annotated[Short, AfterValidator(_said)]
    steps: Annotated[
        list[Step], Field(min_length=1, max_length=MOST_STEPS), BeforeValidator(_within_a_plan)
    ]
    on_failure: OnFailure = "stop"


class Follow(One, Waiting):
    pass


class Listing(Paging):
    state: list[Annotated[State, Field(strict=False)]] = Field(default=[], max_length=len(State))
    tool: Short | None = None
    decidable: bool = Field(
        default=False, strict=False, description="Only what waits for the token's holder."
    )


class Decision(Follow):
    verdict: Literal["approve", "reject"]
    digest: Short = Field(description="The digest that was on screen.")
    comment: Comment | None = None


class PlanDecision(Decision):
    without: list[Short] = Field(
        default=[], max_length=2 * MOST_STEPS, description="Steps to reject, by operation id."
    )


class Edit(Follow):
    digest: Short
    arguments: dict[str, Any] = Field(description="The arguments to replace; the others stay.")


class Closure(One):
    comment: Comment | None = None


class Finding(One):
    applied: bool
    evidence: Statement = Field(description="What was seen in the source system, and where.")
    next_by: Literal["agent", "person"] | None = Field(
        default=None,
        description="Who makes a change that was not applied: the agent, by a retry, or this"
        " person, by hand. If it is left out, a retry waits for a reviewer.",
    )


class Redemption(One):
    write_digest: Short


class Who(InTenant):
    name: PrincipalName


class Roster(InTenant, Paging):
    pass


class NewPrincipal(Who):
    kind: Kind
    roles: list[Role] = Field(default=[], max_length=100)
    owner: PrincipalName | None = Field(
        default=None, description="The person who answers for an agent."
    )


class Membership(Who):
    role: Role


class NewDeputy(Request):
    deputy: PrincipalName
    starts: Short | None = Field(
        default=None, description="The first day, or a time with its zone. By default, now."
    )
    until: Short | None = Field(default=None, description="The last day, or a time with its zone.")
    valid_for: Length | None = Field(default=None, description="Instead of `until`, as in `14d`.")


class NewToken(Who):
    acts_for: PrincipalName | None = Field(default=None, description="The initiator of its calls.")
    label: Short | None = None
    valid_for: Length | None = Field(default=None, examples=["90d"])


class Rotation(One):
    overlap: Length = Field(default="1h", description="How long the old token goes on working.")
    valid_for: Length | None = Field(default=None, description="By default, as the old one was.")


class NewHalt(Request):
    reason: Statement
    tool: Short | None = None
    build: Short | None = None
    agent: PrincipalName | None = None
    tenant: Name | None = None


class Reconciled(Request):
    comment: Statement = Field(description="What was checked. It stays in the audit log.")


class OneTool(Request):
    name: Short


class Acceptance(OneTool):
    build: Short = Field(description="The build digest that was on screen.")
    report: dict[str, Any] | None = Field(default=None, description="What `sayso drill` wrote.")
    responses: dict[Short, SafeResponse] = Field(
        default={}, max_length=200, description="A safe response for each of its gaps."
    )
    not_drilled: SafeResponse | None = Field(
        default=None, description="Instead of a report: one safe response for every case."
    )


class NewRun(Request):
    agent: PrincipalName
    initiator: PrincipalName | None = Field(
        default=None, description="By default, the token's own."
    )
    request: Annotated[str, Field(max_length=20_000)] | None = Field(
        default=None, description="The initiator's own words. Never a ticket's or a mail's text."
    )
    scope: Annotated[list[Short], Field(max_length=1_000)] | None = Field(
        default=None, description="The only tools that it may call."
    )
    valid_for: Length | None = Field(default=None, examples=["24h"])
    key: Short | None = Field(
        default=None,
        pattern=r"^[!-~]([ -~]*[!-~])?$",
        description="The same opener with the same key gets the same run, and a new token for it.",
    )


class NewMessage(One):
    text: Annotated[str, Field(max_length=LONGEST_MESSAGE), AfterValidator(_said)] = Field(
        description="The initiator's own words. Never the agent's, a ticket's or a mail's."
    )


class Bounds(Request):
    tool: Short
    arguments: dict[str, Any] = Field(default={}, description="Values that a call must have.")
    at_most: dict[str, Any] = Field(default={}, description="Ceilings on amounts, for each use.")
    currency: Short | None = Field(default=None, description="For a tool that takes any.")
    uses: int = Field(default=1, ge=1, le=1_000)


class NewGrant(One, Bounds):
    valid_for: Length | None = Field(default=None, examples=["1h"])


class Exchange(One):
    token: str = Field(repr=False, description="A JWT from a configured issuer.")
