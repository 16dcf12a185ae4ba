"""Call ids that were matched to an earlier operation, which their resumes must find again."""

from sayso.db.base import Tx


def add(tx: Tx, client_key: str, operation_id: str) -> None:
    tx.run("INSERT INTO retries (client_key, operation_id) VALUES (?, ?)", client_key, operation_id)


def operation_id(tx: Tx, client_key: str) -> str | None:
    row = tx.row("SELECT operation_id FROM retries WHERE client_key = ?", client_key)
    return row[0] if row else None
