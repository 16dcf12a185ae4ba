"""What one person decided about some requests, and what has come of each by now."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.presentation.sheet import Sheet
from sayso.presentation.spans import Span
from sayso.queries import finding_sql, listings
from sayso.wire import replies
from sayso.writes.sql import operations_sql

_ENDED_BY = {"rejected": "reject", "record_changed": "send_back"}


class Outcome(NamedTuple):
    op: replies.Operation  # without its arguments, which may be large
    sentence: list[Span]
    why: list[Span]
    verdict: str  # of this person's that stands, by the gate's records. Empty if there is none.


async def of(engine: Engine, identity: Identity, ids: Sequence[str]) -> list[Outcome]:
    """In this order. Those that this person may not see are left out."""
    found: dict[str, Outcome] = {}

    def read(wanted: list[str], tx: Tx) -> int:
        part = finding_sql.as_many_as_fit(tx, wanted)
        for op in operations_sql.many(tx, part):
            if visibility.may_see(engine, identity, op):
                found[op.id] = _outcome(tx, engine, identity.caller, op)
        return len(part)

    left = list(ids)
    while left:
        del left[: await engine.store.read(partial(read, left))]
    return [found[each] for each in ids if each in found]


def _outcome(tx: Tx, engine: Engine, person: Principal, op: Operation) -> Outcome:
    review = listings.review_of(tx, engine, person, op)
    sheet, verdict = Sheet(review), ""
    mine = [it for it in review.approvals if (it.kind, it.approver) == ("person", person.name)]
    if mine and not review.can_decide:  # or it is asking this person again
        verdict = "approve"
    for entry in review.history:
        if (entry.event, entry.actor) == (State.REFUSED, person.name):
            verdict = _ENDED_BY.get(entry.detail.get("code", ""), verdict)
    brief = review.operation.model_copy(update={"arguments": {}, "result": None})
    return Outcome(brief, sheet.sentence, sheet.why, verdict)
