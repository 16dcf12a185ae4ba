"""A throwaway PostgreSQL cluster on loopback."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.programs import ROOT, eventually, free_port, require, unprivileged


class Cluster:
    def __init__(self):
        hint = "Install PostgreSQL, or run scripts/install-test-programs."
        places = ("/usr/lib/postgresql/*/bin/initdb", f"{ROOT}/.cache/postgresql/bin/initdb")
        self._programs = require("initdb", hint, *places).resolve().parent
        self._folder = Path(tempfile.mkdtemp(prefix="sayso-postgres-"))
        if user := unprivileged():
            os.chown(self._folder, user["user"], user["group"])
        self._port, self.password = free_port(), secrets.token_hex(16)
        (self._folder / "password").write_text(self.password)
        # With SCRAM, each of thousands of connections would spend 10 ms on a hash.
        options = ["-U", "sayso", "-A", "md5", "--pwfile=password", "-E", "UTF8", "--no-sync"]
        command = [self._programs / "initdb", "-D", "data", "--locale=C", *options]
        subprocess.run(command, cwd=self._folder, check=True, capture_output=True, **user)
        self.start()

    def url(self, database):
        return f"postgresql://sayso:{self.password}@127.0.0.1:{self._port}/{database}"

    def start(self):
        # Tests kill gates and never the machine, so the cluster need not wait for the disk.
        options = ["-h", "127.0.0.1", "-p", str(self._port), "-k", "", "-F", "-N", "200"]
        with (self._folder / "log").open("ab") as log:
            command = [self._programs / "postgres", "-D", "data", *options]
            self._server = subprocess.Popen(command, cwd=self._folder, stderr=log, **unprivileged())
        eventually(self._answers)

    def _answers(self):
        assert self._server.poll() is None, (self._folder / "log").read_text()
        try:
            with psycopg.connect(self.url("postgres")) as connection:
                # From version 15, a copy goes through the log by default, which is far slower.
                self._copying = "STRATEGY FILE_COPY" * (connection.info.server_version >= 150_000)
        except psycopg.OperationalError:
            return False
        return True

    def stop(self):
        self._server.send_signal(signal.SIGINT)
        self._server.wait()

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)

    def create_database(self, template=None):
        """An empty one, or a copy of the one whose URL is `template`."""
        name, source = f"test_{secrets.token_hex(6)}", _name(template or self.url("template1"))
        self._administer(f"CREATE DATABASE {name} TEMPLATE {source} {self._copying}")
        return self.url(name)

    def drop_database(self, url):
        self._administer(f"DROP DATABASE {_name(url)} WITH (FORCE)")

    def _administer(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)


def _name(url):
    return url.rpartition("/")[2]
