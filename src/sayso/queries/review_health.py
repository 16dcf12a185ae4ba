"""Review health, worked out from one tenant's operations and audit log."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import areas
from sayso.kernel.operations import FOREVER
from sayso.kernel.principals import Identity
from sayso.node.runtime import Engine
from sayso.queries import oversight_sql, review_figures
from sayso.queries.oversight_sql import Position, Reviewed
from sayso.queries.review_figures import Cause, Decision, Interruption, Verdict

_BATCH = 250
_MOST_OPERATIONS = 20_000
_VERDICTS: dict[tuple[str, object], Verdict] = {
    ("approved", None): "approved",
    ("refused", "rejected"): "rejected",
    ("refused", "superseded"): "edited",
}


class Report(NamedTuple):
    figures: review_figures.Health
    since: float
    is_cut_short: bool  # there was too much, and `since` is later than was asked


async def report(engine: Engine, identity: Identity, days: int) -> Report:
    since, before = identity.checked_at - days * 86_400, Position(FOREVER, "")
    found: list[Interruption] = []
    opened: dict[str | None, float] = {}

    def read(tx: Tx) -> list[Reviewed]:
        tenant = areas.enter(tx, engine, identity, "health").caller.tenant
        batch = oversight_sql.reviewed(tx, tenant, since, before, _BATCH)
        found.extend(_interruptions(tx, batch))
        roots = list({each.root_id for each in batch if each.root_id})
        opened.update(oversight_sql.opening_times(tx, roots).items())
        return batch

    is_cut_short = False
    for _ in range(_MOST_OPERATIONS // _BATCH):
        batch = await engine.store.read(read)
        if len(batch) < _BATCH:
            break
        before = batch[-1].position
    else:
        since, is_cut_short = before.time, True
    tenant = identity.caller.tenant
    runs = await engine.store.read(lambda tx: oversight_sql.runs_opened(tx, tenant, since))
    # Of a run that was opened earlier, only a part was seen.
    counted = [it if opened.get(it.run, 0) >= since else it._replace(run=None) for it in found]
    return Report(
        await asyncio.to_thread(review_figures.measure, counted, runs), since, is_cut_short
    )


def _interruptions(tx: Tx, batch: Sequence[Reviewed]) -> Iterator[Interruption]:
    asked_at: dict[str | None, float] = {}
    decisions: dict[str | None, list[Decision]] = defaultdict(list)
    ids = [each.position.id for each in batch]
    for entry in audit_sql.of_operations(tx, ids, ("pending", "approved", "refused")):
        op, verdict = entry.operation_id, _VERDICTS.get((entry.event, entry.detail.get("code")))
        if entry.event == "pending":
            asked_at[op] = entry.recorded_at
        elif verdict and entry.actor and op in asked_at:
            seconds = max(entry.recorded_at - asked_at[op], 0)
            decisions[op].append(Decision(entry.actor, verdict, seconds))
    # One that a grant covered has a requirement too, and interrupted nobody.
    for each in batch:
        if each.position.id in asked_at:
            yield Interruption(each.root_id, _causes(each), decisions[each.position.id])


def _causes(it: Reviewed) -> list[Cause]:
    need = it.requirement
    return [Cause("rule", rule) for rule in need.rules] + [
        Cause("tool", it.tool) if code == "review_required" else Cause("reason", code)
        for code in need.other_causes
    ]
