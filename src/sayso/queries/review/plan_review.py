"""A plan as a reviewer must see it. Only staff get records, origins, undo calls and flags."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.checks.votes import Seat, Votes
from sayso.kernel.lifecycle import UNSENT, State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity, Principal
from sayso.kernel.model.proposals import Snapshot
from sayso.kernel.planning import endings, plans
from sayso.node.runtime import Engine
from sayso.plans import reading, sharing, totals
from sayso.plans.reading import Loaded
from sayso.queries import next_steps, views
from sayso.queries.review import previews, record_views, records_now, rejections, stages, unusual
from sayso.queries.views import shown
from sayso.restore import reconcile
from sayso.runs import runs_sql
from sayso.tools import undos
from sayso.values.documents import Document
from sayso.wire import replies, requests
from sayso.writes import facts


class Read(NamedTuple):
    """What one transaction has found. Tool code runs only after it."""

    loaded: Loaded
    votes: dict[str, Votes]  # by step
    review: replies.PlanReview  # without its steps
    flags: unusual.Found
    rejections: dict[str, list[replies.Rejection]]  # by step
    advice: dict[str, replies.Advice | None]  # by step


class _Change(NamedTuple):
    before: Snapshot | None = None
    preview: Document | None = None
    follows: int | None = None


async def review(engine: Engine, identity: Identity, request: requests.One) -> replies.PlanReview:
    found = await engine.store.read(lambda tx: read(tx, engine, identity, request.id))
    return await with_steps(engine, identity.caller, found)


def read(tx: Tx, engine: Engine, identity: Identity, plan_id: str) -> Read:
    loaded, reader = reading.load(tx, engine, identity, plan_id), identity.caller
    votes = {op.id: facts.votes_on(tx, op) for op in loaded.seen}
    overseen = [op for op in loaded.seen if visibility.oversees(engine, reader, op)]
    flags = unusual.among(engine.tools, overseen)
    waiting = [op for op in loaded.seen if op.state is State.PENDING]
    lead, seat = _lead(reader, [] if plans.must_stop(loaded.plan) else waiting, votes, tx.now)
    need = lead.requirement if lead else None
    # A reviewer of one decision has given it on each step at the same instant.
    given = {(it.approver, it.given_at): it for each in votes.values() for it in each.approvals}
    runs = {op.run_id for op in overseen}
    run_id = runs.pop() if len(runs) == 1 else None
    names = [name for name in dict.fromkeys(op.tool for op in loaded.seen) if name in engine.tools]
    first = loaded.seen[0].step
    whole = replies.PlanReview(
        plan=reading.view(engine, identity, loaded),
        was_gathered=bool(first and first.was_gathered),
        steps=[],
        tools=[views.tool(tx, engine, engine.tools[name]) for name in names],
        run=shown(replies.Run, runs_sql.get(tx, run_id)) if run_id else None,
        causes=unusual.causes(waiting),
        flags=flags.of_plan,
        stages=stages.of(need, votes[lead.id], tx.now) if lead and need else [],
        approvals=[shown(replies.Approval, each) for each in given.values()],
        can_decide=seat is not None,
        obstacle=stages.obstacle(reader, need, votes[lead.id], tx.now) if lead and need else None,
        must_sign=any(_must_sign(reader, op, votes[op.id], tx.now) for op in waiting),
        decides_for=seat.cover.reviewer.name if seat and seat.cover else None,
    )
    earlier = {op.id: rejections.before(tx, engine, reader, op) for op in waiting}
    stopped = [op for op in overseen if not endings.went_with_its_plan(op.reason)]
    advice = {op.id: next_steps.advice(tx, engine, identity, op) for op in stopped}
    return Read(loaded, votes, whole, flags, earlier, advice)


def _must_sign(reader: Principal, op: Operation, votes: Votes, now: float) -> bool:
    need = op.requirement
    if not (need and need.signed):
        return False
    seat = votes.seat_for(reader, need, now)
    return seat is not None and seat.stage in need.signed


def _lead(
    reader: Principal, waiting: Sequence[Operation], votes: dict[str, Votes], now: float
) -> tuple[Operation | None, Seat | None]:
    """The step whose review stands for the plan's. Of the reader's, it is the least approved."""
    found = [
        (seat is not None, len(votes[op.id].missing(need, now)), op, seat)
        for op in waiting
        if (need := op.requirement)
        for seat in [votes[op.id].seat_for(reader, need, now)]
    ]
    return max(found, key=lambda it: it[:2])[2:] if found else (None, None)


async def with_steps(
    engine: Engine, reader: Principal, found: Read, without: Collection[str] = ()
) -> replies.PlanReview:
    """`without` are steps that the reader means to leave out, so that no record rests on them."""
    changes = await _changes(engine, reader, found.loaded.seen, without)
    checks = await records_now.of(engine, reader, found.loaded.seen)
    steps = []
    for op in found.loaded.seen:
        tool, total = engine.tools.get(op.tool), totals.total_of(engine, op)
        change, is_staff = changes.get(op.id, _Change()), op.id in changes
        step = replies.StepReview(
            id=op.id,
            sentence=views.sentence(engine, op),
            build=op.content.build if op.content else None,
            total=None if total is None else f"{total:f}",
            flags=found.flags.of_steps.get(op.id, []),
            origins=views.origins(op) if is_staff else [],
            record=record_views.of(engine, op.tool, change.before) if change.before else None,
            preview=change.preview,
            follows=change.follows,
            writes=list(tool.writes) if tool and tool.writes is not None else None,
            undo=_undo(engine, op, is_staff=is_staff),
            existing=await reconcile.existing(engine, reader, op),
            record_now=checks.get(op.id),
            advice=found.advice.get(op.id),
            rejections=found.rejections.get(op.id, []),
        )
        steps.append(step)
    return found.review.model_copy(update={"steps": steps})


async def _changes(
    engine: Engine, reader: Principal, steps: Sequence[Operation], without: Collection[str]
) -> dict[str, _Change]:
    """Each record as the earlier steps that are still in have left it, or are expected to."""
    changes: dict[str, _Change] = {}
    latest: dict[Hashable, tuple[int, Snapshot]] = {}
    for op in (each for each in steps if visibility.oversees(engine, reader, each)):
        assert op.step
        follows, expected = latest.get(sharing.reading_of(engine, op), (None, None))
        was_read_in_its_turn = op.claimed_at or op.step.follows
        before = op.record_at_claim if was_read_in_its_turn else expected or op.proposal.snapshot
        preview = await previews.expected(engine, op, before)
        changes[op.id] = _Change(before, preview, follows)
        is_out = plans.progress_of(op) in ("left_out", "stopped", "failed")
        if before and not is_out and not (op.id in without and op.state in UNSENT):
            after = op.step.left or replace(before, fields=before.fields | (preview or {}))
            latest[sharing.reading_of(engine, op)] = op.step.position, after
    return changes


def _undo(engine: Engine, op: Operation, *, is_staff: bool) -> replies.UndoCall | None:
    if not (op.step and (undo := op.step.undo)):
        return None
    tool = engine.tools.get(op.tool)
    later = undos.known_only_afterwards(tool) if tool else []
    known = {name: each for name, each in undo.arguments.items() if name not in later}
    return replies.UndoCall(tool=undo.tool, arguments=known if is_staff else None, later=later)
