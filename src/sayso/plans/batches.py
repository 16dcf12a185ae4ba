"""Approve ticked writes as one plan, so that they are sent in order and may share records."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from sayso.approvals import decide as single
from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import token_uses_sql, visibility
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity, Principal
from sayso.node import cluster
from sayso.node.runtime import Engine
from sayso.plans import decide, turns
from sayso.wire import requests
from sayso.writes import waiting
from sayso.writes.sql import operations_sql

TITLE = "Writes that were approved together"


class Tick(NamedTuple):
    decision: requests.Decision
    grounds: str  # why it waited, as that was on screen


async def approve(engine: Engine, identity: Identity, ticks: Sequence[Tick]) -> dict[str, str]:
    """Returns the plan of each write that it approved. The others are still to be decided.

    Those are writes that need further approvals, have changed, or have no others of their parties.
    """
    wanted = {each.decision.id: each for each in ticks if each.decision.verdict == "approve"}
    if len(wanted) < 2:
        return {}
    found = await engine.store.read(partial(operations_sql.many, ids=list(wanted)))
    seen = [op for op in found if op.step is None and visibility.may_see(engine, identity, op)]
    if len(seen) < 2:
        return {}
    body = partial(_approve, engine, identity, {op.id: wanted[op.id] for op in seen})
    return await engine.store.write(body, {lock for op in seen for lock in op.locks})


def _approve(engine: Engine, identity: Identity, ticks: dict[str, Tick], tx: Tx) -> dict[str, str]:
    cluster.require_current(tx, engine)
    writes = sorted(operations_sql.many(tx, list(ticks)), key=lambda op: (op.created_at, op.id))
    person = visibility.person_acting(tx, engine, identity, writes[0])
    groups: dict[tuple[str, str], list[Operation]] = defaultdict(list)
    for op in writes:
        if _is_as_shown(tx, engine, op, ticks[op.id]) and _needs_only(tx, engine, op, person):
            groups[op.caller, op.initiator].append(op)
    plan_of: dict[str, str] = {}
    for group in (each for each in groups.values() if len(each) > 1):
        # Each was decided on its own merits, so one that fails does not stop the others.
        plan = decide.gather(tx, group, person.name, TITLE, "continue")
        detail = {"plan": plan.id} | single.on_record(identity, None)
        with turns.together(tx, engine, plan.id):
            for op in group:
                single.approve(tx, engine, op, person, ticks[op.id].decision.comment, detail)
                token_uses_sql.note(tx, identity.token_id, op.id)
                plan_of[op.id] = plan.id
        counts = {"approved": len(group), "rejected": 0}
        audit_sql.record(tx, plan.tenant, person.name, "plan_decided", None, **detail, **counts)
    return plan_of


def _is_as_shown(tx: Tx, engine: Engine, op: Operation, tick: Tick) -> bool:
    tool, content = engine.tools.get(op.tool), op.content
    if op.state is not State.PENDING or op.step or op.has_expired(tx.now):
        return False
    is_current = tool is not None and content is not None and content.build == tool.build
    return is_current and (op.digest, single.grounds_of(op)) == (tick.decision.digest, tick.grounds)


def _needs_only(tx: Tx, engine: Engine, op: Operation, person: Principal) -> bool:
    """One that went on waiting for someone else would hold up all the writes of its plan."""
    decision = waiting.reconsider(tx, engine, op.copy())
    need, votes = decision.requirement, decision.votes
    if need is None or votes.seat_for(person, need, tx.now) is None:
        return False
    return len(votes.missing(need, tx.now)) == 1
