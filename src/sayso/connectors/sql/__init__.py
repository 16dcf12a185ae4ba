"""Writes to PostgreSQL or SQLite that commit together with their operation id."""

from sayso.connectors.sql.database import Database
from sayso.connectors.sql.transaction import Transaction

__all__ = ["Database", "Transaction"]
