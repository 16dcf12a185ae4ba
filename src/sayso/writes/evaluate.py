"""Decide, in one transaction, whether an unsent operation stops or is claimed."""

from dataclasses import dataclass, replace

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.kernel import duplicates, restoring, revoking
from sayso.kernel.checks import Case, altered, first_stop, still_waiting
from sayso.kernel.duplicates import ALREADY_THERE
from sayso.kernel.lifecycle import State, Stop
from sayso.kernel.operations import Concern, Operation, Reading, Send
from sayso.kernel.proposals import Content, Snapshot
from sayso.kernel.review import Approval
from sayso.node.runtime import LEASE_SECONDS, Engine
from sayso.runs import origins, runs_sql
from sayso.tools.context import Grant
from sayso.tools.declaration import Declaration
from sayso.values import provenance
from sayso.values.documents import Document
from sayso.values.errors import InvalidInput
from sayso.values.reasons import CALLER, reason
from sayso.writes import cases, operations_sql, trail_sql, waivers
from sayso.writes.moves import BY_HAND, backoff, may_be_forgotten, move, record_proposal

SOURCE_RETRY_SECONDS = 8.0


@dataclass(frozen=True, slots=True)
class Claim:
    """The committed right to send these bytes once. `sends` ends with this attempt."""

    operation: Operation
    content: Content
    sends: list[Send]
    grants: tuple[Grant, ...]


def bind(tool: Declaration, content: Content, snapshot: Snapshot | None) -> Content:
    """The content for this build and this reading of its record. Raises if it does not fit."""
    currency = tool.currency_of(content.arguments, snapshot)
    return Content(
        *(content.operation, content.tenant, content.initiator, content.caller, content.tool),
        build=tool.build,
        target=content.target,
        arguments=tool.arguments.in_currency(content.arguments, currency),
        currency=currency,
        expected_version=snapshot.version if snapshot else None,
    )


def evaluate(tx: Tx, engine: Engine, op: Operation, reading: Reading) -> Claim | None:
    """For an operation that is stored."""
    if closed(tx, engine, op):
        return None
    tool = engine.tools[op.tool]
    try:
        incomparable = _propose_afresh(tx, op, tool, reading)
    except InvalidInput as error:
        move(tx, engine, op, *no_longer_fits(error))
        return None
    everyone, recent = cases.twins(tx, op, tool, reading)
    _raise(op, duplicates.concern(op, everyone, recent, tool.irreversible, tx.now))
    if incomparable and op.state is State.HELD:
        message = f"It was held, and {incomparable}. {BY_HAND}"
        _raise(op, Concern("possibly_done", message, tx.now))
    return stop_or_claim(tx, engine, op, reading, recent)


def closed(tx: Tx, engine: Engine, op: Operation) -> bool:
    """Refuse it if it has expired or was tampered with."""
    if op.content is None:
        move(tx, engine, op, *altered())
    elif op.has_expired(tx.now):
        message = f"It was {op.state} for too long, and did not run."
        move(tx, engine, op, State.REFUSED, reason("request_expired", message, CALLER))
    return op.state is State.REFUSED


def no_longer_fits(error: InvalidInput) -> Stop:
    message = f"The stored arguments no longer fit the tool or its record ({error})"
    return Stop(State.REFUSED, reason("tool_changed", message, CALLER))


def _propose_afresh(tx: Tx, op: Operation, tool: Declaration, reading: Reading) -> str | None:
    """Follow a new build, or a record that moved unreviewed. Says why, if it cannot be compared."""
    assert op.content
    before, after = op.proposal.snapshot, reading.snapshot
    moved = bool(after and (before is None or after.changes_since(before)))
    reviewed = moved and (op.state is State.PENDING or bool(cases.votes(tx, op).approvals))
    if op.content.build != tool.build or (moved and not reviewed):
        snapshot = after or before
        proposal = bind(tool, op.content, snapshot).seal(op.proposal.number + 1, snapshot)
        operations_sql.replace_proposal(tx, op, proposal)
        record_proposal(tx, op, None)
    if before and moved:
        return f"{op.target} changed meanwhile"
    if tool.readback and tool.readback.is_state:
        return None  # to set a value or remove a record a second time does no harm
    if tool.loader is None or (after and (before is None or after.version is None)):
        return "there is no version of a record to compare"
    return None


def _raise(op: Operation, concern: Concern | None) -> None:
    earlier = op.concern
    if concern and earlier:
        added = "" if concern.message in earlier.message else f" {concern.message}"
        concern = replace(concern, code=earlier.code, message=earlier.message + added)
    op.concern = concern or earlier


def stop_or_claim(
    tx: Tx, engine: Engine, op: Operation, reading: Reading, recent: list[duplicates.Twin]
) -> Claim | None:
    assert op.content
    edited = operations_sql.find(tx, op.supersedes) if op.is_new and op.supersedes else None
    if edited and (told := revoking.told(edited)):  # an edit keeps what that token asked for
        op.concern = revoking.doubt(op.concern, " ".join(told), tx.now)
    if edited and restoring.is_doubted(edited):  # its reconciliation may have ended since
        op.concern = restoring.doubt(op.concern, tx.now)
    elif edited and may_be_forgotten(engine, edited):
        message = f"It replaces {edited.id}, which may have been made already."
        _raise(op, Concern("possibly_done", message, tx.now))
    if reading.already_there and not (op.concern and ALREADY_THERE in op.concern.message):
        _raise(op, Concern("possible_duplicate", ALREADY_THERE, tx.now))
    if op.is_write:
        op.origins = origins.trace(tx, engine, op, reading.snapshot or op.proposal.snapshot)
    case = cases.gather(tx, engine, op, op.content, reading, recent)
    stop = first_stop(case)
    if stop is None:
        op.requirement = case.requirement
        return claim(tx, engine, case, [])
    if op.is_new and stop.reason.code == "not_permitted" and (record := op.proposal.snapshot):
        # The record's version and currency would show in the digest and the arguments, and so
        # tell the caller that it exists.
        op.proposal = bind(engine.tools[op.tool], op.content, None).seal(1, record)
        op.digest = op.proposal.digest
    if stop.state is State.PENDING:
        op.requirement = case.requirement
    elif stop.state is State.HELD and not op.is_write:
        # Nobody comes back for a read's answer, so it is not kept waiting.
        stop = Stop(State.REFUSED, replace(stop.reason, retry=True))
    elif stop.state is State.HELD and (manual := engine.tools[op.tool].manual):
        step = f"{stop.reason.next_step} Or a person takes it over, then does it by hand: {manual}"
        stop = Stop(State.HELD, replace(stop.reason, next_step=step))
    move(tx, engine, op, *stop, due_in=_next_look(case, stop))
    return None


def _next_look(case: Case, stop: Stop) -> float | None:
    if stop.state is State.READY:
        # Behind a write that has just ended, it needs only a fresh reading.
        return LEASE_SECONDS if any(each.holds_it_now for each in case.neighbours) else 0.0
    is_unread = stop.reason.code == "source_unavailable" or case.reading.drifted
    if stop.state is State.HELD and is_unread:
        return backoff(case.now - case.operation.created_at, SOURCE_RETRY_SECONDS)
    return None


def claim(tx: Tx, engine: Engine, case: Case, earlier: list[Send]) -> Claim:
    """7. Spend the approvals, reserve the limits, and record the attempt."""
    op, reading, content = case.operation, case.reading, case.operation.content
    assert content
    need = case.requirement
    spent = [
        each
        for each in case.votes.approvals
        if need and each.is_live(need, tx.now) and case.votes.is_eligible(each.approver, need)
    ]
    authority: Document = {
        "approvers": sorted({each.approver for each in spent}),
        "rules": list(case.waived_by),
        "grant": case.grant and case.grant.id,
        "reader": case.reader,
        "policy": engine.policy.digest,
        "release": engine.release,
    }
    if guard := engine.tools[op.tool].guarded_by:
        authority["guarded_by"] = guard  # so that a later build can still close this attempt
    if reading.nothing_to_remove:
        authority["nothing_to_remove"] = True  # so no rule or person was asked, and it is not sent
    snapshot = None if reading.snapshot == op.proposal.snapshot else reading.snapshot
    baseline = earlier[0].baseline if earlier else reading.baseline
    send = Send(len(earlier) + 1, op.digest, authority, tx.now, snapshot, baseline)
    op.sends = [*earlier, send]
    op.claimed_at, op.lease_until = op.claimed_at or tx.now, tx.now + LEASE_SECONDS
    if earlier:
        move(tx, engine, op, op.state, op.reason)
    else:
        checked = authority | audit_sql.naming(record=snapshot)
        move(tx, engine, op, State.RUNNING, None, digest=op.digest, **checked)
        _spend(tx, engine, case, content, spent)
    return Claim(op, content, [*earlier, send], waivers.for_tool_code(tx, engine, case))


def _spend(tx: Tx, engine: Engine, case: Case, content: Content, spent: list[Approval]) -> None:
    op = case.operation
    trail_sql.spend_approvals(tx, op.id, spent)
    if grant := case.grant:
        runs_sql.spend_grant(tx, grant.id)
        waiver = Approval("grant", grant.id, None, op.digest, None, tx.now, grant.expires_at, True)
        trail_sql.add_approval(tx, op.id, waiver)
    elif spent:
        origins.remember(tx, op, provenance.approved(op.origins, op.tool, op.id))
    if (limits := engine.policy.tools[op.tool].limits) and not case.reading.nothing_to_remove:
        trail_sql.reserve(
            tx, limits, cases.counted(op), cases.units(engine.tools[op.tool], content) or 0
        )


def as_it_stands(tx: Tx, engine: Engine, op: Operation, snapshot: Snapshot | None) -> Case:
    """The case on current policy and authority, with the record as it was last read."""
    assert op.content
    reading = Reading(tx.now, snapshot or op.proposal.snapshot)
    _, recent = cases.twins(tx, op, engine.tools[op.tool], reading)
    return cases.gather(tx, engine, op, op.content, reading, recent)


def count_votes(tx: Tx, engine: Engine, op: Operation, case: Case | None = None) -> None:
    """Restate what a pending operation waits for. With enough approvals, or a grant, it goes on.

    `case` is one that this transaction gathered, and has since only added an approval to.
    """
    votes = cases.votes(tx, op) if case else None
    case = case or as_it_stands(tx, engine, op, None)
    assert case.requirement
    waiting = still_waiting(case.requirement, op, votes or case.votes, tx.now)
    op.requirement = case.requirement
    if waiting and not case.grant:
        move(tx, engine, op, State.PENDING, waiting)
    else:
        # Taken up here, it is spared the commit that would take it from the schedule.
        due_in = LEASE_SECONDS if engine.take_up(tx, op) else 0
        move(tx, engine, op, State.READY, None, due_in=due_in)
