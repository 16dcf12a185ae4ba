"""Review health, worked out from one tenant's operations and audit log."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import areas
from sayso.kernel.model.operations import FOREVER
from sayso.kernel.model.principals import Identity
from sayso.kernel.planning.plans import PART_OF_A_PLAN
from sayso.node.runtime import Engine
from sayso.queries.oversight import oversight_sql, review_figures
from sayso.queries.oversight.oversight_sql import Reviewed
from sayso.queries.oversight.review_figures import Cause, Decision, Interruption, Verdict
from sayso.queries.walks import Position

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
    found: dict[str, _Asked] = {}
    opened: dict[str | None, float] = {}

    def read(tx: Tx) -> list[Reviewed]:
        tenant = areas.enter(tx, engine, identity, "health").caller.tenant
        batch = oversight_sql.reviewed(tx, tenant, since, before, _BATCH)
        _note(tx, batch, found)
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
    counted = [
        Interruption(
            it.run if opened.get(it.run, 0) >= since else None,
            list(it.causes),
            list(it.decisions.values()),
        )
        for it in found.values()
    ]
    return Report(
        await asyncio.to_thread(review_figures.measure, counted, runs), since, is_cut_short
    )


@dataclass
class _Asked:
    """An operation that was put to people, or all the steps of a plan."""

    run: str | None
    causes: dict[Cause, None] = field(default_factory=dict)
    decisions: dict[tuple[str, float], Decision] = field(default_factory=dict)  # by who and when

    def add(self, decision: Decision, at: float) -> None:
        earlier = self.decisions.setdefault((decision.reviewer, at), decision)
        if earlier.verdict != decision.verdict:  # they approved it, and left steps out
            self.decisions[decision.reviewer, at] = earlier._replace(verdict="edited")


def _note(tx: Tx, batch: Sequence[Reviewed], found: dict[str, _Asked]) -> None:
    """One that a grant covered has a requirement too, and interrupted nobody."""
    asked_at: dict[str, float] = {}
    reviewed = {each.position.id: each for each in batch}
    for entry in audit_sql.of_operations(tx, list(reviewed), ("pending", "approved", "refused")):
        assert entry.operation_id
        op, it = entry.operation_id, reviewed[entry.operation_id]
        verdict = _VERDICTS.get((entry.event, entry.detail.get("code")))
        if entry.event == "pending":
            asked_at[op] = entry.recorded_at
            asked = found.setdefault(it.plan_id or op, _Asked(it.root_id))
            asked.causes |= dict.fromkeys(_causes(it))
        elif verdict and entry.actor and op in asked_at:
            seconds = max(entry.recorded_at - asked_at[op], 0)
            found[it.plan_id or op].add(Decision(entry.actor, verdict, seconds), entry.recorded_at)


def _causes(it: Reviewed) -> list[Cause]:
    need, others = it.requirement, it.requirement.other_causes
    # Each step also asks for what its plan's other steps need, which is no cause of its own.
    if it.plan_id and (need.rules or len(others) > 1 or need.message == PART_OF_A_PLAN):
        others = [code for code in others if code != "review_required"]
    return [Cause("rule", rule) for rule in need.rules] + [
        Cause("tool", it.tool) if code == "review_required" else Cause("reason", code)
        for code in others
    ]
