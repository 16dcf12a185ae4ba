"""A call becomes an operation, or finds the one that it already is."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sayso.db.base import Tx
from sayso.identity import credentials, tokens_sql
from sayso.kernel import authorize, duplicates
from sayso.kernel.checks import concerns
from sayso.kernel.duplicates import Twin
from sayso.kernel.lifecycle import UNSENT
from sayso.kernel.model.operations import Operation, Reading
from sayso.kernel.model.principals import Identity, local_names
from sayso.kernel.model.proposals import Content
from sayso.kernel.replays import needs_a_look
from sayso.node import follow, large
from sayso.node.admission import Slot
from sayso.node.runtime import Engine, new_id
from sayso.plans import undos_sql
from sayso.queries import views
from sayso.tools.declaration import Declaration
from sayso.values.documents import key
from sayso.values.errors import InvalidInput, did_you_mean
from sayso.wire import replies, requests
from sayso.writes import claim, facts, keys, path, readback, replays
from sayso.writes.claim import Decided, Transaction
from sayso.writes.moves import move
from sayso.writes.sql import operations_sql, retries_sql


@dataclass(slots=True)
class Draft:
    """An operation that is not stored yet, and what was read for it."""

    operation: Operation
    tool: Declaration
    reading: Reading
    has_call_id: bool = False  # its key is a model's id for the call, which a retry may not keep
    # Before an applied write answers for this call, the source is asked whether it still stands.
    # No transaction may wait for a source, so `admit` names that write here and returns.
    to_check: Operation | None = None
    doubts: dict[str, str | None] = field(default_factory=dict)  # by the id of each one checked


async def call(engine: Engine, identity: Identity, request: requests.Call) -> replies.Operation:
    tool, tenant = tool_of(engine, identity, request), identity.caller.tenant
    with await engine.admission.admit(tenant, tool.name, identity.caller.name) as slot:
        new = await draft_of(engine, identity, tool, request)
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


def tool_of(engine: Engine, identity: Identity, request: requests.Call) -> Declaration:
    tool, name = engine.tools.get(request.tool), request.tool
    if tool is None:
        open_to_them = (
            n for n, it in engine.policy.tools.items() if it.might_permit(identity.caller)
        )
        message = f"no tool is named {name!r}.{did_you_mean(name, open_to_them)}"
        raise InvalidInput(message, code="unknown_tool", field="tool")
    if request.repeat_of and not tool.is_write:
        raise InvalidInput("is for writes; a read can simply be called again.", field="repeat_of")
    if request.key and request.call_id:
        raise InvalidInput("cannot be given together with a key.", field="call_id")
    return tool


async def draft_of(
    engine: Engine, identity: Identity, tool: Declaration, request: requests.Call, position: int = 0
) -> Draft:
    caller, run = identity.caller, identity.run
    parties = (caller.tenant, identity.initiator, caller.name)
    in_scope = run is None or run.allows(tool.name)
    # A stranger to the tool must not be able to make the gate query the source.
    may_read = in_scope and engine.policy.tools[tool.name].might_permit(caller)
    given, now = request.arguments, identity.checked_at
    new = await draft(engine, tool, parties, given, request.repeat_of, now, may_read, position)
    op = new.operation
    op.token_id, op.credential = identity.token_id, identity.credential
    if identity.issuers and tool.is_write and not engine.development:
        # Whoever issued the token could have kept it, and made this call themselves.
        op.barred = [it for it in local_names(identity.issuers, op.tenant) if it != op.initiator]
    if run:
        op.run_id, op.root_id, op.delegators = run.id, run.root_id, run.delegators
    new.has_call_id = bool(request.call_id and tool.is_write and in_scope)
    if new.has_call_id:
        # Models reuse ids, so the call is part of the key. No client's key begins with a space.
        op.client_key = f" {key(request.call_id, op.call_key)}"
    elif tool.is_write and in_scope:
        op.client_key = request.key
    return new


async def draft(
    engine: Engine,
    tool: Declaration,
    parties: tuple[str, str, str],
    given: Mapping[str, Any],
    repeat_of: str | None,
    now: float,
    may_read: bool = True,
    position: int = 0,
) -> Draft:
    """Validate the arguments, read the record, and hash both. `parties` are the tenant, the
    initiator and the caller."""
    is_large = large.is_given(given)
    validate = partial(_validate, tool, new_id("op", now, position), parties, given)
    content = await engine.large.run(validate) if is_large else validate()
    # What was not read counts as missing: a role granted meanwhile must not skip the record.
    reading = (
        await readback.before(engine, tool, content, now)
        if may_read
        else Reading(now, missing=True, is_unread=True)
    )
    seal = partial(_seal, tool, content, reading, given, repeat_of)
    return await engine.large.run(seal) if is_large else seal()


def _validate(
    tool: Declaration, op_id: str, parties: tuple[str, str, str], given: Mapping[str, Any]
) -> Content:
    arguments = tool.arguments.normalise(given)
    target = tool.loader.target(arguments) if tool.loader else None
    unbound = Content(op_id, *parties, tool.name, tool.build, target, arguments, None, None)
    content = tool.bind(unbound, None)
    tool.check_call(content)
    return content


def _seal(
    tool: Declaration,
    content: Content,
    reading: Reading,
    given: Mapping[str, Any],
    repeat_of: str | None,
) -> Draft:
    arguments, parties = content.arguments, (content.tenant, content.initiator, content.caller)
    try:
        content = tool.bind(content, reading.snapshot) if reading.snapshot else content
    except InvalidInput as error:
        # The error shows that the record exists, so it must wait for the check of the permission.
        reading = replace(reading, misfit=error)
    stated = keys.stated(tool, content, arguments, given)
    proposal = content.seal(1, reading.snapshot)
    op = Operation(
        *(content.operation, *parties, tool.name, tool.is_write, content.target),
        call_key=key(*parties, tool.name, stated, repeat_of),
        effect_key=key(content.tenant, tool.name, keys.effect_of(tool, stated)),
        proposal=proposal,
        digest=proposal.digest,
        intent=keys.intent(tool, content, stated, repeat_of) if tool.is_write else None,
        repeat_of=repeat_of,
    )
    return Draft(op, tool, reading)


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
