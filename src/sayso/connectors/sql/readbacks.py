"""A write's query, and what its rows show of the write."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sayso.connectors.sql.drivers import Row, Session
from sayso.connectors.sql.transaction import MINOR, parameters, run
from sayso.kernel.evidence import Effect, Expected
from sayso.kernel.model.traits import Shape
from sayso.tools.context import Attempt, Declined, NotSent
from sayso.tools.functions import to_json
from sayso.tools.values import comparable
from sayso.values.amounts import Amount
from sayso.values.documents import key

Values = Mapping[str, Any]

_NO_ROW = "(no such row)"


@dataclass(frozen=True)
class Query:
    text: str
    shape: Shape | None  # None for a `readback`, whose rows are all effects of the write
    confirms: Sequence[str]
    shows: Values


class Comparison:
    """Compares a query's rows with what one operation proposes."""

    def __init__(self, query: Query, attempt: Attempt, arguments: Values) -> None:
        self._query, self._shape = query, query.shape
        self._attempt, self._arguments = attempt, arguments
        values = {name: arguments[name] for name in query.confirms}
        if query.shape == "sets":  # an optional argument that was left out leaves its column alone
            given = {name: value for name, value in values.items() if value is not None}
            values = given if given or query.shows else values
        self.proposed: Row = {**values, **query.shows}
        self._expected = Expected(comparable(self.proposed), attempt.currency)

    @property
    def mark(self) -> str:
        """An id for the record that this operation committed with these very values."""
        return f"{self._attempt.operation_id}/{key(to_json(self.proposed))}"

    def rows(self, session: Session) -> list[Row]:
        found = run(session, self._query.text, parameters(self._attempt, self._arguments)).rows
        return [_typed(row, self._arguments, self._attempt) for row in found]

    def check(self, before: list[Row], rows: list[Row]) -> None:
        """Raises unless the open transaction has done what the tool is declared to do."""
        if lacking := [name for name in self.proposed if rows and name not in rows[0]]:
            advice = "select it, or leave it out of confirms"
            raise NotSent(f"the query of {self._shape} has no column {lacking[0]}; {advice}")
        if self._shape == "adds":
            added = len(self._matching(rows)) - len(self._matching(before))
            if added != 1:
                message = f"it would have added {added} rows with the proposed values, not one"
                raise Declined(message)
        elif not self.holds(rows):
            left = "the row in place" if self._shape == "removes" else "other values, or no row"
            raise Declined(f"it would have left {left}")

    def holds(self, rows: list[Row]) -> bool:
        if self._shape == "removes":
            return not rows
        count = len(self._matching(rows))
        if self._shape is None:
            return count == len(rows) == 1
        return count > 0 and (self._shape == "adds" or count == len(rows))

    def present(self, rows: list[Row]) -> list[Effect]:
        """What is there for an operation that has not committed, as before its send."""
        found = self._matching(rows) if self._shape == "adds" else self._telling(rows)
        return [Effect(row) for row in found]

    def committed(self, rows: list[Row]) -> list[Effect]:
        rows = self._telling(rows) if self._shape else rows
        if not rows and self._shape != "removes":
            # It did commit, so a row that has gone since is a mismatch and never "not applied".
            rows = [dict.fromkeys([*self._query.confirms, *self._query.shows], _NO_ROW)]
        return [Effect(row, operation_id=self._attempt.operation_id) for row in rows]

    def _telling(self, rows: list[Row]) -> list[Row]:
        """One row that stands for all. An add needs one row to match, and a set needs every row."""
        if self._shape == "removes":
            return [] if rows else [{}]
        if self._shape == "adds":
            return self._matching(rows)[:1]
        return ([row for row in rows if not self._matches(row)] or rows)[:1]

    def _matching(self, rows: list[Row]) -> list[Row]:
        return [row for row in rows if self._matches(row)]

    def _matches(self, row: Row) -> bool:
        expected = self._expected
        compared = {name: row[name] for name in (*expected.values, "currency") if name in row}
        is_whole = compared.keys() >= expected.values.keys()
        return is_whole and not expected.differences(Effect(to_json(compared)))


def _typed(row: Row, arguments: Values, attempt: Attempt) -> Row:
    values = dict(row)
    for name, value in arguments.items():
        if name not in row and name + MINOR in row:
            minor, currency = row[name + MINOR], row.get("currency") or attempt.currency or ""
            values[name] = None if minor is None else Amount.from_minor(minor, currency)
        elif isinstance(row.get(name), str) and isinstance(comparable(value), list | dict):
            with suppress(ValueError):  # SQLite keeps a list or a model as JSON text
                values[name] = json.loads(row[name], parse_float=str)
    return values
