"""A database that the gate writes to, and the tools declared on it."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, LiteralString, Unpack

from sayso.connectors.sql import listings, statements
from sayso.connectors.sql.drivers import PostgresSession, Row, Session, SqliteSession
from sayso.connectors.sql.ids import OperationIds
from sayso.connectors.sql.readbacks import Query
from sayso.connectors.sql.transaction import FROM_THE_ATTEMPT, MINOR, Transaction, run
from sayso.connectors.sql.write import Write
from sayso.kernel.model.traits import Shape
from sayso.tools.arguments import Arguments
from sayso.tools.context import Attempt
from sayso.tools.functions import Function, listed, place_of
from sayso.tools.listings import ListingOptions
from sayso.tools.options import (
    ChangeOptions,
    EffectOptions,
    ReadbackOptions,
    SourceOptions,
    ToolOptions,
    WriteOptions,
    completed,
    length_seconds,
    picked,
)
from sayso.tools.tool import Tool
from sayso.tools.toolset import Toolset
from sayso.values.errors import ConfigError

_KEYED_FOR = "3650d"  # the connector never deletes an id
_READ_SECONDS = 30


class SqlOptions(ToolOptions, ChangeOptions, SourceOptions, EffectOptions):
    """Those of a write and its readback that the connector does not settle by itself."""


class Database:
    """A PostgreSQL URL, or the path of an existing SQLite file.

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
        self._address = address
        self._ids = OperationIds(table)

    def create_table(self) -> None:
        """Create the table of operation ids. One that is there is left alone."""
        with closing(self._connect(_READ_SECONDS, writes=True)) as session:
            self._ids.create(session)
            session.commit()

    def rows(self, query: LiteralString, /, **values: Any) -> list[Row]:
        """Run a query on a read-only connection. It is for a record or a read tool."""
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

        It takes one of four queries, whose columns are named as the arguments. The options are
        those of `Toolset.write` and `Tool.readback`.

        adds: a query of the rows among which it adds one.
        sets: a query of the rows that it gives the proposed values.
        removes: a query of the rows that it deletes.
        readback: a query with one row for each of this operation's effects.
        version_check: an UPDATE of the target's row where its version is `:expected_version`.
        """
        queries: dict[Shape | None, str | None]
        queries = {"adds": adds, "sets": sets, "removes": removes, None: readback}
        return functools.partial(self._declare, toolset, queries, version_check, options)

    def lists(self, tool: Tool, query: LiteralString, /, **options: Unpack[ListingOptions]) -> None:
        """As `Tool.lists`, with a query.

        It may use the days `:since` and `:until`, or `:since_seconds` and `:until_seconds`. Its
        columns are the items of `Tool.lists`. Tools with the same query share one list.
        """
        listing = listings.Listing(tool._declaration, query, self._connect)
        tool._add_listing(listing.rows, (self._address, query), options)

    def _declare(
        self,
        toolset: Toolset,
        queries: Mapping[Shape | None, str | None],
        version_check: str | None,
        options: SqlOptions,
        call: Callable[..., Any],
    ) -> Tool:
        function, place = Function.of(call), place_of(call)
        options = completed(SqlOptions, options, place)
        shape, text = _only_query(place, queries)
        # `write` is made below, because its query depends on the arguments that `send` shows.
        send = _as_tool(function, lambda attempt, values: write.apply(attempt, values))
        arguments = Arguments(Function.of(send))
        _check_statements(place, arguments, shape, text, version_check)
        if version_check and options["target"] is None:
            raise ConfigError(f"{place}: version_check needs a target.")
        used = statements.parse(text).parameters
        found_by = tuple(n for n in arguments.names if not used.isdisjoint({n, n + MINOR}))
        # A shape's query finds its rows by some arguments, and the others are its columns.
        columns = [name for name in arguments.names if not (shape and name in found_by)]
        query = _query(place, shape, text, columns, options)
        seconds = length_seconds(place, "timeout", options["timeout"])
        connect = functools.partial(self._connect, seconds)
        write = Write(call, query, version_check, self._ids, connect)

        in_build = ["sql", self._ids.table, version_check or "", text, *filter(None, [shape])]
        settled: WriteOptions = {
            "keyed_for": _KEYED_FOR,
            "enforces_version": version_check is not None,
            "code": [*in_build, *options["code"]],
        }
        tool = toolset.write(**picked(WriteOptions, options) | settled)(send)
        if shape and options["reads"] is None:
            options["reads"] = []  # it is checked in the write's own transaction, which is isolated
        options["confirms"] = query.confirms
        # What `sayso check` finds in the query belongs at the user's function.
        read_back = replace(Function.of(write.read_back), place=place)
        readback = tool._add_readback(read_back, shape, **picked(ReadbackOptions, options))
        tool._declaration.readback = replace(readback, found_by=found_by)
        tool.fence(write.fence)
        return tool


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


def _query(
    place: str, shape: Shape | None, text: str, columns: list[str], options: EffectOptions
) -> Query:
    confirms, shows = options["confirms"], options["shows"] or {}
    if shape == "removes":
        if confirms or shows:
            raise ConfigError(f"{place}: removes has no values to confirm or show.")
        return Query(text, shape, (), {})
    confirms = columns if confirms is None else confirms
    if shape != "adds" and not (confirms or shows):
        raise ConfigError(f"{place}: its readback must confirm or show something.")
    return Query(text, shape, listed(confirms), shows)


def _check_statements(
    place: str, arguments: Arguments, shape: Shape | None, query: str, version_check: str | None
) -> None:
    for name in arguments.names:
        if name in FROM_THE_ATTEMPT and name != "currency":
            raise ConfigError(f"{place}: :{name} comes from the gate; rename that argument.")
    known = [*FROM_THE_ATTEMPT, *arguments.names, *(name + MINOR for name in arguments.amounts)]
    statements.declared(query, known, f"{place}: {shape or 'readback'}")
    if shape and not statements.only_reads(query):
        raise ConfigError(f"{place}: {shape} takes a SELECT of the rows, not the change itself.")
    if version_check is not None:
        used = statements.declared(version_check, known, f"{place}: version_check").parameters
        is_update = re.search(r"\bUPDATE\b.*\bSET\b", version_check, re.IGNORECASE | re.DOTALL)
        if not (is_update and "expected_version" in used):
            raise ConfigError(f"{place}: version_check must be an UPDATE on :expected_version.")
