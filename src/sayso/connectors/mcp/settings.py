"""Internal. The shape of an `[upstreams.NAME]` table in sayso.toml."""

# ruff: noqa: RUF012 (these are pydantic models, which copy their defaults)

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from sayso.connectors.http import settings as http
from sayso.connectors.http.settings import Identifier, Length, Name, Scalar, Section, Selector
from sayso.values import amounts
from sayso.values.provenance import Authority


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression ({error})") from None
    return text


def _short_for(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


Pattern = Annotated[str, Field(min_length=1), AfterValidator(_pattern)]


class Text(http.Text):
    secret: bool = True  # for a value from the environment: hide it in what the server says


Configured = Annotated[Text, _short_for("value")]


class Sibling(Section):
    """A call of one of the server's reads, made by the gate itself."""

    tool: str
    arguments: dict[str, Any] = {}
    pattern: Pattern | None = None
    absent: Pattern | None = None


class Record(Sibling, http.Fields):
    empty: Pattern | None = None


class Readback(Sibling):
    items: Selector | None = None
    operation_id: Selector | None = None
    id: Selector | None = None
    state: bool = False
    status: http.Status | None = None
    values: dict[str, Annotated[http.Value, _short_for("from")]] = {}
    confirms: list[str] | None = None
    shows: dict[str, Scalar] = {}
    reads: list[str] | None = None
    permission: str | None = None
    lag: Length | None = None
    watch: Length | None = None


class Tool(Section):
    kind: Literal["read", "write"] = "write"
    name: str | None = None
    description: str | None = None
    target: str | None = None
    timeout: Length | None = None
    # The rest is for writes.
    amounts: dict[str, Literal["major", "minor"]] = {}
    id_argument: str | None = None
    declined: list[Pattern] = []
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


class Server(Section):
    owner: Name
    command: Annotated[list[Configured], Field(min_length=1)] | None = None
    env: dict[str, Configured] = {}
    url: Configured | None = None
    headers: dict[str, Configured] = {}
    currency: Annotated[str, AfterValidator(amounts.currency_code)] | None = None
    timeout: Length = "30s"
    records: dict[Identifier, Record] = {}
    tools: dict[str, Tool] = {}
