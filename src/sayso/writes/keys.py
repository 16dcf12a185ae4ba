"""The keys by which a write finds its retries and its duplicates."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from sayso.db.base import Tx
from sayso.kernel.operations import Intent, Operation
from sayso.kernel.proposals import Content
from sayso.node.runtime import Engine, log
from sayso.tools.declaration import Declaration
from sayso.values import intents, spelling
from sayso.values.documents import Document, key
from sayso.values.errors import InvalidInput
from sayso.writes import cases, operations_sql, trail_sql

_BATCH = 200


def stated(tool: Declaration, content: Content, given: Mapping[str, Any]) -> Document:
    """The arguments that the caller chose, with each amount in its shortest spelling."""
    chosen = tool.arguments.stated(tool.arguments.in_currency(content.arguments, None), given)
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
        known = effect_of(tool, known)
        sure = intents.places({n: v for n, v in known.items() if n in always}, declared)
        everywhere = sure if known.keys() <= always else sure | intents.places(known, declared)
        total = intents.total(known)
        core, near = [total, sorted(sure)], [total, sorted(everywhere)]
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


async def complete_stored(engine: Engine) -> None:
    """Give writes that an earlier format stored their keys, so that retries and limits see them."""
    count, after = 0, (0.0, "")
    while batch := await engine.store.read(
        partial(operations_sql.without_intent, after=after, most=_BATCH)
    ):
        if count == _BATCH:
            log.warning("Upgrading stored writes. This happens once.")
        await engine.store.write(partial(_complete, engine, batch), alone=True)
        count, after = count + len(batch), (batch[-1].created_at, batch[-1].id)


def _complete(engine: Engine, batch: list[Operation], tx: Tx) -> None:
    for op in batch:
        tool, content = engine.tools.get(op.tool), op.content
        if tool is None and content is not None:
            continue  # until its tool is back
        # Without arguments that can be read, only the very same call finds it, by its other keys.
        op.intent = Intent(op.call_key, op.effect_key, op.effect_key, op.effect_key, "")
        if tool and content:
            given = {n: v for n, v in content.arguments.items() if not tool.has_fresh_default(n)}
            try:
                op.intent = intent(tool, content, stated(tool, content, given), op.repeat_of)
            except (InvalidInput, KeyError):
                log.warning("%s no longer fits %s. Only an exact retry finds it.", op.id, op.tool)
            for limit in engine.policy.tools[op.tool].limits:
                trail_sql.reserve_also(tx, op.id, limit.bucket(cases.counted(op)))
        operations_sql.set_intent(tx, op)
