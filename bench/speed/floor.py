"""What any gate must pay: a durable commit before the write, and another after it."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from bench.speed.load import Contender
from bench.speed.report import FLOOR


class Floor(Contender):
    name, has_policy = FLOOR, False

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._database = stack.enter_context(closing(sqlite3.connect(path, isolation_level=None)))
        for setting in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"):
            self._database.execute(f"PRAGMA {setting}")
        self._database.execute("CREATE TABLE writes (name TEXT, done INTEGER)")
        self._ledger: list[str] = []

    def drive(self, orders: Sequence[str], callers: int, amount_minor: int) -> list[float]:
        latencies, run = [], self._database.execute
        for order in orders:
            began = time.perf_counter()
            row = run("INSERT INTO writes VALUES (?, 0)", (order,)).lastrowid
            self._ledger.append(order)
            run("UPDATE writes SET done = 1 WHERE rowid = ?", (row,))
            latencies.append(time.perf_counter() - began)
        return latencies

    def take_ledger(self) -> list[str]:
        ledger, self._ledger = self._ledger, []
        return ledger

    def successes(self) -> int:
        return int(self._database.execute("SELECT TOTAL(done) FROM writes").fetchone()[0])
