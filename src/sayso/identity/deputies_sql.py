"""Who stands in for which reviewer, and when."""

from dataclasses import replace
from typing import NamedTuple

from sayso.db import columns
from sayso.db.base import Tx
from sayso.identity import principals_sql
from sayso.kernel.model.principals import Cover, Principal


class Appointment(NamedTuple):
    id: str
    tenant: str
    reviewer: str
    deputy: str
    starts_at: float
    ends_at: float
    revoked_at: float | None = None


def add(tx: Tx, it: Appointment) -> None:
    columns.insert(tx, "deputies", **it._asdict())
    tx.run(
        "UPDATE principals SET deputy_until = ? WHERE tenant = ? AND name = ? AND deputy_until < ?",
        *(it.ends_at, it.tenant, it.deputy, it.ends_at),
    )


def find(tx: Tx, appointment_id: str) -> Appointment | None:
    return columns.find(tx, "deputies", Appointment, "id = ?", appointment_id)


def unrevoked(tx: Tx, tenant: str, ending_after: float) -> list[Appointment]:
    where = "tenant = ? AND ends_at > ? AND revoked_at IS NULL ORDER BY starts_at, id"
    return columns.select(tx, "deputies", Appointment, where, tenant, ending_after)


def revoke(tx: Tx, appointment_id: str) -> None:
    tx.run("UPDATE deputies SET revoked_at = ? WHERE id = ?", tx.now, appointment_id)


def with_covers(tx: Tx, person: Principal) -> Principal:
    """The person, with the reviewers whom they stand in for just now."""
    if not person.is_deputy:
        return person
    rows = tx.rows(
        "SELECT id, reviewer, starts_at FROM deputies WHERE tenant = ? AND ends_at > ?"
        " AND starts_at <= ? AND deputy = ? AND revoked_at IS NULL ORDER BY starts_at, id",
        *(person.tenant, tx.now, tx.now, person.name),
    )
    names = [name for _, name, _ in rows]
    reviewers = principals_sql.principals(tx, person.tenant, names) if names else {}
    covers = (Cover(appointment, reviewers[name], since) for appointment, name, since in rows)
    return replace(person, covers=tuple(covers))
