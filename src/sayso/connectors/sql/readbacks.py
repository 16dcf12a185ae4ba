"""A write's query, and what its rows show of the write."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sayso.connectors.sql.drivers import Row, Session
from sayso.connectors.sql.transaction import MINOR, parameters, run
from sayso.kernel.evidence import Effect, Expected
from sayso.kernel.traits import Shape
from sayso.tools.context import Attempt, Declined, NotSent
from sayso.tools.functions import to_json
from sayso.tools.values import comparable
from sayso.values.amounts import Amount
from sayso.values.documents import key

Values = Mapping[str, Any]

_NO_ROW = "(no such row)"


@dataclass(frozen=True)
class Comparison:
    """`shape` is None for a `readback`, whose rows are all effects of the write."""

    shape: Shape | None
    confirms: Sequence[str]
    shows: Values

    def rows(self, session: Session, query: str, attempt: Attempt, arguments: Values) -> list[Row]:
        found = run(session, query, parameters(attempt, arguments)).rows
        return [_typed(row, arguments, attempt) for row in found]

    def proposed(self, arguments: Values) -> Row:
        values = {name: arguments[name] for name in self.confirms}
        if self.shape == "sets":  # an optional argument that was left out leaves its column alone
            given = {name: value for name, value in values.items() if value is not None}
            values = given if given or self.shows else values
        return {**values, **self.shows}

    def matching(self, rows: list[Row], attempt: Attempt, arguments: Values) -> list[Row]:
        expected = Expected(comparable(self.proposed(arguments)), attempt.currency)

        def matches(row: Row) -> bool:
            compared = {name: row[name] for name in (*expected.values, "currency") if name in row}
            is_whole = compared.keys() >= expected.values.keys()
            return is_whole and not expected.differences(Effect(to_json(compared)))

        return list(filter(matches, rows))

    def check(self, before: list[Row], rows: list[Row], attempt: Attempt, values: Values) -> None:
        """Raises unless the open transaction has done what the tool is declared to do."""
        if lacking := [name for name in self.proposed(values) if rows and name not in rows[0]]:
            advice = "select it, or leave it out of confirms"
            raise NotSent(f"the query of {self.shape} has no column {lacking[0]}; {advice}")
        if self.shape == "adds":
            count = len(self.matching(rows, attempt, values))
            if (added := count - len(self.matching(before, attempt, values))) != 1:
                raise Declined(
                    f"it would have added {added} rows with the proposed values, not one"
                )
        elif not self.holds(rows, attempt, values):
            left = "the row in place" if self.shape == "removes" else "other values, or no row"
            raise Declined(f"it would have left {left}")

    def holds(self, rows: list[Row], attempt: Attempt, arguments: Values) -> bool:
        if self.shape == "removes":
            return not rows
        count = len(self.matching(rows, attempt, arguments))
        if self.shape is None:
            return count == len(rows) == 1
        return count > 0 and (self.shape == "adds" or count == len(rows))

    def mark(self, attempt: Attempt, arguments: Values) -> str:
        """An id for the record that this operation committed with these very values."""
        return f"{attempt.operation_id}/{key(to_json(self.proposed(arguments)))}"

    def present(self, rows: list[Row], attempt: Attempt, arguments: Values) -> list[Effect]:
        """What is there for an operation that has not committed, as before its send."""
        if self.shape == "removes":
            return [] if rows else [Effect({})]
        if self.shape == "adds":
            return [Effect(row) for row in self.matching(rows, attempt, arguments)]
        return [Effect(row) for row in self._telling(rows, attempt, arguments)]

    def committed(self, rows: list[Row], attempt: Attempt, arguments: Values) -> list[Effect]:
        if self.shape == "removes":
            rows = [] if rows else [{}]
        else:
            # It did commit, so a row that has gone since is a mismatch and never "not applied".
            rows = self._telling(rows, attempt, arguments) if self.shape else rows
            rows = rows or [dict.fromkeys([*self.confirms, *self.shows], _NO_ROW)]
        return [Effect(row, operation_id=attempt.operation_id) for row in rows]

    def _telling(self, rows: list[Row], attempt: Attempt, arguments: Values) -> list[Row]:
        """One row that stands for all. An add needs one row to match, and a set needs every row."""
        if self.shape == "adds":
            return self.matching(rows, attempt, arguments)[:1]
        others = [row for row in rows if not self.matching([row], attempt, arguments)]
        return (others or rows)[:1]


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
