"""Rolling sums and counts."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from sayso.kernel.model.proposals import Content, readable
from sayso.values import amounts, durations, spelling
from sayso.values.documents import key

DIMENSIONS = ("tool", "tenant", "agent", "initiator", "target")
ARGUMENT = "arguments."


@dataclass(frozen=True, slots=True)
class Usage:
    count: int
    units: int  # in the call's currency

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.count + other.count, self.units + other.units)


@dataclass(frozen=True, slots=True)
class Limit:
    name: str
    tools: tuple[str, ...]
    per: str
    window_seconds: int
    count: int | None
    ceilings: Mapping[str, str]  # by currency
    refuses: bool
    reviewers: str | None

    def bucket(self, content: Content) -> str:
        """Keyed by what is counted, so that a new name or ceiling keeps the history.

        Ids are read loosely, or each spelling of one would get a limit of its own.
        """
        if self.per == "tool":
            return key("tool")  # in all tenants together
        if self.per.startswith(ARGUMENT):
            value = spelling.loose(content.arguments.get(self.per.removeprefix(ARGUMENT)))
        elif self.per == "target":
            value = spelling.loose_target(content.target)
        else:
            value = getattr(content, "caller" if self.per == "agent" else self.per)
        return key(content.tenant, self.per, value)

    def lock(self, content: Content) -> str:
        """One for all currencies: a call made in an outage learns its own only at its claim."""
        return self.bucket(content._replace(currency=None))

    def passed_by(self, used: Usage, total: Decimal | None, content: Content) -> str | None:
        """What one more call would pass, in a sentence."""
        currency = content.currency
        if self.count is not None and used.count + 1 > self.count:
            return self._passed(content, f"{used.count + 1:,} changes", f"{self.count:,}")
        if not self.ceilings:
            return None
        if total is None:
            return f"It names no amount to count against the limit {self.name}."
        if currency is None or currency not in self.ceilings:
            return f"The limit {self.name} sets no amount in {currency}."
        units = used.units + amounts.units(total)
        if units <= amounts.units(self.ceilings[currency]):
            return None
        reached = amounts.shown(amounts.of_units(units), currency)
        return self._passed(content, reached, amounts.shown(self.ceilings[currency], currency))

    def _passed(self, content: Content, reached: str, most: str) -> str:
        argument = self.per.removeprefix(ARGUMENT).replace("_", " ")
        outcome = {
            "target": f"{readable(content.target)} would get {reached}",
            "agent": f"{content.caller} would reach {reached}",
            "initiator": f"requests for {content.initiator} would reach {reached}",
            "tenant": f"the organisation would reach {reached}",
            "currency": f"requests in {content.currency} would reach {reached}",
            # That sum includes other organisations, so it is not told.
            "tool": "all requests together would pass their limit",
        }.get(self.per, f"the same {argument} would get {reached}")
        how = "may run" if self.refuses else "may run without review"
        window = durations.in_words(self.window_seconds)
        return f"With this, {outcome} in {window}; up to {most} {how} (the limit {self.name})."
