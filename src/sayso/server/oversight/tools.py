"""Tools, their builds, and the halt switch."""

from contextlib import suppress
from typing import Any

from starlette.responses import Response

from sayso.queries import tools_page
from sayso.server.oversight.forms import NO_REFUSAL, Refusal, given
from sayso.server.web.visits import Visit
from sayso.values import documents
from sayso.values.errors import InvalidInput
from sayso.wire import drills, routes

_RESPONSE = "response:"


async def page(visit: Visit, refusal: Refusal = NO_REFUSAL) -> Response:
    found = await visit.use(tools_page.show)
    tools = (await visit.ask(routes.TOOLS)).items
    return visit.page(
        "oversight/tools.html",
        status=refusal.status,
        refusal=refusal,
        page=found,
        tools=sorted(tools, key=lambda tool: (tool.accepted, tool.name)),
        not_run=_not_run(visit) if refusal.of("accept") else [],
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
    grounds: dict[str, Any] = {**given(visit, "not_drilled")}
    if visit.field("report").strip():
        # Only for this report: the form may still hold the fields of an earlier one.
        typed = given(visit, *(_RESPONSE + case.name for case in _not_run(visit)))
        responses = {name.removeprefix(_RESPONSE): text for name, text in typed.items()}
        grounds |= {"report": _report(visit), "responses": responses}
    await visit.ask(routes.ACCEPT, name=visit.field("tool"), build=visit.field("build"), **grounds)
    return visit.redirect("tools")


def _report(visit: Visit) -> Any:
    with suppress(InvalidInput):
        if isinstance(report := documents.parse(visit.field("report").encode()), dict):
            return report
    raise InvalidInput("is not the JSON that `sayso drill` writes.", field="report")


def _not_run(visit: Visit) -> list[drills.Case]:
    with suppress(InvalidInput):
        return [case for case in drills.read(_report(visit)).cases if case.outcome == "not_run"]
    return []
