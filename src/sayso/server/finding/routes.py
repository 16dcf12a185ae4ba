"""Every page of this package."""

from starlette.responses import Response

from sayso.queries import decided, names, standing, task_page
from sayso.queries.search import everything
from sayso.server.web.links import PLACES
from sayso.server.web.routing import Page
from sayso.server.web.visits import Visit
from sayso.values import amounts
from sayso.values.errors import InvalidInput
from sayso.wire import routes


async def _search(visit: Visit) -> Response:
    text, kind = visit.field("q").strip(), visit.field("kind")
    try:
        results = await visit.use(everything.search, text, kind, visit.field("cursor"))
    except InvalidInput as error:
        visit.error = error
        return visit.page("finding/search.html", found={})
    if results.pasted:
        return visit.redirect(PLACES[names.kind_of(results.pasted)], results.pasted)
    return visit.page("finding/search.html", found=results.found)


async def _decided(visit: Visit) -> Response:
    found = await visit.use(decided.of, visit.field("cursor"))
    return visit.page("finding/decided.html", found=found)


async def _grants(visit: Visit) -> Response:
    live = visit.field("show") != "ended"
    found = await visit.use(standing.listing, live, visit.field("cursor"))
    return visit.page("finding/grants.html", found=found, live=live)


async def _grant(visit: Visit) -> Response:
    it, uses = await visit.use(standing.one, visit.id)
    made = [each for each in uses.items if each.is_made]
    total = amounts.by_currency(each.amount for each in made if each.amount)
    return visit.page("finding/grant.html", it=it, uses=uses, made=made, total=total)


async def _revoke(visit: Visit) -> Response:
    grant = await visit.ask(routes.REVOKE_GRANT, id=visit.id)
    return visit.redirect("grants", grant.id)


async def _task(visit: Visit) -> Response:
    task = await visit.use(task_page.of, visit.id, visit.field("cursor"))
    return visit.page("finding/task.html", task=task)


PAGES = [
    Page("GET", "/search", _search),
    Page("GET", "/decided", _decided),
    Page("GET", "/grants", _grants),
    Page("GET", "/grants/{id}", _grant),
    Page("POST", "/grants/{id}/revoke", _revoke),
    Page("GET", "/runs/{id}", _task),
]
