"""Bring a database up to this release's format, in one transaction."""

import re
from functools import cache
from importlib import resources

from sayso.db.base import Tx
from sayso.values.errors import ConfigError

# The format of a database whose contents live elsewhere now. Every release refuses it.
MOVED = 1_000_000


@cache
def scripts() -> list[str]:
    """Their number is this release's format."""
    folder = resources.files("sayso.db") / "migrations"
    files = sorted((each for each in folder.iterdir() if each.name.endswith(".sql")), key=str)
    return [each.read_text(encoding="utf-8") for each in files]


def known_format(tx: Tx) -> int:
    (applied,) = tx.rows("SELECT COALESCE(MAX(number), 0) FROM sayso_migrations")[0]
    if applied == MOVED:
        raise ConfigError(
            "This database was moved with `sayso move`. Set `database` to the one that it went to."
        )
    if applied > (newest := len(scripts())):
        raise ConfigError(
            f"The database has format {applied}, and this Sayso knows formats up to {newest}."
            " It is untouched. Upgrade Sayso."
        )
    return int(applied)


def _applied(tx: Tx) -> int:
    tx.run("CREATE TABLE IF NOT EXISTS sayso_migrations (number INTEGER PRIMARY KEY)")
    return known_format(tx)


def create(tx: Tx) -> None:
    """Make the tables of a new database. One that has them keeps its format."""
    if not _applied(tx):
        migrate(tx)


def migrate(tx: Tx, up_to: int | None = None) -> None:
    applied = _applied(tx)
    for number, script in enumerate(scripts()[applied:up_to], start=applied + 1):
        text = re.sub(r"--.*", "", script).format(**tx.column_types)
        for statement in filter(str.strip, text.split(";")):
            tx.run(statement)
        tx.run("INSERT INTO sayso_migrations (number) VALUES (?)", number)
