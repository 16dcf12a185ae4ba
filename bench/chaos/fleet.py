"""The sample shop with several gates in front of it, and what can be done to them."""

import json
import os
import random
import secrets
import signal
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import sayso
from bench.chaos.processes import Nursery, gate_program, shop_program
from bench.chaos.storage import Disk, Postgres
from bench.faults.history import opened
from sayso.demo import folder as files
from sayso.kernel.timing import LEASE_SECONDS
from sayso.receiver import Guard
from sayso.server import listening

_LONGEST_PAUSE_SECONDS = 20  # PostgreSQL takes a frozen node's locks away after 15
_PAUSE_TRIES = 10
_FULL_SECONDS = 4
_START_TRIES = 100


class Fleet:
    """Three nodes on PostgreSQL if its programs are given, or else two processes on SQLite."""

    def __init__(
        self, stack: ExitStack, folder: Path, postgres: Path | None, may_mount: bool, seed: int
    ) -> None:
        self._dice, self.log, self.ledger = random.Random(seed), folder / "log", folder / "shop.db"
        self.counts: Counter[str] = Counter()
        self.bugs: list[str] = []
        self.disk = Disk(folder / "disk", may_mount)
        stack.callback(self.disk.close)
        self._postgres, self.database = None, str(self.disk.folder / "sayso.db")
        if postgres:
            self._postgres = Postgres(postgres, self.disk.folder / "pg", folder / "postgres.log")
            stack.callback(self._postgres.stop)
            self.database = self._postgres.url
        files.write_project(folder)
        config = folder / "sayso.toml"
        config.write_text(config.read_text().replace('"sayso.db"', json.dumps(self.database)))
        gate = sayso.Gate(config)
        self.tokens = files.enrol(folder, gate, {})
        front, back = (stack.enter_context(listening.bind("127.0.0.1", 0)) for _ in range(2))
        self.url, self.shop_url = listening.url_of(front), listening.url_of(back)
        key, guard = secrets.token_hex(16), Guard(self.url, self.tokens["shop"], timeout=5)
        files.write_private(folder / "shop.json", json.dumps({"url": self.shop_url, "key": key}))
        programs = {
            "gate": gate_program(gate, front),
            "shop": shop_program(self.ledger, guard, key, back),
        }
        self._nursery = Nursery(programs, self.log)
        stack.callback(self._nursery.close)
        self._start("shop")
        self.nodes = [self._start("gate") for _ in range(3 if postgres else 2)]

    def _start(self, name: str) -> int:
        for _ in range(_START_TRIES):
            if pid := self._nursery.start(name):
                return pid
            time.sleep(0.2)
        raise RuntimeError(f"The {name} does not start. See {self.log}.")

    def rows(self, sql: str) -> Sequence[Sequence[Any]]:
        with opened(self.database) as query:
            return query(sql)

    def _replace(self, how: signal.Signals, count: int = 1) -> None:
        chosen = self._dice.sample(range(len(self.nodes)), count)
        for index in chosen:
            code = self._nursery.end(self.nodes[index], how)
            if code != (0 if how is signal.SIGTERM else -how):
                self.bugs.append(f"A node ended with {code} on {how.name}.")
        for index in chosen:
            self.nodes[index] = self._start("gate")

    def kill(self) -> None:
        self._replace(signal.SIGKILL)

    def drain(self) -> None:
        self._replace(signal.SIGTERM)

    def pause(self) -> None:
        """Catch a node with writes in hand, and wake it once others have taken them over."""
        for tries_left in reversed(range(_PAUSE_TRIES)):
            time.sleep(0.5)
            with _stopped(self._dice.choice(self.nodes)):
                began = time.time()
                running = (
                    f"SELECT id FROM operations WHERE state = 'running' AND claimed_at < {began}"
                )
                while self.rows(running) and time.time() < began + LEASE_SECONDS / 2:
                    time.sleep(0.3)
                if not (stuck := len(self.rows(running))) and tries_left:
                    continue
                time.sleep(max(began + LEASE_SECONDS + 1 - time.time(), 0))
                while self.rows(running) and time.time() < began + _LONGEST_PAUSE_SECONDS:
                    time.sleep(0.5)
                self.counts["writes ended during a pause"] += stuck - len(self.rows(running))
                return

    def restart_database(self) -> None:
        """SQLite has no server: it recovers from its log when all of its processes have died."""
        if self._postgres:
            self._postgres.stop(crash=self._dice.random() < 0.7)
            time.sleep(self._dice.uniform(0, 2))
            self._postgres.start()
        else:
            self._replace(signal.SIGKILL, len(self.nodes))

    def fill_disk(self) -> None:
        with self.disk.full(self._postgres.pids if self._postgres else self.nodes):
            time.sleep(_FULL_SECONDS)
        if self._postgres:  # it gives up when it cannot write its log
            self._postgres.stop()
            self._postgres.start()


@contextmanager
def _stopped(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
