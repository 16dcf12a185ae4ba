"""A write's listing: all that its source has saved in a period, whoever made it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from sayso.kernel.evidence import Effect
from sayso.tools.functions import Function, listed, listed_or_none
from sayso.tools.options import Length, Names, completed, length_seconds
from sayso.tools.readbacks import fields_of
from sayso.values.errors import ConfigError

# What an item says about itself, beside its values.
OWN_FIELDS = ("id", "made_at", "made_by", "operation_id", "tenant")


class ListingOptions(TypedDict, total=False):
    """For the function or request that lists a tool's effects."""

    staff: Names | None
    """The source's users whose changes are no finding; never an agent's or the gate's."""
    every: Length | None
    """How often the gate sweeps by itself. By default, `"1h"`."""
    overlap: Length | None
    """How late an item may turn up.

    By default, `"24h"`. It also bounds how far an item's date may be from the gate's clock.
    """
    lag: Length | None
    """How long the list may lack a change. By default, the readback's."""
    confirms: Names | None
    """The arguments that an item reports.

    By default, the readback's. Those are the ones that it takes or confirms.
    """


@dataclass(frozen=True, kw_only=True)
class Listing:
    """It is no part of the build: it only reads, and no write depends on it."""

    function: Function
    source: Hashable  # equal for tools that share one list
    fields: Mapping[str, str]
    staff: frozenset[str]
    every_seconds: int
    overlap_seconds: int
    lag_seconds: int
    confirms: tuple[str, ...] | None

    @classmethod
    def of(
        cls, read: Function, source: Hashable, fields: Mapping[str, str], options: ListingOptions
    ) -> "Listing":
        place = read.place
        if read.context_name or not set(read.names) <= {"since", "until"}:
            raise ConfigError(f"{place}: a listing takes since and until, and nothing else.")
        options = completed(ListingOptions, options, place)
        return cls(
            function=read,
            source=source,
            fields=dict(fields),
            staff=frozenset(str(name).casefold() for name in listed(options["staff"] or ())),
            every_seconds=length_seconds(place, "every", options["every"] or "1h"),
            overlap_seconds=length_seconds(place, "overlap", options["overlap"] or "24h"),
            lag_seconds=length_seconds(place, "lag", options["lag"]),
            confirms=listed_or_none(options["confirms"]),
        )

    def effect(self, item: Any) -> Effect:
        if isinstance(item, Effect):
            return item
        saved = fields_of(item)
        saved |= {name: saved[own] for name, own in self.fields.items() if own in saved}
        own: dict[str, Any] = {name: saved.get(name) for name in OWN_FIELDS}
        return Effect(saved, **own)
