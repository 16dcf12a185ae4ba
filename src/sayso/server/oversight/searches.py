"""The searches of refused requests and of the audit log, as pages and as CSV."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import partial
from typing import Generic, TypeVar

from starlette.responses import Response, StreamingResponse

from sayso.audit.audit_sql import Entry
from sayso.kernel.model.operations import FOREVER
from sayso.presentation import entries
from sayso.queries import searching
from sayso.queries.searching import Refused, Search
from sayso.queries.walks import Found, Period
from sayso.server.oversight import spreadsheet
from sayso.server.web.visits import Visit
from sayso.values.errors import InvalidInput

T = TypeVar("T")

_FIELDS = ("words", "who", "kind", "from", "to")
_PAGE_ROWS = 50
_EXPORT_ROWS = 200  # held in memory at a time


@dataclass(frozen=True)
class Searchable(Generic[T]):
    name: str
    use_case: Callable[..., Awaitable[Found[T]]]
    columns: Mapping[str, Callable[[T], object]]
    for_the_page: Callable[..., Awaitable[Found[T]]] | None = None  # where that lists less

    async def page(self, visit: Visit) -> Response:
        use_case = self.for_the_page or self.use_case
        try:
            found = await visit.use(use_case, _search(visit), visit.field("cursor"), _PAGE_ROWS)
        except InvalidInput as error:
            # It still asks, so that only those who may search are shown the form.
            visit.error, found = error, await visit.use(use_case, Search(), "", 1)
        asked = visit.given(*_FIELDS)
        return visit.page(f"oversight/{self.name}.html", found=found, entries=entries, asked=asked)

    async def export(self, visit: Visit) -> Response:
        search = _search(visit)
        first = await visit.use(self.use_case, search, "", _EXPORT_ROWS)

        async def chunks(found: Found[T]) -> AsyncIterator[str]:
            yield spreadsheet.MARK + spreadsheet.lines([self.columns])
            while True:
                rows = ([read(item) for read in self.columns.values()] for item in found.items)
                yield await asyncio.to_thread(spreadsheet.lines, rows)
                if not found.next:
                    return
                # An error here breaks the download, so that a part cannot pass for the whole.
                found = await visit.use(self.use_case, search, found.next, _EXPORT_ROWS)

        headers = {"Content-Disposition": f'attachment; filename="sayso-{self.name}.csv"'}
        return StreamingResponse(chunks(first), headers=headers, media_type="text/csv")


def _search(visit: Visit) -> Search:
    words, who, kind = (visit.field(name).strip() for name in _FIELDS[:3])
    first, last = _midnight(visit, "from"), _midnight(visit, "to")
    period = Period(first or 0.0, FOREVER if last is None else last + 86_400)
    if period.until <= period.since:
        raise InvalidInput("must not be before the first day.", field="to")
    return Search(words, who, kind, period)


def _midnight(visit: Visit, name: str) -> float | None:
    if not (text := visit.field(name).strip()):
        return None
    try:
        return datetime.combine(date.fromisoformat(text), time(), UTC).timestamp()
    except ValueError:
        raise InvalidInput("must be a date, such as 2026-01-31.", field=name) from None


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


AUDIT = Searchable[Entry](
    "audit",
    searching.audit_log,
    {
        "id": lambda it: it.id,
        "recorded_at": lambda it: datetime.fromtimestamp(it.recorded_at, UTC).isoformat(),
        "tenant": lambda it: it.tenant,
        "actor": lambda it: spreadsheet.Name(it.actor or ""),
        "event": lambda it: it.event,
        "operation": lambda it: it.operation_id,
        "detail": lambda it: _json(it.detail),
    },
)

REFUSED = Searchable[Refused](
    "refused",
    searching.refused,
    {
        "operation": lambda it: it.op.id,
        "refused_at": lambda it: it.op.changed_at.isoformat(),
        "tenant": lambda it: it.op.tenant,
        "caller": lambda it: spreadsheet.Name(it.op.caller),
        "initiator": lambda it: spreadsheet.Name(it.op.initiator),
        "run": lambda it: it.op.run,
        "tool": lambda it: it.op.tool,
        "target": lambda it: it.op.target,
        "code": lambda it: it.op.reason and it.op.reason.code,
        "message": lambda it: it.op.reason and it.op.reason.message,
        "arguments": lambda it: _json(it.op.arguments),
    },
    partial(searching.refused, each_plan_once=True),
)
