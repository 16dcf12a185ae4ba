"""What sweeps have found. A finding is never deleted: it is explained, or turns out to be none."""

from collections.abc import Sequence
from typing import NamedTuple

from sayso.audit.payloads_sql import ERASED
from sayso.db.base import Tx, marks
from sayso.kernel.model.operations import FOREVER
from sayso.sweep.sweeps_sql import Sweep
from sayso.wire.sweeps import FindingKind


class Finding(NamedTuple):
    id: str  # the same for the same difference, so that an explanation lasts only as long as that
    list_name: str
    kind: FindingKind
    tenant: str
    item_id: str | None
    operation_id: str | None
    made_at: float
    made_by: str | None
    amount: str | None
    currency: str | None
    content: str | None  # the item's values as JSON; for a missing one, the operation's
    digest: str  # of the item's values
    detail: str
    seen_in: str  # the latest sweep that saw it
    seen_at: float  # when that sweep started
    found_at: float
    gone_at: float | None = None
    closed_at: float | None = None
    explained_by: str | None = None
    explanation: str | None = None


class Choice(NamedTuple):
    """Some of a list's findings."""

    list_name: str
    tenant: str | None = None  # None: of all tenants
    kind: FindingKind | None = None
    is_explained: bool | None = False  # False: it is open. None: either.
    since: float = 0.0
    until: float = FOREVER
    seen_from: float | None = None  # only those that a sweep has seen since this time
    ids: Sequence[str] = ()

    def where(self) -> tuple[str, list[object]]:
        tests = {
            "list_name = ?": self.list_name,
            "made_at >= ?": self.since,
            "made_at < ?": self.until,
            "tenant = ?": self.tenant,
            "kind = ?": self.kind,
            "seen_at >= ?": self.seen_from,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        chosen = [f"id IN ({marks(self.ids)})"] if self.ids else []
        where = " AND ".join([*given, *chosen, _STANDINGS[self.is_explained]])
        return where, [*given.values(), *self.ids]


_STANDINGS = {
    False: "closed_at IS NULL",
    True: "explained_by IS NOT NULL",
    None: "(closed_at IS NULL OR explained_by IS NOT NULL)",
}
_COLUMNS = ", ".join(Finding._fields)
# One that had turned out to be none, and is back, is open again and is news again. It gets its
# values back too, in case retention erased them meanwhile.
_IS_BACK = "sweep_findings.closed_at IS NOT NULL AND sweep_findings.explained_by IS NULL"
_SAVE = (
    f"INSERT INTO sweep_findings ({_COLUMNS}) VALUES ({marks(Finding._fields)})"
    " ON CONFLICT (id) DO UPDATE SET seen_in = excluded.seen_in, seen_at = excluded.seen_at,"
    " made_at = excluded.made_at, gone_at = NULL,"
    f" content = CASE WHEN {_IS_BACK} THEN excluded.content ELSE sweep_findings.content END,"
    f" found_at = CASE WHEN {_IS_BACK} THEN excluded.found_at ELSE sweep_findings.found_at END,"
    f" closed_at = CASE WHEN {_IS_BACK} THEN NULL ELSE sweep_findings.closed_at END"
)


def save(tx: Tx, findings: Sequence[Finding]) -> None:
    for finding in findings:
        tx.run(_SAVE, *finding)


def stands(tx: Tx, finding_id: str) -> bool:
    query = "SELECT 1 FROM sweep_findings WHERE id = ? AND gone_at IS NULL"
    return tx.row(query, finding_id) is not None


def page(tx: Tx, choice: Choice, after: str | None, size: int) -> list[Finding]:
    """Latest first. `after` is the id of the last one on the page before."""
    where, values = choice.where()
    last = tx.row("SELECT made_at, id FROM sweep_findings WHERE id = ?", after) if after else None
    if last:
        where, values = choice._replace(until=min(choice.until, last[0] + 0.001)).where()
        where, values = f"{where} AND (made_at, id) < (?, ?)", [*values, *last]
    elif after:
        return []
    query = f"SELECT {_COLUMNS} FROM sweep_findings WHERE {where} ORDER BY made_at DESC, id DESC"
    return [Finding._make(row) for row in tx.rows(f"{query} LIMIT ?", *values, size)]


def counts(tx: Tx, choice: Choice) -> dict[FindingKind, int]:
    where, values = choice.where()
    query = f"SELECT kind, COUNT(*) FROM sweep_findings WHERE {where} GROUP BY kind"
    return dict(tx.rows(query, *values))


def explain(tx: Tx, choice: Choice, person: str, comment: str) -> int:
    where, values = choice.where()
    update = "UPDATE sweep_findings SET closed_at = ?, explained_by = ?, explanation = ?"
    return int(tx.run(f"{update} WHERE {where}", tx.now, person, comment, *values).rowcount)


def note_gone(tx: Tx, sweep: Sweep) -> None:
    """After a complete sweep, for the findings in its period that it did not see again.

    An item that was deleted or changed back still needs explaining, because it was there. A write
    that has turned up does not, nor does an item that has turned out to be accounted for.
    """
    unseen = "list_name = ? AND made_at >= ? AND made_at < ? AND seen_in <> ?"
    values = (tx.now, sweep.list_name, sweep.since, sweep.until, sweep.id)
    tx.run(f"UPDATE sweep_findings SET gone_at = ? WHERE {unseen} AND gone_at IS NULL", *values)
    tx.run(
        f"UPDATE sweep_findings SET closed_at = ? WHERE {unseen} AND closed_at IS NULL"
        " AND (kind = 'missing' OR kind = 'unexplained' AND EXISTS (SELECT 1 FROM swept_items i"
        " WHERE i.list_name = sweep_findings.list_name AND i.id = sweep_findings.item_id"
        " AND i.digest = sweep_findings.digest AND i.verdict IN ('matched', 'staff')))",
        *values,
    )


def news(tx: Tx, list_name: str, after: float) -> list[tuple[str, FindingKind, int]]:
    """How many open findings of each tenant and kind were found after this time."""
    query = "SELECT tenant, kind, COUNT(*) FROM sweep_findings WHERE list_name = ? AND found_at > ?"
    return tx.rows(f"{query} AND closed_at IS NULL GROUP BY tenant, kind", list_name, after)


def erase_some(tx: Tx, closed_before: float, most: int) -> bool:
    """Ids, names, times and amounts stay. True if there may be more."""
    erased = tx.run(
        "UPDATE sweep_findings SET content = NULL,"
        " explanation = CASE WHEN explanation IS NULL THEN NULL ELSE ? END WHERE id IN"
        " (SELECT id FROM sweep_findings WHERE content IS NOT NULL AND closed_at < ? LIMIT ?)",
        *(ERASED, closed_before, most),
    )
    return bool(erased.rowcount == most)
