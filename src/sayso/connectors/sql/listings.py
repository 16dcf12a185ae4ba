"""A query that lists every change of one kind, for a sweep."""

import json
import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from datetime import datetime, timedelta
from typing import IO

from sayso.connectors.sql import statements
from sayso.connectors.sql.drivers import Row, Session, name_of
from sayso.connectors.sql.transaction import MINOR
from sayso.tools.context import NotSent
from sayso.tools.declaration import Declaration
from sayso.values import schemas
from sayso.values.amounts import Amount
from sayso.values.errors import ConfigError

_PARAMETERS = ("since", "until", "since_seconds", "until_seconds")


class Listing:
    def __init__(self, tool: Declaration, text: str, connect: Callable[..., Session]) -> None:
        place = f"{tool.function.place}: its listing"
        self.tool, self.connect = tool, connect
        self.statement = statements.declared(text, _PARAMETERS, place)
        if not statements.only_reads(text):
            raise ConfigError(f"{place} must be a SELECT.")

    def rows(self, since: datetime, until: datetime) -> Iterator[Row]:
        """They wait in a file, so that the user's database is not locked while the gate works."""
        with tempfile.TemporaryFile() as spool:
            try:
                batches = self._fetch(since, until, spool)
            except Exception as error:
                raise NotSent(f"its query failed ({name_of(error)})") from None
            spool.seek(0)
            structures = self._structures()
            for _ in range(batches):
                for row in pickle.load(spool):
                    yield self._typed(row, structures)

    def _fetch(self, since: datetime, until: datetime, spool: IO[bytes]) -> int:
        # Whole days, which compare rightly with a time however SQLite's text spells it.
        days = since.date(), until.date() + timedelta(days=1)
        seconds = int(since.timestamp()), int(until.timestamp())
        values, batches = dict(zip(_PARAMETERS, (*days, *seconds), strict=True)), 0
        with closing(self.connect(self.tool.timeout_seconds, writes=False)) as session:
            for batch in session.stream(self.statement, values):
                pickle.dump(batch, spool)
                batches += 1
        return batches

    def _structures(self) -> list[str]:
        """The arguments that SQLite keeps as JSON text."""
        schema = self.tool.arguments.schema
        return [
            name
            for name, each in schema["properties"].items()
            if {"array", "object"} & {it.get("type") for it in schemas.choices([each], schema)}
        ]

    def _typed(self, row: Row, structures: list[str]) -> Row:
        values = dict(row)
        currency = row.get("currency") or self.tool.fixed_currency
        for name in self.tool.arguments.amounts:
            if name not in row and (minor := row.get(name + MINOR)) is not None:
                if not currency:
                    raise NotSent(f"its query has {name}{MINOR}, and so needs a currency column")
                values[name] = Amount.from_minor(minor, currency)
        for name in structures:
            if isinstance(row.get(name), str):
                with suppress(ValueError):
                    values[name] = json.loads(row[name], parse_float=str)
        return values
