"""The keys by which a write finds its retries and its duplicates."""

from collections.abc import Mapping
from typing import Any

from sayso.kernel.model.operations import Intent
from sayso.kernel.model.proposals import Content
from sayso.tools.declaration import Declaration
from sayso.values import intents, spelling
from sayso.values.documents import Document, key


def stated(
    tool: Declaration, content: Content, shortest: Document, given: Mapping[str, Any]
) -> Document:
    """The arguments that the caller chose. `shortest` has each amount in its shortest spelling."""
    chosen = tool.arguments.stated(shortest, given)
    if (currency := (tool.currency or "").removeprefix("arguments.")) in chosen:
        chosen[currency] = content.currency  # "usd" is the same effect as "USD"
    return chosen


def effect_of(tool: Declaration, arguments: Document) -> Document:
    return {name: value for name, value in arguments.items() if name in (tool.effect or arguments)}


def intent(tool: Declaration, content: Content, chosen: Document, repeat_of: str | None) -> Intent:
    values = tool.comparable(content)
    if (currency := (tool.currency or "").removeprefix("arguments.")) in values:
        values[currency] = content.currency
    own = {name: values[name] for name in chosen}
    target_keys = tool.loader.function.names if tool.loader else []
    always = tool.arguments_always_there
    if tool.arguments.has_money or intents.has_money(own):
        declared = {*target_keys, *(tool.effect or ())}
        declared |= {name for name, kind in (tool.authority or {}).items() if kind != "label"}
        # A default is a place as much as a stated value is, unless it differs for each call.
        known = {name: value for name, value in values.items() if name in own or name in always}
        core, near = intents.payment(effect_of(tool, known), declared, always)
    else:
        near = core = intents.change(effect_of(tool, own), declared=target_keys)
    exact = spelling.exact(own)
    near_key = key(content.tenant, tool.name, near)
    return Intent(
        call=key(content.tenant, content.initiator, content.caller, tool.name, exact, repeat_of),
        effect=key(content.tenant, tool.name, effect_of(tool, exact)),
        near=near_key,
        core=near_key if core == near else key(content.tenant, tool.name, core),
        names=intents.names(intents.ids(values, target_keys)),
    )
