"""People edit a request, correct their edit, and withdraw it. Each makes a new operation."""

import math
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

from sayso.approvals import decide, seating
from sayso.db.base import Tx
from sayso.identity import deputies_sql, sponsors_sql, visibility
from sayso.kernel.checks import concerns
from sayso.kernel.lifecycle import UNSENT, State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity, Principal
from sayso.kernel.model.proposals import readable
from sayso.kernel.model.review import Seats, open_seats
from sayso.node import follow
from sayso.node.runtime import Engine
from sayso.queries import listings, views
from sayso.restore import doubts, forgotten
from sayso.values.documents import Document
from sayso.values.errors import Conflict, Forbidden, InvalidInput
from sayso.values.reasons import CALLER, reason
from sayso.wire import replies, requests
from sayso.writes import claim, drafting, facts, path, submit
from sayso.writes.claim import Decided, Transaction
from sayso.writes.moves import move
from sayso.writes.sql import operations_sql


class Outlook(NamedTuple):
    """Who must approve an edited request."""

    stages: list[list[str]]  # the role of each seat, in their order. Empty if nobody is asked.
    people: list[str]  # who could fill a seat, and how if not in their own right
    is_possible: bool  # they can fill them all
    is_held: bool = False


class _TrialError(Exception):
    """It undoes the transaction in which an edit was tried."""

    def __init__(self, outlook: Outlook) -> None:
        self.outlook = outlook


async def edit(engine: Engine, identity: Identity, request: requests.Edit) -> replies.Operation:
    deciding = await _prepare(engine, identity, request)
    stored, sending = path.start(engine, deciding)
    return views.operation(await follow.as_asked(engine, await stored, request.wait, sending))


async def foresee(engine: Engine, identity: Identity, request: requests.Edit) -> Outlook:
    """The edit is made and undone in one transaction, so this is just what the rules would say."""
    deciding = await _prepare(engine, identity, request)
    try:
        return await engine.store.write(partial(_try, deciding), deciding.locks)
    except _TrialError as tried:
        return tried.outlook


def _try(deciding: Transaction, tx: Tx) -> Outlook:
    raise _TrialError(outlook(tx, deciding.body(tx)[0]))


async def foresee_unchanged(engine: Engine, identity: Identity, operation_id: str) -> Outlook:
    """For an edit that the rules treat as they treat the request now."""

    def read(tx: Tx) -> Outlook:
        op = listings.visible(tx, engine, identity, operation_id).copy()
        op.editors = [*op.editors, identity.caller.name]
        return outlook(tx, op)

    return await engine.store.read(read)


def outlook(tx: Tx, op: Operation) -> Outlook:
    if (need := op.requirement) is None or op.claimed_at:  # as under a standing approval
        return Outlook([], [], True, op.state is State.HELD)
    # As it will be once every stage has waited long enough to be escalated.
    votes = facts.votes_on(tx, op)._replace(asked_since=dict.fromkeys(need.order, 0.0))
    able: dict[str, Principal] = {}
    people: dict[str, str] = {}
    everyone = [deputies_sql.with_covers(tx, it) for it in sponsors_sql.able_people(tx, op.tenant)]
    for person, stage in product(everyone, need.order):
        for seat, voter in votes.capacities(person, need, stage, math.inf):
            able[voter.name] = replace(voter, roles=voter.roles | able.get(voter.name, voter).roles)
            how = f" for {voter.name}" if seat.cover else ""
            people.setdefault(person.name, how + " (once it is escalated)" * seat.escalated)
    stages = [open_seats(seats, [], votes.requesters) for seats in need.order.values()]
    is_possible = not open_seats(need.seats, able.values(), votes.requesters)
    return Outlook(stages, [name + how for name, how in sorted(people.items())], is_possible)


def is_last_editor(person: Principal, op: Operation) -> bool:
    return person.kind == "person" and op.editors[-1:] == [person.name]


async def withdraw(engine: Engine, identity: Identity, request: requests.One) -> Operation:
    """Put back the request as it was before this person edited it. It waits for people again."""
    read = partial(_before_their_edits, engine, identity, request.id)
    old, earlier = await engine.store.read(read)
    if earlier.content is None:
        raise Conflict("The request from before the edit is no longer kept.", code="not_pending")
    new = await _redraft(engine, identity, old, earlier.content.arguments, earlier.repeat_of)
    # The values are not this person's any more, so they may decide it again. And a withdrawal
    # must never be what sends a change that people were asked about.
    new.operation.editors = earlier.editors
    new.operation.requirement = earlier.requirement or old.requirement
    said = "withdrew their edit, so it waits as it was before, in"
    return await path.start(engine, _replacing(engine, identity, old, new, said))[0]


def _before_their_edits(
    engine: Engine, identity: Identity, operation_id: str, tx: Tx
) -> tuple[Operation, Operation]:
    """The request, and the one that this person's latest run of edits began from."""
    old = earlier = listings.visible(tx, engine, identity, operation_id)
    if not is_last_editor(_editor(engine, identity, old.digest, tx, old), old):
        raise Forbidden("Only the person who edited it last can withdraw that edit.")
    editors = list(old.editors)
    while editors[-1:] == [identity.caller.name]:
        editors.pop()
    while earlier.supersedes and earlier.editors != editors:
        earlier = operations_sql.get(tx, earlier.supersedes)
    return old, earlier


def _editor(engine: Engine, identity: Identity, digest: str, tx: Tx, op: Operation) -> Principal:
    person = visibility.person_acting(tx, engine, identity, op)
    decide.require_declared(op, "edited")
    expired = op.has_expired(tx.now)
    if op.state not in UNSENT or expired or op.content is None or op.tool not in engine.tools:
        raise decide.too_late(op)
    decide.check_digest(op, digest)
    decide.require_single(op, "leave it out, and have the right change proposed")
    if op.undoes:
        raise Conflict("An undo is the action's own call, and cannot be edited.", code="is_undo")
    if not may_edit(tx, engine, person, op):
        seating.check_own_right(person, _seats(engine, op), facts.votes_on(tx, op))
    return person


def _seats(engine: Engine, op: Operation) -> Seats:
    """A role that only unaccepted rules ask may stop a write, but not put another in its place."""
    seats = decide.need_of(engine, op).seats
    if engine.held_to and (rules := engine.policy.tools.get(op.tool)):
        seats = {role: seats[role] for role in seats if role in rules.reviewing_roles}
    return seats or {visibility.usual_reviewers(engine, op): 1}


def may_edit(tx: Tx, engine: Engine, person: Principal, op: Operation) -> bool:
    """An editor can no longer approve it, but can still correct it while they are a reviewer."""
    seats, asking = _seats(engine, op), facts.votes_on(tx, op).requesters
    if is_last_editor(person, op):
        # The edit may have taken it to other reviewers than those who were asked at first.
        roles = {*seats, visibility.usual_reviewers(engine, op)}
        if op.supersedes and (earlier := operations_sql.find(tx, op.supersedes)):
            roles |= set(_seats(engine, earlier))
        if any(map(person.holds, roles)):
            return True
    return person.name == op.initiator or any(asking.may_fill(person, role) for role in seats)


async def _prepare(engine: Engine, identity: Identity, request: requests.Edit) -> Transaction:
    old = await engine.find(request.id)
    await engine.store.read(partial(_editor, engine, identity, request.digest, op=old))
    assert old.content
    new = await _redraft(engine, identity, old, old.content.arguments | request.arguments)
    if new.operation.content and new.operation.content.arguments == old.content.arguments:
        raise InvalidInput("the edit changes nothing.", field="arguments")
    return _replacing(engine, identity, old, new, "edited it into")


def _replacing(
    engine: Engine, identity: Identity, old: Operation, new: drafting.Draft, said: str
) -> Transaction:
    body = partial(_supersede, engine, identity, old, new, said)
    return Transaction(body, [*old.locks, *claim.locks(engine, new.operation)], engine.policy)


def _supersede(
    engine: Engine, identity: Identity, as_shown: Operation, new: drafting.Draft, said: str, tx: Tx
) -> Decided:
    old, op = operations_sql.get(tx, as_shown.id), new.operation
    name = _editor(engine, identity, as_shown.digest, tx, old).name
    traits, may_be_forgotten = engine.traits[old.tool], doubts.may_be_forgotten(engine, old)
    op.concern = concerns.after_an_edit(old, traits, new.reading, may_be_forgotten, tx.now)
    old.superseded_by, why = op.id, reason("superseded", f"{name} {said} {op.id}.", CALLER)
    move(tx, engine, old, State.REFUSED, why, actor=name, standing="superseded")
    decided = submit.admit(tx, engine, new)
    if op.state is State.REFUSED and op.reason:
        # Raising undoes both, so a slip in an edit does not cost the original.
        message = f"The edit would be refused, so nothing changed. {op.reason.message}"
        raise Forbidden(message, code=op.reason.code)
    return decided


async def _redraft(
    engine: Engine,
    identity: Identity,
    old: Operation,
    given: Document,
    repeat_of: str | None = None,
) -> drafting.Draft:
    await forgotten.look_before_stop(engine, old)
    tool, parties = engine.tools[old.tool], (old.tenant, old.initiator, old.caller)
    if tool.loader and tool.loader.target(tool.arguments.normalise(given)) != old.target:
        raise InvalidInput("an edit cannot name another record.", field="arguments")
    new = await drafting.draft(engine, tool, parties, given, repeat_of, identity.checked_at)
    op, shown, now = new.operation, old.record, new.reading.snapshot
    if shown and now and (changed := now.changes_since(shown)):
        message = (
            f"{readable(old.target)} changed after this was proposed ({', '.join(changed)}), so"
            " nothing was edited. Send it back, and have it asked for afresh."
        )
        raise Conflict(message, code="record_changed")
    op.token_id, op.credential, op.barred = identity.token_id, identity.credential, old.barred
    op.supersedes, op.editors = old.id, [*old.editors, identity.caller.name]
    op.run_id, op.root_id, op.delegators = old.run_id, old.root_id, old.delegators
    return new
