"""Databases for work beside the gate: its own, only to read, and an empty one to try things in."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sayso.db.base import Tx
from sayso.db.migrate import OtherFormat, known_format, migrate, newest
from sayso.db.sqlite.store import SqliteTx
from sayso.values.errors import ConfigError


@contextmanager
def scratch() -> Iterator[Tx]:
    """Spills to a temporary file, and is gone afterwards. References are not enforced."""
    with closing(sqlite3.connect("", isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN")
        tx = SqliteTx(connection, time.time())
        migrate(tx)
        yield tx


@contextmanager
def read_only(database: Path | str) -> Iterator[Tx]:
    """Nothing is migrated, and no snapshot is held between statements."""
    with _sqlite(database) if isinstance(database, Path) else _postgres(database) as tx:
        if (found := known_format(tx)) < (known := newest()):
            step = "Start the gate once, to upgrade it."
            raise OtherFormat(f"The database has format {found}, not {known}. {step}")
        yield tx


@contextmanager
def _sqlite(path: Path) -> Iterator[Tx]:
    if not path.is_file():
        raise ConfigError(f"There is no database at {path}. A gate makes it when it first starts.")
    try:
        address = f"{path.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, uri=True, isolation_level=None)) as connection:
            yield SqliteTx(connection, time.time())
    except sqlite3.Error as error:
        raise ConfigError(f"The database {path} cannot be read: {error}.") from None


@contextmanager
def _postgres(url: str) -> Iterator[Tx]:
    from sayso.db.postgres.store import connected
    from sayso.db.postgres.tx import PostgresTx

    with connected(url, "SET default_transaction_read_only = on", autocommit=True) as connection:
        yield PostgresTx(connection, time.time())
