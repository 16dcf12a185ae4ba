"""Use a store from plain test code, on an event loop in another thread."""

import asyncio
import tempfile
import threading
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from sayso.db.postgres.store import PostgresStore
from sayso.db.sqlite.store import SqliteStore
from tests.support.programs import eventually

STUCK_SECONDS = 60


def is_postgres(database):
    return str(database).startswith("postgresql://")


def store_for(database):
    return PostgresStore(database) if is_postgres(database) else SqliteStore(Path(database))


class Node:
    def __init__(self, database, loop):
        self.store, self.loop, self.heard = store_for(database), loop, []
        self.on_hearing = lambda operation_id: None

    def hear(self, operation_id):
        self.heard.append(operation_id)
        self.on_hearing(operation_id)

    def start(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop)

    def run(self, work):
        return self.start(work).result(STUCK_SECONDS)

    def read(self, body):
        return self.run(self.store.read(body))

    def write(self, body, *locks, alone=False):
        return self.run(self.store.write(body, locks, alone=alone))

    def together(self, *bodies):
        return self.gather(*map(self.store.write, bodies))

    def gather(self, *work):
        """All in one turn of the loop. Returns each one's result or exception."""

        async def gather():
            return await asyncio.gather(*work, return_exceptions=True)

        return self.run(gather())

    @contextmanager
    def awaiting(self, operation_id):
        """From the moment that a change to it is sure to be announced."""
        with self.store.awaiting(operation_id):
            if isinstance(self.store, PostgresStore):
                eventually(lambda: operation_id in self.heard)
                self.heard.clear()
            yield


@contextmanager
def opened(database):
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    node = Node(database, loop)
    try:
        node.run(node.store.open(node.hear))
        try:
            yield node
        finally:
            node.run(node.store.close())
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def with_tables(path):
    """Name a SQLite database for a gate. A new one is a copy, which is quicker than migrating."""
    if not path.exists():
        path.touch(0o600)
        path.write_bytes(_template())
    return str(path)


@cache
def _template():
    with tempfile.TemporaryDirectory() as folder:
        with opened(path := Path(folder, "sayso.db")):
            pass
        return path.read_bytes()


@contextmanager
def with_notes(database):
    """An open store that has a table to scribble in."""
    with opened(database) as node:
        node.write(lambda tx: tx.run("CREATE TABLE IF NOT EXISTS notes (text TEXT PRIMARY KEY)"))
        yield node


def note(text):
    def body(tx):
        tx.run("INSERT INTO notes VALUES (?)", text)
        return text

    return body


def notes(tx):
    return sorted(row[0] for row in tx.rows("SELECT text FROM notes"))


@contextmanager
def holding(node, *locks, alone=False):
    """Keep a write open, with the note "held" in it, until the block ends."""
    entered, release = threading.Event(), threading.Event()

    def body(tx):
        note("held")(tx)
        entered.set()
        release.wait(STUCK_SECONDS)

    write = node.start(node.store.write(body, locks, alone=alone))
    try:
        assert entered.wait(STUCK_SECONDS)
        yield write
    finally:
        release.set()
    write.result(STUCK_SECONDS)
