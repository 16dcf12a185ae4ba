"""Set up everyone who takes part."""

import argparse
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psycopg

from bench.chaos.storage import Postgres, find_postgres
from bench.speed import crowd, history, load, ours, report
from bench.speed.floor import Floor
from bench.speed.offline import Offline
from bench.speed.servers import Server

SHORT_HISTORY, LONG_HISTORY, WAITING = 10_000, 1_000_000, 1_000

Heat = tuple[load.Contender, int]  # and its number of callers

_PEERS_ALSO_AT = (16, 4)


class Field:
    """Heats that a ratio compares stand next to each other, where they can."""

    def __init__(
        self, options: argparse.Namespace, folder: Path, stack: ExitStack, offline: Offline
    ) -> None:
        self._folder, self._stack, self._offline = folder, stack, offline
        self.servers: dict[str, Server] = {}
        crowd.allow_sockets(options.waiting)
        peers = [] if options.no_peers else self._peers()
        aged = self._histories(options.stored) if options.stored else []
        shared = [] if options.no_postgres else self._postgres()
        threads = ours.InThreads(folder / "threads", stack)
        tasks = ours.InTasks(folder / "tasks", stack)
        realistic = ours.WithRecordAndLimit(folder / "record", stack)
        served = ours.OverHttp(report.HTTP, stack, self._server(report.HTTP))
        reviewing = self._server(report.APPROVED)
        lone = [Floor(folder / "floor.db", stack), threads, realistic, tasks, *peers, served]
        self.busiest = served
        if options.waiting:
            _say(f"Leaving {options.waiting * crowd.PENDING_FOR_EACH_CLIENT:,} operations pending")
            server = self._server(report.CROWDED)
            self.busiest = crowd.Crowded(report.CROWDED, stack, server, options.waiting)
            lone.append(self.busiest)
        lone += [ours.InServer(report.UNREVIEWED, reviewing)]
        lone += [ours.Approved(report.APPROVED, reviewing), *aged, *shared[:1]]
        busy = [realistic, threads, *reversed(shared), served, tasks, *peers]
        self.heats: list[Heat] = [
            *((each, report.CALLERS) for each in busy),
            *((each, callers) for callers in _PEERS_ALSO_AT for each in peers),
            *((each, 1) for each in lone),
        ]

    def _server(self, name: str, folder: Path | None = None, database: str = "sayso.db") -> Server:
        folder = folder or self._folder / f"server-{len(self.servers)}"
        server = self.servers[name] = Server(folder, self._stack, database)
        self._offline.servers.append(server.address)
        return server

    def _peers(self) -> list[load.Contender]:
        try:
            from bench.speed.peers import ALL
        except ModuleNotFoundError as error:
            advice = "Run `make bench`, or pass --no-peers."
            raise load.Invalid(f"{error.name} is not installed. {advice}") from None
        return [peer(self._folder / peer.__name__, self._stack) for peer in ALL]

    def _histories(self, stored: int) -> list[load.Contender]:
        aged: list[load.Contender] = []
        for name, size in {report.SMALL: min(SHORT_HISTORY, stored), report.LARGE: stored}.items():
            _say(f"Storing {size:,} operations")
            folder = self._folder / f"history-{len(aged)}"
            history.grow(folder, size)
            aged.append(ours.InServer(name, self._server(name, folder)))
        return aged

    def _postgres(self) -> list[load.Contender]:
        if (programs := find_postgres()) is None:
            _say("PostgreSQL is left out. Install it, or run scripts/install-test-programs.")
            return []
        self._folder.chmod(0o711)  # PostgreSQL will not run as root
        log = self._folder / "postgres.log"
        try:
            cluster = Postgres(programs, self._folder / "postgres", log, small_log=False)
        except subprocess.CalledProcessError as error:
            cause = error.stderr.decode(errors="replace").strip()
            _say(f"PostgreSQL is left out: it did not start. Try another --output.\n{cause}")
            return []
        self._stack.callback(cluster.stop, crash=False)
        contenders: list[load.Contender] = []
        for count, name in enumerate((report.ONE_NODE, report.TWO_NODES), 1):
            with psycopg.connect(cluster.url, autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE nodes_{count}".encode())
            url = f"{cluster.url.rpartition('/')[0]}/nodes_{count}"
            folder = self._folder / f"nodes-{count}"
            nodes = [self._server(f"{name} ({n + 1})", folder, url) for n in range(count)]
            contenders.append(ours.OverHttp(name, self._stack, *nodes))
        return contenders


def _say(line: str) -> None:
    print(line, file=sys.stderr)
