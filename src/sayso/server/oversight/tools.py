"""Tools, their builds, and the halt switch."""

from contextlib import suppress
from typing import Any

from starlette.responses import RedirectResponse, Response

from sayso.queries.oversight import halt_page, tools_page
from sayso.server.web.visits import Visit
from sayso.values import documents
from sayso.values.errors import InvalidInput
from sayso.wire import drills, routes

_RESPONSE = "response:"


async def page(visit: Visit) -> Response:
    found = await visit.read(tools_page.show)
    tools = sorted((await visit.ask(routes.TOOLS)).items, key=lambda tool: tool.name)
    gaps = _gaps(visit) if visit.error_of("accept") else {}
    return visit.page("oversight/tools.html", page=found, tools=tools, gaps=gaps)


async def one_halt(visit: Visit) -> Response:
    found = await visit.read(halt_page.show, visit.id, visit.field("cursor"))
    return visit.page("oversight/halt.html", page=found)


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
    # A phone starts every field with a capital.
    scope |= {name: text.lower() for name, text in visit.given("agent", "tenant").items()}
    await visit.ask(routes.HALT, reason=reason, **scope)
    return visit.redirect("tools")


async def lift(visit: Visit) -> Response:
    await visit.ask(routes.RESUME, id=visit.field("halt"))
    return visit.redirect("tools", lifted=1)


async def accept(visit: Visit) -> Response:
    grounds: dict[str, Any] = {**visit.given("not_drilled")}
    if visit.field("report").strip():
        # Only for this report: the form may still hold the fields of an earlier one.
        typed = visit.given(*(_RESPONSE + gap for gap in _gaps(visit)))
        responses = {name.removeprefix(_RESPONSE): text for name, text in typed.items()}
        grounds |= {"report": _report(visit), "responses": responses}
    name = visit.field("tool")
    tool = await visit.ask(routes.ACCEPT, name=name, build=visit.field("build"), **grounds)
    return RedirectResponse(f"{visit.url('tools', accepted=tool.name)}#action-{tool.name}", 303)


def _report(visit: Visit) -> Any:
    with suppress(InvalidInput):
        if isinstance(report := documents.parse(visit.field("report").encode()), dict):
            return report
    raise InvalidInput("is not the JSON that `sayso drill` writes.", field="report")


def _gaps(visit: Visit) -> dict[str, str]:
    """Of the report in the form, each with what to tell the person who must answer it."""
    with suppress(InvalidInput):
        return {
            gap: " ".join(drills.GAPS.get(gap) or ["Not run:", cases[0].detail])
            for gap, cases in drills.read(_report(visit)).gaps().items()
        }
    return {}
