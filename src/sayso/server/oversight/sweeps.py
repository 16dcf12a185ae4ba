"""What sweeps have found in one tool's source, and the forms that answer it."""

from starlette.responses import Response

from sayso.server.web.visits import Visit
from sayso.sweep import overview
from sayso.values.errors import InvalidInput
from sayso.wire import routes

_PAGE = 25
_PATIENCE_SECONDS = 5.0
# A person who asks wants to see the last weeks again, and not a flood from before the gate.
_AGAIN_SECONDS = 30 * 86_400


def _tool(visit: Visit) -> str:
    return str(visit.request.path_params["name"])


async def page(visit: Visit) -> Response:
    standing = await visit.read(overview.of_one, _tool(visit))
    is_explained = visit.field("show") == "explained"
    paging = {"cursor": visit.field("cursor") or None, "limit": _PAGE}
    found = await visit.ask(
        routes.SWEEP_FINDINGS, tool=_tool(visit), explained=is_explained, **paging
    )
    return visit.page(
        "oversight/sweep.html",
        tool=_tool(visit),
        standing=standing,
        found=found,
        is_explained=is_explained,
        ticked=visit.form.getlist("finding"),
    )


async def sweep(visit: Visit) -> Response:
    standing = await visit.read(overview.of_one, _tool(visit))
    reached = standing.swept_until or standing.begins_at
    since = max(reached - _AGAIN_SECONDS, standing.begins_at)
    await visit.ask(routes.SWEEP, tool=_tool(visit), since=str(since), wait=_PATIENCE_SECONDS)
    return visit.redirect("sweeps", _tool(visit))


async def explain(visit: Visit) -> Response:
    ids, before = visit.form.getlist("finding"), visit.field("before") or None
    if bool(ids) == bool(before):
        raise InvalidInput("Tick the findings that this explains, or else give a day.")
    fields = {"findings": ids, "before": before, "comment": visit.field("comment").strip()}
    await visit.ask(routes.EXPLAIN, tool=_tool(visit), **fields)
    return visit.redirect("sweeps", _tool(visit))


async def halt(visit: Visit) -> Response:
    reason = "The other system differs from what Sayso sent, and that is being looked into."
    for name in (await visit.read(overview.of_one, _tool(visit))).tools:
        await visit.ask(routes.HALT, reason=reason, tool=name)
    return visit.redirect("tools")
