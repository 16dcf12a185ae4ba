"""Tools, their builds, and the halt switch."""

from starlette.responses import Response

from sayso.core.errors import InvalidInput
from sayso.engine import switchboard
from sayso.server.oversight.forms import Refusal, given
from sayso.server.web.visits import Visit
from sayso.wire import routes


async def page(visit: Visit, refusal: Refusal) -> Response:
    board = await visit.use(switchboard.show)
    tools = (await visit.ask(routes.TOOLS)).items
    return visit.page(
        "oversight/tools.html",
        status=refusal.status,
        refusal=refusal,
        board=board,
        tools=sorted(tools, key=lambda tool: (tool.accepted, tool.name)),
    )


async def halt(visit: Visit) -> Response:
    # Every tool is a choice that must be made: a form with a field missing must not stop it all.
    match visit.field("what").split(":", 2):
        case ["all"]:
            scope = {}
        case ["tool", name] if name:
            scope = {"tool": name}
        case ["build", name, build] if name and build:
            scope = {"tool": name, "build": build}
        case _:
            raise InvalidInput("choose what to stop.", field="what")
    reason = " ".join(visit.field("reason").split())
    await visit.ask(routes.HALT, reason=reason, **scope, **given(visit, "agent", "tenant"))
    return visit.redirect("tools")


async def lift(visit: Visit) -> Response:
    await visit.ask(routes.RESUME, id=visit.field("halt"))
    return visit.redirect("tools")


async def accept(visit: Visit) -> Response:
    await visit.ask(routes.ACCEPT, name=visit.field("tool"), build=visit.field("build"))
    return visit.redirect("tools")
