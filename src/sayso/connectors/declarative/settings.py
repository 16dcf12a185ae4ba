"""The settings that `[http.NAME]` and `[upstreams.NAME]` tables have in common.

A tool's build holds its settings under these fields' names, so none can be renamed.
"""

import keyword
import re
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    JsonValue,
    TypeAdapter,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from sayso.kernel.model.principals import name_of
from sayso.tools.listings import ListingOptions
from sayso.tools.options import ChangeOptions, Length, ListOptions, as_settings
from sayso.values import amounts
from sayso.values.documents import MAX_DEPTH

Path = tuple[str | int, ...]  # the keys that lead to a setting
Kind = Literal["string", "integer", "number", "boolean", "amount", "date", "object", "json"]
Scalar = str | int | bool

_ONLY_FOR = {
    "choices": ("string", "integer"),
    "pattern": ("string",),
    **dict.fromkeys(("min_length", "max_length"), ("string", "list", "set")),
    **dict.fromkeys(("minimum", "maximum"), ("integer", "number")),
}


def short_for(key: str) -> BeforeValidator:
    """Lets a string stand for a table that has only this key."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def _identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise ValueError("must be ASCII letters, digits and _, and begin with a letter")
    if keyword.iskeyword(name) or name in ("ctx", "record"):
        raise ValueError("this name is reserved; choose another")
    return name


Identifier = Annotated[str, AfterValidator(_identifier)]
Name = Annotated[str, BeforeValidator(name_of)]
Selector = Annotated[str, Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, hide_input_in_errors=True)


class Text(Section):
    """A value that is written out, or read from the environment."""

    value: str | None = Field(default=None, repr=False)
    """The value, written out."""
    env: str | None = None
    """The environment variable that holds the value."""
    prefix: str = ""
    """Text to put before it, such as `"Bearer "`."""


def _argument_name(name: str) -> str:
    if not (0 < len(name) <= 128 and name.isprintable()) or {"{", "}"} & set(name):
        raise ValueError("must be up to 128 printable characters, with no brace")
    if name in ("ctx", "_gate", "_attempt") or name.startswith("ctx."):
        raise ValueError("this name is reserved; choose another")
    return name


ArgumentName = Annotated[str, AfterValidator(_argument_name)]
Inner = Annotated["Argument", short_for("type")]


class Typed(Section):
    type: Literal[Kind, "list", "set"]
    """`string`, `integer`, `number`, `boolean`, `amount`, `date`, `object`, `list`, `set` or
    `json`.

    Policy and limits count every `amount` in a call, and cannot read a `number`.
    """
    # A table always names members, even if one of them is called `type`.
    of: Kind | dict[str, Inner] | None = Field(default=None, exclude_if=lambda of: of is None)
    """The type of a list's items, or a table of an object's members.

    For a list, a table describes the objects in it.
    """
    items: Inner | None = None
    """A list's items in full, in place of `of`."""
    others: Inner | None = None
    """The type of an object's further members.

    An object with neither this nor `of` may hold anything.
    """

    @model_validator(mode="before")
    @classmethod
    def _check_depth(cls, given: object) -> object:
        tables = [given]
        for _ in range(2 * MAX_DEPTH):  # a member is a table within the table `of`
            tables = [inner for it in tables if isinstance(it, dict) for inner in it.values()]
            if not tables:
                return given
        raise ValueError(f"is nested deeper than the {MAX_DEPTH} levels that a call can have")

    @field_validator("of", mode="plain")
    @classmethod
    def _read_of(cls, given: object) -> object:
        """As a union, a mistake in a member would be reported as one in the name of a type."""
        return (_MEMBERS if isinstance(given, dict) else _KIND).validate_python(given, strict=True)

    @field_serializer("of")
    def _write_of(self, of: Any) -> Any:
        """For the build, in which a member that has only a type is that type's name."""
        if not isinstance(of, dict):
            return of
        dumped = {name: each.model_dump(exclude_defaults=True) for name, each in of.items()}
        return {name: each if len(each) > 1 else each["type"] for name, each in dumped.items()}

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        if self.type in ("list", "set"):
            if (self.of is None) == (self.items is None) or self.others:
                raise ValueError('a list or set has `of`, as in of = "string", or else `items`')
        elif self.type == "object":
            if isinstance(self.of, str) or self.items:
                raise ValueError('an object names its members, as in of = { city = "string" }')
        elif self.of or self.items or self.others:
            raise ValueError("only a list, a set or an object has `of`, `items` or `others`")
        if self.type == "set" and (self.item.type == "amount" or not self.item.is_single):
            raise ValueError("amounts and tables go in a list, because a set drops equal members")
        return self

    @property
    def is_single(self) -> bool:
        return self.type not in ("list", "set", "object", "json")

    @property
    def item(self) -> "Argument":
        """What a list or a set holds."""
        if isinstance(self.of, dict):
            return _bare("object").model_copy(update={"of": self.of})
        return self.items or _bare(self.of)

    @property
    def members(self) -> dict[str, "Argument"]:
        """Those that an object names."""
        return self.of if self.type == "object" and isinstance(self.of, dict) else {}

    @property
    def other_members(self) -> "Argument | None":
        """What an object may hold under any other name. One that names none may hold anything."""
        return self.others or (_bare("json") if self.type == "object" and not self.of else None)

    @property
    def inside(self) -> list[tuple[Path, "Argument"]]:
        """The types directly within it, each with the keys that lead to its setting."""
        if self.type in ("list", "set"):
            return [(("items",) if self.items else (), self.item)]
        named: list[tuple[Path, Argument]] = [(("of", n), it) for n, it in self.members.items()]
        return [*named, (("others",), self.others)] if self.others else named

    @property
    def is_list_of_lines(self) -> bool:
        """A list of objects whose members are single values, of which only the type is given."""
        members = self.of.values() if self.type == "list" and isinstance(self.of, dict) else ()
        return bool(members) and all(it.is_single and it == _bare(it.type) for it in members)

    @property
    def has_amounts(self) -> bool:
        return self.type == "amount" or any(each.has_amounts for _, each in self.inside)


class Argument(Typed):
    """An argument, or a member or an item of one."""

    description: str | None = None
    """What the agent reads."""
    default: Scalar | FiniteFloat | list[JsonValue] | dict[str, JsonValue] | None = None
    """What is sent if the agent gives nothing."""
    optional: bool = False
    """It may be left out, and is then not sent."""
    nullable: bool = False
    """Null is a value, and is sent. Outside JSON, it is sent as empty text."""
    choices: Annotated[list[str | int], Field(min_length=1)] | None = None
    """The strings or integers allowed."""
    pattern: str | None = None
    """A regular expression for the whole string."""
    min_length: Annotated[int, Field(ge=0)] | None = None
    """The fewest characters or items."""
    max_length: Annotated[int, Field(ge=1)] | None = None
    """The most characters or items."""
    minimum: int | FiniteFloat | None = None
    """The smallest number."""
    maximum: int | FiniteFloat | None = None
    """The largest number."""

    @field_validator(*_ONLY_FOR)
    @classmethod
    def _check_fits(cls, given: Any, info: ValidationInfo) -> Any:
        kind, kinds = info.data.get("type"), _ONLY_FOR[info.field_name or ""]
        if kind and kind not in kinds:
            raise ValueError(f"only for the type {' or '.join(kinds)}")
        wanted = {"string": str, "integer": int}.get(kind or "")
        is_a_value = info.field_name in ("choices", "minimum", "maximum")
        values = given if isinstance(given, list) else [given]
        if wanted and is_a_value and any(type(each) is not wanted for each in values):
            raise ValueError(f"must be of the type {kind}")
        return given


@cache
def _bare(kind: str) -> Argument:
    return Argument.model_validate({"type": kind})


Typed.model_rebuild()
_KIND: TypeAdapter[Kind] = TypeAdapter(Kind)
_MEMBERS = TypeAdapter(
    Annotated[dict[str, Annotated[Argument, short_for("type")]], Field(min_length=1)]
)


class Value(Section):
    source: Selector | None = Field(default=None, alias="from")
    """Its selector. By default, its name."""
    minor: bool = False
    """The amount is in its smallest unit, such as cents.

    That is in the `currency` field beside it, or else in the service's currency.
    """


def selector_of(values: dict[str, Value], name: str) -> str:
    """Where an item holds an argument, by a `values` table."""
    return values.get(name, Value()).source or name


class RecordField(Value, Typed):
    trusted: bool = False
    """No outsider can write it."""
    optional: bool = False
    """It may be missing or null. Otherwise that holds the write."""


class Record(Section):
    tenant: Selector | None = None
    """The selector of its tenant. By default, the home tenant."""
    version: Selector | None = None
    """The selector of its version. An integer must be a counter that only rises."""
    fields: dict[Identifier, Annotated[RecordField, short_for("type")]] = {}
    """A field that policy and reviewers see: a type's name, or this table."""


class Status(Section):
    source: Selector = Field(alias="from")
    """The selector of the status."""
    applied: Annotated[list[Scalar], Field(min_length=1)]
    """The values that mean done."""
    pending: list[Scalar] = []
    """Those that mean not finished."""
    failed: list[Scalar] = []
    """Those that mean failed."""
    absent: list[Scalar] = []
    """Those whose item does not count."""


@as_settings(ListOptions)
class Readback(Section):
    items: Selector | None = None
    """The selector of the list. By default, the whole reply."""
    operation_id: Selector | None = None
    """Where an item holds the operation id."""
    id: Selector | None = None
    """Where an item holds its own id.

    Over HTTP, a list without operation ids has `id` unless this is given, and an item that has none
    is known by its values.
    """
    status: Status | None = None
    """How to read an item's status; any other value is unreadable."""
    values: dict[str, Annotated[Value, short_for("from")]] = {}
    """Where an item holds each argument: a selector, or a table with `from` and `minor`.

    The key may also be a name in `shows`, or `currency`.
    """
    confirms: list[str] | None = None
    """The arguments that an item must report unchanged. By default, all."""
    shows: dict[str, Scalar] = {}
    """Further values that it must report."""


@as_settings(ListingOptions)
class Listing(Section):
    items: Selector | None = None
    """The selector of the list. By default, the readback's."""
    id: Selector | None = None
    """Where an item holds its id. By default, the readback's."""
    made_at: Selector
    """Where it holds the time at which it was made."""
    made_by: Selector | None = None
    """Where it holds the user who made it."""
    operation_id: Selector | None = None
    """Where it holds the operation id. By default, the readback's."""
    tenant: Selector | None = None
    """Where it holds its tenant."""
    status: Status | None = None
    """How to read its status. By default, the readback's."""
    values: dict[str, Annotated[Value, short_for("from")]] = {}
    """Where it holds each argument. By default, the readback's."""
    total: Selector | None = None
    """The selector of the count that the pages must add up to.

    A name such as `total_count` is found without it.
    """
    confirms: list[str] | None = None
    """The arguments that an item reports. By default, the readback's."""


class Tool(Section):
    target: str | None = None
    """The record that it acts on."""
    timeout: Length | None = None
    """Its own time limit. By default, the service's."""


@as_settings(ChangeOptions)
class Write(Tool):
    currency: str | None = None
    """A code, `"arguments.NAME"` or `"record.NAME"`. By default, the service's."""
    sets: dict[str, Scalar] = {}
    """The fields that it sets, each to a fixed value or `"{argument}"`."""
    removes: bool = False
    """It removes its target."""


class Source(Section):
    owner: Name
    """The role that owns its tools."""
    currency: Annotated[str, AfterValidator(amounts.currency_code)] | None = None
    """The currency of its amounts."""
    timeout: Length = "30s"
    """The time limit for each read, write, readback and fence."""
