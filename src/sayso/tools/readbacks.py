"""A write's readback, and ready-made ones for writes that add, set and remove."""

import functools
import inspect
import re
from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel

from sayso.kernel.evidence import Effect
from sayso.kernel.model.traits import Shape
from sayso.tools.context import Attempt
from sayso.tools.functions import Function
from sayso.values.errors import ConfigError, did_you_mean

MOST_EFFECTS = 100_000
MARKED = "marked: "  # begins the id of a removal that shows as a mark on a record which stays

_PLACEHOLDER = re.compile(r'\{([^{}"]+)\}')  # a fixed value may be JSON


class Unusable(Exception):
    """Tool code returned the wrong thing. The message is the gate's own, and safe to show."""


class Unlisted(Exception):
    """The source has no list that can be read whole. Its items can still be read by their ids."""


@dataclass(frozen=True)
class Readback:
    function: Function
    confirms: tuple[str, ...]
    shows: Mapping[str, Any]
    reads: tuple[str, ...] | None
    baseline: bool
    permission: str | None
    lag_seconds: int  # 0: not declared
    watch_seconds: int
    # These follow from the rest of the declaration, so they are not part of the build.
    shape: Shape | None = None
    reads_before: bool = False  # no operation id is stored, so the gate compares before and after
    is_implied: bool = False  # all of it follows from settings that the build covers already
    fields: Mapping[str, str] | None = None  # the source's name for an argument
    in_build: Mapping[str, Any] | None = None  # what the build holds in place of some of the above
    found_by: tuple[str, ...] = ()  # the arguments that it looks up by, beside its function's
    only_given: bool = False  # it compares only the arguments and members that a call gives
    unseen: tuple[tuple[str, ...], ...] = ()  # the ways to those that the source does not show
    by_id: Function | None = None  # reads the one item whose id it is given as `ctx.item_id`

    @property
    def in_a_listing(self) -> tuple[str, ...]:
        """A list of every record's changes must also say which record each one is of."""
        return tuple(dict.fromkeys((*self.found_by, *self.function.names, *self.confirms)))

    @property
    def is_state(self) -> bool:
        return self.shape in ("sets", "removes")

    @property
    def declared(self) -> dict[str, Any]:
        names = ("confirms", "shows", "reads", "baseline", "permission")
        found = {name: getattr(self, name) for name in (*names, "lag_seconds", "watch_seconds")}
        return found | {"function": None, **(self.in_build or {})}


def item_id_in(result: Any) -> str | None:
    """The new item that a write's result names, as its `id` or at the end of its `location`."""
    named = result if isinstance(result, dict) else {}
    own = named.get("id")
    if own is None and isinstance(location := named.get("location"), str):
        own = unquote(re.split("[?#]", location)[0].rstrip("/").rpartition("/")[2])
    return str(own) if type(own) in (str, int) and 0 < len(str(own)) <= 500 else None


def adding(read: Function, fields: Mapping[str, str]) -> Function:
    """`read` lists the source's items. `fields` maps an argument to an item's name for it."""

    def effects(items: Any) -> list[Effect]:
        if isinstance(items, str | bytes | Mapping | BaseModel) or not isinstance(items, Iterable):
            raise Unusable("it did not return a list of the source's items")
        return [effect(each) for each in islice(items, MOST_EFFECTS + 1)]

    def effect(item: Any) -> Effect:
        if isinstance(item, Effect):
            return item
        saved = fields_of(item)
        values = saved | {name: saved[own] for name, own in fields.items() if own in saved}
        return Effect(values, id=saved.get("id"))

    return _then(read, effects)


def setting(read: Function, arguments: Mapping[str, str], constants: Iterable[str]) -> Function:
    """`arguments` maps each argument to the field that takes it. `constants` are other fields."""
    names = {**arguments, **{name: name for name in constants}}

    def effects(record: Any) -> list[Effect]:
        if record is None:
            return []
        saved = fields_of(record)
        if lacking := [field for field in names.values() if field not in saved]:
            raise Unusable(f"the record has no field {lacking[0]}")
        return [Effect({name: saved[field] for name, field in names.items()})]

    return _then(read, effects)


def removing(read: Function) -> Function:
    return _then(read, lambda record: [Effect({})] if record is None else [])


def wanted(fields: Iterable[str | Mapping[str, Any]], place: str) -> tuple[dict[str, str], Any]:
    """From what `sets` was given: the field for each argument, and the fields with fixed values."""
    arguments, constants = {}, {}
    for each in fields:
        if not isinstance(each, str | Mapping):
            raise ConfigError(f"{place}: sets takes names of fields, or a dict of their values.")
        for field, value in ({each: f"{{{each}}}"} if isinstance(each, str) else each).items():
            if not (isinstance(value, str) and _PLACEHOLDER.search(value)):
                constants[field] = value
            elif (whole := _PLACEHOLDER.fullmatch(value)) and whole[1] not in arguments:
                arguments[whole[1]] = field
            else:
                message = f"in sets, {field} must be a fixed value, or an argument of its own."
                raise ConfigError(f"{place}: {message}")
    if not (arguments or constants):
        raise ConfigError(f'{place}: say what it sets, as in sets("address").')
    if clash := arguments.keys() & constants.keys():
        raise ConfigError(f"{place}: in sets, {min(clash)} is both an argument and a fixed field.")
    return arguments, constants


def check_fields(model: type[BaseModel], fields: Iterable[str], place: str) -> None:
    known = [*model.model_fields, *model.model_computed_fields]
    for field in fields:
        if field not in known:
            message = f"sets names {field!r}, which is not a field of {model.__name__}."
            raise ConfigError(f"{place}: {message}{did_you_mean(field, known)}")


def fields_of(item: Any) -> dict[str, Any]:
    if isinstance(item, BaseModel):
        return {name: getattr(item, name) for name in type(item).model_computed_fields} | dict(item)
    if hasattr(item, "keys"):  # a mapping, or a database's row
        return dict(item)
    if hasattr(item, "_asdict"):
        return dict(item._asdict())
    if names := getattr(item, "__dataclass_fields__", None) or getattr(item, "__dict__", None):
        return {name: getattr(item, name) for name in names if not name.startswith("_")}
    raise Unusable(f"it returned a {type(item).__name__}, which has no named fields")


def _then(read: Function, convert: Callable[[Any], list[Effect]]) -> Function:
    """The build follows the user's function, which `wraps` leads to, and not this code."""

    @functools.wraps(read.call)
    def plain(_attempt: Attempt, **values: Any) -> list[Effect]:
        return convert(read.call(**read.keywords(_attempt, values)))

    @functools.wraps(read.call)
    async def awaited(_attempt: Attempt, **values: Any) -> list[Effect]:
        found = read.call(**read.keywords(_attempt, values))
        if isinstance(found, AsyncIterable):
            return convert(await gathered(found))
        return convert(await found)

    is_async = read.is_async or inspect.isasyncgenfunction(read.call)
    call = awaited if is_async else plain
    return replace(read, call=call, is_async=is_async, context_name="_attempt")


async def gathered(stream: AsyncIterable[Any]) -> list[Any]:
    items = []
    async for item in stream:
        items.append(item)
        if len(items) > MOST_EFFECTS:
            break
    return items
