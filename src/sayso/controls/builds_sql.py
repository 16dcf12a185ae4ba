"""Which builds of which tools are accepted, and by whom."""

from sayso.db.base import Row, Tx


def acceptance(tx: Tx, tool: str, build: str, release: str) -> Row | None:
    """Who accepted the build, if it is accepted. The name is None where nobody looked."""
    query = "SELECT accepted_by FROM builds WHERE tool = ? AND build = ? AND release_label = ?"
    return tx.row(query, tool, build, release)


def accept_build(tx: Tx, tool: str, build: str, release: str, person: str | None) -> None:
    tx.run(
        "INSERT INTO builds (tool, build, release_label, accepted_by, accepted_at)"
        " VALUES (?, ?, ?, ?, ?) ON CONFLICT (tool, build, release_label)"
        " DO UPDATE SET accepted_by = excluded.accepted_by, accepted_at = excluded.accepted_at",
        *(tool, build, release, person, tx.now),
    )
