"""The yeses of people and of grants."""

from collections.abc import Sequence

from pydantic import TypeAdapter, ValidationError

from sayso.db.base import Row, Tx, dump, load
from sayso.kernel.model.principals import Credential
from sayso.kernel.model.review import Approval
from sayso.kernel.model.signatures import Signature

_SIGNATURE = TypeAdapter(Signature)


def add_approval(tx: Tx, operation_id: str, it: Approval) -> None:
    tx.run(
        "INSERT INTO approvals (operation_id, kind, approver, role, digest, comment, given_at,"
        " expires_at, spent, stage, escalated, on_behalf_of, appointment, credential, signature)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        *(operation_id, it.kind, it.approver, it.role, it.digest, it.comment, it.given_at),
        *(it.expires_at, int(it.spent), it.stage, int(it.escalated)),
        *(it.on_behalf_of, it.appointment, dump(it.credential), dump(it.signature)),
    )


def approvals(tx: Tx, operation_id: str) -> list[Approval]:
    """Those of people and grants. The rules that waived review are in `Operation.waivers`."""
    rows = tx.rows(
        "SELECT kind, approver, role, digest, comment, given_at, expires_at, spent, stage,"
        " escalated, on_behalf_of, appointment, renewed_for, credential, signature,"
        " (SELECT revoked_at FROM deputies WHERE deputies.id = appointment)"
        " FROM approvals WHERE operation_id = ? AND withdrawn_at IS NULL ORDER BY id",
        operation_id,
    )
    return [_approval(row) for row in rows]


def _approval(row: Row) -> Approval:
    kind, approver, role, digest, comment, given_at, expires_at, spent, *rest = row
    stage, escalated, on_behalf_of, appointment, renewed_for, credential, signature, revoked_at = (
        rest
    )
    return Approval(
        *(kind, approver, role, digest, comment, given_at, expires_at, bool(spent)),
        renewed_for=renewed_for,
        stage=stage,
        escalated=bool(escalated),
        on_behalf_of=on_behalf_of,
        appointment=appointment,
        is_disowned=revoked_at is not None,
        credential=load(credential, Credential),
        signature=_signature(signature),
    )


def _signature(text: str | None) -> Signature | None:
    try:
        return _SIGNATURE.validate_json(text) if text else None
    except ValidationError:  # it was not the gate that wrote it, so the approval is unsigned
        return None


def spend_approvals(tx: Tx, operation_id: str, spent: Sequence[Approval]) -> None:
    for approval in spent:
        tx.run(
            "UPDATE approvals SET spent = 1"
            " WHERE operation_id = ? AND approver = ? AND given_at = ? AND withdrawn_at IS NULL",
            *(operation_id, approval.approver, approval.given_at),
        )


def renew(tx: Tx, operation_id: str, it: Approval, opening: float) -> None:
    """Let it last as long from `opening` as it did from when it was given."""
    if opening != it.renewed_for:
        lasts = it.expires_at - (it.renewed_for or it.given_at)
        tx.run(
            "UPDATE approvals SET renewed_for = ?, expires_at = ?"
            " WHERE operation_id = ? AND approver = ? AND given_at = ? AND withdrawn_at IS NULL",
            *(opening, opening + lasts),
            *(operation_id, it.approver, it.given_at),
        )


def withdraw_approvals(tx: Tx, operation_id: str, person: str) -> None:
    """Their own, and those that a deputy gave for them."""
    tx.run(
        "UPDATE approvals SET withdrawn_at = ? WHERE operation_id = ? AND kind = 'person'"
        " AND ? IN (approver, on_behalf_of) AND spent = 0 AND withdrawn_at IS NULL",
        *(tx.now, operation_id, person),
    )
