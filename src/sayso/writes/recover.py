"""Go on with a claimed operation whose outcome is open, or whose node has died."""

from functools import partial

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.kernel import timing
from sayso.kernel.authorize import authorize
from sayso.kernel.checks import concerns
from sayso.kernel.model.operations import Operation, Reading
from sayso.node.runtime import Engine
from sayso.writes import claim, confirm, facts, path, readback
from sayso.writes.claim import Decided, Transaction
from sayso.writes.sql import operations_sql


async def recover(engine: Engine, op: Operation, now: float) -> None:
    """Read the source first. Only a receiver that enforces the operation id gets it again."""
    last, traits = op.sends[-1], engine.traits_of(op)
    look = await confirm.read_source(engine, op, op.sends, now)
    op = await engine.change(op, partial(confirm.settle, engine=engine, look=look))
    if timing.is_missing(last, look.shown) and timing.is_resend_due(op, traits, look.sends, now):
        assert op.content
        reading = await readback.before(engine, engine.tools[op.tool], op.content, now)
        body = partial(_claim_again, engine, op.id, len(look.sends), reading)
        await path.carry_out(engine, Transaction(body, claim.locks(engine, op), engine.policy))


def _claim_again(engine: Engine, op_id: str, sends: int, reading: Reading, tx: Tx) -> Decided:
    """The same bytes under the same id, and only after every check."""
    op = operations_sql.get(tx, op_id)
    is_untouched, traits = len(op.sends) == sends and not op.lease_until, engine.traits_of(op)
    if not (is_untouched and timing.is_resend_due(op, traits, op.sends, tx.now)):
        return op, None
    twins = facts.twins(tx, engine, op, reading)
    op.concern = concerns.before_the_claim(op, traits, reading, twins, tx.now)
    loaded = facts.load(tx, engine, op, reading, twins)
    decision = authorize(loaded)
    if decision.stop:
        _record_stop(tx, op, decision.stop.reason.code)
        return op, None
    if not reading.nothing_to_remove:  # for which the claim settles it, and nothing is sent
        audit_sql.record(tx, op.tenant, None, "resent", op.id, number=sends + 1)
    return op, claim.claim(tx, engine, loaded, decision)


def _record_stop(tx: Tx, op: Operation, code: str) -> None:
    """The checks run again after every reading, so each cause is logged once for each attempt."""
    event, detail = "resend_stopped", {"number": len(op.sends) + 1, "code": code}
    if all(each.detail != detail for each in audit_sql.of_operations(tx, [op.id], [event])):
        audit_sql.record(tx, op.tenant, None, event, op.id, **detail)
