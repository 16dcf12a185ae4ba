"""A period's entries of the sealed log, each checked against the signed checkpoint."""

from bisect import bisect_left
from collections.abc import AsyncIterator
from functools import partial
from typing import NamedTuple

from sayso.audit import exports, seals_sql
from sayso.audit.notes import Checkpoint
from sayso.db.base import Store, Tx, load
from sayso.statements import statements_sql
from sayso.statements.period import Period
from sayso.values import merkle, moments
from sayso.values.documents import Document
from sayso.values.errors import Conflict

BATCH = 300

_SEARCH_BATCH = 2_000
_OUT_OF_ORDER_SECONDS = 86_400  # a clock may step back, and nodes commit in any order


class Entry(NamedTuple):
    number: int
    at: float
    operation_id: str | None
    actor: str | None
    event: str
    text: str  # most entries are passed over, so their details are parsed only on demand

    @property
    def detail(self) -> Document:
        return dict(load(self.text))


class Restore(NamedTuple):
    at: float
    back_to: float | None  # None if the gate found out by itself, and so cannot tell


def reach(tx: Tx, period: Period, head: Checkpoint) -> range:
    """The entries that may be of the period, and one more on each side.

    Those two are checked like the rest, so a changed date cannot steer this search unnoticed.
    """
    numbers, date = range(head.size), partial(time_of, tx, period.tenant)
    first = bisect_left(numbers, period.since - _OUT_OF_ORDER_SECONDS, key=date)
    last = bisect_left(numbers, period.until + _OUT_OF_ORDER_SECONDS, lo=first, key=date)
    return numbers[max(first - 1, 0) : last + 1]


def time_of(tx: Tx, tenant: str, number: int) -> float:
    found = seals_sql.span(tx, tenant, range(number, number + 1))
    if not (found and found[0].entry):
        raise _altered()
    return float(found[0].entry[1])


async def entries(
    store: Store, period: Period, head: Checkpoint, numbers: range
) -> AsyncIterator[list[Entry]]:
    """Nothing may be concluded from them until the end, where a changed entry raises."""
    tree = await store.read(partial(_tree_before, period.tenant, numbers.start))
    for start in range(0, len(numbers), BATCH):
        some = numbers[start : start + BATCH]
        batch = []
        span = await store.read(partial(seals_sql.span, tenant=period.tenant, numbers=some))
        for number, sealed, row in span:
            if not row or merkle.leaf(exports.line(number, row).encode()) != sealed:
                raise _altered()
            tree.add(sealed)
            if period.has(row[1]):
                batch.append(Entry(number, row[1], *row[3:]))
        yield batch
    if tree.size != numbers.stop or not await store.read(partial(_leads_to, period, tree, head)):
        raise _altered()


def _tree_before(tenant: str, size: int, tx: Tx) -> merkle.Tree:
    heights = (each for each in reversed(range(size.bit_length())) if size >> each & 1)
    peaks = [seals_sql.subtree(tx, tenant, each, (size >> each) - 1) for each in heights]
    return merkle.Tree(size, peaks)


def _leads_to(period: Period, tree: merkle.Tree, head: Checkpoint, tx: Tx) -> bool:
    proof = merkle.consistency(partial(seals_sql.subtree, tx, period.tenant), tree.size, head.size)
    return merkle.is_consistent(tree.size, tree.root, head.size, head.root, proof)


def _altered() -> Conflict:
    return Conflict(
        "The audit log was changed in the database after it was sealed, so the gate signs no"
        " statement of this period. `sayso audit export` shows where.",
        code="log_altered",
    )


async def restores(store: Store, period: Period, numbers: range) -> list[Restore]:
    """Those that may have cost the period something. One that came later can have, too."""
    found = []
    if await store.read(partial(statements_sql.was_restored_after, moment=period.since)):
        for start in range(0, len(numbers), _SEARCH_BATCH):
            some = numbers[start : start + _SEARCH_BATCH]
            look = partial(statements_sql.restores, tenant=period.tenant, numbers=some)
            for at, detail in await store.read(look):
                last = detail.get("last_entry_at")
                found.append(Restore(at, moments.seconds(last) if last else None))
    return [it for it in found if it.at >= period.since and (it.back_to or 0.0) < period.until]
