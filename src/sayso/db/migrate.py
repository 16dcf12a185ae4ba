"""Bring a database up to this release's format, in one transaction."""

import logging
import re
from functools import cache
from importlib import resources

from sayso.db.base import Tx
from sayso.db.migrations import format_11, format_12
from sayso.values.errors import ConfigError

# The format of a database whose contents live elsewhere now. Every release refuses it.
MOVED = 1_000_000
OLDEST = 10  # no release wrote an earlier format

log = logging.getLogger("sayso")

# A script names one of these as a statement, for a step that needs Python.
_CALLS = {
    "CALL fill_operations": format_11.fill_operations,
    "CALL fill_issuers": format_12.fill_issuers,
}


class OtherFormat(ConfigError):
    """It is a gate's database, which this release cannot read as it is."""


@cache
def scripts() -> list[str]:
    """One for each format, from the oldest on."""
    folder = resources.files("sayso.db") / "migrations"
    files = sorted((each for each in folder.iterdir() if each.name.endswith(".sql")), key=str)
    return [each.read_text(encoding="utf-8") for each in files]


def newest() -> int:
    """This release's format."""
    return OLDEST + len(scripts()) - 1


def known_format(tx: Tx) -> int:
    """The database's format, which is 0 until it has tables. Raises if it cannot be upgraded."""
    (applied,) = tx.rows("SELECT COALESCE(MAX(number), 0) FROM sayso_migrations")[0]
    if applied == MOVED:
        raise ConfigError(
            "This database was moved with `sayso move`. Set `database` to the one that it went to."
        )
    if applied > newest():
        raise OtherFormat(
            f"The database has format {applied}, and this Sayso knows formats up to {newest()}."
            " It is untouched. Upgrade Sayso."
        )
    if 0 < applied < OLDEST:
        raise ConfigError(
            f"The database has format {applied}, which is from before Sayso's first release."
            f" It is untouched. This Sayso opens format {OLDEST} and later."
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
    last = up_to or newest()
    if 0 < applied < last:
        log.warning("Upgrading the database from format %d to %d.", applied, last)
    for number, script in enumerate(scripts(), start=OLDEST):
        if applied < number <= last:
            _run(tx, script)
            tx.run("INSERT INTO sayso_migrations (number) VALUES (?)", number)


def _run(tx: Tx, script: str) -> None:
    text = re.sub(r"--.*", "", script).format(**tx.column_types)
    for statement in filter(None, map(str.strip, text.split(";"))):
        if statement in _CALLS:
            _CALLS[statement](tx)
        else:
            tx.run(statement)
