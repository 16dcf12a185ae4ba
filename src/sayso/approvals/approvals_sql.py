"""The yeses of people and of grants."""

from collections.abc import Sequence

from pydantic import TypeAdapter, ValidationError

from sayso.db.base import Row, Tx, dump, load, marks
from sayso.kernel.model.principals import Credential
from sayso.kernel.model.review import Approval
from sayso.kernel.model.signatures import Signature

_SIGNATURE = TypeAdapter(Signature)
# Each column is named as its field.
_COLUMNS = (
    *("kind", "approver", "role", "digest", "comment", "given_at", "expires_at", "spent", "stage"),
    *("escalated", "on_behalf_of", "appointment", "credential", "signature"),
)
_LISTED = ", ".join(_COLUMNS)
_ONE = "operation_id = ? AND approver = ? AND given_at = ? AND withdrawn_at IS NULL"


def add_approval(tx: Tx, operation_id: str, it: Approval) -> None:
    row = {name: getattr(it, name) for name in _COLUMNS}
    row |= {"spent": int(it.spent), "escalated": int(it.escalated)}
    row |= {"credential": dump(it.credential), "signature": dump(it.signature)}
    insert = f"INSERT INTO approvals (operation_id, {_LISTED}) VALUES (?, {marks(_COLUMNS)})"
    tx.run(insert, operation_id, *row.values())


def approvals(tx: Tx, operation_id: str) -> list[Approval]:
    """Those of people and grants. The rules that waived review are in `Operation.waivers`."""
    rows = tx.rows(
        f"SELECT {_LISTED}, renewed_for,"
        " (SELECT revoked_at FROM deputies WHERE deputies.id = appointment)"
        " FROM approvals WHERE operation_id = ? AND withdrawn_at IS NULL ORDER BY id",
        operation_id,
    )
    return [_approval(row) for row in rows]


def _approval(row: Row) -> Approval:
    *values, renewed_for, revoked_at = row
    it = dict(zip(_COLUMNS, values, strict=True))
    it |= {"spent": bool(it["spent"]), "escalated": bool(it["escalated"])}
    it["credential"] = load(it["credential"], Credential)
    it["signature"] = _signature(it["signature"])
    return Approval(**it, renewed_for=renewed_for, is_disowned=revoked_at is not None)


def _signature(text: str | None) -> Signature | None:
    try:
        return _SIGNATURE.validate_json(text) if text else None
    except ValidationError:  # it was not the gate that wrote it, so the approval is unsigned
        return None


def spend_approvals(tx: Tx, operation_id: str, spent: Sequence[Approval]) -> None:
    update = f"UPDATE approvals SET spent = 1 WHERE {_ONE}"
    for it in spent:
        tx.run(update, operation_id, it.approver, it.given_at)


def renew(tx: Tx, operation_id: str, it: Approval, opening: float) -> None:
    """Let it last as long from `opening` as it did from when it was given."""
    if opening != it.renewed_for:
        lasts = it.expires_at - (it.renewed_for or it.given_at)
        update = f"UPDATE approvals SET renewed_for = ?, expires_at = ? WHERE {_ONE}"
        tx.run(update, opening, opening + lasts, operation_id, it.approver, it.given_at)


def withdraw_approvals(tx: Tx, operation_id: str, person: str) -> None:
    """Their own, and those that a deputy gave for them."""
    tx.run(
        "UPDATE approvals SET withdrawn_at = ? WHERE operation_id = ? AND kind = 'person'"
        " AND ? IN (approver, on_behalf_of) AND spent = 0 AND withdrawn_at IS NULL",
        *(tx.now, operation_id, person),
    )
