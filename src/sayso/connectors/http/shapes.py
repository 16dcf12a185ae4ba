"""Whether a declared write adds, sets or removes, and what its class is."""

import re
from collections.abc import Sequence
from typing import Any

from sayso.connectors.declarative.settings import Path, Value, selector_of
from sayso.connectors.http import settings
from sayso.kernel.model.traits import Shape
from sayso.tools import readbacks
from sayso.values.errors import ConfigError, SettingError

_ADVICE = (
    'For a write that adds, give the readback `items` ("." if the reply is the list) or the'
    " `operation_id` of an item. For one that sets values, give `sets`. For one that removes, give"
    " `removes = true`."
)
# What each class needs, and what would make it another class.
_CLASSES = {
    "guarded": (("guarded_by", "readback", "fence"), ()),
    "keyed": (("keyed_for", "readback"), ("guarded_by",)),
    "observable": (("readback",), ("keyed_for", "guarded_by")),
    "blind": ((), ("readback", "removes", "fence", "keyed_for", "guarded_by")),
    "off": ((), ("readback", "removes", "fence", "keyed_for", "guarded_by")),
}
_LAST_PLACEHOLDER = re.compile(r"\{\w+\}[^/{]*/?\Z")
_NOT_FOR_REMOVING = {"items", "operation_id", "status", "by_id"}
_WITHOUT_A_REQUEST = {"lag", "permission", "reads"}


def with_guarantee(tool: settings.Write, path: Path) -> settings.Write:
    """The class follows from the other settings. Only `blind` has to be asked for."""
    can_read_back = bool(tool.readback or tool.sets or tool.removes)
    if tool.guarantee is None and not can_read_back:
        message = 'give it a `readback`, `sets` or `removes = true`, or else guarantee = "blind".'
        raise SettingError(path, message)
    follows = "guarded" if tool.guarded_by else "keyed" if tool.keyed_for else "observable"
    guarantee = tool.guarantee or follows
    needed, excluded = _CLASSES[guarantee]
    for name in needed:
        if not (can_read_back if name == "readback" else getattr(tool, name)):
            setting = "guarantee" if tool.guarantee else "guarded_by"
            raise SettingError((*path, setting), f"{guarantee} needs `{name}`.")
    for name in excluded:
        if getattr(tool, name):
            raise SettingError((*path, name), f"a tool that is {guarantee} has none.")
    return tool.model_copy(update={"guarantee": guarantee})


def shape_of(tool: settings.Write, service: settings.Service) -> Shape | None:
    """None where the gate goes by the operation id, or by whatever is new since the send."""
    readback = tool.readback
    if tool.removes:
        return "removes"
    if readback and readback.is_only_given:
        return "adds" if readback.by_id or readback.items else "sets"
    if not (readback and readback.request):
        return "sets" if tool.sets and tool.guarantee not in ("blind", "off") else None
    if readback.operation_id:
        return None
    method, _, written = tool.request.partition(" ")
    if readback.items:
        return None if readback.baseline or method in ("PUT", "PATCH") else "adds"
    if tool.sets:
        return "sets"
    read, record = readback.request.partition(" ")[2], service.records.get(tool.target or "")
    is_the_record = read == written or (record and record.request == readback.request)
    if method == "DELETE" and is_the_record and not (readback.shows or readback.status):
        return "removes"
    if method in ("PUT", "PATCH") and (is_the_record or _LAST_PLACEHOLDER.search(read)):
        return "sets"
    return None


def edited_by(tool: settings.Write, readback: settings.Readback) -> str | None:
    """`card_id`, for `PATCH /cards/{card_id}` that is read back from `GET /cards`.

    In any other list, such as one of changes, an item could have that id by chance.
    """
    listed = re.escape(readback.request.partition(" ")[2].rstrip("/"))
    edit = re.fullmatch(rf"(?:PUT|PATCH) {listed}/\{{(\w+)\}}/?", tool.request)
    return edit[1] if edit else None


def check(tool: settings.Write, shape: Shape | None, path: Path) -> None:
    readback, here = tool.readback, (*path, "readback")
    if tool.removes and tool.sets:
        raise SettingError((*path, "removes"), "a write sets values or removes, not both.")
    if readback and (readback.is_only_given or readback.unseen or readback.marks or readback.omits):
        _check_only_given(tool, readback, here)
    if readback and (readback.request or readback.by_id):
        if tool.removes and (extra := _given(readback) & _NOT_FOR_REMOVING):
            message = "`removes` reads one record, and is done when that answers 404 or 410."
            raise SettingError((*here, min(extra)), message)
        if readback.items and shape == "adds" and tool.request.startswith("DELETE "):
            raise SettingError(here, "a DELETE adds nothing to a list. Give `removes = true`.")
        if readback.items and shape == "adds" and tool.sets:
            raise SettingError(here, "with `sets`, read the one record, without `items`.")
        is_compared = readback.items or (readback.baseline and readback.id)
        if not (shape or readback.operation_id or is_compared):
            raise SettingError(here, f"it is not clear what the write does. {_ADVICE}")
    elif readback and (not shape or _given(readback) - _WITHOUT_A_REQUEST):
        raise SettingError((*here, "request"), "this setting is missing.")
    elif shape and tool.target is None:
        message = "needs a `target`, or a `readback` with the request that reads the record."
        raise SettingError((*path, shape), message)


def _check_only_given(tool: settings.Write, readback: settings.Readback, path: Path) -> None:
    if not readback.is_only_given:
        raise SettingError(
            path, "`unseen`, `omits` and `marks` need `item`, `by_id` or `only_given`."
        )
    if readback.operation_id or readback.baseline:
        message = "`item`, `by_id` and `only_given` go without `operation_id` and `baseline`."
        raise SettingError(path, message)
    if readback.marks and not tool.removes:
        raise SettingError((*path, "marks"), "is for a write with `removes = true`.")
    if readback.by_id and "{ctx.item_id}" not in repr(readback.by_id):
        raise SettingError((*path, "by_id"), "must send {ctx.item_id}.")
    if readback.by_id and not (readback.request or {"id", "location"} & set(tool.result or ())):
        message = "needs a list in `request`, or the write's `result` to have `id` or `location`."
        raise SettingError((*path, "by_id"), message)


def _given(readback: settings.Readback) -> set[str]:
    return set(readback.model_dump(exclude_defaults=True))


def wanted(tool: settings.Write, path: Path) -> tuple[dict[str, str], dict[str, Any]]:
    """From `sets`: the field that takes each argument, and the fields with fixed values."""
    try:
        return readbacks.wanted([tool.sets], "")
    except ConfigError as error:
        raise SettingError((*path, "sets"), error.message.removeprefix(": ")) from None


def completed(
    tool: settings.Write, shape: Shape | None, record: settings.Record | None, path: Path
) -> settings.Readback:
    """Its readback, with whatever that leaves to the write's shape filled in."""
    readback = tool.readback
    assert readback
    if readback.baseline:
        return readback
    filled: dict[str, Any] = {}
    if shape == "removes":
        filled = {"confirms": []}
    elif shape == "sets" and tool.sets:
        arguments, constants = wanted(tool, path)
        values = {}
        for name, field in (arguments | {name: name for name in constants}).items():
            known = (record and record.fields.get(field)) or Value()
            source = {"from": known.source or field, "minor": known.minor and name in arguments}
            values[name] = Value.model_validate(source)
        filled = {"confirms": list(arguments), "shows": constants, "values": values}
    for name in ("shows", "values"):
        filled[name] = filled.get(name, {}) | getattr(readback, name)
    if readback.confirms is not None:
        filled["confirms"] = readback.confirms
    return readback.model_copy(update=filled)


def fields_set(
    record: settings.Record, readback: settings.Readback, confirms: Sequence[str]
) -> tuple[dict[str, str], dict[str, Any]] | None:
    """The target's field for each argument, as `wanted` gives them. None if one has no field."""
    fields = {field.source or name: name for name, field in record.fields.items()}
    within = "" if readback.item in (None, ".") else f"{readback.item}."
    places = {name: within + selector_of(readback.values, name) for name in confirms}
    if readback.request != record.request or not set(places.values()) <= fields.keys():
        return None
    return {name: fields[place] for name, place in places.items()}, {}
