"""What the source system has saved since a case began. Nothing that the gate says counts here."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from sayso.drill import samples as sampling
from sayso.drill.samples import Arguments, CannotRun, Samples
from sayso.kernel.proposals import Content, Snapshot
from sayso.node.runtime import Engine
from sayso.tools.context import Context
from sayso.tools.declaration import Declaration
from sayso.writes import readback, sources


@dataclass
class Call:
    """A sample call, and how the source stood before anything was tried with it."""

    given: Arguments
    content: Content
    record: Snapshot | None
    count: int = 0
    baseline: frozenset[str] = frozenset()
    is_spent: bool = False
    is_shown: bool = False  # the readback showed its effect before anything was sent


class Source:
    def __init__(self, engine: Engine, tool: Declaration, samples: Samples) -> None:
        self._engine, self._tool, self._samples = engine, tool, samples
        self.calls: list[Call] = []
        self.shows_a_state = False  # and so cannot tell one effect from two

    async def watch(self, call: Call) -> Call:
        if self._samples.count:
            call.count = await self._count(call)
        else:
            own, others = await self._read(call.content)
            call.is_shown, call.baseline = bool(own), frozenset(others)
        if not call.is_shown:
            self.calls.append(call)
        return call

    async def effects(self, operation_ids: Iterable[str]) -> int:
        """Calls may differ in what the source is not asked by, so none is added to another."""
        if self._samples.count:
            return max([abs(await self._count(call) - call.count) for call in self.calls])
        labelled: Counter[str] = Counter()
        unlabelled: set[str] = set()
        for call in self.calls:
            for operation_id in {call.content.operation, *filter(None, operation_ids)}:
                own, others = await self._read(replace(call.content, operation=operation_id))
                labelled[operation_id] = max(labelled[operation_id], own)
                unlabelled |= others - call.baseline
        # A sample's own id is never sent, so a readback that answers to it reports a state.
        self.shows_a_state = any(labelled[call.content.operation] for call in self.calls)
        return 1 if self.shows_a_state else labelled.total() + len(unlabelled)

    async def record(self, call: Call) -> Snapshot | None:
        reading = await readback.before(self._engine, self._tool, call.content, 0.0)
        if reading.failure:
            raise _unreadable(reading.failure)
        return reading.snapshot

    async def owner(self, content: Content) -> str:
        """The tenant of the call's record, which the gate would not reveal. By default, home."""
        engine, tool = self._engine, self._tool
        assert tool.loader
        asker = Context(tenant=content.tenant, initiator=content.initiator, caller=content.caller)
        values = tool.arguments.values(content.arguments, content.currency)
        try:
            record = await sources.invoke(engine, tool, tool.loader.function, asker, values)
        except sources.FAULTS as error:
            raise _unreadable(sources.describe(error)) from None
        return getattr(record, "tenant", None) or engine.home

    async def changes(self) -> list[str]:
        """How the watched records differ from what they were."""
        found = []
        for call in self.calls:
            if call.record:
                now = await self.record(call)
                if changed := (now.changes_since(call.record) if now else ["it is gone"]):
                    found.append(f"{call.content.target} changed ({', '.join(changed)})")
        return list(dict.fromkeys(found))

    async def _count(self, call: Call) -> int:
        return await sampling.number(self._samples, "count", dict(call.content.arguments))

    async def _read(self, content: Content) -> tuple[int, set[str]]:
        """How many effects carry the operation's id, and the ids of those that carry none."""
        tool = self._tool
        assert tool.readback
        reader = self._engine.policy.tools[tool.name].verifier or content.caller
        try:
            effects = await readback.effects(self._engine, tool, content, reader)
        except sources.FAULTS as error:
            raise _unreadable(sources.describe(error)) from None
        saved = [each for each in effects if each.status != "failed"]
        if tool.readback.is_state:  # someone else's change to the record is no effect of this call
            expected = readback.expected(tool, content)
            return int(any(not expected.differences(each) for each in saved)), set()
        others = {each.id for each in saved if each.id and not each.operation_id}
        own = sum(each.operation_id == content.operation for each in saved)
        return own, others if tool.readback.reads_before else set()


def _unreadable(cause: str) -> CannotRun:
    return CannotRun(f"The source could not be read ({cause}).")
