"""The queue: what this person may decide."""

from starlette.responses import Response

from sayso.approvals import floods, queue
from sayso.identity import host
from sayso.server.inbox import forms
from sayso.server.web.visits import Visit
from sayso.values.errors import InvalidInput

_DUE_SECONDS = {"hour": 3_600, "day": 86_400}


async def show(visit: Visit) -> Response:
    wanted = queue.Wanted(
        visit.field("q").strip(),
        visit.field("tool"),
        _DUE_SECONDS.get(visit.field("due")),
        visit.field("after"),
        visit.field("agent"),
    )
    try:
        found = await visit.use(queue.waiting, wanted)
    except InvalidInput as error:
        found, visit.error = await visit.use(queue.waiting, queue.Wanted()), error
    values = {"is_filtered": wanted != queue.Wanted(), "host_tokens": await visit.read(host.recent)}
    return await forms.page(visit, "queue", queue=found, **values)


async def show_flood(visit: Visit, rejected: floods.Rejected | None = None) -> Response:
    flood = await visit.use(floods.of, visit.field("agent"))
    return await forms.page(visit, "flood", flood=flood, rejected=rejected)


async def reject_flood(visit: Visit) -> Response:
    shown = visit.field("agent"), visit.field("shown")
    rejected = await visit.use(floods.reject, *shown, forms.typed(visit, "comment"))
    return await show_flood(visit, rejected)
