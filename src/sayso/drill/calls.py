"""A case's sample calls, and what the source has saved of them. The gate's word does not count."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar

from sayso.drill.cast import INITIATOR_NAME
from sayso.drill.samples import Supply
from sayso.harness.source import Source
from sayso.harness.steps import Arguments, CannotRun, require
from sayso.kernel.model.operations import Reading
from sayso.kernel.model.proposals import Content, readable
from sayso.tools.declaration import Declaration
from sayso.values import amounts
from sayso.values.errors import InvalidInput
from sayso.writes.tool_code import FAULTS, describe

T = TypeVar("T")


@dataclass
class Call:
    """A sample call, and how the source stood before anything was tried with it."""

    given: Arguments
    content: Content
    reading: Reading
    count: int = 0
    baseline: frozenset[str] = frozenset()
    is_spent: bool = False


class Calls:
    def __init__(self, source: Source, tool: Declaration, supply: Supply, tenant: str) -> None:
        self._source, self._tool, self._supply, self._tenant = source, tool, supply, tenant
        self._samples = supply.samples
        self.taken: list[Call] = []  # from the supply; the first is the case's own
        self.watched: list[Call] = []
        self.shows_a_state = False  # the readback does, and so cannot tell one effect from two

    def draft(self, given: Any, name: str = "arguments", tenant: str | None = None) -> Call:
        bad = self._supply.bad
        if not isinstance(given, Mapping):
            raise bad(f"`{name}` must give a dict of arguments, not {type(given).__name__}.")
        parties = (tenant or self._tenant, INITIATOR_NAME, self._samples.caller)
        try:
            content, reading = self._source.draft(parties, given)
        except InvalidInput as error:
            raise bad(f"a sample call does not fit {self._tool.name}: {error}") from None
        return Call(given, content, _readable(reading))

    def take(self) -> Call:
        """The next sample whose change has not been made yet."""
        is_state = self._tool.is_set or (self._tool.readback and self._tool.readback.is_state)
        while True:
            call = self.draft(self._supply.take())
            if call.reading.missing:
                raise self._supply.bad(
                    f"the tenant {self._tenant} has no {readable(call.content.target)}."
                )
            if (not is_state or call.reading.undone) and self._watch(call):
                self.taken.append(call)
                return call
            if not self._supply.is_list:
                problem = "the sample is used up: the tool says that its change is there already."
                raise self._supply.bad(problem)

    def give_back(self) -> None:
        for call in reversed(self.taken):
            if not call.is_spent:
                self._supply.give_back(call.given)

    def others(self) -> list[Call]:
        """Calls that differ from the case's own: in one value where that is safe, or wholly."""
        found, own = [], self.taken[0].content.arguments
        for name, value in own.items():
            if name in self._tool.arguments.amounts and value is not None:
                number = amounts.parse(value)
                step = Decimal(1).scaleb(int(number.as_tuple().exponent))
                value = str(number - step if number > step else number + step)
            elif isinstance(value, str) and name not in self._tool.marks.authority:
                value = f"{value} (changed)"  # which cannot make it a stranger's address
            else:
                continue
            with suppress(CannotRun):
                if self._watch(call := self.draft({**own, name: value})):
                    found.append(call)
        with suppress(CannotRun):
            if not self._supply.is_single and (call := self.take()).content.arguments != own:
                found.append(call)
        require(found, "It needs a second sample call that differs from the first.")
        return found

    def strangers(self) -> Call:
        """On a record that is seen to exist, since any receiver refuses one that does not."""
        require(self._samples.other_tenant is not None, "The samples have no `other_tenant` call.")
        given, tenant = self._supply.ask("other_tenant"), None
        if isinstance(given, tuple) and len(given) == 2 and isinstance(given[0], str):
            tenant, given = given
        call = self.draft(given, "other_tenant")
        names = f"`other_tenant` names {readable(call.content.target)}"
        if not call.reading.missing:
            raise self._supply.bad(f"{names}, which is {self._tenant}'s own.")
        tenant = tenant or _read(self._source.tenant_of, call.content)
        call = self.draft(given, "other_tenant", tenant)
        if call.reading.missing:
            raise self._supply.bad(
                f"{names}, which the tool does not find. If it looks only in the asker's tenant,"
                " give the pair (tenant, call)."
            )
        self._watch(call)
        return call

    def change_record(self) -> None:
        own = self.taken[0]
        if (before := own.reading.snapshot) is None:
            raise CannotRun("The tool has no target, so no record is checked.")
        require(
            self._samples.change, "The samples have no `change`, with which to move the record."
        )
        own.is_spent = True
        self._supply.ask("change", dict(own.content.arguments))
        for call in self.watched:
            call.reading = _readable(self._source.reading(call.content))
        if own.reading.snapshot and not own.reading.snapshot.changes_since(before):
            raise self._supply.bad(
                "`change` moved neither the record's version nor a trusted field."
            )

    def effects(self, operation_ids: Iterable[str]) -> int:
        """Since the case began. Two calls may count the same effect, so theirs are not added up."""
        if self._samples.count:
            return max(abs(self._count(call) - call.count) for call in self.watched)
        labelled: Counter[str] = Counter()
        unlabelled: set[str] = set()
        for call in self.watched:
            for each in {call.content.operation, *operation_ids}:
                own, others = _read(self._source.effects, call.content._replace(operation=each))
                labelled[each] = max(labelled[each], own)
                unlabelled |= others - call.baseline
        # A sample's own id is never sent, so a readback that answers to it reports a state.
        self.shows_a_state = any(labelled[call.content.operation] for call in self.watched)
        return 1 if self.shows_a_state else labelled.total() + len(unlabelled)

    def changes(self) -> list[str]:
        """How the watched records differ from what they were."""
        found = []
        for call in self.watched:
            if before := call.reading.snapshot:
                now = _readable(self._source.reading(call.content)).snapshot
                if changed := (now.changes_since(before) if now else ["it is gone"]):
                    found.append(f"{readable(call.content.target)} changed ({', '.join(changed)})")
        return list(dict.fromkeys(found))

    def _watch(self, call: Call) -> bool:
        """False if the readback shows the call's effect before anything was sent."""
        if self._samples.count:
            call.count = self._count(call)
        else:
            own, others = _read(self._source.effects, call.content)
            if own:
                return False
            call.baseline = frozenset(others)
        self.watched.append(call)
        return True

    def _count(self, call: Call) -> int:
        return self._supply.number("count", dict(call.content.arguments))


def _read(ask: Callable[[Content], T], content: Content) -> T:
    try:
        return ask(content)
    except FAULTS as error:
        raise CannotRun(f"The source could not be read ({describe(error)}).") from None


def _readable(reading: Reading) -> Reading:
    require(not reading.failure, f"The source could not be read ({reading.failure}).")
    return reading
