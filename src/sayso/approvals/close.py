"""The ways in which people, and callers, end an operation that the gate cannot."""

import asyncio
from functools import partial

from sayso.approvals import edits
from sayso.approvals.decide import require_declared, too_late, with_comment
from sayso.db.base import Tx
from sayso.identity import credentials, visibility
from sayso.kernel.judge import USUAL_LAG_SECONDS, Look
from sayso.kernel.lifecycle import IN_DOUBT, IN_WORDS, UNSENT, State
from sayso.kernel.model.operations import Operation, Send, Standing
from sayso.kernel.model.principals import Identity, Principal
from sayso.node import follow
from sayso.node.runtime import Engine, no_such_operation
from sayso.queries import next_steps, views
from sayso.restore import forgotten
from sayso.values.errors import Conflict, Forbidden, InvalidInput
from sayso.values.reasons import CALLER, reason
from sayso.wire import replies, requests
from sayso.writes import confirm, overdue, readback
from sayso.writes.moves import move
from sayso.writes.sql import operations_sql, schedule_sql

_RECHECK_SECONDS = 2.0
_FIRST_LOOK_SECONDS = 2.0


async def cancel(
    engine: Engine, identity: Identity, request: requests.Closure
) -> replies.Operation:
    op = await engine.find(request.id)
    # A ready write is cancelled without searching the source first, or it might be sent meanwhile.
    if op.state is not State.READY and visibility.may_see(engine, identity, op):
        await forgotten.look_before_stop(engine, op)
    body = partial(cancel_unsent, engine, identity, request.comment)
    return views.operation(await engine.change(op, body))


def cancel_unsent(
    engine: Engine, identity: Identity, comment: str | None, tx: Tx, op: Operation
) -> Operation:
    who = credentials.current(tx, identity)
    visibility.require(engine, who, op)
    is_own = visibility.is_own(who, op) and visibility.is_in_run(who, op)
    asked_for_it = is_own or who.caller.name == op.initiator or edits.is_last_editor(who.caller, op)
    if not (asked_for_it or who.caller.is_admin or who.caller.acts_as(engine.owner_of(op))):
        raise Forbidden("Whoever asked may cancel it, or its owner. A reviewer rejects it.")
    if op.state not in UNSENT:
        raise too_late(op)
    why = reason("cancelled", with_comment(f"{who.caller.name} cancelled it", comment), CALLER)
    move(tx, engine, op, State.REFUSED, why, actor=who.caller.name)
    return op


async def take_over(
    engine: Engine, identity: Identity, request: requests.Closure
) -> replies.Operation:
    def hand_over(tx: Tx, op: Operation) -> Operation:
        person, owner = visibility.person_acting(tx, engine, identity, op), engine.owner_of(op)
        require_declared(op, "made by hand")
        if not (person.name == op.initiator or visibility.has_a_say(engine, person, op)):
            raise Forbidden("Whoever asked, its reviewers or its owner may take it over.")
        if op.state not in UNSENT:
            raise too_late(op)
        start = f"{person.name} took it over, and the gate will not send it"
        message = with_comment(start, request.comment)
        step = _by_hand(engine, op, person.name)
        if next_steps.lacks_approval(tx, engine, op):
            step = f"It has not been approved, so that comes first. {step}"
        why = reason("done_by_hand", message, owner, next_step=step)
        # It counts as applied, so that a retry does not make the change a second time.
        move(tx, engine, op, State.REFUSED, why, actor=person.name, standing="applied")
        return op

    op = await engine.find(request.id)
    if visibility.may_see(engine, identity, op):
        await forgotten.look_before_stop(engine, op)
    return views.operation(await engine.change(op, hand_over))


def _by_hand(engine: Engine, op: Operation, name: str) -> str:
    tool = engine.tools.get(op.tool)
    return f"{name} finishes it by hand. {(tool and tool.manual) or ''}".strip()


async def resolve(
    engine: Engine, identity: Identity, request: requests.Finding
) -> replies.Operation:
    if request.applied and request.next_by:
        raise InvalidInput("is only for a change that was not applied.", field="next_by")

    def finder(tx: Tx, op: Operation) -> Principal:
        person, owner = visibility.person_acting(tx, engine, identity, op), engine.owner_of(op)
        if not person.holds(owner):
            raise Forbidden(f"Only the action's owner, {owner}, may record a finding.")
        if op.state not in (*IN_DOUBT, State.UNVERIFIED):
            message = f"It takes no finding, because {IN_WORDS[op.state]}."
            raise Conflict(message, code="not_in_doubt")
        if op.lease_until and op.lease_until > tx.now:
            raise Conflict("The gate is sending it again right now.", code="in_flight")
        if not request.applied and overdue.is_alive(tx, engine, op):
            message = (
                "The sending timed out, but is still running or has only just ended, so the"
                " change may yet appear. Do not make it by hand. The gate keeps reading."
            )
            raise Conflict(message, code="in_flight")
        return person

    def check(tx: Tx) -> tuple[Operation, float]:
        if not (op := operations_sql.find(tx, request.id)):
            raise no_such_operation()
        finder(tx, op)
        return op, tx.now

    def record(tx: Tx, op: Operation) -> Operation:
        person = finder(tx, op)
        if len(op.sends) != len(checked.sends):
            raise Conflict("The gate has just sent it again. Look again.", code="in_flight")
        op.lease_until = None
        _record_finding(tx, engine, op, person.name, request)
        return op

    checked, now = await engine.store.read(check)
    if not request.applied:
        if request.next_by:  # nobody will be asked before it is made again
            await asyncio.sleep(_lag_left(checked.sends, now))
        await _require_absence(engine, checked, now)
    return views.operation(await engine.change(checked, record))


def _lag_left(sends: list[Send], now: float) -> float:
    """How long the source may still need to show a write that has only just been given up."""
    ended_at = max((each.ended_at or 0.0 for each in sends if not each.closed_at), default=0.0)
    return min(max(ended_at + USUAL_LAG_SECONDS - now, 0.0), USUAL_LAG_SECONDS)


async def _require_absence(engine: Engine, op: Operation, now: float) -> None:
    """What the person saw may be out of date. A source that cannot be read leaves it to them."""
    tool, content = engine.tools.get(op.tool), op.content
    if not (tool and tool.readback and content):
        return
    found = await readback.find(engine, tool, content, op.sends, op.evidence)
    expected = readback.expected(tool, content)
    # An effect with other values is not this change. One that is there twice is.
    is_shown = found.basis != "respelt" and any(
        each.status != "failed" and not expected.differences(each) for each in found.effects
    )
    if is_shown:
        look = Look(op.state, op.sends, now, found)
        await engine.change(op, partial(confirm.settle, engine=engine, look=look))
        how = "taken and not finished" if found.verdict == "pending" else "made"
        message = f"The other system shows this change as {how}. Do not make it again."
        raise Conflict(message, code="source_shows_it")
    if op.is_settling and found.verdict in ("absent", "unreadable"):
        message = "The other system has taken it and may yet finish. Do not make it again."
        raise Conflict(message, code="in_flight")


def _record_finding(
    tx: Tx, engine: Engine, op: Operation, name: str, finding: requests.Finding
) -> None:
    """Its standing decides what a retry gets: this answer, a run by policy, or a reviewer."""
    owner, tool = engine.owner_of(op), engine.tools.get(op.tool)
    what = "was applied" if finding.applied else "was not applied"
    message = f"{name} found that it {what}: {finding.evidence}"
    standing: Standing | None
    if finding.applied:
        standing, why = "applied", reason("finding", message, owner)
    elif finding.next_by == "person":
        step = f"{_by_hand(engine, op, name)} The agent must not repeat it."
        standing, why = "applied", reason("finding", message, owner, next_step=step)
    elif finding.next_by == "agent":
        step = "{Who} proposes it again. Nobody makes it by hand."
        standing, why = None, reason("finding", message, CALLER, next_step=step, retry=True)
    else:
        step = "{Who} may propose it again. A reviewer then checks that nobody made it by hand."
        standing, why = "lapsed", reason("finding", message, CALLER, next_step=step, retry=True)
    may_turn_up = not finding.applied and tool and tool.readback
    move(
        *(tx, engine, op, State.RESOLVED, why),
        due_in=_FIRST_LOOK_SECONDS if may_turn_up else None,
        actor=name,
        standing=standing,
        applied=finding.applied,
        next_by=finding.next_by,
    )


async def recheck(
    engine: Engine, identity: Identity, request: requests.Follow
) -> replies.Operation:
    def wake(tx: Tx, op: Operation) -> Operation:
        visibility.require(engine, credentials.current(tx, identity), op)
        if op.state is State.HELD or op.state in IN_DOUBT:
            schedule_sql.set_due(tx, op.id, tx.now)
            engine.announce_work(tx)
        return op

    op = await engine.change(await engine.find(request.id), wake)
    seconds = _RECHECK_SECONDS if request.wait is None else request.wait
    stuck = {op.state} & {State.HELD, *IN_DOUBT}
    return views.operation(await follow.while_in(engine, op, stuck, seconds))
