"""When the fields that rules ask about were last changed through the gate."""

from collections.abc import Sequence
from typing import NamedTuple

from sayso.kernel.checks import concerns
from sayso.kernel.lifecycle import HOLDS_TARGET
from sayso.kernel.model.operations import FOREVER, Concern, Operation


class FieldChange(NamedTuple):
    field: str  # as record.field
    operation_id: str | None  # None for a step of the call's own plan, or an unknown record
    began_at: float
    ended_at: float  # FOREVER, while it may yet land


def span_of(op: Operation) -> tuple[float, float] | None:
    """When it began and ended. None for a write that is known to have changed nothing."""
    if op.state in HOLDS_TARGET:
        return op.claimed_at or op.changed_at, FOREVER
    # That includes a write that a person took over, or may have made by hand after a finding.
    is_made = op.standing == "applied" or (op.standing == "lapsed" and op.claimed_at)
    return (op.claimed_at or op.changed_at, op.changed_at) if is_made else None


def ages(changes: Sequence[FieldChange], now: float) -> dict[str, float]:
    """The seconds since each field's last change."""
    oldest_first = sorted(changes, key=lambda change: change.ended_at)
    return {change.field: max(now - change.ended_at, 0.0) for change in oldest_first}


def with_news(
    op: Operation, concern: Concern | None, changes: Sequence[FieldChange], now: float
) -> Concern | None:
    """Whoever approved a payment before the payee's account changed has not approved this one."""
    if op.requirement is None or op.claimed_at:
        return concern
    for change in changes:
        if change.operation_id and change.began_at > op.created_at:
            message = f"{change.operation_id} wrote to {change.field} after this was proposed."
            if not (concern and message in concern.message):
                message = f"Request {message}"
                concern = concerns.add(concern, Concern("field_changed", message, now))
    return concern
