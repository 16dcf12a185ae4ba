"""Internal. A database that the gate writes to, and the tools declared on it."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, LiteralString, Unpack

from sayso.connectors.sql import statements
from sayso.connectors.sql.drivers import PostgresSession, Row, Session, SqliteSession, name_of
from sayso.connectors.sql.readbacks import Comparison
from sayso.connectors.sql.statements import Statement, StatementError
from sayso.connectors.sql.transaction import FROM_THE_ATTEMPT, MINOR, Transaction, parameters, run
from sayso.kernel.evidence import Effect
from sayso.kernel.traits import Shape
from sayso.tools.arguments import Arguments
from sayso.tools.builds import Revision
from sayso.tools.context import Attempt, Declined, NotSent, RecordChanged
from sayso.tools.functions import Function, listed
from sayso.tools.options import (
    ChangeOptions,
    EffectOptions,
    SourceOptions,
    ToolOptions,
    WriteOptions,
    completed,
    length_seconds,
    picked,
)
from sayso.tools.tool import Tool
from sayso.tools.toolset import Toolset
from sayso.values.errors import ConfigError, did_you_mean

_KEYED_FOR = "3650d"  # the connector never deletes an id
_READ_SECONDS = 30


class SqlOptions(ToolOptions, ChangeOptions, SourceOptions, EffectOptions):
    """Those of a write and its readback that the connector does not settle by itself."""


class Database:
    """A PostgreSQL URL, or the path of a SQLite file that exists.

    `table` keeps the id of each operation that was applied or fenced.
    """

    def __init__(self, address: str | os.PathLike[str], *, table: str = "sayso_applied") -> None:
        address = os.fspath(address)
        self._connect: Callable[..., Session]
        if address.startswith(("postgresql://", "postgres://")):
            self._connect = functools.partial(PostgresSession, address)
        elif address in ("", ":memory:") or "://" in address or "\0" in address:
            raise ConfigError("A database is the path of a SQLite file, or a postgresql:// URL.")
        else:
            self._connect = functools.partial(SqliteSession, Path(address).expanduser().absolute())
        if not re.fullmatch(r"[a-z_][a-z0-9_]*(\.[a-z_][a-z0-9_]*)?", table):
            raise ConfigError("table must be a plain name in lower case, or schema.name.")
        self._table = table

    def create_table(self) -> None:
        """Create the table of operation ids, unless it is there."""
        text = (
            f"CREATE TABLE IF NOT EXISTS {self._table} (operation_id TEXT NOT NULL PRIMARY KEY,"
            " state TEXT NOT NULL, recorded_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP)"
        )
        with closing(self._connect(_READ_SECONDS, writes=True)) as session:
            session.run(Statement(text, text, frozenset()), {})
            session.commit()

    def rows(self, query: LiteralString, /, **values: Any) -> list[Row]:
        """Run a query on a read-only connection, as for a record or a read tool."""
        with closing(self._connect(_READ_SECONDS, writes=False)) as session:
            return run(session, query, values).rows

    def write(
        self,
        toolset: Toolset,
        /,
        *,
        adds: LiteralString | None = None,
        sets: LiteralString | None = None,
        removes: LiteralString | None = None,
        readback: LiteralString | None = None,
        version_check: LiteralString | None = None,
        **options: Unpack[SqlOptions],
    ) -> Callable[[Callable[..., Any]], Tool]:
        """Declare a keyed, fenced write: a plain function whose first parameter is a `Transaction`.

        It takes one of four queries, whose columns are named as the arguments.
        adds: the rows among which it adds one.
        sets: the rows that it gives the proposed values.
        removes: the rows that it deletes.
        readback: one row for each of this operation's effects.

        version_check: an UPDATE of the target's row where its version is `:expected_version`.
        reads: the tables or fields that the query relies on.

        The rest are as for `Toolset.write` and `Tool.readback`.
        """
        queries: dict[Shape | None, str | None]
        queries = {"adds": adds, "sets": sets, "removes": removes, None: readback}

        def declare(call: Callable[..., Any]) -> Tool:
            function = Function.of(call)
            given = completed(SqlOptions, options, function.place)
            confirms, shows, reads = given["confirms"], given["shows"], given["reads"]
            shape, readback = _only_query(function.place, queries)
            seconds = length_seconds(function.place, "timeout", given["timeout"])

            def apply(attempt: Attempt, values: Mapping[str, Any]) -> Any:
                checked = functools.partial(self._checked, call, readback, compared)
                return self._apply(checked, version_check, seconds, attempt, values)

            send = _as_tool(function, apply)
            arguments = Arguments(Function.of(send))
            texts = {shape or "readback": readback, "version_check": version_check}
            _check_statements(function.place, arguments, texts)
            if version_check and given["target"] is None:
                raise ConfigError(f"{function.place}: version_check needs a target.")
            # A shape's query finds its rows by some arguments, and the others are its columns.
            found_by = statements.parse(readback).parameters if shape else ()
            others = [n for n in arguments.names if not {n, n + MINOR}.intersection(found_by)]
            confirmed = listed(others if confirms is None else confirms)
            compared = Comparison(shape, () if shape == "removes" else confirmed, shows or {})
            if shape == "removes" and (confirms or shows):
                raise ConfigError(f"{function.place}: removes has no values to confirm or show.")
            if shape in (None, "sets") and not (confirmed or shows):
                raise ConfigError(f"{function.place}: its readback must confirm or show something.")
            write = picked(WriteOptions, given)
            write["keyed_for"], write["enforces_version"] = _KEYED_FOR, version_check is not None
            statements_ = [self._table, version_check or "", readback, *filter(None, [shape])]
            write["code"] = ["sql", *statements_, *given["code"]]
            tool = toolset.write(**write)(send)

            @Revision("sql.readback")
            def read(ctx: Attempt, **values: Any) -> list[Effect]:
                return self._read_back(readback, compared, seconds, ctx, values)

            @Revision("sql.fence")
            def fence(ctx: Attempt) -> str | None:
                self._fence(seconds, ctx)
                with closing(self._connect(seconds, writes=False)) as session:
                    return self._state(session, ctx.operation_id)

            tool.readback(
                confirms=compared.confirms,
                shows=shows,
                # A shape is checked in the write's own transaction, where nobody else can write.
                reads=[] if shape and reads is None else reads,
                permission=given["permission"],
            )(read)
            if shape and (made := tool._declaration).readback:
                made.readback = replace(made.readback, shape=shape, reads_before=True)
            tool.fence(fence)
            return tool

        return declare

    def _apply(
        self,
        call: Callable[..., Any],
        version_check: str | None,
        seconds: int,
        attempt: Attempt,
        arguments: Mapping[str, Any],
    ) -> Any:
        try:
            session = self._connect(seconds, writes=True)
        except Exception as error:
            raise NotSent(f"no transaction could be opened ({name_of(error)})") from None
        with closing(session):
            with _before_commit(session):
                if not self._take_id(session, attempt):
                    return None
                values = parameters(attempt, arguments)
                if version_check:
                    _check_version(session, version_check, values)
                transaction = Transaction(session, attempt, values)
                receipt = call(session, transaction, arguments)
            try:
                session.commit()
            except Exception as error:
                if session.is_refusal(error):
                    raise Declined(name_of(error)) from None
                raise  # it may have committed
        return receipt

    def _checked(
        self,
        call: Callable[..., Any],
        query: str,
        compared: Comparison,
        session: Session,
        transaction: Transaction,
        arguments: Mapping[str, Any],
    ) -> Any:
        """Run the user's function, and then its query, before anyone can change the rows again."""
        attempt = transaction.attempt
        before = (
            compared.rows(session, query, attempt, arguments) if compared.shape == "adds" else []
        )
        receipt = call(transaction, **arguments)
        transaction._check_sound()
        if "operation_id" in statements.parse(query).parameters and not compared.shape:
            return receipt  # its rows are this operation's alone, so a change to them is an alarm
        rows = compared.rows(session, query, attempt, arguments)
        if compared.shape:
            compared.check(before, rows, attempt, arguments)
        if compared.holds(rows, attempt, arguments):
            self._record(session, compared.mark(attempt, arguments), "confirmed")
        return receipt

    def _take_id(self, session: Session, attempt: Attempt) -> bool:
        """False if this operation was applied before."""
        try:
            if self._record(session, attempt.operation_id, "applied"):
                return True
        except Exception as error:
            problem = f"the table {self._table} is missing or cannot be written ({name_of(error)})"
            raise NotSent(problem) from None
        if self._state(session, attempt.operation_id) != "applied":
            raise Declined("this operation was fenced")
        return False

    def _record(self, session: Session, operation_id: str, state: str) -> bool:
        """Waits for a transaction that holds the same id, so a write and its fence never cross."""
        insert = (
            f"INSERT INTO {self._table} (operation_id, state) VALUES (:id, :state)"
            " ON CONFLICT (operation_id) DO NOTHING"
        )
        return run(session, insert, {"id": operation_id, "state": state}).changed == 1

    def _state(self, session: Session, operation_id: str) -> str | None:
        query = f"SELECT state FROM {self._table} WHERE operation_id = :id"
        rows = run(session, query, {"id": operation_id}).rows
        return rows[0]["state"] if rows else None

    def _fence(self, seconds: int, attempt: Attempt) -> None:
        with closing(self._connect(seconds, writes=True)) as session:
            self._record(session, attempt.operation_id, "fenced")
            session.commit()

    def _read_back(
        self,
        query: str,
        compared: Comparison,
        seconds: int,
        attempt: Attempt,
        arguments: Mapping[str, Any],
    ) -> list[Effect]:
        with closing(self._connect(seconds, writes=False)) as session:
            is_applied = self._state(session, attempt.operation_id) == "applied"
            if not (is_applied or compared.shape):
                return []
            rows = compared.rows(session, query, attempt, arguments)
            if not is_applied:
                return compared.present(rows, attempt, arguments)
            has_moved_on = not compared.holds(rows, attempt, arguments)
            if has_moved_on and self._state(session, compared.mark(attempt, arguments)):
                saved = compared.proposed(arguments)
                return [Effect(saved, operation_id=attempt.operation_id, is_current=False)]
        return compared.committed(rows, attempt, arguments)


@contextmanager
def _before_commit(session: Session) -> Iterator[None]:
    """Whatever goes wrong here, no COMMIT was sent, and none will be."""
    try:
        yield
    except (Declined, NotSent):
        raise
    except Exception as error:
        if session.is_refusal(error):
            raise Declined(name_of(error)) from None
        raise NotSent(f"the transaction ended before its commit ({name_of(error)})") from None


def _check_version(session: Session, statement: str, values: Mapping[str, Any]) -> None:
    if values["expected_version"] is None:
        raise NotSent("the record has no version to check")
    changed = run(session, statement, values).changed
    if changed == 0:
        raise RecordChanged(f"it is no longer at version {values['expected_version']}")
    if changed > 1:
        raise NotSent(f"its version_check matches {changed} rows, not one")


def _as_tool(
    function: Function, apply: Callable[[Attempt, Mapping[str, Any]], Any]
) -> Callable[..., Any]:
    """The user's function as the gate sees it: with the attempt in place of the transaction."""
    call = function.call
    first = next(iter(inspect.signature(call).parameters.values()), None)
    yields = inspect.isgeneratorfunction(call) or inspect.isasyncgenfunction(call)
    lazy = function.is_async or yields  # its statements would run after the commit
    if first is None or function.hints.get(first.name) is not Transaction or lazy:
        raise ConfigError(
            f"{function.place}: it must be a plain function, not async, whose first parameter is"
            " annotated as sql.Transaction."
        )
    if function.context_name:
        raise ConfigError(f"{function.place}: use {first.name}.attempt for the context.")

    @functools.wraps(call)
    def send(**keywords: Any) -> Any:
        return apply(keywords.pop(first.name), keywords)

    send.__annotations__ = {**function.hints, first.name: Attempt}
    return send


def _only_query(place: str, queries: Mapping[Shape | None, object]) -> tuple[Shape | None, str]:
    given = [(shape, query) for shape, query in queries.items() if query is not None]
    if len(given) != 1 or not isinstance(given[0][1], str):
        raise ConfigError(f"{place}: give one query, as adds, sets, removes or readback.")
    return given[0][0], given[0][1]


def _check_statements(place: str, arguments: Arguments, texts: Mapping[str, str | None]) -> None:
    for name in arguments.names:
        if name in FROM_THE_ATTEMPT and name != "currency":
            raise ConfigError(f"{place}: :{name} comes from the gate; rename that argument.")
    known = [*FROM_THE_ATTEMPT, *arguments.names, *(name + MINOR for name in arguments.amounts)]
    for what, text in texts.items():
        if text is None:
            continue
        try:
            used = statements.parse(text).parameters
        except StatementError as error:
            raise ConfigError(f"{place}: {what}: {error}.") from None
        for name in sorted(used.difference(known)):
            hint = did_you_mean(name, known)
            raise ConfigError(f"{place}: {what}: there is no value for :{name}.{hint}")
        if what in ("adds", "sets", "removes") and not statements.only_reads(text):
            raise ConfigError(f"{place}: {what} takes a SELECT of the rows, not the change itself.")
        is_update = re.search(r"\bUPDATE\b.*\bSET\b", text, re.IGNORECASE | re.DOTALL)
        if what == "version_check" and not (is_update and "expected_version" in used):
            raise ConfigError(f"{place}: version_check must be an UPDATE on :expected_version.")
