"""One sweep, in four steps. Each works a batch at a time, and keeps what it learns in the database.

1. Read the list, and judge each item that names an operation.
2. Give the items that name none to the operations that can account for them.
3. Look for confirmed writes that the list lacks.
4. Record a finding for each item that is left over, or differs.

The source is asked for more than the period, by the listing's `overlap` at each end, so that a
write near an edge finds its item whichever clock is ahead.
"""

import math
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing
from functools import partial

from sayso.db.base import T, Tx, dump
from sayso.kernel import matching
from sayso.kernel.matching import Item, Write
from sayso.kernel.model.operations import FOREVER
from sayso.node.runtime import Engine
from sayso.sweep import findings_sql, gaps_sql, items_sql, source, sweeps_sql
from sayso.sweep.findings_sql import Finding
from sayso.sweep.lists import SourceList
from sayso.sweep.source import BATCH
from sayso.sweep.sweeps_sql import Sweep
from sayso.tools.readbacks import Unusable
from sayso.values import moments
from sayso.values.documents import key
from sayso.values.errors import Unavailable
from sayso.writes import readback, tool_code
from sayso.writes.sql import operations_sql

LEASE_SECONDS = 15.0
MOST_ITEMS = 10_000_000  # so that a list without an end cannot fill the disk

_AHEAD_SECONDS = 5 * 365 * 86_400  # an item must not hide behind a date in the future
_ENTRIES = 1_000  # of the audit log at a time
_MOST_READBACKS = 100  # once this many agree that a write is gone, the list is believed


class TakenOver(Exception):
    """Another node took this one for dead, and has ended its sweep."""


class Run:
    def __init__(self, engine: Engine, source_list: SourceList, sweep: Sweep) -> None:
        assert sweep.started_at is not None
        self._engine, self._list, self._sweep = engine, source_list, sweep
        self._started_at, self._overlap = sweep.started_at, source_list.listing.overlap_seconds
        self._since = max(sweep.since - self._overlap, 0.0)
        is_open_ended = sweep.until == FOREVER
        self._until = (
            sweep.started_at + _AHEAD_SECONDS if is_open_ended else sweep.until + self._overlap
        )
        self._has_labels = False
        self._readbacks = 0
        self.listed = 0

    async def make(self) -> str | None:
        """Returns why it is incomplete. What part of a list shows is recorded all the same."""
        look = partial(sweeps_sql.schedule, list_name=self._list.name)
        if (schedule := await self._engine.store.read(look)) is None:
            raise TakenOver  # by a node that has another name for the list
        self._list_id = schedule.id
        problem = await self._read_list()
        for pair in (self._pair_by_evidence, self._pair_by_values, self._pair_erased):
            async for writes in self._unlisted_writes():
                await self._change(partial(pair, writes))
        problem = problem or await self._find_missing()
        while await self._change(self._record_findings):
            pass
        if problem is None:
            await self._drop_unseen()
        return problem

    async def _change(self, body: Callable[[Tx], T]) -> T:
        locks = sweeps_sql.lock(self._list.name)
        return await self._engine.store.write(partial(self._while_it_is_ours, body), locks)

    def _while_it_is_ours(self, body: Callable[[Tx], T], tx: Tx) -> T:
        if not self.renew(tx):
            raise TakenOver
        return body(tx)

    def renew(self, tx: Tx) -> bool:
        return sweeps_sql.renew(tx, self._sweep.id, self.listed, LEASE_SECONDS)

    # 1. Read the list.

    async def _read_list(self) -> str | None:
        # Whole seconds, which every source can take.
        period = moments.utc(math.floor(self._since)), moments.utc(math.ceil(self._until))
        convert = partial(self._list.item, sweep_id=self._sweep.id, now=self._started_at)
        try:
            listed = source.batches(self._engine.workshop, self._list, *period, convert)
            async with aclosing(listed) as batches:
                async for batch in batches:
                    await self._take(batch)
        except (TakenOver, Unavailable):
            raise
        except tool_code.FAULTS as error:
            return f"The listing failed: {tool_code.describe(error)}."
        return None

    async def _take(self, batch: list[Item]) -> None:
        self.listed += len(batch)
        if self.listed > MOST_ITEMS:
            raise Unusable(f"it has more than {MOST_ITEMS:,} items; sweep a shorter period")
        repeated, forgotten = await self._change(partial(self._store, batch))
        if forgotten:
            # Alone, so that no write is claimed while the reconciliation begins.
            begin = partial(gaps_sql.reconcile, engine=self._engine, operation_id=forgotten)
            await self._engine.store.write(begin, alone=True)
        if repeated:
            raise Unusable(f"it gave the item {repeated} twice, so it may have skipped others")

    def _store(self, batch: list[Item], tx: Tx) -> tuple[str | None, str | None]:
        """Returns an item that came twice, and the latest operation that the gate has forgotten."""
        name = self._list.name
        known = items_sql.by_id(tx, name, [each.id for each in batch])
        ids = {each.operation_id for each in (*batch, *known.values()) if each.operation_id}
        writes = {op.id: self._list.write(op) for op in operations_sql.many(tx, sorted(ids))}
        repeated, forgotten = None, []
        for listed in batch:
            earlier = known.get(listed.id)
            if earlier and earlier.seen_in == self._sweep.id:
                repeated = listed.id
                continue
            item = known[listed.id] = self._judged(tx, listed, earlier, writes)
            if item.detail == matching.FORGOTTEN:
                forgotten.append(str(item.operation_id))
            items_sql.save(tx, name, item)
        self._keep_one_each(tx, writes, known)
        return repeated, max(forgotten, default=None)

    def _judged(self, tx: Tx, item: Item, earlier: Item | None, writes: dict[str, Write]) -> Item:
        self._has_labels |= item.operation_id is not None
        item.first_seen_at = earlier.first_seen_at if earlier else tx.now
        write = writes.get(item.operation_id or "")
        if item.operation_id is None and earlier and earlier.is_accounted_for:
            # An erased write has lost its evidence, so the item stays with it.
            former = writes.get(earlier.operation_id or "")
            write = former if former and former.expected is None else None
        if write:
            return matching.against(item, write, earlier, self._overlap)
        item = matching.without_operation(item, self._list.listing.staff)
        is_unknown = item.detail == matching.UNKNOWN_ID
        if is_unknown and gaps_sql.is_forgotten(tx, str(item.operation_id), item.first_seen_at):
            item.detail = matching.FORGOTTEN
        return item

    def _keep_one_each(self, tx: Tx, writes: dict[str, Write], batch: dict[str, Item]) -> None:
        rivals = defaultdict(list)
        for item in items_sql.of_operations(tx, self._list.name, list(writes)):
            was_asked_for = self._since <= item.made_at < self._until
            if item.is_accounted_for and (item.seen_in == self._sweep.id or not was_asked_for):
                rivals[str(item.operation_id)].append(batch.get(item.id, item))
        for operation_id, items in rivals.items():
            write = writes[operation_id]
            for item in matching.surplus(items, write) if len(items) > 1 else ():
                if item.content is None:  # it had matched, so it has its operation's values
                    item.content = self._list.values_sent(write)
                items_sql.save(tx, self._list.name, item)

    # 2. Pair the items that name no operation.

    async def _unlisted_writes(self) -> AsyncIterator[list[Write]]:
        """Those from around the period for which this sweep has no item so far."""
        store = self._engine.store
        first = await store.read(partial(sweeps_sql.first_entry_from, moment=self._since))
        end = await store.read(partial(sweeps_sql.first_entry_from, moment=self._until))
        for start in range(first, end, _ENTRIES):
            entries = range(start, min(start + _ENTRIES, end))
            if writes := await store.read(partial(self._unlisted_in, entries)):
                yield writes

    def _unlisted_in(self, entries: range, tx: Tx) -> list[Write]:
        ids = sweeps_sql.claimed_in(tx, entries, list(self._list.tools))
        listed = items_sql.listed_operations(tx, self._sweep, ids) if ids else set()
        ops = operations_sql.many(tx, [each for each in ids if each not in listed])
        writes = map(self._list.write, sorted(ops, key=lambda op: op.id))
        return [each for each in writes if each.may_be_listed]

    def _pair_by_evidence(self, writes: Sequence[Write], tx: Tx) -> None:
        for write in writes:
            for item in items_sql.by_id(tx, self._list.name, write.item_ids[:1]).values():
                if item.seen_in == self._sweep.id and item.operation_id is None:
                    self._pair(tx, item, write)

    def _pair_by_values(self, writes: Sequence[Write], tx: Tx) -> None:
        self._pair_lookalikes(tx, [each for each in writes if each.expected])

    def _pair_erased(self, writes: Sequence[Write], tx: Tx) -> None:
        """Last, because only its time says which item was an erased write's."""
        self._pair_lookalikes(tx, [it for it in writes if not it.expected and it.must_be_listed])

    def _pair_lookalikes(self, tx: Tx, writes: Sequence[Write]) -> None:
        for write in writes:
            if matching.may_go_by_values(write, self._has_labels):
                near = (write.likeness, write.op.claimed_at or 0.0, self._overlap)
                candidates = items_sql.unclaimed_near(tx, self._sweep, *near)
                if item := matching.lookalike(write, candidates):
                    self._pair(tx, item, write)

    def _pair(self, tx: Tx, item: Item, write: Write) -> None:
        items_sql.save(tx, self._list.name, matching.against(item, write, None, self._overlap))

    # 3. Look for what the list lacks.

    async def _find_missing(self) -> str | None:
        async for writes in self._unlisted_writes():
            found = []
            for write in writes:
                if not (write.must_be_listed and self._sweep.covers(write.op.claimed_at or 0.0)):
                    continue
                if write.op.changed_at >= self._started_at:
                    continue  # it landed while the list was being read
                finding = self._missing(write)
                is_there = await self._is_still_there(write, finding.id)
                if is_there and not self._is_too_new(write):
                    return (
                        f"The listing leaves out {write.op.id}, which the source has. Check how it"
                        " pages, filters and names its items, or give it a `lag` or more `overlap`."
                    )
                if is_there is False or not self._is_too_new(write):
                    found.append(finding)
            await self._change(partial(findings_sql.save, findings=found))
        return None

    def _is_too_new(self, write: Write) -> bool:
        lag = self._list.listing.lag_seconds or self._engine.traits_of(write.op).lag_seconds
        return write.op.changed_at >= self._started_at - lag

    async def _is_still_there(self, write: Write, finding_id: str) -> bool | None:
        """By the write's own readback. None if that was not asked, or cannot tell."""
        op, tool, engine = write.op, self._list.tools[write.op.tool], self._engine
        if await engine.store.read(partial(findings_sql.stands, finding_id=finding_id)):
            return False
        # That a record has a value does not say which changes of it the source should list.
        can_tell = tool.readback and not tool.readback.is_state
        if not (can_tell and op.content) or self._readbacks >= _MOST_READBACKS:
            return None
        shown = await readback.find(engine, tool, op.content, op.sends, op.evidence)
        is_there = matching.is_still_there(shown)
        self._readbacks += not is_there
        return None if shown.verdict == "unreadable" and not shown.effects else is_there

    def _missing(self, write: Write) -> Finding:
        op = write.op
        return Finding(
            id=_finding_id(self._list_id, "missing", op.id),
            list_name=self._list.name,
            kind="missing",
            tenant=op.tenant,
            item_id=next(iter(write.item_ids), None),
            operation_id=op.id,
            made_at=op.claimed_at or 0.0,
            made_by=None,
            amount=write.amount,
            currency=write.expected.currency if write.expected else None,
            content=dump(self._list.values_sent(write)),
            digest="",
            detail=matching.MISSING,
            seen_in=self._sweep.id,
            seen_at=self._started_at,
            found_at=self._started_at,
        )

    # 4. Record what is left over.

    def _record_findings(self, tx: Tx) -> bool:
        """Returns whether there may be more."""
        items = items_sql.take_with_content(tx, self._list.name, BATCH)
        for item in items:
            is_ours = item.seen_in == self._sweep.id and self._sweep.covers(item.counted_at)
            if is_ours and item.verdict in ("unexplained", "altered"):
                findings_sql.save(tx, [self._finding(item)])
        return bool(items)

    def _finding(self, item: Item) -> Finding:
        has_failed = item.status == "failed"
        difference = (item.verdict, item.id, item.operation_id, item.digest, has_failed)
        return Finding(
            id=_finding_id(self._list_id, *difference),
            list_name=self._list.name,
            kind="altered" if item.verdict == "altered" else "unexplained",
            tenant=item.tenant or self._engine.home,
            item_id=item.id,
            operation_id=item.operation_id,
            made_at=item.counted_at,
            made_by=item.made_by,
            amount=item.amount,
            currency=item.currency,
            content=dump(item.content),
            digest=item.digest,
            detail=item.detail,
            seen_in=self._sweep.id,
            seen_at=self._started_at,
            found_at=self._started_at,
        )

    async def _drop_unseen(self) -> None:
        """What the source no longer lists no longer counts in its sums."""
        after = math.nextafter(self._sweep.since, -math.inf)
        while after < self._sweep.until:
            look = partial(items_sql.unseen, sweep=self._sweep, after=after, most=20 * BATCH)
            ids, after = await self._engine.store.read(look)
            for start in range(0, len(ids), BATCH):
                some = ids[start : start + BATCH]
                await self._change(partial(items_sql.drop, list_name=self._list.name, ids=some))


def _finding_id(*difference: object) -> str:
    return f"finding_{key(*difference)[:20]}"
