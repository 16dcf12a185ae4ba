"""Ask for a write to be undone. The undo is the asker's own call, and is gated like any other."""

from dataclasses import replace
from functools import partial

from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.authorize import authorize
from sayso.kernel.model.principals import Identity
from sayso.node import cluster
from sayso.node.runtime import Engine
from sayso.plans import propose, sharing
from sayso.runs import origins
from sayso.tools import undos
from sayso.values.errors import Conflict, Forbidden
from sayso.wire import replies, requests
from sayso.writes import drafting, facts, submit


async def undo(engine: Engine, identity: Identity, request: requests.Follow) -> replies.Operation:
    cluster.require_running(engine)
    original = await engine.find(request.id)
    visibility.require(engine, identity, original)
    if not (original.is_write and original.is_made):
        message = f"Only a write that was made can be undone, and its state is {original.state}."
        raise Conflict(message, code="cannot_undo")
    if original.undoes:  # the first write would stand again, and still be shown as undone
        message = f"It is an undo itself. To have {original.undoes} again, propose that call anew."
        raise Conflict(message, code="cannot_undo")
    tool, _, arguments = undos.call(engine.tools, original)
    # Even a refused call shows its arguments to its caller.
    shows_the_record = undos.shows_the_record(engine.tools[original.tool])
    if shows_the_record and not propose.may_call(engine, identity, tool):
        if identity.run and not identity.run.allows(tool):
            raise Forbidden(f"{tool} is outside this task's scope.", code="out_of_scope")
        raise Forbidden(f"{identity.caller.name} may not call {tool}.", code="not_permitted")
    call = requests.Call(tool=tool, arguments=arguments)
    with await engine.admission.admit(original.tenant, tool, identity.caller.name) as slot:
        new = await drafting.draft_of(engine, identity, engine.tools[tool], call)
        new.operation.undoes = original.id
        new.operation.concern = await sharing.overwritten(engine, new.operation, new.reading)
        if shows_the_record:
            await engine.store.read(partial(_require_permission, engine, new))
        op = await submit.store(engine, identity, new, slot)
    if not visibility.may_see(engine, identity, op):
        raise Conflict("Someone else has asked for its undo already.", code="cannot_undo")
    return await submit.answer(engine, new, op, slot, request.wait)


def _require_permission(engine: Engine, new: drafting.Draft, tx: Tx) -> None:
    """Turn it down before it is stored, and without the rule's reason, which may quote a value."""
    op = replace(new.operation, created_at=tx.now)
    op.origins = origins.trace(tx, engine, op, new.reading.snapshot)
    stop = authorize(facts.load(tx, engine, op, new.reading, [])).stop
    if stop and stop.reason.code in ("not_permitted", "policy_denied"):
        raise Forbidden(f"The rules do not allow this call of {op.tool}.", code=stop.reason.code)
