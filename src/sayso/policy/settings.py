"""The policy sections of sayso.toml."""

from collections.abc import Iterator
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from sayso.kernel.model.principals import name_of, principal_name
from sayso.policy import clock
from sayso.values import amounts, durations

MAX_QUORUM = 10
MAX_STAGES = 10
EVERY_TENANT = "*"


def _money(value: Any) -> dict[str | None, str]:
    """One amount in the tool's own currency, or a table of amounts by currency."""
    if not isinstance(value, dict):
        return {None: amounts.normalise(value, None)}
    if not value:
        raise ValueError('must name a currency, as in { USD = "100.00" }')
    codes = {amounts.currency_code(code): each for code, each in value.items()}
    return {code: amounts.normalise(each, code) for code, each in codes.items()}


def _tenant(value: Any) -> str:
    return EVERY_TENANT if value == EVERY_TENANT else name_of(value)


def _review(value: Any) -> str | dict[str | None, str]:
    if value in ("never", "always"):
        return str(value)
    if isinstance(value, dict) and list(value) == ["above"]:
        return _money(value["above"])
    raise ValueError('must be "never", "always" or { above = "100.00" }')


Name = Annotated[str, BeforeValidator(name_of)]
PrincipalName = Annotated[str, BeforeValidator(principal_name)]
Tenant = Annotated[str, BeforeValidator(_tenant)]
Seconds = Annotated[int, BeforeValidator(durations.seconds)]
Quorum = Annotated[int, Field(ge=1, le=MAX_QUORUM)]
Text = Annotated[str, Field(min_length=1)]
Money = dict[str | None, str]
Zone = Annotated[str, BeforeValidator(clock.zone_name)]
Opening = Annotated[str, BeforeValidator(clock.opening)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class ReviewSettings(Section):
    reviewers: Name | None = None
    """The role that decides, or `"initiator"`. By default, the tool's owner."""
    quorum: Quorum | None = None
    """How many people must approve, up to 10. By default, `1`."""
    valid_for: Seconds | None = None
    """How long an approval lasts. By default, `"1h"`. A closed window does not use it up."""
    expires_after: Seconds | None = None
    """How long a request may wait at each stage. By default, `"24h"`."""
    escalate_to: Name | None = None
    """A role that may decide too, if the reviewers take long."""
    escalate_after: Seconds | None = None
    """When that role may begin.

    By default, 2 hours before expiry. That default is never less than three quarters of
    `expires_after`.
    """
    signed: bool | None = None
    """Each approval needs a passkey's signature. By default, `false`."""

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        """The policy's digest covers the repr, so these are in it only where they are set."""
        optional = ("escalate_to", "escalate_after", "stages", "signed")
        given = super().__repr_args__()
        return ((name, it) for name, it in given if it not in (None, []) or name not in optional)


class StageSettings(Section):
    reviewers: Name
    """The role that decides, or `"initiator"`."""
    above: Annotated[Money | None, PlainValidator(_money)] = None
    """The stage is asked only above this sum.

    By default, the previous stage's. It may be a table by currency. A call in another currency, or
    with no amount, is asked.
    """
    quorum: Quorum | None = None
    """How many people must approve. By default, `1`. The first stage takes the tool's `quorum`."""
    escalate_to: Name | None = None
    """A role that may decide this stage too."""
    escalate_after: Seconds | None = None
    """When that role may begin, counted from this stage's turn."""
    signed: bool = False
    """This stage's approvals need a passkey's signature."""


class ToolSettings(ReviewSettings):
    callers: list[Name] = []
    """The roles that may call it."""
    review: Annotated[str | Money | None, PlainValidator(_review)] = None
    """`"never"`, `"always"`, or `{ above = "100.00" }`, which lets 100.00 run alone.

    By default, it waits. `above` goes by the sum of the call's amounts, and may be a table by
    currency. A call in another currency, or with no amount, waits.
    """
    stages: Annotated[list[StageSettings], Field(max_length=MAX_STAGES)] = []
    """Up to 10 groups of reviewers, who decide in order."""
    verifier: PrincipalName | None = None
    """The principal on whose authority results are read back.

    By default, the caller. It belongs to the home tenant.
    """
    tenants: Annotated[list[Tenant], Field(min_length=1)] | None = None
    """The tenants that it serves; `["*"]` is all.

    By default, the home tenant, or all with a target.
    """


class LimitSettings(Section):
    name: Name
    """A unique name, shown in the reason."""
    tools: Annotated[list[str], Field(min_length=1)]
    """The writes that count."""
    per: str = "tenant"
    """Or `"agent"`, `"initiator"`, `"target"`, `"arguments.NAME"`, or `"tool"` for all tenants
    together.
    """
    window: Seconds
    """How far back it counts."""
    amount: Annotated[Money | None, PlainValidator(_money)] = None
    """The largest sum, or a table by currency.

    A currency that the table omits is past the limit.
    """
    count: Annotated[int, Field(ge=1)] | None = None
    """The most calls."""
    then: Literal["review", "refuse"] = "review"
    """What a call past the limit gets; or `"refuse"`."""
    reviewers: Name | None = None
    """The role that decides such a call. By default, the usual reviewers."""


class WindowSettings(Section):
    name: Name
    """A name, shown in the reason."""
    tools: Annotated[list[str], Field(min_length=1)]
    """The writes that it holds, each in one window only."""
    open: Annotated[list[Opening], Field(min_length=1)] = ["Mon-Sun"]
    """Days, hours or both, as in `"Mon-Fri 08:00-17:00"`. `"Fri 22:00-06:00"` ends on Saturday."""
    closed: list[Annotated[date, BeforeValidator(clock.day)]] = []
    """Dates on which it stays closed."""
    timezone: Zone | None = None
    """The zone of those hours. By default, the project's."""


class MoveSettings(Section):
    """What one tool does to one field. It has one of these."""

    to: list[str | bool | int] | None = None
    """The values that the tool can write. `[]` says that it leaves the field alone."""
    only: Literal["up", "down"] | None = None
    """The tool moves a number only `"up"` or only `"down"`."""


class AllowanceSettings(Section):
    at_most: Annotated[Money | None, PlainValidator(_money)] = None
    """The largest amount for each use, or a table by currency."""
    uses: Annotated[int, Field(ge=1)] = 10
    """The most uses in one grant."""


class HostSettings(Section):
    tenants: list[Name] = []
    """The tenants in which it acts. By default, the home tenant."""
    grants: dict[str, AllowanceSettings] = {}
    """What it may grant for one tool. This bounds each grant, and not their sum."""


class IssuerSettings(HostSettings):
    issuer: Text
    """The `iss` of its tokens."""
    audience: Text
    """The `aud` of its tokens."""
    jwks: Text
    """The file or HTTPS URL of its public keys."""


class PolicySettings(Section):
    tenant: Name = "default"
    """The home tenant, whose staff run the gate."""
    presets: list[Literal["provenance", "no-leaks"]] = []
    """Ready-made rules: `"provenance"` and `"no-leaks"`."""
    hosts: dict[PrincipalName, HostSettings] = {}
    """A service that may open runs for any initiator."""
    issuers: dict[Name, IssuerSettings] = {}
    """A system whose signed tokens can be exchanged for grants."""
    review: ReviewSettings = ReviewSettings()
    """How every tool is reviewed, unless it says otherwise."""
    tools: dict[str, ToolSettings] = {}
    """The policy for one tool."""
    limits: list[LimitSettings] = []
    """A rolling sum or count, which needs `amount`, `count` or both.

    A write with an unknown outcome counts as spent.
    """
    timezone: Zone | None = None
    """The IANA zone in which rules read the time."""
    windows: list[WindowSettings] = []
    """The hours in which writes are sent."""
    moves: dict[str, dict[str, MoveSettings]] = {}
    """What one tool does to one field, for `sayso check`.

    The keys are the field, as in `"order.status"`, and then the tool.
    """
