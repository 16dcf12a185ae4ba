"""Make sure that a write which the source does not show can never land, so that it has failed."""

from collections.abc import Mapping
from typing import Literal

from sayso.db.base import Tx
from sayso.kernel import restoring
from sayso.kernel.evidence import AlreadyApplied
from sayso.kernel.operations import Operation, Send
from sayso.kernel.proposals import Content
from sayso.node.runtime import Engine, log
from sayso.tools.declaration import Declaration
from sayso.writes import operations_sql, sources

# "applied": the fence came too late. "silent": it does not say. "down": it could not be asked.
Closing = Literal["closed", "applied", "silent", "down", "open"]


async def close(
    engine: Engine, tool: Declaration, op: Operation, content: Content, sends: list[Send]
) -> Closing:
    # What a newer build declares says nothing of a request that an older one sent, unless both
    # go to the same guarded receiver: its guard and its fence know only the operation id.
    guards = {send.authority.get("guarded_by") for send in sends}
    if not (content.build == tool.build or (tool.guarded_by and guards == {tool.guarded_by})):
        return "open"
    is_unredeemed = tool.guarded_by is not None and await engine.change(op, _close_unredeemed)
    # The fence is tried even so: it also stops a route on which the guard was forgotten.
    fenced = await _fence(engine, tool, content, sends[-1]) if tool.fence else "open"
    if fenced == "applied":
        return fenced
    # A fence stops what is still on its way. Unless it says so, it does not show that nothing
    # had landed before; the receiver's own no does.
    was_declined = fenced == "silent" and all(send.never_ran for send in sends)
    return "closed" if is_unredeemed or was_declined else fenced


async def _fence(engine: Engine, tool: Declaration, content: Content, send: Send) -> Closing:
    assert tool.fence
    try:
        context = sources.attempt_of(content, send.authority["reader"])
        values = tool.arguments.values(content.arguments, content.currency)
        state = state_in(await sources.invoke(engine, tool, tool.fence, context, values))
    except AlreadyApplied:
        return "applied"
    except sources.FAULTS as error:
        log.warning("The fence of %s failed (%s).", tool.name, sources.describe(error))
        return "down"
    return "closed" if state == "fenced" else "applied" if state == "applied" else "silent"


def state_in(answer: object) -> object:
    """A fence returns the state, the receiver's journal entry, or that as JSON."""
    return answer.get("state") if isinstance(answer, Mapping) else getattr(answer, "state", answer)


def _close_unredeemed(tx: Tx, op: Operation) -> bool:
    op.end_redemptions()
    operations_sql.update_sends(tx, op)
    is_redeemed = any(send.redeemed_at for send in op.sends)
    return not (is_redeemed or restoring.may_have_been_redeemed(op))
