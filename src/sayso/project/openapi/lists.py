"""Where a reply keeps its record or its list, and how the list goes on."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from sayso.project.openapi.operations import Operation
from sayso.project.openapi.schemas import Schema, Schemas
from sayso.values.documents import Document
from sayso.values.text import naming

_ENVELOPES = {"data", "result", "results", "items", "item", "entries", "value", "values", "records"}
_ENVELOPES |= {"content", "resources", "response", "payload", "objects", "list", "embedded"}
# What an envelope may have beside its content.
_TRIMMINGS = {"meta", "metadata", "links", "included", "ok", "success", "status", "code", "message"}
_TRIMMINGS |= {"messages", "error", "errors", "warnings", "requestid", "time"}
_IDS = ("id", "uuid", "gid", "sid", "uid", "guid")
_WRAPPERS = ("meta", "metadata", "responsemetadata", "pagination", "paging", "nextpage", "pageinfo")
_CURSORS = ("cursor", "pagetoken", "nexttoken", "continuationtoken", "marker", "after", "offset")
_SIZES = ("limit", "perpage", "pagesize", "maxresults")
_LARGEST_PAGE = 200


class Found(NamedTuple):
    steps: tuple[str, ...]  # from the top of the reply
    fields: dict[str, Schema]


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """Alike for `FriendlyName` and `friendly_name`."""
    return re.sub(r"[\W_]", "", name).lower()


def like(name: str, names: Iterable[str]) -> str | None:
    if name in names:
        return name
    wanted = plain(name)
    return next((each for each in names if plain(each) == wanted), None)


def selector(*steps: str) -> str:
    if all(re.fullmatch(r"[\w@$-]+", each) for each in steps):
        return ".".join(steps) or "."
    return "".join("/" + each.replace("~", "~0").replace("/", "~1") for each in steps)


def singular(word: str) -> str:
    word = re.sub(r"(?<=ss|sh|ch|us)es$|(?<=x)es$", "", re.sub(r"ies$", "y", word))
    return word if word.endswith(("ss", "us")) else word.removesuffix("s")


def noun(operation: Operation) -> str:
    """`line_item`, for `/orders/{id}/lineItems/{line}`."""
    fixed = [words for step in operation.steps if "{" not in step and (words := naming.words(step))]
    return singular("_".join(fixed[-1])) if fixed else "record"


def record_in(operation: Operation) -> Found:
    """It is in an envelope, as in `{"data": {...}}`, if the reply has little else."""
    schemas = operation.schemas
    fields = schemas.shown(operation.reply)
    content = [name for name in fields if plain(name) not in _TRIMMINGS]
    if len(content) == 1 and fields[content[0]].properties:
        name = content[0]
        if plain(name) in (*_ENVELOPES, plain(noun(operation))) or has_an_id(
            fields[name].properties
        ):
            return Found((name,), schemas.shown(fields[name]))
    return Found((), fields)


def has_an_id(fields: Iterable[str]) -> bool:
    return any(plain(name) in _IDS for name in fields)


def list_in(operation: Operation) -> Found | None:
    """None unless the reply is a list of objects, or an envelope round one."""
    schemas, schema, steps = operation.schemas, operation.reply, tuple[str, ...]()
    while schema.type != "array":
        fields = schemas.shown(schema)
        if len(steps) == 2 or has_an_id(fields):
            return None
        holders = [name for name, each in fields.items() if _may_hold_a_list(schemas, name, each)]
        known = (*_ENVELOPES, plain(operation.steps[-1]))
        is_an_item = operation.steps[-1] == "{}"  # so a list in it is one of its fields
        likely = [name for name in holders if plain(name) in known] or holders
        if len(likely) != 1 or is_an_item:
            return None
        schema, steps = fields[likely[0]], (*steps, likely[0])
    return Found(steps, schemas.shown(schemas.item(schema)))


def _may_hold_a_list(schemas: Schemas, name: str, schema: Schema) -> bool:
    if schema.type == "array":
        return plain(name) not in _TRIMMINGS and schemas.item(schema).type in ("object", None)
    return schema.type == "object" and plain(name) in _ENVELOPES


def message_in(operation: Operation) -> str | None:
    """The selector of the words in which it says why it refuses."""
    schemas, refusal = operation.schemas, operation.refusal
    for place in ("message", "detail", "error.message", "errors.0.message", "error"):
        schema = refusal
        for step in place.split("."):
            schema = (
                schemas.item(schema) if step == "0" else schemas.of(schema.properties.get(step))
            )
        if schema.type == "string" or "msg" in schemas.item(schema).properties:
            return place
    return None


def id_field(key: str, kind: str, fields: dict[str, Schema]) -> str | None:
    """The field whose value goes in `{key}`, in the address of one `kind` of record."""
    usable = [n for n, it in fields.items() if it.type in ("string", "integer", "number", None)]
    *what, last = naming.words(key) or [key]
    names = [key, plain(key).removeprefix(plain(kind))]
    # A member that has a `user` is found by that user's id, and not by its own.
    if not like("".join(what), fields):
        names += [last, *_IDS * (last in (*_IDS, "pk") or plain(key) == plain(kind))]
    return next((found for name in names if name and (found := like(name, usable))), None)


def paging(operation: Operation, item_id: str | None) -> Document:
    """The settings for its further pages. The connector follows a link without being told."""
    schemas = operation.schemas
    query = {each.key: each for each in operation.parameters if each.place == "query"}
    beside: dict[tuple[str, ...], Schema] = {}
    for name, each in schemas.shown(operation.reply).items():
        inner = schemas.shown(each) if plain(name) in _WRAPPERS else {}
        beside |= {(name,): each} | {(name, key): it for key, it in inner.items()}
    onward = [
        steps
        for steps, it in beside.items()
        if it.type == "string" and "next" in plain("".join(steps))
    ]
    settings: Document = {"query": {}}
    if size := next(filter(None, (like(each, query) for each in _SIZES)), None):
        largest = query[size].schema.keywords.get("maximum")
        if type(largest) is int and largest > 0:
            settings["query"][size] = min(largest, _LARGEST_PAGE)
    for cursor in (it for name in _CURSORS if (it := like(name, query))):
        for steps in onward:
            if plain(steps[-1]).removeprefix("next") == plain(cursor).removeprefix("next"):
                return settings | {"cursor": {"from": selector(*steps), "query": cursor}}
    links = ("next", "url", "uri", "link", "href")
    if operation.answers_with("Link") or any(plain(it[-1]).endswith(links) for it in onward):
        return settings
    if item_id and (key := like("starting_after", query)):
        return settings | {"pages": {"by": "last_id", "query": key}}
    if key := like("page", query) or like("page_number", query):
        keywords = query[key].schema.keywords
        if keywords.get("default", keywords.get("minimum")) == 0:
            settings["query"][key] = 0
        return settings | {"pages": {"by": "number", "query": key}}
    key = like("offset", query) or like("skip", query)
    is_counted = key and query[key].schema.type in ("integer", "number")
    return settings | ({"pages": {"by": "offset", "query": key}} if is_counted else {})
