"""Bring a database up to this release's format, in one transaction."""

import re
from importlib import resources

from sayso.core.errors import ConfigError
from sayso.store.base import Tx


def migrate(tx: Tx) -> None:
    folder = resources.files("sayso.store") / "migrations"
    scripts = sorted((each for each in folder.iterdir() if each.name.endswith(".sql")), key=str)
    tx.run("CREATE TABLE IF NOT EXISTS sayso_migrations (number INTEGER PRIMARY KEY)")
    (applied,) = tx.rows("SELECT COALESCE(MAX(number), 0) FROM sayso_migrations")[0]
    if applied > len(scripts):
        raise ConfigError(
            f"The database has format {applied}, and this Sayso knows formats up to {len(scripts)}."
            " It is untouched. Upgrade Sayso."
        )
    for number, script in enumerate(scripts[applied:], start=applied + 1):
        text = re.sub(r"--.*", "", script.read_text(encoding="utf-8")).format(**tx.column_types)
        for statement in filter(str.strip, text.split(";")):
            tx.run(statement)
        tx.run("INSERT INTO sayso_migrations (number) VALUES (?)", number)
