"""The shape of an `[http.NAME]` table in sayso.toml."""

# ruff: noqa: RUF012 (these are pydantic models, which copy their defaults)

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from sayso.connectors.declarative import settings as common
from sayso.connectors.declarative.settings import (
    Argument,
    ArgumentName,
    Identifier,
    Name,
    Scalar,
    Section,
    Selector,
    short_for,
)
from sayso.connectors.network.settings import Configured, Reach
from sayso.tools.options import Length

# A timeout or a conflict may follow a request that was applied.
_DECLINED = [400, 401, 402, 403, 404, 405, 410, 412, 413, 415, 422, 428]


def _refusal(status: int) -> int:
    if not 400 <= status < 500 or status in (408, 429):
        raise ValueError("must be a 4xx other than 408 and 429: no other is a final no")
    return status


Refusals = list[Annotated[int, AfterValidator(_refusal)]]


class BasicAuth(Section):
    user: Configured
    """The login's name."""
    password: Configured
    """The login's password, from the environment."""


class Request(Section):
    request: str
    """A method and a path, such as `"GET /orders/{order_id}"`.

    A record, read or readback is GET or POST; a write or fence is never GET.
    """
    query: dict[str, Scalar] = {}
    """The query's values."""
    headers: dict[str, str] = {}
    """Further headers."""
    json_body: dict[str, Any] | list[Any] | str | None = Field(default=None, alias="json")
    """A JSON body. `"{patch}"` sends one whole argument."""
    form: dict[str, Scalar] | str | None = None
    """A form body. `"{fields}"` sends one whole argument."""
    styles: dict[str, Literal["repeat", "comma", "space", "pipe", "brackets", "deep"]] = {}
    """For each list or object in a query or form: `repeat`, `comma`, `space`, `pipe`, `brackets` or
    `deep`.

    A list is written as `tags=a&tags=b` (repeat), `tags=a,b` (comma, and likewise space and pipe),
    `tags[]=a` (brackets) or `tags[0]=a` (deep). An object is written as `city=Oslo` (repeat),
    `at=city,Oslo` (comma) or `at[city]=Oslo` (deep). Unless a style is given, a list of single
    values is repeated, and anything else is deep.
    """
    text: str | None = None
    """A text body."""
    content_type: str | None = None
    """Another media type for `json` or `text`.

    For text, that is `text/plain`, `text/calendar` or `text/vcard`.
    """
    expect: dict[Selector, Scalar] = {}
    """Values that a good reply has, by selector."""


class Cursor(Section):
    source: Selector = Field(alias="from")
    """The selector of the next page's cursor."""
    query: str
    """The query parameter that takes it."""


class Pages(Section):
    by: Literal["number", "offset", "last_id"]
    """`"number"`, `"offset"` or `"last_id"`."""
    query: str
    """The query parameter that takes it."""


class Listing(Request):
    items: Selector | None = None
    """The selector of the list."""
    next: Selector | None = None
    """The selector of the next page's URL.

    `Link: rel=next` is followed without it, as is a link whose name can only mean the next page.
    """
    cursor: Cursor | None = None
    """Paging by a cursor."""
    pages: Pages | None = None
    """Paging until a page is empty."""
    max_pages: Annotated[int, Field(ge=1, le=1000)] = 50
    """A longer list counts as unreadable."""


class Record(Request, common.Record):
    pass


class Readback(Listing, common.Readback):
    request: str = ""
    """The request that reads what was saved.

    By default, the target's. That serves a write with `sets` or `removes`.
    """
    absent: list[Literal[404, 410]] = []
    """`[404]` or `[410]`, if that means an empty list. Otherwise such a reply is unreadable."""
    baseline: bool = False
    """An item without an operation id counts if it is new.

    `items` without `operation_id` implies it.
    """
    only_given: bool = False
    """Compare only what the call gives. `item` and `by_id` imply it."""
    item: Selector | None = None
    """The selector of the reply's one record, or `"."`."""
    by_id: Request | None = None
    """A request with `{ctx.item_id}` that reads a new item.

    The id is the `id` in the write's `result`, or the end of its `location`. `request` is then the
    list, and can be left out.
    """
    unseen: list[str] = []
    """The arguments that the record does not show. A member is named as in "address.door_code"."""
    omits: bool = False
    """A field that the reply lacks may still have a value.

    The write is then `unknown`, and not a `mismatch`.
    """
    marks: dict[Selector, list[Scalar] | Literal["set"]] = {}
    """The values that mean deleted, as in `{ state = ["deleted"], deleted_at = "set" }`."""

    @property
    def is_only_given(self) -> bool:
        return bool(self.only_given or self.item or self.by_id)


class SweepListing(Listing, common.Listing):
    max_pages: Annotated[int, Field(ge=1, le=100_000)] = 100_000
    """The most pages to read."""


class Fence(Request):
    in_time: dict[Selector, Scalar] = {}
    """The reply's values that mean "never applied", by selector.

    Without it, the reply says "fenced" or "applied", as `{"state": ...}` or as a bare string.
    """


class Tool(Request, common.Tool):
    description: str = ""
    """What agents and reviewers read."""
    arguments: dict[ArgumentName, Annotated[Argument, short_for("type")]] = {}
    """An argument: a type's name, or this table."""
    result: dict[str, Selector] | None = None
    """What the caller gets, as names and selectors.

    Without it, that is a read's whole reply and a write's status.
    """


class Read(Tool, Listing):
    one_page: bool = False
    """Give the reply as it came, and follow no pages."""


class Write(Tool, common.Write):
    guarantee: Literal["guarded", "keyed", "observable", "blind", "off"] | None = None
    """`guarded`, `keyed` or `observable` is checked against the settings; without a readback,
    `blind` allows it and `off` refuses it.
    """
    enforces_version: bool = False
    """The service declines a stale version, sent as `If-Match`."""
    keyed_for: Length | None = None
    """How long the service applies one `Idempotency-Key` at most once.

    The gate may resend for that long.
    """
    guarded_by: Name | None = None
    """The service that redeems each write at the gate."""
    declined: Refusals = _DECLINED
    """The statuses that mean a final no.

    Add 409 only if the service never uses it for "already applied" or "in progress".
    """
    changed: Refusals = [412]
    """The statuses that mean a stale version."""
    readback: Readback | None = None
    """The request that shows what the write saved."""
    listing: SweepListing | None = None
    """The request that lists all such changes from `{since}` to `{until}`, for sweeps."""
    fence: Fence | None = None
    """The request after which the service never applies that operation id."""


class Service(common.Source, Reach):
    url: Configured
    """The scheme, host and base path of every request."""
    headers: dict[str, Configured] = {}
    """Headers for every request; credentials must come from the environment."""
    basic_auth: BasicAuth | None = None
    """A login by HTTP Basic."""
    optional_credentials: bool = False
    """Leave out a header or login whose variable is unset."""
    include: str | None = None
    """A file with more of its records and tools."""
    errors: list[Selector] = ["error", "errors"]
    """The selectors that mark an error inside a 2xx reply."""
    message: Selector | None = None
    """The selector of a refusal's text, which the caller sees.

    It may also be FastAPI's list of mistakes. Secrets in it are hidden.
    """
    records: dict[Identifier, Record] = {}
    """A record that tools act on, and the request that reads it."""
    reads: dict[str, Read] = {}
    """A tool that changes nothing."""
    writes: dict[str, Write] = {}
    """A tool that changes something."""
