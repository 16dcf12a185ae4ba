"""Go on with a claimed operation whose outcome is open, or whose node has died."""

from functools import partial

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.kernel import timing
from sayso.kernel.authorize import authorize
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation, Reading, Send
from sayso.node.runtime import Engine
from sayso.writes import claim, confirm, facts, path, readback
from sayso.writes.claim import Decided, Transaction
from sayso.writes.sql import operations_sql


async def recover(engine: Engine, op: Operation, now: float) -> None:
    """Read the source first. Only a receiver that enforces the operation id gets it again."""
    never_ran = op.sends[-1].never_ran
    look = await confirm.read_source(engine, op, op.sends, now)
    op = await engine.change(op, partial(confirm.settle, engine=engine, look=look))
    is_missing = never_ran or (look.shown and look.shown.verdict == "absent")
    if is_missing and op.content and _may_resend(engine, op, look.sends, now):
        reading = await readback.before(engine, engine.tools[op.tool], op.content, now)
        body = partial(_claim_again, engine, op.id, len(look.sends), reading)
        await path.carry_out(engine, Transaction(body, claim.locks(engine, op), engine.policy))


def _claim_again(engine: Engine, op_id: str, sends: int, reading: Reading, tx: Tx) -> Decided:
    """The same bytes under the same id, and only after every check."""
    op = operations_sql.get(tx, op_id)
    is_untouched = len(op.sends) == sends and not op.lease_until
    if not (is_untouched and _may_resend(engine, op, op.sends, tx.now)):
        return op, None
    loaded = facts.load(tx, engine, op, reading, facts.twins(tx, engine, op, reading))
    decision = authorize(loaded)
    if decision.stop:
        return op, None
    audit_sql.record(tx, op.tenant, None, "resent", op.id, number=sends + 1)
    return op, claim.claim(tx, engine, loaded, decision)


def _may_resend(engine: Engine, op: Operation, sends: list[Send], now: float) -> bool:
    at = timing.next_send(op, engine.traits_of(op), sends, now)
    return op.state in (State.RUNNING, State.UNKNOWN) and at is not None and at <= now
