"""Back up, restore and move a project's database. None of the project's code is loaded."""

import asyncio
import gzip
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from sayso.db import dumps, migrate, tables
from sayso.db.base import Tx
from sayso.node import cluster
from sayso.node.runtime import new_id
from sayso.project import loading
from sayso.restore import restores_sql
from sayso.values.errors import Conflict

Report = dict[str, object]


class GateDatabase(NamedTuple):
    database: Path | str
    home: str


def place_of(config: Path) -> GateDatabase:
    with loading.settings_in(config) as (settings, folder, _):
        return GateDatabase(loading.database_of(settings, folder), settings.tenant)


def back_up(place: GateDatabase, path: Path) -> Report:
    if path.exists():
        raise Conflict(f"{path} exists already. A backup replaces no file.", code="exists")
    with tables.new_file(path) as draft, tables.snapshot(place.database) as source:
        number = dumps.format_of(source)
        with draft.open("wb") as raw, gzip.GzipFile("", "wb", 3, raw) as file:
            file.writelines(dumps.lines(dumps.items(source, number)))
        (count,) = source.tx.rows("SELECT COUNT(*) FROM operations")[0]
    return {
        "file": str(path),
        "taken_at": datetime.fromtimestamp(source.tx.now, UTC).isoformat(timespec="seconds"),
        "database_format": number,
        "operations": count,
        "bytes": path.stat().st_size,
    }


def restore(place: GateDatabase, path: Path) -> Report:
    deque(dumps.read(path), maxlen=0)  # so that damage is reported as that, and not as its effects
    with tables.empty(place.database) as target:
        _load(target, dumps.read(path))
        return _mark(target.tx, place)


def mark_restored(place: GateDatabase) -> Report:
    if isinstance(place.database, str):  # a SQLite file that is in use cannot be had alone
        with tables.snapshot(place.database) as source:
            found = dumps.format_of(source)
        if found < migrate.newest():
            asyncio.run(_upgrade_if_unused(place.database))
    with tables.alone(place.database) as target:
        dumps.format_of(target)
        migrate.migrate(target.tx)
        return _mark(target.tx, place)


async def _upgrade_if_unused(url: str) -> None:
    from sayso.db.postgres.store import PostgresStore  # the driver is slow to import

    async with cluster.beside_the_gate(PostgresStore(url)):
        pass


def move(place: GateDatabase, old: Path) -> Report:
    """The old file is closed to gates before the new database opens, so the two never both send."""
    with tables.empty(place.database) as target, tables.alone(old) as source:
        query = "DELETE FROM sayso_migrations WHERE number = ?"
        is_known = source.has("sayso_migrations")
        was_moved = is_known and source.tx.run(query, migrate.MOVED).rowcount
        _load(target, dumps.items(source, dumps.format_of(source)))
        restores_sql.record_everywhere(target.tx, place.home, "moved")
        (count,) = target.tx.rows("SELECT COUNT(*) FROM operations")[0]
        # Its first copy may have been in use since, which makes this one a backup.
        report = _mark(target.tx, place) if was_moved else {"halt": None}
        source.tx.run("INSERT INTO sayso_migrations (number) VALUES (?)", migrate.MOVED)
    return {"operations": count, **report}


def _load(target: tables.Tables, dumped: Iterator[Any]) -> None:
    dumps.load(target, dumped)
    migrate.migrate(target.tx)
    target.tx.run("UPDATE rules SET nodes = 0, questioned = 0")  # none runs on this copy


def _mark(tx: Tx, place: GateDatabase) -> Report:
    return restores_sql.mark(tx, place.home, new_id("halt", tx.now), new_id("restore", tx.now))
