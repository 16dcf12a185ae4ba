"""Which halts have stopped a write's clock. A halt changes no row: loading works it out."""

from sayso.controls import halts_sql
from sayso.db.base import Tx
from sayso.kernel import pauses
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Halt

# A column beside an operation's own, so that most loads need no further lookup.
MAY_BE_PAUSED = (
    "CASE WHEN state IN ('pending', 'held', 'ready')"
    " OR requirement IS NOT NULL AND state IN ('running', 'unknown')"
    " THEN EXISTS (SELECT 1 FROM halts WHERE lifted_at IS NULL)"
    " OR EXISTS (SELECT 1 FROM halts WHERE lifted_at > operations.created_at) END"
)


def add_to(tx: Tx, operations: list[Operation]) -> None:
    """Move the expiry of each on by the time for which it was halted."""
    halts = halts_sql.since(tx, min(op.created_at for op in operations))
    plans: dict[tuple[str, str], bool] = {}

    def stops(halt: Halt, op: Operation) -> bool:
        if op.is_change or not halt.covers_work_of(op.tenant, op.parties):
            return False
        if halt.tool in (None, op.tool):
            return halt.build is None or op.content is None or op.content.build == halt.build
        if op.step is None:
            return False
        # A plan cannot go past a halted step, so the clocks of all its steps stop.
        if (key := (op.step.plan, halt.id)) not in plans:
            plans[key] = _has_unsent_step(tx, op.step.plan, halt)
        return plans[key]

    for op in operations:
        covering = [(halt, lifted_at) for halt, lifted_at in halts if stops(halt, op)]
        stopped = tuple(
            pauses.Pause(halt.thrown_at, lifted_at or tx.now, lifted_at is None)
            for halt, lifted_at in covering
        )
        op.paused_by = next((halt.id for halt, lifted_at in covering if lifted_at is None), None)
        if op.expires_at is not None:
            op.paused_seconds = pauses.seconds_gained(stopped, op.changed_at, op.expires_at)
            op.expires_at += op.paused_seconds


def _has_unsent_step(tx: Tx, plan_id: str, halt: Halt) -> bool:
    query = (
        "SELECT 1 FROM operations WHERE plan_id = ? AND tool = ?"
        " AND (state IN ('pending', 'held', 'ready') OR claimed_at > ?) LIMIT 1"
    )
    return tx.row(query, plan_id, halt.tool, halt.thrown_at) is not None
