"""The tokens of an agent or a service, for the person who owns it."""

from starlette.responses import Response

from sayso.identity import directory
from sayso.server.oversight import people
from sayso.server.web.visits import Visit
from sayso.wire import routes


async def page(visit: Visit) -> Response:
    it = await visit.read(directory.owned, routes.TOKENS.parse(visit.request.path_params))
    return visit.page("oversight/agent.html", it=it, **await people.tokens_of(visit, it))


async def issue_token(visit: Visit) -> Response:
    it = await visit.read(directory.owned, routes.TOKENS.parse(visit.request.path_params))
    details = visit.given("label", "valid_for", "acts_for")
    issued = await visit.ask(routes.ISSUE_TOKEN, name=it.name, **details)
    return people.show_once(visit, issued, visit.url("agents", it.name))


async def revoke_token(visit: Visit) -> Response:
    await visit.ask(routes.REVOKE_TOKEN, id=visit.field("token"))
    return visit.redirect("agents", visit.request.path_params["name"])
