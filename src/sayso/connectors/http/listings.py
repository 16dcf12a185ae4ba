"""The request that lists every change of one kind, for a sweep."""

from collections.abc import AsyncIterator
from typing import Any

from sayso.connectors.declarative import listings
from sayso.connectors.declarative.replies import Reply, typed
from sayso.connectors.declarative.settings import Path, Value
from sayso.connectors.declarative.templates import Values
from sayso.connectors.http import settings
from sayso.connectors.http.caller import Caller
from sayso.tools.declaration import Declaration


class HttpLister(listings.Lister):
    def __init__(
        self, tool: Declaration, write: settings.Write, caller: Caller, path: Path
    ) -> None:
        assert isinstance(caller.declared, settings.SweepListing)
        super().__init__(tool, caller.declared, path)
        self._caller, self._arguments = caller, write.arguments

    async def pages(self, period: Values) -> AsyncIterator[tuple[Reply, list[Any]]]:
        first = await self._caller.ask(listings.NOBODY, period)
        async for each in self._caller.pages(first, is_kept=False):
            yield each

    def typed(self, name: str, seen: Any, currency: str | None) -> Any:
        is_minor = self.table.values.get(name, Value()).minor
        minor_of = listings.needs_currency(currency) if is_minor else None
        return typed(seen, self._arguments[name], self.selector(name), minor_of)
