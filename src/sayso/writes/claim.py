"""The deciding transaction: it either stops an operation, or claims the right to send it once."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from sayso.approvals import approvals_sql
from sayso.audit import audit_sql
from sayso.db.base import Ahead, Tx
from sayso.kernel import timing
from sayso.kernel.authorize import Decision, authorize
from sayso.kernel.duplicates import Twin
from sayso.kernel.facts import Facts
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation, Reading, Send
from sayso.kernel.model.review import Approval
from sayso.node import cluster
from sayso.node.runtime import Engine
from sayso.policy.compiled import Policy
from sayso.runs import origins, runs_sql
from sayso.tools.context import Grant
from sayso.values import amounts, provenance
from sayso.values.documents import Document
from sayso.writes import confirm, facts, windows
from sayso.writes.moves import move
from sayso.writes.send import Claim
from sayso.writes.sql import reservations_sql

Decided = tuple[Operation, Claim | None]


class Transaction(NamedTuple):
    body: Callable[[Tx], Decided]
    locks: list[str]
    policy: Policy  # whose limits the locks are for
    ahead: Ahead = None
    is_large: bool = False  # so it would hold up the event loop, and others in its commit


def locks(engine: Engine, op: Operation) -> list[str]:
    """Claims that count against one limit must take turns."""
    limits = engine.policy.tools[op.tool].limits
    return op.locks + [limit.lock(op.as_counted) for limit in limits]


async def commit(engine: Engine, deciding: Transaction) -> Decided:
    store, with_locks = engine.store, partial(_with_its_locks, engine, deciding)
    if deciding.is_large:
        async with engine.large.turn():
            decided = await store.write(with_locks, deciding.locks)
    else:
        decided = await store.write_briefly(with_locks, deciding.locks, deciding.ahead)
    return decided or await store.write(partial(_decide, engine, deciding), alone=True)


def _with_its_locks(engine: Engine, deciding: Transaction, tx: Tx) -> Decided | None:
    """None after a reload, which may have brought other limits. It must then run alone."""
    return _decide(engine, deciding, tx) if engine.policy is deciding.policy else None


def _decide(engine: Engine, deciding: Transaction, tx: Tx) -> Decided:
    cluster.require_running(engine)
    cluster.require_current(tx, engine)
    return deciding.body(tx)


def stop_or_claim(
    tx: Tx, engine: Engine, op: Operation, reading: Reading, twins: Sequence[Twin]
) -> Decided:
    """For an operation that has not been sent."""
    loaded, decision = check(tx, engine, op, reading, twins)
    stop = decision.stop
    if stop is None or stop.state is State.PENDING:
        op.requirement = decision.requirement
    if stop is None:
        return op, claim(tx, engine, loaded, decision)
    due_in = timing.after_stop(op, stop, reading, loaded.neighbours, tx.now)
    if stop.reason.code == "window_closed":
        due_in = windows.keep_until_open(tx, engine, op, decision)
    move(tx, engine, op, *stop, due_in=due_in)
    return op, None


def check(
    tx: Tx,
    engine: Engine,
    op: Operation,
    reading: Reading,
    twins: Sequence[Twin],
    *,
    is_its_turn: bool = True,
) -> tuple[Facts, Decision]:
    if op.is_write:
        op.origins = origins.trace(tx, engine, op, reading.snapshot or op.record)
    loaded = facts.load(tx, engine, op, reading, twins)
    if not is_its_turn:
        loaded.neighbours = ()  # whoever holds its target now may be done by then
    decision = authorize(loaded)
    stop, op.concern = decision.stop, decision.concern
    is_hidden = op.is_new and stop is not None and stop.reason.code == "not_permitted"
    if reading.misfit and not is_hidden:
        raise reading.misfit
    if is_hidden and (record := op.proposal.snapshot):
        # The record's version and currency would show in the digest and the arguments, and so
        # tell the caller that it exists.
        assert op.content
        op.proposal = engine.tools[op.tool].bind(op.content, None).seal(1, record)
        op.digest = op.proposal.digest
    return loaded, decision


def claim(tx: Tx, engine: Engine, loaded: Facts, decision: Decision) -> Claim | None:
    """Record the attempt. The first one also spends the approvals and reserves the limits."""
    op, reading, need, votes = (
        loaded.operation,
        loaded.reading,
        decision.requirement,
        decision.votes,
    )
    assert op.content
    relied_on = votes.tally(need, tx.now).counted if need else []
    authority = authority_of(engine, op, decision, relied_on)
    if loaded.tool.guarded_by:
        authority["guarded_by"] = loaded.tool.guarded_by  # so that a later build can close it
    if loaded.reading.nothing_to_remove:
        authority["nothing_to_remove"] = True  # so no rule or person was asked, and it is not sent
    snapshot = None if reading.snapshot == op.proposal.snapshot else reading.snapshot
    earlier = op.sends
    baseline = earlier[0].baseline if earlier else reading.baseline
    op.sends = [*earlier, Send(len(earlier) + 1, op.digest, authority, tx.now, snapshot, baseline)]
    op.claimed_at, op.lease_until = op.claimed_at or tx.now, tx.now + timing.LEASE_SECONDS
    if earlier:
        move(tx, engine, op, op.state, op.reason)
    else:
        checked = authority | audit_sql.naming(record=snapshot)
        move(tx, engine, op, State.RUNNING, None, digest=op.digest, **checked)
        _spend(tx, engine, loaded, decision, relied_on)
    if reading.nothing_to_remove:
        confirm.settle_unsent(tx, engine, op)
        return None
    return Claim(op, op.content, _grants_for_tool_code(engine, loaded, decision))


def authority_of(
    engine: Engine, op: Operation, decision: Decision, relied_on: list[Approval]
) -> Document:
    """On whose word it is sent. The attempt and the audit log both keep this."""
    authority: Document = {
        "approvers": sorted({each.approver for each in relied_on}),
        "rules": list(decision.waived_by),
        "grant": decision.grant and decision.grant.id,
        "reader": decision.reader,
        "policy": engine.policy.digest,
        "release": engine.release,
    }
    if deputies := {it.approver: it.on_behalf_of for it in relied_on if it.on_behalf_of}:
        authority["on_behalf_of"] = deputies
    if op.credential:
        authority["called_with"] = op.credential.on_record
    if relied_on:
        authority["approved_with"] = {
            it.approver: it.credential.on_record if it.credential else "not recorded"
            for it in relied_on
        }
    if signers := sorted({each.approver for each in relied_on if each.is_signed}):
        authority["signed_by"] = signers
    return authority


def _spend(
    tx: Tx, engine: Engine, loaded: Facts, decision: Decision, relied_on: list[Approval]
) -> None:
    op = loaded.operation
    approvals_sql.spend_approvals(tx, op.id, relied_on)
    if grant := decision.grant:
        runs_sql.spend_grant(tx, grant.id)
        used = Approval("grant", grant.id, None, op.digest, None, tx.now, grant.expires_at, True)
        approvals_sql.add_approval(tx, op.id, used)
    elif relied_on and not engine.held_to:  # unaccepted rules may have chosen who approved it
        origins.remember(tx, op, provenance.approved(op.origins, op.tool, op.id))
    if not loaded.reading.nothing_to_remove:
        reserve(tx, engine, op)


def reserve(tx: Tx, engine: Engine, op: Operation) -> None:
    """Let it count against its tool's limits."""
    if limits := engine.policy.tools[op.tool].limits:
        content = op.as_counted
        total = engine.tools[op.tool].arguments.total(content.arguments)
        reservations_sql.reserve(tx, limits, content, amounts.units(total) if total else 0)


def _grants_for_tool_code(engine: Engine, loaded: Facts, decision: Decision) -> tuple[Grant, ...]:
    """The one that this write has spent, and the run's others that could be used now."""
    shown = []
    for backing in loaded.grants:
        grant, tool = backing.grant, engine.traits.get(backing.grant.tool)
        is_spent = grant is decision.grant
        uses_left = grant.uses - grant.used - (is_spent and len(loaded.operation.sends) == 1)
        is_current = tool is not None and tool.build == grant.build and uses_left > 0
        if is_spent or (is_current and backing.holds(decision.votes.requesters, loaded.now)):
            shown.append(
                Grant(
                    id=grant.id,
                    tool=grant.tool,
                    arguments={**grant.arguments, **grant.exactly},
                    at_most=grant.at_most,
                    maker=grant.maker,
                    uses_left=uses_left,
                    spent_here=is_spent,
                )
            )
    return tuple(shown)
