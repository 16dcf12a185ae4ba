"""Store a call as an operation and decide it, or find the operation that it already is."""

from dataclasses import replace
from functools import partial

from sayso.db.base import Tx
from sayso.identity import credentials, tokens_sql
from sayso.kernel import authorize, duplicates
from sayso.kernel.checks import concerns
from sayso.kernel.duplicates import Twin
from sayso.kernel.lifecycle import UNSENT
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity
from sayso.kernel.replays import needs_a_look
from sayso.node import follow, large
from sayso.node.admission import Slot
from sayso.node.runtime import Engine
from sayso.plans import undos_sql
from sayso.queries import views
from sayso.values.documents import key
from sayso.values.errors import InvalidInput
from sayso.wire import replies, requests
from sayso.writes import claim, drafting, facts, path, replays
from sayso.writes.claim import Decided, Transaction
from sayso.writes.drafting import Draft
from sayso.writes.moves import move
from sayso.writes.sql import operations_sql, retries_sql


async def call(engine: Engine, identity: Identity, request: requests.Call) -> replies.Operation:
    tool, tenant = drafting.tool_of(engine, identity, request), identity.caller.tenant
    with await engine.admission.admit(tenant, tool.name, identity.caller.name) as slot:
        new = await drafting.draft_of(engine, identity, tool, request)
        op = await store(engine, identity, new, slot)
    return await answer(engine, new, op, slot, request.wait)


async def store(engine: Engine, identity: Identity, new: Draft, slot: Slot) -> Operation:
    """Returns once it is stored, or found to be a retry. A send goes on in the slot's task."""
    deciding = _transaction(engine, identity, new)
    while True:
        stored, slot.sending = path.start(engine, deciding)
        op = await stored
        if new.to_check is None:
            return op
        new.doubts[op.id] = await replays.doubt(engine, new.to_check, new.reading)


async def answer(
    engine: Engine, new: Draft, op: Operation, slot: Slot, wait: float | None
) -> replies.Operation:
    own = new.operation
    is_resumed = new.has_call_id and op.client_key == own.client_key
    current = await follow.as_asked(engine, op, wait, slot.sending if op.sends else None)
    return views.operation(current, replayed=op.id != own.id and not is_resumed)


def _transaction(engine: Engine, identity: Identity, new: Draft) -> Transaction:
    op = new.operation
    locks = claim.locks(engine, op) if op.is_write else []
    if op.client_key:
        locks.append(key(op.tenant, op.initiator, op.caller, op.client_key))
    body, ahead = (
        partial(_store, engine, identity, new),
        partial(_look_ahead, engine, identity, new),
    )
    return Transaction(body, locks, engine.policy, ahead, large.is_stored(op))


def _look_ahead(engine: Engine, identity: Identity, new: Draft, tx: Tx) -> None:
    tokens_sql.token(tx, identity.token_id)
    if new.operation.client_key:
        operations_sql.by_client_key(tx, new.operation)
    facts.look_ahead(tx, engine, new.operation, new.reading)


def _store(engine: Engine, identity: Identity, new: Draft, tx: Tx) -> Decided:
    credentials.recheck_token(tx, identity)
    op = new.operation
    if identity.run is None or identity.run.allows(op.tool):
        return admit(tx, engine, new)
    op.created_at = tx.now
    move(tx, engine, op, *authorize.out_of_scope(op.tool))
    return op, None


def admit(tx: Tx, engine: Engine, new: Draft) -> Decided:
    """Store the draft and decide it, unless it is a retry of an operation that exists."""
    op, traits, new.to_check = new.operation, engine.traits[new.tool.name], None
    if earlier := undos_sql.of(tx, op.undoes) if op.undoes else _by_its_key(tx, new):
        return earlier, None
    twins = _twins(tx, engine, new)
    if duplicates.may_be_a_retry(op, new.has_call_id) and (twin := duplicates.retried(twins)):
        earlier = operations_sql.get(tx, twin.id)
        if twin.id not in new.doubts and needs_a_look(traits, earlier):
            new.to_check = earlier
        elif op.client_key:  # a resume may come after the twin has lapsed, or left the window
            retries_sql.add(tx, op.client_key, twin.id)
        return earlier, None
    check_repeat(tx, op)
    op.created_at = tx.now
    op.concern = concerns.before_the_claim(op, traits, new.reading, twins, tx.now)
    decided = claim.stop_or_claim(tx, engine, op, new.reading, twins)
    if op.state in UNSENT and not op.supersedes:
        engine.room.require(tx, [op])
    return decided


def check_repeat(tx: Tx, op: Operation) -> None:
    if op.repeat_of:
        repeated = operations_sql.find(tx, op.repeat_of)
        if repeated is None or not op.is_nearly(repeated):
            raise InvalidInput("names no operation with the same effect.", field="repeat_of")


def _by_its_key(tx: Tx, new: Draft) -> Operation | None:
    op = new.operation
    if not op.client_key:
        return None
    if earlier := operations_sql.by_client_key(tx, op):
        duplicates.check_key(op, earlier)
        return earlier
    matched = retries_sql.operation_id(tx, op.client_key) if new.has_call_id else None
    return operations_sql.get(tx, matched) if matched else None


def _twins(tx: Tx, engine: Engine, new: Draft) -> list[Twin]:
    found = facts.twins(tx, engine, new.operation, new.reading)
    if not found:
        return found
    found = [replace(twin, may_be_undone=new.doubts.get(twin.id)) for twin in found]
    if (twin := duplicates.retried(found)) and _gives_more(tx, new, twin):
        return [replace(each, is_same_call=False) for each in found]
    return found


def _gives_more(tx: Tx, new: Draft, twin: Twin) -> bool:
    """To a server, `archived: true` may be another call than one that leaves out that default."""
    arguments, content = new.tool.arguments, new.operation.content
    if arguments.are_complete or content is None or new.tool.moves_money(content):
        return False  # and the same payment is always a retry
    earlier = operations_sql.get(tx, twin.id).content
    return bool(earlier and arguments.gives_more(content.arguments, earlier.arguments))
