"""The part of an upgrade that needs the tools' declarations, which a migration lacks."""

from functools import partial

from sayso.db.base import Tx
from sayso.kernel.model.operations import Intent, Operation
from sayso.node.runtime import Engine, log
from sayso.values import amounts
from sayso.values.errors import InvalidInput
from sayso.writes import keys
from sayso.writes.sql import operations_sql, reservations_sql

_BATCH = 200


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
                shortest = tool.arguments.in_currency(content.arguments, None)
                stated = keys.stated(tool, content, shortest, given)
                op.intent = keys.intent(tool, content, stated, op.repeat_of)
                # Format 10 counted a price without its quantity, and one amount of several.
                if total := tool.arguments.total(content.arguments):
                    reservations_sql.reserve_at_least(tx, op.id, amounts.units(total))
            except (InvalidInput, KeyError):
                log.warning("%s no longer fits %s. Only an exact retry finds it.", op.id, op.tool)
            for limit in engine.policy.tools[op.tool].limits:
                reservations_sql.reserve_also(tx, op.id, limit.bucket(op.as_counted))
        operations_sql.set_intent(tx, op)
