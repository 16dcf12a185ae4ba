"""Internal. The shape of an `[http.NAME]` table in sayso.toml."""

import keyword
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from sayso.kernel.principals import name_of
from sayso.values import amounts, durations
from sayso.values.provenance import Authority

Path = tuple[str | int, ...]
Kind = Literal["string", "integer", "boolean", "amount", "date"]
Scalar = str | int | bool

# A timeout or a conflict may follow a request that was applied.
_DECLINED = [400, 401, 402, 403, 404, 405, 410, 412, 413, 415, 422, 428]


def _short_for(key: str) -> BeforeValidator:
    """Lets a string stand for a table that has only this key."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def _length(text: str) -> str:
    durations.seconds(text)
    return text


def _identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise ValueError("must be ASCII letters, digits and _, and begin with a letter")
    if keyword.iskeyword(name) or name in ("ctx", "record"):
        raise ValueError("this name is reserved; choose another")
    return name


def _refusal(status: int) -> int:
    if not 400 <= status < 500 or status in (408, 429):
        raise ValueError("must be a 4xx other than 408 and 429: no other is a final no")
    return status


Length = Annotated[str, AfterValidator(_length)]
Identifier = Annotated[str, AfterValidator(_identifier)]
Name = Annotated[str, BeforeValidator(name_of)]
Refusals = list[Annotated[int, AfterValidator(_refusal)]]
Selector = Annotated[str, Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, hide_input_in_errors=True)


class Text(Section):
    """A value that is written out, or read from the environment."""

    value: str | None = Field(default=None, repr=False)
    env: str | None = None
    prefix: str = ""


Configured = Annotated[Text, _short_for("value")]


class BasicAuth(Section):
    user: Configured
    password: Configured


class Typed(Section):
    type: Literal[Kind, "list", "set"]
    of: Kind | Annotated[dict[Identifier, Kind], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        if (self.type in ("list", "set")) != (self.of is not None):
            raise ValueError('a list or set, and no other type, has `of`, as in of = "string"')
        if self.type == "set" and (self.of == "amount" or isinstance(self.of, dict)):
            raise ValueError("amounts and tables go in a list, because a set drops equal members")
        return self

    @property
    def has_amounts(self) -> bool:
        return "amount" in (self.of.values() if isinstance(self.of, dict) else (self.type, self.of))


class Argument(Typed):
    description: str | None = None
    default: Scalar | None = None
    optional: bool = False
    choices: Annotated[list[str], Field(min_length=1)] | None = None
    pattern: str | None = None
    max_length: Annotated[int, Field(ge=1)] | None = None
    minimum: int | None = None
    maximum: int | None = None


class Value(Section):
    source: Selector | None = Field(default=None, alias="from")
    minor: bool = False


class RecordField(Value, Typed):
    trusted: bool = False
    optional: bool = False


class Request(Section):
    request: str
    query: dict[str, Scalar] = {}
    headers: dict[str, str] = {}
    json_body: dict[str, Any] | list[Any] | None = Field(default=None, alias="json")
    form: dict[str, Scalar] | None = None
    text: str | None = None
    content_type: str | None = None
    expect: dict[Selector, Scalar] = {}


class Cursor(Section):
    source: Selector = Field(alias="from")
    query: str


class Listing(Request):
    items: Selector | None = None
    next: Selector | None = None
    cursor: Cursor | None = None
    max_pages: Annotated[int, Field(ge=1, le=1000)] = 50


class Fields(Section):
    tenant: Selector | None = None
    version: Selector | None = None
    fields: dict[Identifier, Annotated[RecordField, _short_for("type")]] = {}


class Record(Request, Fields):
    pass


class Status(Section):
    source: Selector = Field(alias="from")
    applied: Annotated[list[Scalar], Field(min_length=1)]
    pending: list[Scalar] = []
    failed: list[Scalar] = []
    absent: list[Scalar] = []


class Readback(Listing):
    request: str = ""  # none where `sets` or `removes` reads the target
    absent: list[Literal[404, 410]] = []
    operation_id: Selector | None = None
    id: Selector | None = None
    status: Status | None = None
    values: dict[str, Annotated[Value, _short_for("from")]] = {}
    confirms: list[str] | None = None
    shows: dict[str, Scalar] = {}
    reads: list[str] | None = None
    baseline: bool = False
    permission: str | None = None
    lag: Length | None = None
    watch: Length | None = None


class Fence(Request):
    in_time: dict[Selector, Scalar] = {}


class Tool(Request):
    description: str = ""
    arguments: dict[Identifier, Annotated[Argument, _short_for("type")]] = {}
    target: str | None = None
    result: dict[str, Selector] | None = None
    timeout: Length | None = None


class Read(Tool, Listing):
    pass


class Write(Tool):
    guarantee: Literal["guarded", "keyed", "observable", "blind"] | None = None
    enforces_version: bool = False
    keyed_for: Length | None = None
    guarded_by: Name | None = None
    declined: Refusals = _DECLINED
    changed: Refusals = [412]
    says: str | None = None
    manual: str | None = None
    currency: str | None = None
    writes: list[str] | None = None
    copies: list[str] | None = None
    authority: dict[str, Authority] | None = None
    outside: bool = False
    allow: dict[str, str] = {}
    sets: dict[str, Scalar] = {}
    removes: bool = False
    effect: list[str] | None = None
    window: Length = "24h"
    irreversible: bool = False
    readback: Readback | None = None
    fence: Fence | None = None


class Service(Section):
    url: Configured
    owner: Name
    currency: Annotated[str, AfterValidator(amounts.currency_code)] | None = None
    headers: dict[str, Configured] = {}
    basic_auth: BasicAuth | None = None
    timeout: Length = "30s"
    errors: list[Selector] = ["error", "errors"]
    message: Selector | None = None
    records: dict[Identifier, Record] = {}
    reads: dict[str, Read] = {}
    writes: dict[str, Write] = {}
