"""What follows when someone is disabled: all that they asked for and is unsent is refused."""

from contextlib import nullcontext
from itertools import groupby

from sayso.db.base import Tx
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Principal
from sayso.node.runtime import Engine
from sayso.plans import turns
from sayso.values.reasons import ADMIN, reason
from sayso.writes.moves import move
from sayso.writes.sql import operations_sql, schedule_sql

_AT_ONCE = 200


def refuse_some(tx: Tx, engine: Engine, it: Principal, actor: str | None) -> bool:
    """For a write that runs alone. It takes only a part, and says if there may be more."""
    ids = schedule_sql.unsent_of(tx, it.tenant, it.name, _AT_ONCE)
    why = reason(
        "access_revoked",
        f"{it.name} was disabled before this was sent.",
        ADMIN,
        next_step="Enabling them again does not send it. If it is needed, ask afresh.",
    )
    found = sorted(operations_sql.many(tx, ids), key=lambda op: (_plan_of(op), op.id))
    for plan, operations in groupby(found, _plan_of):
        with turns.together(tx, engine, plan) if plan else nullcontext():
            for op in operations:
                move(tx, engine, op, State.REFUSED, why, actor=actor)
    return len(ids) == _AT_ONCE


def _plan_of(op: Operation) -> str:
    return op.step.plan if op.step else ""
