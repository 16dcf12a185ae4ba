"""The ways in which people, and callers, end an operation that the gate cannot."""

import asyncio
from functools import partial

from sayso.approvals import edits
from sayso.approvals.decide import require_declared, too_late, with_comment
from sayso.db.base import Tx
from sayso.identity import credentials, visibility
from sayso.kernel import findings, searches
from sayso.kernel.judge import Look
from sayso.kernel.lifecycle import IN_DOUBT, IN_WORDS, UNSENT, State
from sayso.kernel.model.operations import Operation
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
from sayso.writes.sql import operations_sql

_STUCK = IN_DOUBT | {State.HELD}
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
    op = await engine.find(request.id)
    if visibility.may_see(engine, identity, op):
        await forgotten.look_before_stop(engine, op)
    body = partial(_hand_over, engine, identity, request.comment)
    return views.operation(await engine.change(op, body))


def _hand_over(
    engine: Engine, identity: Identity, comment: str | None, tx: Tx, op: Operation
) -> Operation:
    person, owner = visibility.person_acting(tx, engine, identity, op), engine.owner_of(op)
    require_declared(op, "made by hand")
    if not (person.name == op.initiator or visibility.has_a_say(engine, person, op)):
        raise Forbidden("Whoever asked, its reviewers or its owner may take it over.")
    if op.state not in UNSENT:
        raise too_late(op)
    message = with_comment(f"{person.name} took it over, and the gate will not send it", comment)
    step = _by_hand(engine, op, person.name)
    if next_steps.lacks_approval(tx, engine, op):
        step = f"It has not been approved, so that comes first. {step}"
    why = reason("done_by_hand", message, owner, next_step=step)
    # It counts as applied, so that a retry does not make the change a second time.
    move(tx, engine, op, State.REFUSED, why, actor=person.name, standing="applied")
    return op


def _by_hand(engine: Engine, op: Operation, name: str) -> str:
    return f"{name} finishes it by hand. {engine.traits_of(op).manual or ''}".strip()


async def resolve(
    engine: Engine, identity: Identity, request: requests.Finding
) -> replies.Operation:
    if request.applied and request.next_by:
        raise InvalidInput("is only for a change that was not applied.", field="next_by")
    op, now = await engine.store.read(partial(_awaiting_a_finding, engine, identity, request))
    if not request.applied:
        if request.next_by:  # nobody will be asked before it is made again
            await asyncio.sleep(searches.before_a_finding(op.sends, now))
        await _require_absence(engine, op, now)
    body = partial(_record_finding, engine, identity, request, len(op.sends))
    return views.operation(await engine.change(op, body))


def _awaiting_a_finding(
    engine: Engine, identity: Identity, finding: requests.Finding, tx: Tx
) -> tuple[Operation, float]:
    if not (op := operations_sql.find(tx, finding.id)):
        raise no_such_operation()
    _finder(tx, engine, identity, finding, op)
    return op, tx.now


def _finder(
    tx: Tx, engine: Engine, identity: Identity, finding: requests.Finding, op: Operation
) -> Principal:
    """Raises unless they may record this finding now."""
    person, owner = visibility.person_acting(tx, engine, identity, op), engine.owner_of(op)
    if not person.holds(owner):
        raise Forbidden(f"Only the action's owner, {owner}, may record a finding.")
    if op.state not in (*IN_DOUBT, State.UNVERIFIED):
        raise Conflict(f"It takes no finding, because {IN_WORDS[op.state]}.", code="not_in_doubt")
    if op.lease_until and op.lease_until > tx.now:
        raise Conflict("The gate is sending it again right now.", code="in_flight")
    if not finding.applied and overdue.is_alive(tx, engine, op):
        message = (
            "The sending timed out, but is still running or has only just ended, so the"
            " change may yet appear. Do not make it by hand. The gate keeps reading."
        )
        raise Conflict(message, code="in_flight")
    return person


async def _require_absence(engine: Engine, op: Operation, now: float) -> None:
    """What the person saw may be out of date. A source that cannot be read leaves it to them."""
    tool, content = engine.tools.get(op.tool), op.content
    if not (tool and tool.readback and content):
        return
    found = await readback.find(engine, tool, content, op.sends, op.evidence)
    if findings.is_contradicted(found, readback.expected(tool, content)):
        look = Look(op.state, op.sends, now, found)
        await engine.change(op, partial(confirm.settle, engine=engine, look=look))
        how = "taken and not finished" if found.verdict == "pending" else "made"
        message = f"The other system shows this change as {how}. Do not make it again."
        raise Conflict(message, code="source_shows_it")
    if op.is_settling and found.verdict in ("absent", "unreadable"):
        message = "The other system has taken it and may yet finish. Do not make it again."
        raise Conflict(message, code="in_flight")


def _record_finding(
    engine: Engine, identity: Identity, finding: requests.Finding, sends: int, tx: Tx, op: Operation
) -> Operation:
    name = _finder(tx, engine, identity, finding, op).name
    if len(op.sends) != sends:
        raise Conflict("The gate has just sent it again. Look again.", code="in_flight")
    applied, traits = finding.applied, engine.traits_of(op)
    message = f"{name} found that it was {'' if applied else 'not '}applied: {finding.evidence}"
    by_hand = _by_hand(engine, op, name)
    standing, why = findings.outcome(applied, finding.next_by, message, traits.owner, by_hand)
    op.lease_until = None
    move(
        *(tx, engine, op, State.RESOLVED, why),
        due_in=_FIRST_LOOK_SECONDS if traits.has_readback and not applied else None,
        actor=name,
        standing=standing,
        applied=applied,
        next_by=finding.next_by,
    )
    return op


async def recheck(
    engine: Engine, identity: Identity, request: requests.Follow
) -> replies.Operation:
    op = await engine.change(await engine.find(request.id), partial(_wake, engine, identity))
    seconds = _RECHECK_SECONDS if request.wait is None else request.wait
    return views.operation(await follow.while_in(engine, op, _STUCK & {op.state}, seconds))


def _wake(engine: Engine, identity: Identity, tx: Tx, op: Operation) -> Operation:
    visibility.require(engine, credentials.current(tx, identity), op)
    if op.state in _STUCK:
        engine.wake(tx, op.id)
    return op
