"""The SQL connector on SQLite and PostgreSQL, judged by the rows that they hold."""

import itertools
import select
import socket
import sqlite3
import threading
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from urllib.parse import urlsplit

import pytest

import sayso
from sayso.connectors import sql
from sayso.connectors.sql import drivers, statements
from sayso.testing import ConnectorKit, Subject
from tests.support import gates
from tests.support.gates import reaches
from tests.support.programs import eventually

TABLES = (
    "CREATE TABLE orders (id TEXT PRIMARY KEY, version INTEGER NOT NULL)",
    "CREATE TABLE accounts (id TEXT PRIMARY KEY)",
    "CREATE TABLE refunds (operation_id TEXT, order_id TEXT, amount_minor BIGINT, note TEXT,"
    " account TEXT REFERENCES accounts DEFERRABLE INITIALLY DEFERRED,"
    " CONSTRAINT allowed CHECK (note <> 'forbidden'))",
    "INSERT INTO orders VALUES ('1', 1)",
)
INSERT = (
    "INSERT INTO refunds (operation_id, order_id, amount_minor, note)"
    " VALUES (:operation_id, :order_id, :amount_minor, :note)"
)
READBACK = "SELECT order_id, amount_minor, note FROM refunds WHERE operation_id = :operation_id"
CHECK = (
    "UPDATE orders SET version = version + 1 WHERE id = :order_id AND version = :expected_version"
)
CALL = {"order_id": "1", "amount": "40.00"}


class Order(sayso.Record):
    pass


class Source:
    def __init__(self, address):
        self.address = address
        for statement in TABLES:
            self.run(statement)
        sql.Database(address).create_table()

    def run(self, statement, *values):
        return gates.sql(self.address, statement, *values)

    def refunds(self):
        return self.run("SELECT order_id, amount_minor, note FROM refunds")

    def is_untouched(self):
        applied = self.run("SELECT * FROM sayso_applied WHERE state = 'applied'")
        return (self.refunds(), applied, self.run("SELECT version FROM orders")) == ([], [], [(1,)])


@pytest.fixture(params=["sqlite", "postgres"])
def source(request, tmp_path):
    is_postgres = request.param == "postgres"
    return Source(request.getfixturevalue("postgres_url") if is_postgres else tmp_path / "a #?.db")


def declare(address, body=lambda tx: tx.change(INSERT), read_from=None, **options):
    shop, database = sayso.Toolset("shop", owner="payments"), sql.Database(address)
    records = sql.Database(read_from or address)

    @shop.record
    def order(order_id: str) -> Order | None:
        rows = records.rows("SELECT version FROM orders WHERE id = :id", id=order_id)
        return Order(**rows[0]) if rows else None

    options = {"readback": READBACK, "version_check": CHECK, "currency": "USD", **options}

    @database.write(shop, **{"target": order, **options})
    def refund(tx: sql.Transaction, order_id: str, amount: sayso.Amount, note: str = ""):
        return body(tx)

    return shop, refund


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start(toolset, tool):
            tools = {tool.name: {"callers": ["staff"], "review": "never"}}
            config = {"environment": "development", "database": str(tmp_path / "gate.db")}
            gate = stack.enter_context(sayso.Gate(config | {"tools": tools}, toolsets=[toolset]))
            return gate.client(gate.enrol("agent", "agent", roles=["staff"]))

        yield start


@pytest.mark.slow
class TestKit(ConnectorKit):
    @pytest.fixture
    def subject(self, source):
        numbers = itertools.count(2)

        def arguments():
            number = next(numbers)
            source.run("INSERT INTO orders VALUES (?, 1)", str(number))
            return {"order_id": str(number), "amount": f"{number}.10", "note": f"n{number}"}

        @contextmanager
        def outage():
            source.run("ALTER TABLE sayso_applied RENAME TO away")
            yield
            source.run("ALTER TABLE away RENAME TO sayso_applied")

        bump = "UPDATE orders SET version = version + 1 WHERE id = ?"
        return Subject(
            tool=declare(source.address)[1],
            arguments=arguments,
            count=lambda call: sum(row[0] == call["order_id"] for row in source.refunds()),
            change=lambda call: source.run(bump, call["order_id"]),
            declined=lambda: arguments() | {"note": "forbidden"},
            outage=outage,
        )


@pytest.mark.slow
class TestKitWithoutVersions(TestKit):
    """Here only the operation id stands between a repeat and a second row."""

    @pytest.fixture
    def subject(self, source):
        numbers = itertools.count(2)
        return Subject(
            tool=declare(source.address, target=None, version_check=None)[1],
            arguments=lambda: {"order_id": str(next(numbers)), "amount": "1"},
            count=lambda call: sum(row[0] == call["order_id"] for row in source.refunds()),
        )


@pytest.mark.slow
class TestKitWithAdds(ConnectorKit):
    @pytest.fixture
    def subject(self, source):
        numbers = itertools.count(2)
        query = "SELECT amount_minor, note FROM refunds WHERE order_id = :order_id"
        options = {"target": None, "version_check": None, "readback": None, "adds": query}
        return Subject(
            tool=declare(source.address, **options)[1],
            arguments=lambda: {"order_id": str(n := next(numbers)), "amount": str(n)},
            count=lambda call: sum(row[0] == call["order_id"] for row in source.refunds()),
        )


def test_the_change_the_version_and_the_id_commit_together(source, start):
    agent = start(*declare(source.address, lambda tx: tx.rows(INSERT + " RETURNING order_id")))
    note = "'); DROP TABLE refunds; -- :note 100% %(note)s"
    done = agent.call("refund", CALL | {"note": note}, wait=60)
    assert (done.state, done.result) == ("succeeded", [{"order_id": "1"}])
    assert source.refunds() == [("1", 4000, note)]
    assert source.run("SELECT version FROM orders") == [(2,)]
    assert source.run("SELECT operation_id, state FROM sayso_applied") == [(done.id, "applied")]
    assert [(each.guarantee, each.enforces_version) for each in agent.tools()] == [("keyed", True)]


@pytest.mark.parametrize(
    ("currency", "amount", "minor"),
    [("USD", "922337203685477.57", 92233720368547757), ("JPY", "7", 7), ("KWD", "0.001", 1)],
)
def test_an_amount_is_exact(source, start, currency, amount, minor):
    insert = INSERT.replace(":note)", "CAST(:amount AS TEXT))")
    tool = declare(
        source.address, lambda tx: tx.change(insert), currency=currency, confirms=["amount"]
    )
    done = start(*tool).call("refund", CALL | {"amount": amount}, wait=60)
    assert (done.state, source.refunds()) == ("succeeded", [("1", minor, amount)])


def test_an_amount_that_the_database_changed_is_a_mismatch(source, start):
    rounding = INSERT.replace(":amount_minor", ":amount_minor / 100 * 100")
    agent = start(*declare(source.address, lambda tx: tx.change(rounding)))
    assert agent.call("refund", CALL | {"amount": "40.01"}, wait=60).state == "mismatch"


def test_dates_booleans_and_nothing_come_back_as_they_went(source, start):
    source.run("CREATE TABLE terms (op TEXT, due DATE, firm BOOLEAN, fee_minor BIGINT)")
    shop = sayso.Toolset("shop", owner="payments", currency="EUR")
    readback = "SELECT due, firm, fee_minor FROM terms WHERE op = :operation_id"

    @sql.Database(source.address).write(shop, readback=readback)
    def set_terms(tx: sql.Transaction, due: date, firm: bool, fee: sayso.Amount | None = None):
        tx.change("/* a */ INSERT INTO terms VALUES (:operation_id, :due, :firm, :fee_minor);")

    done = start(shop, set_terms).call("set_terms", {"due": "2031-02-03", "firm": True}, wait=60)
    assert done.state == "succeeded"
    assert [tuple(map(str, row)) for row in source.run("SELECT due, fee_minor FROM terms")] == [
        ("2031-02-03", "None")
    ]


def _raises(tx):
    tx.change(INSERT)
    raise RuntimeError("password=hunter2")


def _carries_on_after_an_error(tx):
    with suppress(Exception):
        tx.change(INSERT, note="forbidden")
    with suppress(Exception):
        tx.change(INSERT)


def _ignores_a_wrong_count(tx):
    tx.change(INSERT)
    with suppress(sayso.Declined):
        tx.change("UPDATE refunds SET note = 'x' WHERE order_id = 'none'")


def _commits_by_itself(tx):
    tx.change(INSERT)
    tx.execute("COMMIT")


def _breaks_a_deferred_constraint(tx):
    tx.change(INSERT)
    tx.change("UPDATE refunds SET account = 'nobody'")


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        (_raises, "not_applied", "RuntimeError"),
        (_carries_on_after_an_error, "declined", "check"),
        (_ignores_a_wrong_count, "declined", "0 rows"),
        (_commits_by_itself, "not_applied", "must begin with"),
        (_breaks_a_deferred_constraint, "declined", "foreignkey"),
        (lambda tx: tx.change("SELECT 1"), "declined", "0 rows"),
        (lambda tx: tx.execute(INSERT + "; COMMIT"), "not_applied", "one statement"),
        (lambda tx: tx.execute("DELETE FROM refunds WHERE note = :nope"), "not_applied", ":nope"),
    ],
)
def test_a_write_that_goes_wrong_leaves_nothing(source, start, body, code, words):
    ended = start(*declare(source.address, body)).call("refund", CALL, wait=60)
    assert (ended.state, ended.reason.code) == ("failed", code)
    assert words.lower() in ended.summary.lower()
    assert "hunter2" not in ended.summary
    assert source.is_untouched()


def test_a_version_check_that_matches_many_rows_writes_nothing(source, start):
    source.run("INSERT INTO orders VALUES ('2', 1)")
    broad = "UPDATE orders SET version = version + 1 WHERE version = :expected_version"
    ended = start(*declare(source.address, version_check=broad)).call("refund", CALL, wait=60)
    assert (ended.state, source.refunds()) == ("failed", [])
    assert source.run("SELECT version FROM orders") == [(1,), (1,)]


def test_a_missing_table_of_ids_is_named(source, start):
    source.run("DROP TABLE sayso_applied")
    ended = start(*declare(source.address)).call("refund", CALL, wait=60)
    assert (ended.state, source.refunds()) == ("failed", [])
    assert "sayso_applied is missing" in ended.summary


def test_a_mistyped_path_is_not_sent_and_makes_no_file(tmp_path, start):
    agent = start(*declare(tmp_path / "typo.db", target=None, version_check=None))
    ended = agent.call("refund", CALL, wait=60)
    assert (ended.state, ended.reason.code) == ("failed", "not_applied")
    assert not (tmp_path / "typo.db").exists()


def test_a_wrong_password_is_not_sent_and_not_shown(postgres_url, start, caplog):
    url = postgres_url.replace(urlsplit(postgres_url).password, "hunter2")
    ended = start(*declare(url, target=None, version_check=None)).call("refund", CALL, wait=60)
    assert (ended.state, ended.reason.code) == ("failed", "not_applied")
    assert "hunter2" not in ended.model_dump_json() + caplog.text


def test_a_read_cannot_write(source):
    with pytest.raises(Exception, match=r"read-?only"):
        sql.Database(source.address).rows("UPDATE orders SET version = 9")
    assert source.is_untouched()


def _spoil_first_commit(monkeypatch, spoil):
    for session in (drivers.SqliteSession, drivers.PostgresSession):
        first = iter([True])

        def commit(self, real=session.commit, first=first):
            return spoil(lambda: real(self)) if next(first, False) else real(self)

        monkeypatch.setattr(session, "commit", commit)


def test_a_commit_that_fails_after_landing_is_read_back(source, start, monkeypatch):
    def spoil(commit):
        commit()
        raise sqlite3.OperationalError("disk I/O error")

    _spoil_first_commit(monkeypatch, spoil)
    done = start(*declare(source.address)).call("refund", CALL, wait=60)
    assert (done.state, len(source.refunds())) == ("succeeded", 1)


def test_a_commit_whose_row_has_gone_is_never_called_failed(source, start, monkeypatch):
    def spoil(commit):
        commit()
        source.run("DELETE FROM refunds")
        raise sqlite3.OperationalError("disk I/O error")

    _spoil_first_commit(monkeypatch, spoil)
    assert start(*declare(source.address)).call("refund", CALL, wait=60).state == "mismatch"


@pytest.mark.slow
def test_a_transaction_that_outlives_its_timeout_is_judged_by_its_end(source, start):
    """The readback says absent while the transaction is open. The fence must wait for it."""
    may_commit = threading.Event()

    def slow(tx):
        tx.change(INSERT)
        while not may_commit.wait(0.05):
            tx.rows("SELECT 1")

    agent = start(*declare(source.address, slow, timeout="3s"))
    try:
        doubtful = agent.call("refund", CALL, wait=60)
        assert (doubtful.state, source.refunds()) == ("unknown", [])
    finally:
        may_commit.set()
    ended = reaches(agent, doubtful, "succeeded", "failed")
    # On a machine that stalls, the database's own time limit may end it first.
    assert (ended.state, len(source.refunds())) in [("succeeded", 1), ("failed", 0)]


class Relay:
    """Stands between the connector and PostgreSQL, and spoils the first COMMIT on the wire."""

    def __init__(self, url, fault):
        self._port, self._faults = urlsplit(url).port, [fault]
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/")
        self.release, self.has_spoiled = threading.Event(), threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                threading.Thread(target=self._carry, args=(client,), daemon=True).start()

    def _carry(self, client):
        with client, socket.create_connection(("127.0.0.1", self._port)) as server:
            while True:
                origin = select.select([client, server], [], [])[0][0]
                if not (data := origin.recv(65536)):
                    return
                if origin is client and b"COMMIT\0" in data and self._faults:
                    self._spoil(self._faults.pop(), client, server, data)
                    return
                (server if origin is client else client).sendall(data)

    def _spoil(self, fault, client, server, commit):
        if fault == "late":
            client.shutdown(socket.SHUT_RDWR)
            self.release.wait()
        if fault != "request":
            server.sendall(commit)
            server.recv(65536)
        self.has_spoiled.set()

    def close(self):
        self.release.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


@pytest.mark.parametrize(
    ("fault", "state", "count"),
    [("reply", "succeeded", 1), ("request", "failed", 0), ("late", "succeeded", 1)],
)
def test_a_commit_lost_on_its_way_to_postgres_settles(
    postgres_url, start, request, fault, state, count
):
    source, relay = Source(postgres_url), Relay(postgres_url, fault)
    request.addfinalizer(relay.close)
    agent = start(*declare(relay.url))
    operation = agent.call("refund", CALL, wait=0)
    if fault == "late":
        eventually(lambda: source.run("SELECT 1 FROM pg_locks WHERE NOT granted"))  # the fence
        relay.release.set()
    assert reaches(agent, operation, "succeeded", "failed", "mismatch").state == state
    assert relay.has_spoiled.wait(60)
    assert len(source.refunds()) == count


def test_the_build_covers_the_statements_and_not_the_address():
    def build(address="a.db", **options):
        return declare(address, **options)[1]._declaration.build

    assert build() == build("postgresql://user:secret@127.0.0.1/other")
    others = [build(readback=READBACK + " LIMIT 9"), build(version_check=CHECK + " AND 1 = 1")]
    assert len({build(), *others}) == 3


def test_the_builds_of_the_first_release_have_not_moved():
    narrow = {"target": None, "version_check": None, "confirms": ["amount"], "shows": {"note": ""}}
    builds = [declare("a.db", **options)[1]._declaration.build[7:23] for options in ({}, narrow)]
    assert builds == ["465e3fcdb86edeb8", "023fc7bb4b026fbb"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"readback": "SELECT 1 WHERE :order_di"}, "Did you mean 'order_id'"),
        ({"readback": "DROP TABLE refunds"}, "must begin with"),
        ({"version_check": "UPDATE orders SET version = 2"}, ":expected_version"),
        ({"version_check": "SELECT :expected_version"}, "must be an UPDATE"),
        ({"target": None}, "needs a target"),
        ({"confirms": []}, "confirm or show"),
        ({"readback": None}, "give one query"),
        ({"adds": READBACK}, "give one query"),
        ({"readback": None, "removes": "DELETE FROM refunds"}, "takes a SELECT"),
        ({"readback": None, "removes": READBACK, "shows": {"note": ""}}, "no values"),
    ],
)
def test_a_broken_declaration_gives_its_place(options, words):
    with pytest.raises(sayso.ConfigError, match=rf"test_sql.py:\d+: refund: .*{words}"):
        declare("a.db", **options)


def test_a_write_whose_statements_would_run_later_is_refused():
    async def awaited(tx: sql.Transaction, a: str): ...

    def generator(tx: sql.Transaction, a: str):
        yield

    def untyped(tx, a: str): ...

    write = sql.Database("a.db").write(sayso.Toolset("s", owner="o"), readback="SELECT 1")
    for function in (awaited, generator, untyped):
        with pytest.raises(sayso.ConfigError, match="plain function"):
            write(function)


def test_only_a_parameter_is_taken_for_one():
    text = "SELECT :a::text, ':b', \"c:d\", $$ :e; $$, E'\\' :f', x[1:g], 5 % 2 -- :h;\n/* :i */;"
    statement = statements.parse(text)
    assert statement.parameters == {"a"}
    assert statement.for_psycopg == text.replace("%", "%%").replace(":a::", "%(a)s::")


@pytest.mark.parametrize(("was_applied", "state"), [(False, "fenced"), (True, "applied")])
def test_the_fence_says_whether_it_came_in_time(source, was_applied, state):
    tool = declare(source.address)[1]._declaration
    if was_applied:
        source.run("INSERT INTO sayso_applied (operation_id, state) VALUES ('op_1', 'applied')")
    who = dict.fromkeys(("tenant", "initiator", "caller", "reader"), "a")
    attempt = sayso.Attempt(
        operation_id="op_1", arguments={}, currency=None, expected_version=None, **who
    )
    assert tool.fence.call(attempt) == state
    assert source.run("SELECT state FROM sayso_applied") == [(state,)]
