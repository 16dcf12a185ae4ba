"""A write's `listing` table: from the items of a reply to what a sweep compares."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from sayso.connectors.declarative import settings
from sayso.connectors.declarative.readbacks import check_confirms, status_of, status_words
from sayso.connectors.declarative.replies import MalformedReply, Reply, convert, explained
from sayso.connectors.declarative.settings import Path
from sayso.connectors.declarative.templates import Use, Values, check_uses
from sayso.kernel.evidence import Effect
from sayso.tools.context import Context, NotSent
from sayso.tools.declaration import Declaration
from sayso.tools.listings import ListingOptions
from sayso.tools.options import picked
from sayso.tools.tool import Tool

NOBODY = Context(tenant="", initiator="", caller="")  # a listing is for no call

_PERIOD = [f"{end}{form}" for end in ("since", "until") for form in ("", ".date", ".seconds")]
# A source's list seldom describes an item otherwise than its readback does.
_AS_IN_THE_READBACK = ("items", "id", "operation_id", "status", "values")
_TOTALS = (
    *("total_count", "totalCount", "totalSize", "total_results", "totalResults", "/@odata.count"),
    *("meta.total", "meta.total_count", "pagination.total", "header:x-total-count"),
)


class Lister(ABC):
    def __init__(self, tool: Declaration, table: settings.Listing, path: Path) -> None:
        self.tool, self.table = tool, table
        arguments = tool.arguments.names
        confirmed = tool.readback.in_a_listing if tool.readback else arguments
        self._names = confirmed if table.confirms is None else table.confirms
        check_confirms(self._names, arguments, path)

    @abstractmethod
    def pages(self, period: Values) -> AsyncIterator[tuple[Reply, list[Any]]]:
        """Each page with its items. It ends in an error unless it reaches the end of the list."""

    @abstractmethod
    def typed(self, name: str, seen: Any, currency: str | None) -> Any:
        """An item's value as the type of the argument that it stands for."""

    def declare(self, source: Path, uses: Iterable[Use], *more: str) -> None:
        """Tools of one source whose tables agree share one list."""
        check_uses(uses, [*_PERIOD, *more])
        request = self.table.model_dump_json(exclude=set(ListingOptions.__annotations__))
        options = picked(ListingOptions, self.table)
        Tool(self.tool)._add_listing(self._effects, (source, request), options)

    async def _effects(self, since: datetime, until: datetime) -> AsyncIterator[Effect]:
        period = _spellings("since", since, 0) | _spellings("until", until, 1)
        count, total = 0, None
        with explained():
            async for reply, items in self.pages(period):
                count += len(items)
                if total is None:
                    total = self._total(reply, is_empty=not items)
                for item in items:
                    if effect := self._effect(reply, item):
                        yield effect
            if total and count < total:
                raise MalformedReply(f"the reply counts {total} items, and its pages had {count}")

    def _total(self, reply: Reply, *, is_empty: bool) -> int:
        if selector := self.table.total:
            if is_empty and reply.get(selector) is None:  # some services leave out a zero
                return 0
            return int(convert(reply.need(selector), "integer", selector))
        with suppress(MalformedReply):
            return int(convert(next(filter(None, map(reply.get, _TOTALS)), 0), "integer", ""))
        return 0

    def selector(self, name: str) -> str:
        return settings.selector_of(self.table.values, name)

    def _effect(self, reply: Reply, item: Any) -> Effect | None:
        table = self.table
        if not isinstance(item, dict):
            raise MalformedReply("an item in the reply is not an object")
        if (status := status_of(table.status, reply, item)) == "absent":
            return None
        own = {"operation_id": table.operation_id, "made_by": table.made_by, "tenant": table.tenant}
        known: dict[str, Any] = {
            name: reply.need_text(selector, item)
            for name, selector in own.items()
            if selector and reply.get(selector, item) is not None
        }
        effect = Effect(
            status_words(item) | self._values(reply, item),
            id=reply.need_text(table.id or "id", item),
            made_at=reply.need(table.made_at, item),
            **known,
        )
        return replace(effect, status=status) if status else effect

    def _values(self, reply: Reply, item: Any) -> dict[str, Any]:
        """Anyone may have made it, and an odd value must not keep the rest from being swept."""
        currency = reply.get(self.selector("currency"), item)
        values: dict[str, Any] = {"currency": currency} if isinstance(currency, str) else {}
        currency = values.get("currency") or self.tool.fixed_currency
        for name in self._names:
            values[name] = seen = reply.get(self.selector(name), item)
            if seen is not None:
                with suppress(MalformedReply):
                    values[name] = self.typed(name, seen, currency)
        return values


def completed(table: Any, readback: settings.Readback | None) -> Any:
    """With what it does not say for itself taken from the readback's table."""
    unsaid = (name for name in _AS_IN_THE_READBACK if name not in table.model_fields_set)
    return table.model_copy(update={n: getattr(readback, n) for n in unsaid} if readback else {})


def needs_currency(currency: str | None) -> str:
    if not currency:
        raise NotSent("an amount in minor units needs a currency; map one in `values`")
    return currency


def _spellings(end: str, moment: datetime, more_days: int) -> dict[str, Any]:
    return {
        end: f"{moment:%Y-%m-%dT%H:%M:%SZ}",
        f"{end}.date": (moment.date() + timedelta(days=more_days)).isoformat(),
        f"{end}.seconds": int(moment.timestamp()),
    }
