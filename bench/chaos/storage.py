"""A small disk that can be filled, and a PostgreSQL server on it."""

import errno
import os
import pwd
import resource
import secrets
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg

_MEGABYTES = 256
_ROOT = Path(__file__).parents[2]


class Disk:
    """A tmpfs of its own. Where mounting is not allowed, a limit on file sizes stands in."""

    def __init__(self, folder: Path, may_mount: bool) -> None:
        self.folder = folder
        folder.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", f"size={_MEGABYTES}m", "tmpfs", str(folder)]
        if may_mount and os.geteuid() == 0:
            subprocess.run(mount, capture_output=True, check=False)
        self.is_mounted = folder.is_mount()

    @contextmanager
    def full(self, writers: Iterable[int]) -> Iterator[None]:
        if not self.is_mounted:
            writers = list(writers)
            _limit(writers, 0)
            yield
            _limit(writers, resource.getrlimit(resource.RLIMIT_FSIZE)[0])
            return
        ballast = self.folder / "ballast"
        with ballast.open("wb", buffering=0) as file:
            try:
                for _ in range(_MEGABYTES + 1):
                    file.write(bytes(2**20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
        yield
        ballast.unlink()

    def close(self) -> None:
        if self.is_mounted:
            subprocess.run(["umount", str(self.folder)], check=True)


def _limit(pids: list[int], size: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            _, most = resource.prlimit(pid, resource.RLIMIT_FSIZE)
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, most))


def find_postgres() -> Path | None:
    places = [*Path("/usr/lib/postgresql").glob("*/bin"), _ROOT / ".cache/postgresql/bin"]
    found = shutil.which("initdb") or shutil.which("initdb", path=":".join(map(str, places)))
    return Path(found).resolve().parent if found else None


class Postgres:
    """With its default, durable settings. Small log files make a full disk bite soon."""

    def __init__(self, programs: Path, folder: Path, log: Path, *, small_log: bool = True) -> None:
        self._log_size = ["--max_wal_size=32MB"] * small_log
        self._programs, self._folder, self._log = programs, folder, log
        self._user: dict[str, Any] = {}
        folder.mkdir()
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port, password = listener.getsockname()[1], secrets.token_hex(16)
        self.url = f"postgresql://sayso:{password}@127.0.0.1:{self._port}/postgres"
        (folder / "password").write_text(password)
        options = "-D data -U sayso -A password --pwfile=password -E UTF8 --locale=C --no-sync"
        command = [str(programs / "initdb"), *options.split(), *["--wal-segsize=1"] * small_log]
        subprocess.run(command, cwd=folder, check=True, capture_output=True, **self._user)
        self.start()

    def start(self) -> None:
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self._port), "-k", ""]
        command = [str(self._programs / "postgres"), *options, *self._log_size]
        with self._log.open("ab") as log:
            self._server = subprocess.Popen(
                command, cwd=self._folder, stderr=log, start_new_session=True, **self._user
            )
        while self._server.poll() is None:
            with suppress(psycopg.OperationalError):
                psycopg.connect(self.url).close()
                return
            time.sleep(0.1)
        raise RuntimeError(f"PostgreSQL did not start. See {self._log}.")

    def stop(self, *, crash: bool = True) -> None:
        """A crash writes no checkpoint, so the next start recovers from the log."""
        self._server.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self._server.wait()

    @property
    def pids(self) -> list[int]:
        with psycopg.connect(self.url) as connection:
            rows = connection.execute("SELECT pid FROM pg_stat_activity").fetchall()
        return [self._server.pid, *(row[0] for row in rows)]
