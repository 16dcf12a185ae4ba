"""All that the page of one operation shows. What it offers, the use cases check again."""

from dataclasses import dataclass, replace

from sayso.approvals import decide, queue
from sayso.approvals import queue_sql as stored
from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.lifecycle import IN_DOUBT, UNSENT, State
from sayso.kernel.operations import Operation
from sayso.kernel.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.queries import listings
from sayso.restore import reconcile
from sayso.runs import runs_sql
from sayso.values.errors import Forbidden
from sayso.wire import replies
from sayso.writes import cases, operations_sql

_MOST_SIMILAR = 5


@dataclass(frozen=True)
class Dossier:
    now: float
    review: replies.Review
    grounds: str  # a decision names it, beside the digest
    progress: str  # changes whenever anything happens to the operation
    offers: frozenset[str]
    obstacle: str | None  # why this person may not decide it
    target_arguments: list[str]
    similar: list[queue.Summary]


async def of(engine: Engine, identity: Identity, operation_id: str) -> Dossier:
    person = identity.caller

    def read(tx: Tx) -> tuple[Operation, Dossier]:
        op = listings.visible(tx, engine, identity, operation_id)
        review, tool = listings.review_of(tx, engine, person, op), engine.tools.get(op.tool)
        obstacle = _obstacle(tx, engine, person, op)
        others = (operations_sql.get(tx, each) for each in stored.like(tx, op, _MOST_SIMILAR))
        similar = [each for each in others if visibility.may_see(engine, identity, each)]
        return op, Dossier(
            tx.now,
            review,
            decide.grounds_of(op),
            _progress(op, len(review.history)),
            _offers(tx, engine, person, op, review, is_eligible=obstacle is None),
            obstacle,
            tool.loader.function.names if tool and tool.loader else [],
            [queue.summary(engine, each) for each in similar[:_MOST_SIMILAR]],
        )

    op, dossier = await engine.store.read(read)
    seen = await reconcile.with_existing(engine, person, op, dossier.review)
    return replace(dossier, review=await listings.with_preview(engine, op, seen))


async def progress(engine: Engine, identity: Identity, operation_id: str) -> str:
    def read(tx: Tx) -> str:
        op = listings.visible(tx, engine, identity, operation_id)
        return _progress(op, len(audit_sql.of_operation(tx, op.id)))

    return await engine.store.read(read)


def _progress(op: Operation, events: int) -> str:
    return f"{events}-{decide.grounds_of(op)}"


def _obstacle(tx: Tx, engine: Engine, person: Principal, op: Operation) -> str | None:
    try:
        decide.check_eligible(person, decide.seats_of(engine, op), cases.votes(tx, op))
    except Forbidden as refusal:
        return refusal.message
    return None


def _offers(
    tx: Tx,
    engine: Engine,
    person: Principal,
    op: Operation,
    review: replies.Review,
    *,
    is_eligible: bool,
) -> frozenset[str]:
    is_unsent, is_initiator = op.state in UNSENT, person.name == op.initiator
    is_owner, need = person.acts_as(engine.owner_of(op)), op.requirement
    one_yes_will_do = need is not None and sum(need.seats.values()) == 1 and not op.concern
    run_is_open = op.run_id is not None and runs_sql.get(tx, op.run_id).is_open(tx.now)
    offered = {
        "approve": review.can_decide,
        "reject": is_unsent and is_eligible,
        "edit": is_unsent and (is_eligible or is_initiator) and bool(review.tool and review.build),
        "withdraw": is_unsent and decide.has_approved(tx, op, person),
        "grant": review.can_decide and one_yes_will_do and run_is_open,
        "cancel": is_unsent and (is_initiator or is_owner or person.is_admin),
        "manual": is_unsent and (is_initiator or visibility.has_a_say(engine, person, op)),
        "recheck": op.state is State.HELD or op.state in IN_DOUBT,
        "finding": is_owner and op.state in (*IN_DOUBT, State.UNVERIFIED),
    }
    return frozenset(name for name, is_offered in offered.items() if is_offered)
