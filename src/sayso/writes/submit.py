"""A call becomes an operation, or finds the one that it already is."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sayso.db.base import Tx
from sayso.identity import credentials, tokens_sql
from sayso.kernel import duplicates
from sayso.kernel.checks import out_of_scope
from sayso.kernel.operations import Operation, Reading
from sayso.kernel.principals import Identity
from sayso.kernel.proposals import Content
from sayso.node import follow
from sayso.node.admission import Place
from sayso.node.runtime import Engine, new_id, outcome_of
from sayso.queries import views
from sayso.tools.declaration import Declaration
from sayso.values import documents, intents
from sayso.values.errors import Conflict, InvalidInput, did_you_mean
from sayso.wire import replies, requests
from sayso.writes import cases, dispatch, keys, operations_sql, readback, replays, retries_sql
from sayso.writes.evaluate import Claim, bind, stop_or_claim
from sayso.writes.moves import move


@dataclass(frozen=True, slots=True)
class Draft:
    """An operation that is not stored yet, and what was read for it."""

    operation: Operation
    tool: Declaration
    reading: Reading
    # The applied writes that it may be a retry of, each with the cause to doubt that it still
    # stands. Finding that out takes the source, so `admit` leaves one in `to_check` and returns.
    checked: dict[str, str | None] = field(default_factory=dict)
    to_check: list[Operation] = field(default_factory=list)


async def call(engine: Engine, identity: Identity, request: requests.Call) -> replies.Operation:
    tool = _tool(engine, identity, request.tool)
    if request.repeat_of and not tool.is_write:
        raise InvalidInput("is for writes; a read can simply be called again.", field="repeat_of")
    if request.key and request.call_id:
        raise InvalidInput("cannot be given together with a key.", field="call_id")
    tenant = identity.caller.tenant
    with await engine.load.admit(tenant, tool.name) as place:
        if tool.is_write:
            await engine.load.require_room_to_store(engine.store, tenant)
        stored, replayed = await _store(engine, identity, tool, request, place)
    current = await follow.as_asked(engine, stored, request.wait, place.sending)
    return views.operation(current, replayed=replayed)


async def _store(
    engine: Engine, identity: Identity, tool: Declaration, request: requests.Call, place: Place
) -> tuple[Operation, bool]:
    """The call's operation, and whether the call repeats an earlier one. `place` gets its send."""
    caller = identity.caller
    parties = (caller.tenant, identity.initiator, caller.name)
    # A stranger to the tool must not be able to make the gate query the source.
    run = identity.run
    in_scope = run is None or run.allows(tool.name)
    may_read = in_scope and engine.policy.tools[tool.name].might_permit(caller)
    new = await draft(
        engine, tool, parties, request.arguments, request.repeat_of, identity.checked_at, may_read
    )
    op = new.operation
    op.token_id = identity.token_id
    if run:
        op.run_id, op.root_id, op.delegators = run.id, run.root_id, run.delegators
    # Models reuse ids, so the call is part of it. No client's key begins with a space.
    own_key = request.call_id and f" {documents.key(request.call_id, op.call_key)}"
    op.client_key = (own_key or request.key) if tool.is_write and in_scope else None
    locks = cases.locks(engine, op) if tool.is_write else []
    if op.client_key:
        locks.append(documents.key(*parties, op.client_key))

    def take(tx: Tx) -> tuple[Operation, Claim | None]:
        credentials.recheck_token(tx, identity)
        if in_scope:
            return admit(tx, engine, new, may_be_a_retry=bool(own_key))
        op.created_at = tx.now
        move(tx, engine, op, *out_of_scope(tool.name))
        return op, None

    def ahead(tx: Tx) -> None:
        tokens_sql.token(tx, identity.token_id)
        if op.client_key:
            operations_sql.by_client_key(tx, op)
        cases.look_ahead(tx, engine, op, new.reading)

    while True:
        committing = engine.spawn(dispatch.commit(engine, take, locks, ahead))
        try:
            stored, place.sending = await outcome_of(committing)
        except asyncio.CancelledError:
            place.sending = engine.spawn(_to_its_end(committing))  # the write goes on without them
            raise
        if not new.to_check:
            break
        earlier = new.to_check.pop()
        new.checked[earlier.id] = await replays.doubt(engine, earlier, new.reading)
    is_resumed = bool(own_key) and stored.client_key == own_key
    return stored, stored.id != op.id and not is_resumed


async def _to_its_end(committing: asyncio.Task[tuple[Operation, dispatch.Sending]]) -> None:
    await asyncio.wait([committing])
    if not (committing.cancelled() or committing.exception()) and (
        sending := committing.result()[1]
    ):
        await asyncio.wait([sending])


def _tool(engine: Engine, identity: Identity, name: str) -> Declaration:
    if tool := engine.tools.get(name):
        return tool
    policies = engine.policy.tools.items()
    hint = did_you_mean(name, (n for n, policy in policies if policy.might_permit(identity.caller)))
    raise InvalidInput(f"no tool is named {name!r}.{hint}", code="unknown_tool", field="tool")


async def draft(
    engine: Engine,
    tool: Declaration,
    parties: tuple[str, str, str],
    given: Mapping[str, Any],
    repeat_of: str | None,
    now: float,
    may_read: bool = True,
) -> Draft:
    """`parties` are the tenant, the initiator and the caller."""
    arguments = tool.arguments.normalise(given)
    target = tool.loader.target(arguments) if tool.loader else None
    name = new_id("op", now)
    blank = Content(name, *parties, tool.name, tool.build, target, arguments, None, None)
    content = bind(tool, blank, None)
    tool.check_call(content)
    # What was not read counts as missing: a role granted meanwhile must not skip the record.
    reading = Reading(now, missing=True)
    if may_read:
        reading = await readback.before(engine, tool, content, now)
    if reading.snapshot:
        content = bind(tool, content, reading.snapshot)
    stated = keys.stated(tool, content, given)
    proposal = content.seal(1, reading.snapshot)
    op = Operation(
        content.operation,
        *parties,
        tool.name,
        tool.is_write,
        target,
        call_key=documents.key(*parties, tool.name, stated, repeat_of),
        effect_key=documents.key(content.tenant, tool.name, keys.effect_of(tool, stated)),
        proposal=proposal,
        digest=proposal.digest,
        intent=keys.intent(tool, content, stated, repeat_of) if tool.is_write else None,
        repeat_of=repeat_of,
    )
    return Draft(op, tool, reading)


def admit(
    tx: Tx, engine: Engine, new: Draft, *, may_be_a_retry: bool = False
) -> tuple[Operation, Claim | None]:
    """Store and evaluate the draft, unless it is a retry of an operation that exists."""
    op, tool = new.operation, new.tool
    new.to_check.clear()
    if op.client_key and (earlier := operations_sql.by_client_key(tx, op)):
        if not op.is_same_call(earlier):
            message = f"was used for another call, {earlier.id}."
            raise Conflict(message, code="key_reused", field="Idempotency-Key")
        return earlier, None
    retry_key = op.client_key if may_be_a_retry else None
    if retry_key and (matched := retries_sql.operation_id(tx, retry_key)):
        return operations_sql.get(tx, matched), None
    everyone, recent = cases.twins(tx, op, tool, new.reading)
    recent = [replace(twin, doubt=new.checked.get(twin.id)) for twin in recent]
    if (twin := duplicates.retried(recent)) and _gives_more(tx, new, twin):
        recent = [replace(each, is_same_call=False) for each in recent]
    is_keyless = (may_be_a_retry or not op.client_key) and not op.supersedes
    if is_keyless and (twin := duplicates.retried(recent)):
        earlier = operations_sql.get(tx, twin.id)
        if twin.id not in new.checked and replays.needs_a_look(tool, earlier):
            new.to_check.append(earlier)
            return earlier, None
        if retry_key:  # a resume may come after the twin has lapsed, or left the window
            retries_sql.add(tx, retry_key, twin.id)
        return earlier, None
    if op.repeat_of:
        repeated = operations_sql.find(tx, op.repeat_of)
        if repeated is None or not op.is_nearly(repeated):
            raise InvalidInput("names no operation with the same effect.", field="repeat_of")
    op.created_at = tx.now
    op.concern = duplicates.concern(op, everyone, recent, tool.irreversible, tx.now)
    return op, stop_or_claim(tx, engine, op, new.reading, recent)


def _gives_more(tx: Tx, new: Draft, twin: duplicates.Twin) -> bool:
    """To a server, `archived: true` may be another call than one that leaves out that default."""
    arguments, content = new.tool.arguments, new.operation.content
    if arguments.are_complete or content is None:
        return False
    if arguments.has_money or intents.has_money(content.arguments):
        return False  # the same payment is always a retry
    earlier = operations_sql.get(tx, twin.id).content
    return bool(earlier and arguments.gives_more(content.arguments, earlier.arguments))
