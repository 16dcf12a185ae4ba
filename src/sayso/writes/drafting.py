"""Make a call into a draft: validate its arguments, read its record, and hash both."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sayso.kernel.model.operations import Operation, Reading
from sayso.kernel.model.principals import Identity, local_names
from sayso.kernel.model.proposals import Content
from sayso.node import large
from sayso.node.runtime import Engine, new_id
from sayso.tools.declaration import Declaration
from sayso.values.documents import key
from sayso.values.errors import InvalidInput, did_you_mean
from sayso.wire import requests
from sayso.writes import keys, readback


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
