"""All that the page of one operation shows. What it offers, the use cases check again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from sayso.approvals import decide, edits, outdated
from sayso.approvals import queue_sql as stored
from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.lifecycle import IN_DOUBT, UNSENT, State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.plans import undos_sql
from sayso.presentation import vocabulary
from sayso.presentation.sheet import Sheet
from sayso.presentation.spans import Span
from sayso.queries import finding_sql, listings, views
from sayso.queries.review import records_now
from sayso.queries.review.records_now import News
from sayso.runs import runs_sql
from sayso.tools import undos
from sayso.values import documents
from sayso.values.errors import Conflict
from sayso.values.money import TOTAL
from sayso.wire import replies
from sayso.writes import facts
from sayso.writes.sql import operations_sql

MOST_TOGETHER = 50
_MOST_SIMILAR = 5
_NEED_THE_RECORD = {"approve", "grant", "edit", "unedit"}  # as it was when this was proposed


class Similar(NamedTuple):
    operation: replies.Operation  # without its arguments, which may be large
    sentence: list[Span]


@dataclass(frozen=True)
class OperationPage(Sheet):
    """The sheet, and what this reader can do about it."""

    now: float
    grounds: str  # a decision names it, beside the digest
    progress: str  # changes whenever anything happens to the operation
    offers: frozenset[str]
    target_arguments: list[str]
    similar: list[Similar]
    is_decided_with_its_plan: bool
    undo: replies.UndoCall | None  # that this person may ask for
    open_undo: replies.Operation | None  # that somebody has asked for already
    outlook: edits.Outlook | None  # who can approve it, once an edit has ruled someone out

    @property
    def undo_digest(self) -> str:
        """A form names it, so that no other call is made than the one that was shown."""
        return documents.digest(self.undo.model_dump_json().encode()) if self.undo else ""

    @property
    def is_open_to_a_batch(self) -> bool:
        return self.review.can_decide and not self.is_decided_with_its_plan

    @property
    def may_be_approved_with_others(self) -> bool:
        return "approve" in self.offers and not self.review.must_sign

    def was_shown(self, digest: str, grounds: str) -> bool:
        return (digest, grounds) == (self.op.digest, self.grounds)

    @property
    def ceilings(self) -> dict[str, str]:
        """What a grant made from it must bound, each with the value that it has here."""
        given = {name: self.op.arguments.get(name) for name in self.money.plain}
        given |= {TOTAL: self.total} if self.total else {}
        return {name: amount for name, amount in given.items() if amount is not None}

    @property
    def may_vary(self) -> list[str]:
        """The arguments that such a grant may leave open. No money is left without a ceiling."""
        fixed = self.money.plain if TOTAL in self.ceilings else self.money.holders
        return [each.name for each in self.arguments if each.name not in fixed]


class Several(NamedTuple):
    sheets: list[OperationPage]
    missing: int  # how many do not exist, or are not this reader's to see
    rest: list[str]  # the ids of those for which the page has no room


async def of(engine: Engine, identity: Identity, operation_id: str) -> OperationPage:
    def read(tx: Tx) -> tuple[Operation, OperationPage]:
        op = listings.visible(tx, engine, identity, operation_id)
        return op, _page(tx, engine, identity, op, is_alone=True)

    return (await _completed(engine, identity.caller, [await engine.store.read(read)]))[0]


async def several(engine: Engine, identity: Identity, ids: Sequence[str]) -> Several:
    """Each is shown in full, so a page holds only as many as are quick to show."""

    def read(tx: Tx) -> tuple[int, list[tuple[Operation, OperationPage]]]:
        count, ops = _fitting(tx, engine, identity, ids)
        return count, [(op, _page(tx, engine, identity, op, is_alone=False)) for op in ops]

    count, found = await engine.store.read(read)
    sheets = await _completed(engine, identity.caller, found)
    return Several(sheets, count - len(sheets), list(ids[count:]))


async def news(engine: Engine, identity: Identity, ids: Sequence[str]) -> list[News]:
    """For a page that is open."""
    _, ops = await engine.store.read(lambda tx: _fitting(tx, engine, identity, ids))
    return await records_now.news(engine, identity.caller, ops)


def _fitting(
    tx: Tx, engine: Engine, identity: Identity, ids: Sequence[str]
) -> tuple[int, list[Operation]]:
    part = finding_sql.as_many_as_fit(tx, ids[:MOST_TOGETHER])
    found = {op.id: op for op in operations_sql.many(tx, part)} if part else {}
    ordered = (found[each] for each in part if each in found)
    return len(part), [op for op in ordered if visibility.may_see(engine, identity, op)]


def _page(
    tx: Tx, engine: Engine, identity: Identity, op: Operation, *, is_alone: bool
) -> OperationPage:
    person, tool = identity.caller, engine.tools.get(op.tool)
    review = listings.advised(tx, engine, identity, op)
    undoing = undos_sql.of(tx, op.id) if op.is_made and tool and tool.undo else None
    is_shown = undoing is not None and visibility.may_see(engine, identity, undoing)
    undo = None if undoing or op.undone_at else _undo(engine, person, op)
    is_edit = op.state is State.PENDING and op.editors and visibility.oversees(engine, person, op)
    return OperationPage(
        review,
        tx.now,
        decide.grounds_of(op),
        _progress(op, len(review.history)),
        _offers(tx, engine, person, op, review) | ({"undo"} if undo else set()),
        tool.loader.function.names if tool and tool.loader else [],
        _similar(tx, engine, identity, op, is_alone=is_alone),
        op.state is State.PENDING and not _is_single(op),
        undo,
        views.operation(undoing) if undoing and is_shown else None,
        edits.outlook(tx, op) if is_edit else None,
    )


def _similar(
    tx: Tx, engine: Engine, identity: Identity, op: Operation, *, is_alone: bool
) -> list[Similar]:
    """Among others, only those on the same record. A very large one crowds out the rest."""
    ids = stored.like(tx, op, _MOST_SIMILAR, on_its_record_only=not is_alone)
    others = (operations_sql.get(tx, each) for each in finding_sql.as_many_as_fit(tx, ids))
    seen = (each for each in others if visibility.may_see(engine, identity, each))
    found = []
    for each in islice(seen, _MOST_SIMILAR):
        whole = views.operation(each)
        sentence = vocabulary.sentence(whole, views.sentence(engine, each))
        found.append(Similar(whole.model_copy(update={"arguments": {}}), sentence))
    return found


async def _completed(
    engine: Engine, person: Principal, found: Sequence[tuple[Operation, OperationPage]]
) -> list[OperationPage]:
    """With what only the source and the tool's own code can say."""
    checks, pages = await records_now.of(engine, person, [op for op, _ in found]), []
    for op, page in found:
        check = checks.get(op.id)
        review = await listings.completed(engine, person, op, page.review, check)
        offers = page.offers - _NEED_THE_RECORD if check and check.is_outdated else page.offers
        pages.append(replace(page, review=review, offers=offers))
    return pages


def progress(tx: Tx, engine: Engine, identity: Identity, operation_id: str) -> str:
    op = listings.visible(tx, engine, identity, operation_id)
    return _progress(op, len(audit_sql.of_operation(tx, op.id)))


def _progress(op: Operation, events: int) -> str:
    return f"{events}-{decide.grounds_of(op)}"


def _is_single(op: Operation) -> bool:
    return op.step is None or op.step.was_gathered


def _undo(engine: Engine, person: Principal, op: Operation) -> replies.UndoCall | None:
    if not (op.is_write and op.is_made) or op.undoes:
        return None
    try:
        tool, _, arguments = undos.call(engine.tools, op)
    except Conflict:
        return None
    may_call = engine.policy.tools[tool].might_permit(person)
    return replies.UndoCall(tool=tool, arguments=arguments) if may_call else None


def _offers(
    tx: Tx,
    engine: Engine,
    person: Principal,
    op: Operation,
    review: replies.Review,
) -> frozenset[str]:
    is_unsent, is_initiator = op.state in UNSENT, person.name == op.initiator
    is_owner, need = person.acts_as(engine.owner_of(op)), decide.need_of(engine, op)
    votes = facts.votes_on(tx, op)
    in_own_right = any(votes.requesters.may_fill(person, role) for role in need.seats)
    one_yes_will_do = sum(need.seats.values()) == 1 and not (op.concern or need.signed)
    run_is_open = op.run_id is not None and runs_sql.get(tx, op.run_id).is_open(tx.now)
    may_approve = review.can_decide and _is_single(op)
    can_be_edited = bool(review.tool and review.build) and _is_single(op) and not op.undoes
    may_edit = is_unsent and can_be_edited and edits.may_edit(tx, engine, person, op)
    is_editor = edits.is_last_editor(person, op)
    offered = {
        "approve": may_approve,
        "reject": is_unsent and votes.any_seat(person, need, tx.now) is not None,
        "edit": may_edit,
        "unedit": may_edit and is_editor,
        "send_back": op.state is State.PENDING and outdated.may_send_back(tx, engine, person, op),
        "withdraw": is_unsent and decide.has_approved(tx, op, person),
        "grant": may_approve and in_own_right and one_yes_will_do and run_is_open,
        "cancel": is_unsent and (is_initiator or is_editor or is_owner or person.is_admin),
        "manual": is_unsent and (is_initiator or visibility.has_a_say(engine, person, op)),
        "recheck": op.is_stuck or op.state in IN_DOUBT,
        "finding": is_owner and op.state in (*IN_DOUBT, State.UNVERIFIED),
    }
    # To make it by hand must not be a way round its approval, or round a retry that has paid it.
    is_unsafe = op.state is State.PENDING or (review.advice and review.advice.rules_out_by_hand)
    offered["manual"] &= not (op.is_change or is_unsafe)
    return frozenset(name for name, is_offered in offered.items() if is_offered)
