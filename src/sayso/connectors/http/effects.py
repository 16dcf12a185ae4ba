"""Internal. From the reply to a readback's request to the effects that it shows."""

from contextlib import suppress
from typing import Any, Literal

from sayso.connectors.http import settings, shapes
from sayso.connectors.http.caller import GONE, Caller, Values, explained, items_of, with_lists
from sayso.connectors.http.replies import (
    MISSING,
    MalformedReply,
    MorePages,
    Reply,
    convert,
    same,
    typed,
)
from sayso.connectors.http.templates import Message
from sayso.kernel.evidence import STATUS_FIELDS, Effect
from sayso.tools.context import Attempt
from sayso.values import spelling


async def read_back(
    caller: Caller, tool: settings.Write, attempt: Attempt, values: Values
) -> list[Effect]:
    assert tool.readback
    shape = shapes.shape_of(tool, caller.service)
    with explained():
        url, message = caller.prepare(with_lists(tool, attempt, values))
        reply = await caller.send(url, message)
        if shape == "removes":
            return [Effect(attempt.arguments)] if _is_gone(caller, reply) else []
        if reply.status in (GONE if shape == "sets" else tool.readback.absent):
            return []
        if shape == "sets":
            return _state(caller, tool, attempt, reply)
        return _narrowed(await _listed(caller, tool, attempt, message, reply), tool, values)


def _is_gone(caller: Caller, reply: Reply) -> bool:
    if reply.status not in GONE:
        caller.accept(reply)  # only a 200 shows that the record is still there
    return reply.status in GONE


def _state(caller: Caller, tool: settings.Write, attempt: Attempt, reply: Reply) -> list[Effect]:
    caller.accept(reply)
    if isinstance(reply.document, list):
        raise MalformedReply('the reply is a list, not one record; declare items = "."')
    effect = _effect(tool, attempt, reply, reply.document, is_record=True)
    return [effect] if effect else []


async def _listed(
    caller: Caller, tool: settings.Write, attempt: Attempt, message: Message, reply: Reply
) -> list[Effect]:
    assert tool.readback
    found: dict[object, Effect] = {}
    try:
        async for page, item in items_of(caller, tool.readback, message, reply):
            if effect := _effect(tool, attempt, page, item):
                # A list that grew while it was being paged shows some items twice.
                found[repr(effect) if effect.id else len(found)] = effect
    except MorePages:
        # Part of a list cannot show what is new, or missing. An operation id speaks for itself.
        if not any(each.operation_id for each in found.values()):
            raise
    return list(found.values())


def _narrowed(effects: list[Effect], tool: settings.Write, values: Values) -> list[Effect]:
    """`PATCH /cards/{card_id}` changes one item of a list of cards, and adds none."""
    name = shapes.edited_by(tool)
    if name is None or any(each.operation_id for each in effects):
        return effects
    own = spelling.loose(values[name])
    return [each for each in effects if spelling.loose(each.id) == own] or effects


def _effect(
    tool: settings.Write, attempt: Attempt, reply: Reply, item: Any, *, is_record: bool = False
) -> Effect | None:
    declared = tool.readback
    assert declared
    if not isinstance(item, dict):
        raise MalformedReply("an item in the reply is not an object")
    claimed = reply.find(declared.operation_id, item) if declared.operation_id else MISSING
    is_own = claimed == attempt.operation_id
    if not (claimed in (MISSING, None) or isinstance(claimed, str)):
        raise MalformedReply(f"{declared.operation_id} in the reply is not a string")
    if not is_own and claimed is not MISSING and (claimed or not declared.baseline):
        return None
    given: dict[str, Any] = {}  # a status only where the service has one: it is then watched
    if declared.status:
        given["status"] = status_of(declared.status, reply, item)
        if given["status"] == "absent":
            return None
    if declared.id:
        given["id"] = convert(reply.need(declared.id, item), "string", declared.id)
    elif not (declared.operation_id or is_record) and type(item.get("id")) in (str, int):
        given["id"] = str(item["id"])
    names = shapes.reported(tool)
    absent = [name for name in names if reply.find(_selector(tool, name), item) is MISSING]
    implied = _implied(tool, attempt, absent, given.get("id"))
    names = [name for name in names if name not in implied]
    # The engine knows the usual words for a payment that is pending or has failed.
    implied = {n: item[n] for n in STATUS_FIELDS if n in item and n not in names} | implied
    if is_own:
        values = {name: _value(tool, attempt, reply, item, name) for name in names}
        return Effect(values | implied, operation_id=attempt.operation_id, **given)
    # It may be anybody's, and an old item that lacks a value must not make the list unreadable.
    values = {}
    for name in names:
        with suppress(MalformedReply):
            values[name] = _value(tool, attempt, reply, item, name, may_be_null=True)
    is_real = "id" in given or "id" in item or any(name not in absent for name in names)
    if names and not is_real:
        raise MalformedReply(f"the reply has no {_selector(tool, names[0])}")
    if is_record:  # many services leave out a field that has never been set
        values |= dict.fromkeys(absent)
    return Effect(values | implied, **given)


def _implied(
    tool: settings.Write, attempt: Attempt, absent: list[str], item_id: str | None
) -> dict[str, Any]:
    """An item seldom repeats what its address says, as in `GET /orders/{order_id}/refunds`.

    A query implies nothing, because a service may ignore a filter that it does not know.
    """
    assert tool.readback
    implied = {}
    for name in (each for each in absent if each not in tool.readback.values):
        if f"{{{name}}}" in tool.readback.request:
            implied[name] = attempt.arguments[name]
        elif name == shapes.edited_by(tool) and item_id:
            implied[name] = item_id
    return implied


def _selector(tool: settings.Write, name: str) -> str:
    assert tool.readback
    return tool.readback.values.get(name, settings.Value()).source or name


def _value(
    tool: settings.Write,
    attempt: Attempt,
    reply: Reply,
    item: Any,
    name: str,
    *,
    may_be_null: bool = False,
) -> Any:
    assert tool.readback
    mapping, argument = tool.readback.values, tool.arguments.get(name)
    selector = _selector(tool, name)
    seen = reply.find(selector, item)
    if (seen is None and may_be_null) or (
        seen in (None, MISSING) and argument and argument.optional
    ):
        return None
    seen = reply.need(selector, item)
    if argument is None:
        return seen
    currency = attempt.currency if name in mapping and mapping[name].minor else None
    if currency and "currency" in mapping:
        currency = reply.need(_selector(tool, "currency"), item)
    return typed(seen, argument, selector, currency)


def status_of(
    declared: settings.Status, reply: Reply, item: Any
) -> Literal["applied", "pending", "failed", "absent"]:
    seen = reply.find(declared.source, item)
    for status in ("applied", "pending", "failed", "absent"):
        if any(same(seen, value) for value in getattr(declared, status)):
            return status
    raise MalformedReply(f"{declared.source} in the reply is none of the declared values")
