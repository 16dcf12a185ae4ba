"""Internal. A database that the gate writes to, and the tools declared on it."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, LiteralString

from sayso.connectors.sql import statements
from sayso.connectors.sql.drivers import PostgresSession, Row, Session, SqliteSession, name_of
from sayso.connectors.sql.statements import Statement, StatementError
from sayso.connectors.sql.transaction import FROM_THE_ATTEMPT, MINOR, Transaction, parameters, run
from sayso.core.amounts import Amount
from sayso.core.errors import ConfigError, did_you_mean
from sayso.core.evidence import Effect
from sayso.core.provenance import Authority
from sayso.tools.arguments import Arguments
from sayso.tools.context import Attempt, Declined, NotSent, RecordChanged
from sayso.tools.functions import Function
from sayso.tools.tool import Tool, length_seconds
from sayso.tools.toolset import Toolset

_KEYED_FOR = "3650d"  # the connector never deletes an id
_READ_SECONDS = 30
_NO_ROW = "(no such row)"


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
        readback: LiteralString,
        version_check: LiteralString | None = None,
        confirms: Sequence[str] | None = None,
        shows: Mapping[str, Any] | None = None,
        reads: Sequence[str] | None = None,
        permission: str | None = None,
        target: Callable[..., Any] | None = None,
        name: str | None = None,
        says: str | None = None,
        manual: str | None = None,
        currency: str | None = None,
        writes: Sequence[str] | None = None,
        copies: Sequence[str] | None = None,
        authority: Mapping[str, Authority] | None = None,
        outside: bool = False,
        allow: Mapping[str, str] | None = None,
        effect: Sequence[str] | None = None,
        window: str = "24h",
        irreversible: bool = False,
        timeout: str = "30s",
        code: Sequence[Any] = (),
    ) -> Callable[[Callable[..., Any]], Tool]:
        """Declare a keyed, fenced write: a plain function whose first parameter is a `Transaction`.

        readback: a query with one row per effect, and columns named as the arguments.
        version_check: an UPDATE of the target's row where its version is `:expected_version`.
        reads: the tables or fields that `readback` relies on.

        The rest are as for `Toolset.write` and `Tool.readback`.
        """

        def declare(call: Callable[..., Any]) -> Tool:
            function = Function.of(call)
            seconds = length_seconds(function.place, "timeout", timeout)
            apply = functools.partial(self._apply, call, version_check, seconds)
            send = _as_tool(function, apply)
            arguments = Arguments(Function.of(send))
            _check_statements(function.place, arguments, readback, version_check)
            if version_check and target is None:
                raise ConfigError(f"{function.place}: version_check needs a target.")
            compared = [*(arguments.names if confirms is None else confirms), *(shows or {})]
            if not compared:
                raise ConfigError(f"{function.place}: its readback must confirm or show something.")
            tool = toolset.write(
                target=target,
                name=name,
                says=says,
                manual=manual,
                currency=currency,
                writes=writes,
                copies=copies,
                authority=authority,
                outside=outside,
                allow=allow,
                effect=effect,
                window=window,
                irreversible=irreversible,
                keyed_for=_KEYED_FOR,
                enforces_version=version_check is not None,
                timeout=timeout,
                code=["sql", self._table, version_check or "", readback, *code],
            )(send)

            # The text of these two is part of every build, so it must not change.
            def read(ctx: Attempt, **values: Any) -> list[Effect]:
                return self._read_back(readback, compared, seconds, ctx, values)

            def fence(ctx: Attempt) -> None:
                self._fence(seconds, ctx)

            @functools.wraps(fence)  # the build follows the wrapped function
            def fence_and_report(ctx: Attempt) -> str | None:
                fence(ctx)
                with closing(self._connect(seconds, writes=False)) as session:
                    return self._state(session, ctx)

            tool.readback(confirms=confirms, shows=shows, reads=reads, permission=permission)(read)
            tool.fence(fence_and_report)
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
                receipt = call(transaction, **arguments)
                transaction._check_sound()
            try:
                session.commit()
            except Exception as error:
                if session.is_refusal(error):
                    raise Declined(name_of(error)) from None
                raise  # it may have committed
        return receipt

    def _take_id(self, session: Session, attempt: Attempt) -> bool:
        """False if this operation was applied before."""
        try:
            if self._record(session, attempt, "applied"):
                return True
        except Exception as error:
            problem = f"the table {self._table} is missing or cannot be written ({name_of(error)})"
            raise NotSent(problem) from None
        if self._state(session, attempt) != "applied":
            raise Declined("this operation was fenced")
        return False

    def _record(self, session: Session, attempt: Attempt, state: str) -> bool:
        """Waits for a transaction that holds the same id, so a write and its fence never cross."""
        insert = (
            f"INSERT INTO {self._table} (operation_id, state) VALUES (:id, :state)"
            " ON CONFLICT (operation_id) DO NOTHING"
        )
        return run(session, insert, {"id": attempt.operation_id, "state": state}).changed == 1

    def _state(self, session: Session, attempt: Attempt) -> str | None:
        query = f"SELECT state FROM {self._table} WHERE operation_id = :id"
        rows = run(session, query, {"id": attempt.operation_id}).rows
        return rows[0]["state"] if rows else None

    def _fence(self, seconds: int, attempt: Attempt) -> None:
        with closing(self._connect(seconds, writes=True)) as session:
            self._record(session, attempt, "fenced")
            session.commit()

    def _read_back(
        self,
        query: str,
        compared: Sequence[str],
        seconds: int,
        attempt: Attempt,
        arguments: Mapping[str, Any],
    ) -> list[Effect]:
        with closing(self._connect(seconds, writes=False)) as session:
            if self._state(session, attempt) != "applied":
                return []
            rows = run(session, query, parameters(attempt, arguments)).rows
        # It did commit, so a row that has gone since is a mismatch and never "not applied".
        rows = rows or [dict.fromkeys(compared, _NO_ROW)]
        return [
            Effect(_with_amounts(row, arguments, attempt), operation_id=attempt.operation_id)
            for row in rows
        ]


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


def _with_amounts(row: Row, arguments: Mapping[str, Any], attempt: Attempt) -> Row:
    values = dict(row)
    for name in arguments.keys() - row.keys():
        if name + MINOR in row:
            minor, currency = row[name + MINOR], row.get("currency") or attempt.currency or ""
            values[name] = None if minor is None else Amount.from_minor(minor, currency)
    return values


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


def _check_statements(
    place: str, arguments: Arguments, readback: str, version_check: str | None
) -> None:
    for name in arguments.names:
        if name in FROM_THE_ATTEMPT and name != "currency":
            raise ConfigError(f"{place}: :{name} comes from the gate; rename that argument.")
    known = [*FROM_THE_ATTEMPT, *arguments.names, *(name + MINOR for name in arguments.amounts)]
    for what, text in (("readback", readback), ("version_check", version_check)):
        if text is None:
            continue
        try:
            used = statements.parse(text).parameters
        except StatementError as error:
            raise ConfigError(f"{place}: {what}: {error}.") from None
        for name in sorted(used.difference(known)):
            hint = did_you_mean(name, known)
            raise ConfigError(f"{place}: {what}: there is no value for :{name}.{hint}")
        is_update = re.search(r"\bUPDATE\b.*\bSET\b", text, re.IGNORECASE | re.DOTALL)
        if what == "version_check" and not (is_update and "expected_version" in used):
            raise ConfigError(f"{place}: version_check must be an UPDATE on :expected_version.")
