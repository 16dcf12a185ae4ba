"""Run gates and other ASGI applications for a test, and reach into a gate's database."""

import asyncio
import json
import sqlite3
import threading
from contextlib import closing, contextmanager

import psycopg

from sayso.server import listening
from tests.support.programs import eventually


@contextmanager
def served(app, listener=None):
    """Serve on loopback from a thread. Yields the URL."""
    listener = listener or listening.bind("127.0.0.1", 0)
    url, server = listening.url_of(listener), listening.server_for(app)
    thread = threading.Thread(target=lambda: asyncio.run(server.serve([listener])))
    thread.start()
    try:
        eventually(lambda: server.started)
        yield url
    finally:
        server.should_exit = True
        thread.join()


def engine_of(gate):
    return gate._running[1]


def pass_time(gate, seconds):
    """Move the gate's clock, and let it see what has fallen due."""
    loop, engine = gate._home()
    engine.store.skew_seconds += seconds
    loop.call_soon_threadsafe(engine.work_is_due.set)


def sql(database, statement, *values):
    """Run one statement, with `?` for parameters, on a SQLite file or a PostgreSQL URL."""
    if str(database).startswith("postgresql://"):
        with psycopg.connect(database) as connection:
            cursor = connection.execute(statement.replace("?", "%s"), values)
            return cursor.fetchall() if cursor.description else []
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def sends(database):
    """The stored attempts of the only operation that there is."""
    ((stored,),) = sql(database, "SELECT sends FROM operations")
    return json.loads(stored)


def reaches(client, operation, *states):
    """The operation, once it is in one of these states."""
    latest = [operation]

    def probe():
        latest[0] = client.get(operation.id)
        return latest[0].state in states

    try:
        eventually(probe)
    except AssertionError:
        raise AssertionError(f"not {' or '.join(states)}: {latest[0].summary}") from None
    return latest[0]


def contents(database):
    """Each table of a SQLite file, but for those that sealing fills in its own time."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'audit_*'"
    if database.startswith("postgres"):
        query = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
        query += " AND tablename !~ '^audit_'"
    return {name: sql(database, f"SELECT * FROM {name}") for (name,) in sql(database, query)}
