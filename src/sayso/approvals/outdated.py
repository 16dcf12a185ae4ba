"""Send back a request whose record has changed, so that its agent may ask afresh.

A rejection would not do: it also refuses the same change when that is asked for again.
"""

from collections.abc import Sequence
from functools import partial

from sayso.approvals import decide
from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.plans import reading
from sayso.queries import listings
from sayso.queries.review import records_now
from sayso.restore import forgotten
from sayso.values.errors import Conflict, Forbidden
from sayso.values.reasons import CALLER, reason
from sayso.wire import requests
from sayso.writes import facts
from sayso.writes.moves import move


def may_send_back(tx: Tx, engine: Engine, person: Principal, op: Operation) -> bool:
    """Whoever could reject it or cancel it."""
    seat = facts.votes_on(tx, op).any_seat(person, decide.need_of(engine, op), tx.now)
    may_cancel = person.name == op.initiator or person.acts_as(engine.owner_of(op))
    return seat is not None or may_cancel or person.is_admin


async def send_back(engine: Engine, identity: Identity, request: requests.Closure) -> None:
    op = await engine.store.read(lambda tx: listings.visible(tx, engine, identity, request.id))
    if op.state is not State.PENDING:
        raise decide.too_late(op)
    await _send_back(engine, identity, [op], request.comment)


async def send_back_steps(engine: Engine, identity: Identity, request: requests.Closure) -> None:
    """Each counts as a step that failed, so the plan stops or goes on as it was asked to."""
    loaded = await engine.store.read(lambda tx: reading.load(tx, engine, identity, request.id))
    await _send_back(engine, identity, loaded.seen, request.comment)


async def _send_back(
    engine: Engine, identity: Identity, ops: Sequence[Operation], comment: str | None
) -> None:
    checks = await records_now.of(engine, identity.caller, ops)
    outdated = [op for op in ops if op.id in checks and checks[op.id].is_outdated]
    if not outdated:
        message = "Sayso sees no change to the record now, so nothing was sent back."
        raise Conflict(message, code="not_outdated")
    for op in outdated:
        await forgotten.look_before_stop(engine, op)
        await engine.change(op, partial(_refuse, engine, identity, op.digest, comment))


def _refuse(
    engine: Engine, identity: Identity, digest: str, comment: str | None, tx: Tx, op: Operation
) -> None:
    person = visibility.person_acting(tx, engine, identity, op)
    if (op.state, op.digest) != (State.PENDING, digest):
        return  # someone else came first, or its plan has stopped
    if not may_send_back(tx, engine, person, op):
        raise Forbidden("Only someone who may reject or cancel it can send it back.")
    start = f"Its record changed after this was asked for, so {person.name} sent it back"
    why = reason("record_changed", decide.with_comment(start, comment), CALLER)
    move(tx, engine, op, State.REFUSED, why, actor=person.name)
