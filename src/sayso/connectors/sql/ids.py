"""The table, in the user's database, of the operation ids that were applied or fenced."""

import re

from sayso.connectors.sql.drivers import Session, name_of
from sayso.connectors.sql.statements import Statement
from sayso.connectors.sql.transaction import run
from sayso.tools.context import Declined, NotSent
from sayso.values.errors import ConfigError


class OperationIds:
    def __init__(self, table: str) -> None:
        if not re.fullmatch(r"[a-z_][a-z0-9_]*(\.[a-z_][a-z0-9_]*)?", table):
            raise ConfigError("table must be a plain name in lower case, or schema.name.")
        self.table = table

    def create(self, session: Session) -> None:
        text = (
            f"CREATE TABLE IF NOT EXISTS {self.table} (operation_id TEXT NOT NULL PRIMARY KEY,"
            " state TEXT NOT NULL, recorded_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP)"
        )
        session.run(Statement(text, text, frozenset()), {})

    def take(self, session: Session, operation_id: str) -> bool:
        """False if this operation was applied before."""
        try:
            if self.record(session, operation_id, "applied"):
                return True
        except Exception as error:
            problem = f"the table {self.table} is missing or cannot be written ({name_of(error)})"
            raise NotSent(problem) from None
        if self.state(session, operation_id) != "applied":
            raise Declined("this operation was fenced")
        return False

    def record(self, session: Session, operation_id: str, state: str) -> bool:
        """Waits for a transaction that holds the same id, so a write and its fence never cross."""
        insert = (
            f"INSERT INTO {self.table} (operation_id, state) VALUES (:id, :state)"
            " ON CONFLICT (operation_id) DO NOTHING"
        )
        return run(session, insert, {"id": operation_id, "state": state}).changed == 1

    def state(self, session: Session, operation_id: str) -> str | None:
        query = f"SELECT state FROM {self.table} WHERE operation_id = :id"
        rows = run(session, query, {"id": operation_id}).rows
        return rows[0]["state"] if rows else None
