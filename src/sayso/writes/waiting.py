"""Take a stored operation that has not been sent as far as it can go now."""

from dataclasses import replace
from functools import partial

from sayso.changes import checks
from sayso.db.base import Tx
from sayso.kernel import authorize, reproposals, timing
from sayso.kernel.authorize import Decision
from sayso.kernel.checks import concerns, votes
from sayso.kernel.lifecycle import UNSENT, State
from sayso.kernel.model.operations import Concern, Operation, Reading
from sayso.kernel.model.proposals import Snapshot
from sayso.kernel.planning import own_changes, plans
from sayso.kernel.planning.own_changes import Change
from sayso.node import cluster, large
from sayso.node.runtime import Engine
from sayso.plans import plans_sql, sharing
from sayso.tools.declaration import Declaration
from sayso.values.errors import InvalidInput
from sayso.writes import claim, facts, path, readback
from sayso.writes.claim import Decided, Transaction
from sayso.writes.moves import audit_proposal, move
from sayso.writes.sql import operations_sql


async def advance(
    engine: Engine,
    op: Operation,
    now: float,
    *,
    failure: str | None = None,
    already_there: bool = False,
) -> Operation | None:
    """Returns it as it was left, if it came to the dispatch checks.

    `failure` and `already_there` are what a search for a forgotten write has just found.
    """
    tool, content = engine.tools.get(op.tool), op.content
    unfit = misfit(tool, op) if tool and content else None
    awaits_people = op.state is State.PENDING and not has_new_build(engine, op)
    if content is None or tool is None or unfit or op.has_expired(now) or awaits_people:
        await engine.change(op, partial(_without_reading, engine, unfit))
        return None
    reading = Reading(now, failure=failure)
    if failure is None:
        reading = await readback.before(engine, tool, content, now)
        reading = replace(reading, already_there=True) if already_there else reading
    change = await sharing.change_before(engine, op, reading.snapshot) if op.step else None
    overwrites = await sharing.overwritten(engine, op, reading) if op.undoes else None
    body = partial(_decide, engine, op, reading, change, overwrites)
    ahead = partial(_look_ahead, engine, op, reading)
    deciding = Transaction(body, claim.locks(engine, op), engine.policy, ahead, large.is_stored(op))
    return await path.carry_out(engine, deciding)


def _look_ahead(engine: Engine, op: Operation, reading: Reading, tx: Tx) -> None:
    operations_sql.find(tx, op.id)
    facts.look_ahead(tx, engine, op, reading)


def _decide(
    engine: Engine,
    as_read: Operation,
    reading: Reading,
    change: Change | None,
    overwrites: Concern | None,
    tx: Tx,
) -> Decided:
    op = operations_sql.current(tx, as_read)
    # Whoever moved it meanwhile knew more than this reading does.
    if (op.state, op.digest) != (as_read.state, as_read.digest) or end_if_void(tx, engine, op):
        return op, None
    twins = facts.twins(tx, engine, op, reading)
    approved_for = op.record
    if approved_for is None and reading.snapshot:
        # It was called in an outage. A record that is closed to its caller must count as missing.
        stop = claim.check(tx, engine, op.copy(), reading, twins)[1].stop
        if stop and stop.reason.code in ("not_permitted", "access_revoked"):
            reading = Reading(reading.started_at, missing=True)
    try:
        if op.step and reading.snapshot:
            approved_for = _follow_earlier_steps(
                tx, op, engine.tools[op.tool], change, reading.snapshot
            )
        if overwrites and not (op.concern and overwrites.message in op.concern.message):
            op.concern = concerns.add(op.concern, replace(overwrites, raised_at=tx.now))
        concern = concerns.before_the_claim(op, engine.traits[op.tool], reading, twins, tx.now)
        _propose_afresh(tx, engine, op, reading)
    except InvalidInput as error:
        move(tx, engine, op, *authorize.no_longer_fits(error))
        return op, None
    op.concern = concern
    decided = claim.stop_or_claim(tx, engine, op, reading, twins)
    if op.step and approved_for and op.record and op.record.changes_since(approved_for):
        _question_later_steps(tx, engine, op)
    if op.step and op.state is State.PENDING and concerns.may_be_done_by_hand(op):
        _question_held_up_steps(tx, engine, op.step.plan)
    return decided


def _follow_earlier_steps(
    tx: Tx, op: Operation, tool: Declaration, change: Change | None, now: Snapshot
) -> Snapshot | None:
    """If the gate cannot tell who changed its record, people see it again, as it is now.

    Returns the record with only the plan's own changes.
    """
    is_unclear, expected = own_changes.set_basis(op, change, now), op.record
    if is_unclear and change and not _may_follow_its_record(tx, op):
        unclear = own_changes.concern(change.earlier, change.before, now, tx.now)
        op.concern = concerns.add(op.concern, unclear)
        _propose_on(tx, op, tool, now)
    elif op.proposal.snapshot is None and expected is now:  # an undo that was added in an outage
        _propose_on(tx, op, tool, now)
    return expected


def _question_later_steps(tx: Tx, engine: Engine, op: Operation) -> None:
    """They take the record as this step leaves it, and may have other approvers than it has."""
    for later in plans_sql.later_on_the_record(tx, op):
        if facts.votes_on(tx, later).approvals:
            later.concern = concerns.add(later.concern, own_changes.passed_on(op, tx.now))
            operations_sql.update(tx, later)
            ask_now(tx, engine, later)


def _question_held_up_steps(tx: Tx, engine: Engine, plan_id: str) -> None:
    """Where no reading could clear a step, people are asked now, and not once for each."""
    for later in plans_sql.steps(tx, plan_id, ["waits"]):
        unchanged = Reading(tx.now, later.record)
        if doubt := concerns.after_a_hold(later, engine.traits_of(later), unchanged, tx.now):
            later.concern = concerns.add(later.concern, doubt)
            operations_sql.update(tx, later)
            ask_now(tx, engine, later)


def _propose_afresh(tx: Tx, engine: Engine, op: Operation, reading: Reading) -> None:
    has_new_record = reproposals.has_new_record(op, reading)
    if has_new_build(engine, op) or (has_new_record and _may_follow_its_record(tx, op)):
        _propose_on(tx, op, engine.tools[op.tool], reading.snapshot or op.proposal.snapshot)


def _may_follow_its_record(tx: Tx, op: Operation) -> bool:
    return reproposals.may_follow_its_record(op, facts.votes_on(tx, op).approvals)


def _propose_on(tx: Tx, op: Operation, tool: Declaration, snapshot: Snapshot | None) -> None:
    assert op.content
    proposal = tool.bind(op.content, snapshot).seal(op.proposal.number + 1, snapshot)
    op.step = op.step and replace(op.step, basis=None)
    operations_sql.replace_proposal(tx, op, proposal)
    audit_proposal(tx, op, None)


def _without_reading(engine: Engine, unfit: InvalidInput | None, tx: Tx, op: Operation) -> None:
    cluster.require_current(tx, engine)
    if op.state not in UNSENT or end_if_void(tx, engine, op):
        return
    if unfit:
        move(tx, engine, op, *authorize.no_longer_fits(unfit))
    elif op.tool not in engine.tools:
        move(tx, engine, op, *authorize.tool_is_gone(op.tool))
    elif op.state is State.PENDING:
        count_votes(tx, engine, op)


def end_if_void(tx: Tx, engine: Engine, op: Operation) -> bool:
    """Refuse it if it has expired or was tampered with."""
    if stop := authorize.void(op, tx.now):
        move(tx, engine, op, *stop)
    return stop is not None


def reconsider(tx: Tx, engine: Engine, op: Operation) -> Decision:
    """What present policy asks of it, without reading the source."""
    if op.is_change:
        return checks.decide(tx, engine, op)
    decision = authorize.authorize(facts.as_last_read(tx, engine, op))
    op.concern = decision.concern
    return decision


def count_votes(tx: Tx, engine: Engine, op: Operation, decision: Decision | None = None) -> None:
    """Restate what a pending operation waits for. With enough approvals, or a grant, it goes on."""
    decision = decision or reconsider(tx, engine, op)
    assert decision.requirement
    waiting = votes.still_waiting(decision.requirement, op, decision.votes, tx.now)
    before, op.requirement = op.requirement, decision.votes.with_turn(decision.requirement, tx.now)
    if waiting and not decision.grant:
        is_new_turn = before is not None and before.turn != op.requirement.turn
        recount_in = timing.while_pending(op.requirement)
        move(tx, engine, op, State.PENDING, waiting, due_in=recount_in, is_new_turn=is_new_turn)
    elif op.step:
        move(tx, engine, op, State.READY, plans.in_line(op))  # its plan wakes it
    else:
        # If this node takes it up now, it is spared the commit that takes it from the schedule.
        due_in = timing.LEASE_SECONDS if engine.take_up(tx, op) else 0
        move(tx, engine, op, State.READY, None, due_in=due_in)


def ask_now(tx: Tx, engine: Engine, op: Operation) -> None:
    """For a step with a doubt. People answer it with the rest of the plan, and not at its turn."""
    if op.state is not State.HELD and op.content and op.tool in engine.tools:
        decision = reconsider(tx, engine, op)
        if decision.requirement:
            count_votes(tx, engine, op, decision)


def has_new_build(engine: Engine, op: Operation) -> bool:
    return op.tool in engine.tools and reproposals.has_new_build(op, engine.traits[op.tool])


def misfit(tool: Declaration, op: Operation) -> InvalidInput | None:
    """Why a new build cannot take the stored arguments as they are."""
    assert op.content
    arguments = op.content.arguments
    if op.content.build == tool.build:
        return None
    try:
        tool.arguments.normalise(arguments)
        tool.arguments.values(arguments, op.content.currency)
    except InvalidInput as error:
        return error
    if not tool.is_write or op.target != (tool.loader and tool.loader.target(arguments)):
        return InvalidInput("it acts on something else now.", field="tool")
    return None
