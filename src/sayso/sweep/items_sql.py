"""What the sources have listed. It is kept here, so that a sweep holds only a batch in memory."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from sayso.db.base import Row, Tx, dump, load, marks
from sayso.kernel.matching import Item
from sayso.sweep.sweeps_sql import Sweep

_MOST_CANDIDATES = 100  # on each side of a claim

_NAMES = tuple(name for name in Item.__slots__ if name != "content")
_VALUES = attrgetter(*_NAMES)
_SELECT = f"SELECT {', '.join(_NAMES)}, content FROM swept_items WHERE list_name = ?"
_SAVE = (
    f"INSERT INTO swept_items (list_name, content, {', '.join(_NAMES)})"
    f" VALUES (?, ?, {marks(_NAMES)}) ON CONFLICT (list_name, id) DO UPDATE SET "
) + ", ".join(f"{name} = excluded.{name}" for name in ("content", *_NAMES) if name != "id")
_IN_A_PERIOD = "FROM swept_items WHERE list_name = ? AND counted_at > ? AND counted_at < ?"
_UNCLAIMED = "content IS NOT NULL AND operation_id IS NULL AND verdict = 'unexplained'"


def _item(row: Row) -> Item:
    return Item(**dict(zip(_NAMES, row, strict=False)), content=load(row[-1]))


def _select(tx: Tx, list_name: str, rest: str, *values: object) -> list[Item]:
    return [_item(row) for row in tx.rows(f"{_SELECT} AND {rest}", list_name, *values)]


def save(tx: Tx, list_name: str, item: Item) -> None:
    """A matched item's values are its operation's, so they are not stored twice."""
    content = None if item.verdict == "matched" else dump(item.content)
    tx.run(_SAVE, list_name, content, *_VALUES(item))


def by_id(tx: Tx, list_name: str, ids: Sequence[str]) -> dict[str, Item]:
    found = _select(tx, list_name, f"id IN ({marks(ids)})", *ids) if ids else []
    return {each.id: each for each in found}


def of_operations(tx: Tx, list_name: str, ids: Sequence[str]) -> list[Item]:
    """Those that the operations account for, or that failed under their ids."""
    test = f"operation_id IN ({marks(ids)}) AND verdict <> 'unexplained'"
    return _select(tx, list_name, test, *ids) if ids else []


def listed_operations(tx: Tx, sweep: Sweep, ids: Sequence[str]) -> set[str]:
    rows = tx.rows(
        "SELECT DISTINCT operation_id FROM swept_items WHERE list_name = ?"
        f" AND operation_id IN ({marks(ids)}) AND seen_in = ?",
        *(sweep.list_name, *ids, sweep.id),
    )
    return {name for (name,) in rows}


def unclaimed_near(
    tx: Tx, sweep: Sweep, likeness: str | None, moment: float, seconds: float
) -> list[Item]:
    """Items that name no operation, from around this time. Without `likeness`, of any values."""
    test, values = f"{_UNCLAIMED} AND seen_in = ?", [sweep.id]
    if likeness:
        test, values = f"{test} AND likeness = ?", [*values, likeness]
    test += f" AND made_at >= ? AND made_at < ? ORDER BY made_at {{}} LIMIT {_MOST_CANDIDATES}"
    before = _select(tx, sweep.list_name, test.format("DESC"), *values, moment - seconds, moment)
    after = _select(tx, sweep.list_name, test.format("ASC"), *values, moment, moment + seconds)
    return before + after


def take_with_content(tx: Tx, list_name: str, most: int) -> list[Item]:
    """The stored items lose their values here: only a finding keeps any."""
    found = _select(tx, list_name, "content IS NOT NULL ORDER BY likeness, made_at LIMIT ?", most)
    if ids := [each.id for each in found]:
        update = "UPDATE swept_items SET content = NULL WHERE list_name = ?"
        tx.run(f"{update} AND id IN ({marks(ids)})", list_name, *ids)
    return found


def end_of_next(tx: Tx, list_name: str, after: float, until: float, most: int) -> float:
    """The time by which the list has about this many more items."""
    query = f"SELECT counted_at {_IN_A_PERIOD} ORDER BY counted_at LIMIT 1 OFFSET ?"
    row = tx.row(query, list_name, after, until, most)
    return float(row[0]) if row else until


def unseen(tx: Tx, sweep: Sweep, after: float, most: int) -> tuple[list[str], float]:
    """Of the next items in its period, those that the sweep did not list, and where they end."""
    end = end_of_next(tx, sweep.list_name, after, sweep.until, most)
    query = f"SELECT id {_IN_A_PERIOD} AND counted_at <= ? AND seen_in <> ?"
    rows = tx.rows(query, sweep.list_name, after, sweep.until, end, sweep.id)
    return [name for (name,) in rows], end


def drop(tx: Tx, list_name: str, ids: Sequence[str]) -> None:
    tx.run(f"DELETE FROM swept_items WHERE list_name = ? AND id IN ({marks(ids)})", list_name, *ids)


def counts(tx: Tx, sweep: Sweep) -> dict[str, int]:
    """By verdict."""
    rows = tx.rows(
        "SELECT verdict, COUNT(*) FROM swept_items WHERE list_name = ? AND counted_at >= ?"
        " AND counted_at < ? AND seen_in = ? GROUP BY verdict",
        *(sweep.list_name, sweep.since, sweep.until, sweep.id),
    )
    return dict(rows)


class Alike(NamedTuple):
    """How many items have the same verdict, status, amount, and amount that was sent."""

    verdict: str
    status: str
    currency: str | None
    amount: str | None
    sent_currency: str | None
    sent_amount: str | None
    items: int


def alike(
    tx: Tx, list_name: str, tenant: str, home: str, since: float, until: float
) -> list[Alike]:
    """Of one tenant's items in a period. One that names no tenant is the home tenant's."""
    names = ", ".join(Alike._fields[:-1])
    rows = tx.rows(
        f"SELECT {names}, COUNT(*) FROM swept_items WHERE list_name = ? AND counted_at >= ?"
        f" AND counted_at < ? AND COALESCE(tenant, ?) = ? GROUP BY {names}",
        *(list_name, since, until, home, tenant),
    )
    return [Alike._make(row) for row in rows]
