"""Observed calls, and what they would have counted against limits."""

from collections.abc import Sequence
from typing import NamedTuple

from sayso.db import sums
from sayso.db.base import Row, Tx, marks
from sayso.kernel.model.operations import Operation

USES = "observed_uses"  # shaped like `reservations`, and never mixed with them

UNCLEAR = "record_unclear"  # for a call where a write hides what the rules would have read

_MOST_TWINS = 20
# People are taken to approve, since the call was made.
_WAS_MADE = f"(would IN ('run', 'wait') OR code = '{UNCLEAR}')"


class Call(NamedTuple):
    id: str
    tenant: str
    caller: str
    tool: str
    would: str | None  # None: it could not be judged
    code: str
    message: str
    calls: int = 1
    currency: str | None = None
    units: int | None = None
    is_firm: int = 0  # 1 if a limit or a duplicate would ask for a person, whatever the rules say


class Earlier(NamedTuple):
    id: str
    observed_at: float
    is_same_call: bool
    is_same_effect: bool


class Scope(NamedTuple):
    """The calls that one reader may see: all of a tenant's, or some tools', or their own."""

    tenant: str
    since: float
    tools: Sequence[str] | None
    caller: str
    only: str | None = None

    def where(self) -> tuple[str, list[object]]:
        test, values = "tenant = ? AND observed_at > ?", list[object]((self.tenant, self.since))
        if self.tools is not None:
            test += f" AND (caller = ? OR tool IN ({marks(self.tools) or 'NULL'}))"
            values += [self.caller, *self.tools]
        return (f"{test} AND tool = ?", [*values, self.only]) if self.only else (test, values)


def add(tx: Tx, call: Call, op: Operation | None = None) -> None:
    it = op.intent if op else None
    intent = (it.call, it.effect, it.near, it.core) if it else (None,) * 4
    keys = (*intent, _subject(op) if op else None)
    tx.run(
        f"INSERT INTO observed ({', '.join(Call._fields)}, observed_at, intent_call,"
        f" intent_effect, intent_near, intent_core, subject) VALUES ({marks((*call, 0, *keys))})",
        *(*call, tx.now, *keys),
    )


def _subject(op: Operation) -> str:
    return op.subject if op.target or not op.intent else f"{op.tenant} {op.intent.names}"


def twins(tx: Tx, op: Operation) -> list[Earlier]:
    """Newest first, by the same keys as real operations."""
    it = op.intent
    assert it
    rows = tx.rows(
        "SELECT id, observed_at, intent_call, intent_effect FROM observed WHERE intent_core = ?"
        f" AND (intent_near = ? OR intent_near = intent_core OR ? = 1) AND {_WAS_MADE}"
        f" ORDER BY observed_at DESC LIMIT {_MOST_TWINS}",
        *(it.core, it.near, int(it.near == it.core)),
    )
    return [Earlier(name, at, call == it.call, its == it.effect) for name, at, call, its in rows]


def other_writes(tx: Tx, op: Operation, since: float) -> dict[str, float]:
    """By tool: when it last wrote something else to this call's record."""
    assert op.intent
    rows = tx.rows(
        "SELECT tool, MAX(observed_at) FROM observed WHERE subject = ? AND observed_at > ?"
        f" AND intent_core <> ? AND {_WAS_MADE} GROUP BY tool",
        *(_subject(op), since, op.intent.core),
    )
    return {tool: float(at) for tool, at in rows}


def take_back(
    tx: Tx, op: Operation, since: float, tools: Sequence[str], may_remove: bool, message: str
) -> None:
    """Count these tools' calls on its record as not judged, and any that found no record."""
    tx.run(
        "UPDATE observed SET would = NULL, code = ?, message = ?, currency = NULL, units = NULL"
        " WHERE subject = ? AND observed_at > ? AND would <> 'replay'"
        f" AND (tool IN ({marks(tools) or 'NULL'}) OR (? = 1 AND code = 'not_permitted'))",
        *(UNCLEAR, message, _subject(op), since, *tools, int(may_remove)),
    )


def count(tx: Tx, scope: Scope, until: float) -> int:
    test, values = scope.where()
    query = f"SELECT SUM(calls) FROM observed WHERE {test} AND observed_at <= ?"
    return int(tx.rows(query, *values, until)[0][0] or 0)


def groups(tx: Tx, scope: Scope) -> list[Row]:
    """Tool, answer, code, calls, the first and last time, and the latest message."""
    test, values = scope.where()
    return tx.rows(
        "SELECT grouped.tool, grouped.would, grouped.code, total, first_at, last_at, message FROM"
        " (SELECT tool, would, code, SUM(calls) AS total, MIN(observed_at) AS first_at,"
        f" MAX(observed_at) AS last_at, MAX(id) AS latest FROM observed WHERE {test}"
        " GROUP BY tool, would, code) AS grouped JOIN observed ON id = latest ORDER BY total DESC",
        *values,
    )


def ranges(tx: Tx, scope: Scope) -> list[Row]:
    """Tool, currency, the least and the greatest amount, and the greatest that ran alone."""
    test, values = scope.where()
    return tx.rows(
        "SELECT tool, currency, MIN(units), MAX(units), MAX(CASE would WHEN 'run' THEN units END)"
        f" FROM observed WHERE {test} AND {_WAS_MADE} AND units IS NOT NULL"
        " GROUP BY tool, currency ORDER BY currency",
        *values,
    )


def bands(tx: Tx, scope: Scope, currency: str, tops: Sequence[int], alone: int) -> list[Row]:
    """The calls up to each of `tops`: its index, their number, and their sum in two halves.

    The index is -1 for calls that no threshold would have let through: those that waited for a
    limit or as a duplicate, or although a larger amount, `alone`, did not.
    """
    test, values = scope.where()
    cases = " ".join(f"WHEN units <= {top:d} THEN {index}" for index, top in enumerate(tops))
    return tx.rows(
        "SELECT CASE WHEN would = 'wait' AND (is_firm = 1"
        f" OR units <= {alone:d}) THEN -1 {cases} END,"
        f" COUNT(*), {sums.HALVES} FROM observed"
        f" WHERE {test} AND {_WAS_MADE} AND currency = ? AND units IS NOT NULL GROUP BY 1",
        *(*values, currency),
    )


def old(tx: Tx, before: float, most: int) -> list[str]:
    query = "SELECT id FROM observed WHERE observed_at < ? ORDER BY observed_at LIMIT ?"
    return [name for (name,) in tx.rows(query, before, most)]


def forget(tx: Tx, ids: Sequence[str]) -> None:
    tx.run(f"DELETE FROM {USES} WHERE operation_id IN ({marks(ids)})", *ids)
    tx.run(f"DELETE FROM observed WHERE id IN ({marks(ids)})", *ids)
