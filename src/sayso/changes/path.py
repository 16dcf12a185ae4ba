"""The path of a change: propose it, wait for people, check it again, and make it."""

from functools import partial

from sayso.approvals import approvals_sql
from sayso.changes import changes_sql, checks
from sayso.changes.kinds import ChangeKind
from sayso.db.base import Tx
from sayso.kernel.authorize import Decision
from sayso.kernel.lifecycle import UNSENT, State
from sayso.kernel.model.operations import Intent, Operation, Send
from sayso.kernel.model.principals import Identity
from sayso.kernel.model.proposals import Content
from sayso.node import cluster
from sayso.node.runtime import Engine, new_id
from sayso.values.documents import Document, key
from sayso.values.errors import ChangeWaits
from sayso.writes import claim, waiting
from sayso.writes.moves import move
from sayso.writes.sql import operations_sql

THE_GATE = "the gate"  # no principal's name has a space in it


def propose(
    tx: Tx,
    engine: Engine,
    kind: ChangeKind,
    tenant: str,
    given: Document,
    asker: Identity | None,
) -> Operation:
    """For a write that runs alone. Asking again finds the change that waits already."""
    name = asker.caller.name_in(tenant) if asker else THE_GATE
    same = key(tenant, name, kind.name, given)
    for earlier in changes_sql.waiting(tx, tenant):
        if earlier.call_key == same and not earlier.has_expired(tx.now):
            return earlier
    parties = (new_id("op", tx.now), tenant, name, name, kind.name)
    proposal = Content(*parties, "", None, given, None, None).seal(1, None)
    op = Operation(
        *(*parties, True, None, same, same, proposal, proposal.digest),
        intent=Intent(same, same, same, same, ""),
        token_id=asker.token_id if asker else None,
        credential=asker.credential if asker else None,
        created_at=tx.now,
    )
    _stop_or_make(tx, engine, op)
    return op


def arguments(op: Operation) -> Document:
    assert op.content
    return op.content.arguments


def waits(op: Operation) -> ChangeWaits:
    """The answer to whoever asked for a change that was not made at once."""
    need = op.requirement if op.state is State.PENDING else None
    why = need.message if need else "It has been approved, and is about to be made."
    return ChangeWaits(f"Nothing has changed yet. {why} It waits as {op.id}.", operation=op.id)


async def advance(engine: Engine, operation_id: str) -> Operation:
    # Alone, as every change of authority is: once it commits, each later claim sees it.
    return await engine.store.write(partial(_advance, engine, operation_id), alone=True)


def _advance(engine: Engine, operation_id: str, tx: Tx) -> Operation:
    cluster.require_current(tx, engine)
    op = operations_sql.get(tx, operation_id)
    if op.state in UNSENT and not waiting.end_if_void(tx, engine, op):
        _stop_or_make(tx, engine, op)
    elif op.due_at is not None:
        op.due_at = None  # it has ended, and no source is left to search
        operations_sql.update(tx, op)
    return op


def _stop_or_make(tx: Tx, engine: Engine, op: Operation) -> None:
    decision = checks.decide(tx, engine, op)
    before, need = op.requirement, decision.requirement
    op.requirement = need
    if decision.stop:
        asks_others = bool(before and need and before.seats != need.seats)
        move(tx, engine, op, *decision.stop, is_new_turn=asks_others)
    else:
        _make(tx, engine, op, decision)


def _make(tx: Tx, engine: Engine, op: Operation, decision: Decision) -> None:
    need, votes = decision.requirement, decision.votes
    relied_on = votes.tally(need, tx.now).counted if need else []
    authority = claim.authority_of(engine, op, decision, relied_on)
    if need is None:
        authority["alone"] = True
    op.sends = [Send(1, op.digest, authority, tx.now, outcome="acknowledged", ended_at=tx.now)]
    op.claimed_at = tx.now
    move(tx, engine, op, State.RUNNING, None, digest=op.digest, **authority)
    approvals_sql.spend_approvals(tx, op.id, relied_on)
    approvers = [votes.people[each.approver] for each in relied_on]
    engine.changes[op.tool].apply(tx, engine, op, approvers)
    move(tx, engine, op, State.SUCCEEDED, None)
