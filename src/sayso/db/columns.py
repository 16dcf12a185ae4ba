"""The statements that only list a table's columns. Names come from our code, never from input."""

from typing import NamedTuple, TypeVar

from sayso.db.base import Tx, marks

R = TypeVar("R", bound=NamedTuple)


def select(tx: Tx, table: str, kind: type[R], where: str, *values: object) -> list[R]:
    """The fields of `kind` are the columns to read."""
    rows = tx.rows(f"SELECT {', '.join(kind._fields)} FROM {table} WHERE {where}", *values)
    return [kind._make(row) for row in rows]


def find(tx: Tx, table: str, kind: type[R], where: str, *values: object) -> R | None:
    return next(iter(select(tx, table, kind, where, *values)), None)


def insert(tx: Tx, table: str, /, **row: object) -> None:
    tx.run(_insert(table, list(row)), *row.values())


def upsert(tx: Tx, table: str, key: str, /, **row: object) -> None:
    """Insert a row, or change the one that has the same values in the columns that `key` lists."""
    others = (name for name in row if name not in key.split(", "))
    changes = ", ".join(f"{name} = excluded.{name}" for name in others)
    statement = f"{_insert(table, list(row))} ON CONFLICT ({key}) DO UPDATE SET {changes}"
    tx.run(statement, *row.values())


def _insert(table: str, names: list[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(names)}) VALUES ({marks(names)})"
