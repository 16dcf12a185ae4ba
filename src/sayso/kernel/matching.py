"""Whether what a source lists went through the gate, and whether what the gate sent is listed.

An item belongs to an operation if it carries that operation's id. Without one, it belongs to the
operation whose evidence names it. Failing that too, an operation that has no such evidence
accounts for one new item with its values. Each operation accounts for one item at most.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from sayso.kernel.evidence import Comparison, Effect, Expected, Status
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.values.documents import Document
from sayso.values.text.sentences import action

# "staff": made by a user of the source who is declared not to be an agent.
# "void": it failed at the source, and the gate does not say otherwise.
Verdict = Literal["matched", "altered", "unexplained", "staff", "void"]

NO_OPERATION = "Nobody asked the gate for it."
UNKNOWN_ID = "It claims to come from a request that this gate does not know."
FORGOTTEN = "It comes from a request that the gate forgot when its database was put back."
SECOND = "It claims to come from a request that has made its one change already."
TOO_EARLY = "It was there before the gate sent the request that it claims to come from."
MISSING = "The gate confirmed this change, and the other system no longer has it."

_MADE_UP_ID = re.compile(r"[0-9a-f]{12}-[0-9]+")  # what a readback calls an item that has no id
_OPERATION_ID = re.compile(r"op_([0-9a-f]{13})[0-9a-f]{16}")


@dataclass(slots=True, kw_only=True)
class Item:
    """One thing that a source lists, and what a sweep made of it."""

    id: str
    made_at: float
    made_by: str | None
    status: Status
    tenant: str | None  # as the source gives it, or else its operation's
    operation_id: str | None
    content: Document | None  # its values, for as long as the sweep needs them
    digest: str  # of those values
    likeness: str  # equal for an item and a call that could have made it, if that is in question
    amount: str | None
    currency: str | None
    first_seen_at: float
    seen_in: str  # the latest sweep that listed it
    counted_at: float  # which decides the period that it belongs to
    verdict: Verdict = "unexplained"
    detail: str = NO_OPERATION
    sent_amount: str | None = None
    sent_currency: str | None = None

    @property
    def is_accounted_for(self) -> bool:
        return self.verdict in ("matched", "altered")


class Write(NamedTuple):
    """An operation, with what the source should list for it."""

    op: Operation
    is_of_this_list: bool
    expected: Expected | None = None  # None once its arguments are erased
    likeness: str | None = None
    amount: str | None = None
    is_labelled: bool = False  # its source stores the operation id

    @property
    def may_be_listed(self) -> bool:
        stands = self.op.standing in ("open", "applied")
        return self.is_of_this_list and self.op.claimed_at is not None and stands

    @property
    def must_be_listed(self) -> bool:
        """The gate has seen it applied, and it did change something."""
        evidence = self.op.evidence or []
        was_seen = self.op.state is State.SUCCEEDED or any("status" not in it for it in evidence)
        # An undo may delete the item, or have the source mark it as failed.
        return self.may_be_listed and was_seen and not (self.op.changed_nothing or self.op.undo_id)

    @property
    def item_ids(self) -> list[str]:
        """The source's own ids in its evidence. That of a record names no single change."""
        changes = (it for it in self.op.evidence or () if it.get("basis") in (None, "new_item"))
        return [it["id"] for it in changes if it["id"] and not _MADE_UP_ID.fullmatch(it["id"])]


def without_operation(item: Item, staff: Iterable[str]) -> Item:
    """For an item that names no operation which the gate knows."""
    if item.status == "failed":
        return replace(item, verdict="void", detail="")
    if item.operation_id:
        return replace(item, detail=UNKNOWN_ID)
    is_by_staff = item.made_by is not None and item.made_by.casefold() in staff
    return replace(item, verdict="staff", detail="") if is_by_staff else item


def against(item: Item, write: Write, earlier: Item | None, overlap_seconds: float) -> Item:
    """For an item that belongs to this write. `earlier` is the item as the last sweep saw it."""
    op = write.op
    item = replace(item, operation_id=op.id, tenant=item.tenant or op.tenant)
    if item.status == "failed" and not write.must_be_listed:
        return replace(item, verdict="void", detail="")
    if not write.may_be_listed:
        return replace(item, verdict="unexplained", detail=_why_not(write))
    # A write that a restored gate found in the source has its claim dated by that discovery.
    was_forgotten = op.sends and op.sends[0].authority.get("forgotten")
    if item.first_seen_at < (op.claimed_at or 0.0) and not was_forgotten:
        return replace(item, verdict="unexplained", detail=TOO_EARLY)
    # At the edge of a period, the two clocks must not put a write and its item on different sides.
    if op.claimed_at and abs(op.claimed_at - item.made_at) <= overlap_seconds:
        item.counted_at = op.claimed_at
    item.detail = _alteration(item, write, earlier)
    item.verdict = "altered" if item.detail else "matched"
    if write.expected:
        item.sent_amount, item.sent_currency = write.amount, write.expected.currency
        item.currency = item.currency or write.expected.currency
    elif earlier and earlier.is_accounted_for:
        item.sent_amount, item.sent_currency = earlier.sent_amount, earlier.sent_currency
        item.currency = item.currency or earlier.currency
    else:
        item.sent_amount, item.sent_currency = item.amount, item.currency
    return item


def _why_not(write: Write) -> str:
    if not write.is_of_this_list:
        return f"It claims to come from a request for another action, {action(write.op.tool)}."
    if write.op.state is State.REFUSED:
        return "It claims to come from a request that the gate refused."
    if write.op.claimed_at is None:
        return "It claims to come from a request that the gate has not sent."
    return "It claims to come from a request that is on record as not applied."


def _alteration(item: Item, write: Write, earlier: Item | None) -> str:
    if item.status == "failed":
        return "The gate confirmed it, and the other system now shows it as failed."
    if item.tenant != write.op.tenant:
        return "It belongs to another organisation than its request does."
    if write.expected:
        different = write.expected.differences(Effect(item.content or {}))
        return f"It has another {' and '.join(different)} than the gate sent." if different else ""
    # The arguments are erased, so all that can be told is whether the item has changed since.
    if earlier and earlier.is_accounted_for and earlier.digest != item.digest:
        return "Its values have changed since an earlier sweep."
    return earlier.detail if earlier and earlier.verdict == "altered" else ""


def surplus(items: Sequence[Item], write: Write) -> list[Item]:
    """Of the items under one operation, all but the one that it accounts for."""
    named = write.item_ids
    ranked = sorted(
        items,
        key=lambda it: (
            *(it.status == "failed", it.id not in named, it.verdict != "matched"),
            *(it.first_seen_at, it.made_at, it.id),
        ),
    )
    return [_as_second(each) for each in ranked[1:]]


def _as_second(item: Item) -> Item:
    verdict: Verdict = "void" if item.status == "failed" else "unexplained"
    return replace(item, verdict=verdict, detail=SECOND, counted_at=item.made_at, sent_amount=None)


def may_go_by_values(write: Write, list_has_labels: bool) -> bool:
    """Where an id could have shown whose an item is, its values must not stand in for that."""
    return not write.item_ids and not (write.is_labelled and list_has_labels)


def lookalike(write: Write, candidates: Iterable[Item]) -> Item | None:
    """Of the items that are left over, the one that this write is likeliest to have made."""
    op, expected = write.op, write.expected
    claimed_at, before = op.claimed_at or 0.0, (op.sends[0].baseline if op.sends else None) or {}
    fitting = (
        each
        for each in candidates
        if before.get(each.id) != "old"
        and each.first_seen_at >= claimed_at
        and each.tenant in (None, op.tenant)
        and not (expected and expected.differences(Effect(each.content or {})))
    )
    return min(fitting, key=lambda each: abs(each.made_at - claimed_at), default=None)


def is_still_there(shown: Comparison) -> bool:
    """For a write that a listing lacks: whether its own readback shows it all the same."""
    is_shown = shown.verdict in ("present", "pending", "differs")
    return is_shown and all(each.is_current for each in shown.effects)


def time_in(operation_id: str) -> float | None:
    """When a gate made this id. None if no gate did."""
    parts = _OPERATION_ID.fullmatch(operation_id)
    return int(parts[1], 16) / 1e6 if parts else None
