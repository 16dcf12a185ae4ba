"""Read the source system, and settle a claimed operation by what it shows."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.kernel import judge, timing
from sayso.kernel.checks import concerns
from sayso.kernel.evidence import AlreadyApplied, Comparison, Effect
from sayso.kernel.judge import Closing, Look
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Observation, Operation, Send
from sayso.kernel.model.proposals import Content
from sayso.node.runtime import Engine, log
from sayso.runs import origins
from sayso.tools.declaration import Declaration
from sayso.values.documents import Document
from sayso.writes import given, readback, tool_code
from sayso.writes.moves import move
from sayso.writes.send import Sent
from sayso.writes.sql import observations_sql, operations_sql, schedule_sql

_MOST_SHOWN = 20


async def read_source(engine: Engine, op: Operation, sends: list[Send], now: float) -> Look:
    """If the source does not show the write, this also tries to make sure that it never will."""
    tool, content = engine.tools.get(op.tool), op.content
    if tool is None or content is None:
        cause = "the action is gone" if content else "the stored proposal was altered"
        return Look(op.state, sends, now, Comparison("unreadable", cause) if op.is_write else None)
    if tool.readback is None:
        return Look(op.state, sends, now, None)
    began = time.monotonic()
    shown = await readback.find(engine, tool, content, sends, op.evidence)
    if given.cannot_tell(tool, shown):
        return Look(op.state, sends, now, None)
    if not judge.should_close(op, engine.traits[op.tool], sends, shown):
        return Look(op.state, sends, now, shown)

    is_unredeemed = tool.guarded_by is not None and await engine.change(op, _end_redemptions)
    # The fence is tried even so: it also stops a route on which the guard was forgotten.
    fence = await _fence(engine, tool, content, sends[-1]) if tool.fence else "open"
    closing = judge.closing(fence, is_unredeemed, sends)
    if closing == "closed" or (closing == "applied" and shown.basis == "unchanged"):
        now += time.monotonic() - began
        sends = [replace(send, closed_at=send.closed_at or now) for send in sends]
    if closing in ("closed", "applied"):  # it may have landed since the first reading
        shown = await readback.find(engine, tool, content, sends)
    return Look(op.state, sends, now, judge.beside_the_fence(shown, closing), closing)


def _end_redemptions(tx: Tx, op: Operation) -> bool:
    """From now on its receiver is told no. Returns whether it had never been told yes."""
    if any(send.redeemable for send in op.sends):
        op.end_redemptions()
        operations_sql.update_sends(tx, op)
    is_redeemed = any(send.redeemed_at for send in op.sends)
    return not (is_redeemed or concerns.may_have_been_redeemed(op))


async def _fence(engine: Engine, tool: Declaration, content: Content, send: Send) -> Closing:
    assert tool.fence
    try:
        context = tool_code.attempt_of(content, send.authority["reader"])
        values = tool.arguments.values(content.arguments, content.currency)
        state = state_in(await tool_code.invoke(engine, tool, tool.fence, context, values))
    except AlreadyApplied:
        return "applied"
    except tool_code.FAULTS as error:
        log.warning("The fence of %s failed (%s).", tool.name, tool_code.describe(error))
        return "down"
    return "closed" if state == "fenced" else "applied" if state == "applied" else "silent"


def state_in(answer: object) -> object:
    """A fence returns the state, the receiver's journal entry, or that as JSON."""
    return answer.get("state") if isinstance(answer, Mapping) else getattr(answer, "state", answer)


async def commit(engine: Engine, op: Operation, look: Look, sent: Sent) -> Operation:
    """For the node that has just sent it. `op` is as that node claimed it."""
    body = partial(_settle_own, engine, op, look, sent)
    return await engine.store.write_briefly(body, op.locks, partial(_look_ahead, op))


def _look_ahead(op: Operation, tx: Tx) -> None:
    operations_sql.is_as_claimed(tx, op)
    if op.is_write:
        schedule_sql.next_in_line(tx, op)


def _settle_own(engine: Engine, claimed: Operation, look: Look, sent: Sent, tx: Tx) -> Operation:
    # Usually nothing has touched the row since the claim, so it need not be read again. The caller
    # holds `claimed` too, and must not see an outcome on it that is not yet committed.
    is_untouched = operations_sql.is_as_claimed(tx, claimed)
    op = claimed.copy() if is_untouched else operations_sql.get(tx, claimed.id)
    if not op.sends:
        return op  # the database has lost the claim. The search for forgotten writes will find it.
    # With the result, so that the agent never sees a value that its run does not remember.
    origins.remember(tx, op, sent.learnt)
    if sent.result is not None:
        op.result = sent.result
    if op.step and sent.left:
        op.step = replace(op.step, left=sent.left)
    look.sends[-1].ended_at = tx.now  # later readings go by the database's clock
    return settle(tx, op, engine, look, is_sender=True)


def settle_unsent(tx: Tx, engine: Engine, op: Operation) -> None:
    """The record that it would remove is gone already. No receiver must ever get this attempt."""
    unsent = replace(op.sends[-1], outcome="not_sent", closed_at=tx.now, ended_at=tx.now)
    gone = Comparison("present", "", [Effect({})], "unchanged")
    settle(tx, op, engine, Look(op.state, [*op.sends[:-1], unsent], tx.now, gone), is_sender=True)


def settle(
    tx: Tx, op: Operation, engine: Engine, look: Look, *, is_sender: bool = False
) -> Operation:
    known_lag, seen = engine.lags.get(op.tool, 0.0), {}
    outcome = judge.judge(op, look, engine.traits_of(op), tx.now, known_lag, is_sender=is_sender)
    last = outcome.sends[-1]
    if look.shown and outcome.state is not State.RUNNING:
        seen = observe(tx, op, look.shown, last.authority["reader"])
    if outcome.evidence and not op.evidence and op.is_in_doubt and last.outcome == "acknowledged":
        # The alarm was only this source's lag, so the next write is given that long.
        lag = look.began_at - (last.ended_at or look.began_at)
        engine.lags[op.tool] = max(min(lag, timing.LONGEST_GAP_SECONDS), known_lag)
    op.sends, op.evidence, op.lease_until = outcome.sends, outcome.evidence, outcome.lease_until
    move(tx, engine, op, outcome.state, outcome.reason, due_in=outcome.due_in, **seen)
    return op


def observe(tx: Tx, op: Operation, shown: Comparison, reader: str) -> Document:
    """Keep what the source showed, if that is new. Returns what binds it to an audit entry."""
    effects = [
        {"id": effect.id, "status": effect.status, "values": effect.values}
        for effect in shown.effects[:_MOST_SHOWN]
    ]
    seen = Observation(tx.now, reader, shown.verdict, shown.detail, effects)
    bound = {"observation": audit_sql.observation(*seen[1:])}
    if op.state is State.RUNNING:  # the move that follows is its audit entry
        observations_sql.add_observation(tx, op, seen)
    elif op.observation is None or op.observation[1:] != seen[1:]:
        observations_sql.add_observation(tx, op, seen)
        audit_sql.record(tx, op.tenant, reader, "observed", op.id, verdict=shown.verdict, **bound)
    return bound
