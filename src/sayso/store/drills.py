"""What owners offered for their builds, and the redemptions that pass to a running drill."""

from typing import Any, Literal, NamedTuple

from sayso.store.base import Tx, dump, load

Standing = Literal["drilled", "not_drilled", "breached"]

_OF_BUILD = "FROM drill_reports WHERE tool = ? AND build = ?"
_ACCEPTED = f"{_OF_BUILD} AND release_label = ? AND standing != 'breached' ORDER BY id DESC LIMIT 1"


class Offer(NamedTuple):
    standing: Standing
    report: dict[str, Any] | None
    responses: dict[str, str]
    offered_by: str
    offered_at: float


def add(tx: Tx, tool: str, build: str, release: str, offer: Offer) -> None:
    tx.run(
        "INSERT INTO drill_reports (tool, build, release_label, standing, report, responses,"
        " offered_by, offered_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        *(tool, build, release, offer.standing, dump(offer.report), dump(offer.responses)),
        *(offer.offered_by, offer.offered_at),
    )


def standing(tx: Tx, tool: str, build: str, release: str) -> Any:
    row = tx.row(f"SELECT standing {_ACCEPTED}", tool, build, release)
    return row[0] if row else None


def accepted(tx: Tx, tool: str, build: str, release: str) -> Offer | None:
    columns = "standing, report, responses, offered_by, offered_at"
    row = tx.row(f"SELECT {columns} {_ACCEPTED}", tool, build, release)
    return Offer(row[0], load(row[1]), load(row[2]), row[3], row[4]) if row else None


def reports(tx: Tx, tool: str, build: str) -> list[dict[str, Any]]:
    """Those for this build under any release, oldest first."""
    rows = tx.rows(f"SELECT report {_OF_BUILD} AND report IS NOT NULL ORDER BY id", tool, build)
    return [load(report) for (report,) in rows]


def announce(tx: Tx, drill: str, operation_id: str, receiver: str, seconds: float) -> None:
    tx.run(
        "INSERT INTO drill_operations (id, drill, receiver, expires_at) VALUES (?, ?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at",
        *(operation_id, drill, receiver, tx.now + seconds),
    )


def is_announced(tx: Tx, operation_id: str, receiver: str) -> bool:
    query = "SELECT 1 FROM drill_operations WHERE id = ? AND receiver = ? AND expires_at > ?"
    return tx.row(query, operation_id, receiver, tx.now) is not None


def ask(tx: Tx, question: str, operation_id: str, write_digest: str) -> None:
    insert = "INSERT INTO drill_redemptions (id, operation_id, write_digest) VALUES (?, ?, ?)"
    tx.run(insert, question, operation_id, write_digest)


def questions(tx: Tx, drill: str) -> list[tuple[Any, ...]]:
    return tx.rows(
        "SELECT r.id, r.operation_id, r.write_digest FROM drill_redemptions r"
        " JOIN drill_operations o ON o.id = r.operation_id WHERE o.drill = ? AND r.answer IS NULL",
        drill,
    )


def answer(tx: Tx, question: str, document: dict[str, Any]) -> None:
    tx.run("UPDATE drill_redemptions SET answer = ? WHERE id = ?", dump(document), question)


def answer_to(tx: Tx, question: str) -> Any:
    row = tx.row("SELECT answer FROM drill_redemptions WHERE id = ?", question)
    return load(row[0]) if row else None


def forget(tx: Tx, drill: str) -> None:
    """Also what a drill that was killed left behind."""
    tx.run("DELETE FROM drill_operations WHERE drill = ? OR expires_at <= ?", drill, tx.now)
    tx.run(
        "DELETE FROM drill_redemptions WHERE operation_id NOT IN (SELECT id FROM drill_operations)"
    )
