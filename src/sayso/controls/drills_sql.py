"""What owners offered for their builds, and the redemptions that pass to a running drill."""

from typing import Any, Literal, NamedTuple

from sayso.db.base import Tx, dump, load

Standing = Literal["drilled", "not_drilled", "breached"]

_OF_BUILD = "FROM drill_reports WHERE tool = ? AND build = ?"
# A breach, under any release, voids whatever was accepted before it.
_ACCEPTED = (
    "FROM drill_reports r WHERE tool = ? AND build = ? AND release_label = ? AND NOT EXISTS"
    " (SELECT 1 FROM drill_reports b WHERE b.tool = r.tool AND b.build = r.build"
    " AND b.standing = 'breached' AND b.id >= r.id) ORDER BY id DESC LIMIT 1"
)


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


def reports(tx: Tx, tool: str, build: str) -> list[tuple[dict[str, Any], float]]:
    """Those for this build under any release, oldest first, each with when it was offered."""
    query = f"SELECT report, offered_at {_OF_BUILD} AND report IS NOT NULL ORDER BY id"
    return [(load(report), offered_at) for report, offered_at in tx.rows(query, tool, build)]


def is_breached(tx: Tx, tool: str, build: str) -> bool:
    """Whether the last thing recorded of this build, under any release, is a breach."""
    last = tx.row(f"SELECT standing {_OF_BUILD} ORDER BY id DESC LIMIT 1", tool, build)
    return last is not None and last[0] == "breached"


def turn_off(tx: Tx, tool: str, build: str) -> None:
    """Withdraw this build's acceptance, under every release."""
    tx.run("DELETE FROM builds WHERE tool = ? AND build = ?", tool, build)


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
