"""Checkpoints of SQLite's write-ahead log that are safe when several processes share the file.

Before SQLite 3.51.3, a checkpoint does not notice if another connection's commit starts the log
afresh just as the checkpoint begins. A later one then skips committed pages, which corrupts the
file (https://sqlite.org/wal.html#walresetbug). SQLite's automatic checkpoints run after the write
lock is released, so they are open to that race. Ours run while the write lock is held.
"""

import sqlite3
from contextlib import suppress
from pathlib import Path

_LIMIT_BYTES = 4 * 1024 * 1024  # about the 1,000 pages at which SQLite would checkpoint


class Log:
    """`spare` is another connection to the file, which never waits for a lock.

    It holds the write lock, because a connection cannot checkpoint inside its own transaction.
    """

    def __init__(self, writer: sqlite3.Connection, spare: sqlite3.Connection) -> None:
        self._writer, self._spare = writer, spare
        writer.execute("PRAGMA wal_autocheckpoint = 0")
        # The file is cut to this size when the log starts afresh, so a larger file is a full log.
        writer.execute(f"PRAGMA journal_size_limit = {_LIMIT_BYTES}")
        _, _, file = writer.execute("PRAGMA database_list").fetchone()
        self._path = Path(f"{file}-wal")

    def checkpoint_if_full(self) -> None:
        # If the lock is taken or the disk is full, the log keeps the pages until a later commit.
        with suppress(sqlite3.Error, OSError):
            if self._path.stat().st_size > _LIMIT_BYTES:
                self._spare.execute("BEGIN IMMEDIATE")
                try:
                    self._writer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                finally:
                    self._spare.rollback()

    def close(self) -> None:
        """Before the writer closes, whose settings make the last checkpoint a durable one."""
        self._spare.close()
