"""The lab's two pages. Only `sayso lab` and `sayso demo` serve them, and only on loopback."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import lru_cache
from importlib import resources
from typing import Any, Self

from jinja2 import ChoiceLoader, Environment, PackageLoader, PrefixLoader, StrictUndefined
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from sayso.lab import chart, ladder, trial
from sayso.lab.agents import Agent, Scripted
from sayso.node.runtime import log, whereabouts
from sayso.server.api.reading import bounded_body
from sayso.server.web import addresses, routing
from sayso.values import documents
from sayso.values.errors import Forbidden, InvalidInput, NotFound, SaysoError, Unavailable

Fields = dict[str, Any]
Endpoint = Callable[[Request], Awaitable[Response]]

_MOST_WAITING = 16
_MOST_OPEN_CLIMBS = 4
_MOST_KEPT_RUNS = 256
_STATIC = {
    "sayso.css": ("sayso.server.web", "text/css"),
    "icon.svg": ("sayso.server.web", "image/svg+xml"),
    "lab.css": ("sayso.lab", "text/css"),
    **dict.fromkeys(
        ("common.js", "trial.js", "player.js", "chart.js", "ladder.js"),
        ("sayso.lab", "text/javascript"),
    ),
}
_LOADERS = [PackageLoader("sayso.lab"), PrefixLoader({"web": PackageLoader("sayso.server.web")})]
_TEMPLATES = Environment(loader=ChoiceLoader(_LOADERS), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.globals["url"] = lambda *steps: "/".join(("/lab", *steps))


class Lab:
    """One sandbox works at a time. Leaving the `with` closes those that wait for a grant."""

    def __init__(self, agent: Agent | None = None, *, has_inbox: bool = False) -> None:
        self._agent, self._has_inbox = agent or Scripted(), has_inbox
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="sayso-lab")
        self._waiting = 0
        self._run = lru_cache(_MOST_KEPT_RUNS)(trial.run)
        self._climbs: dict[str, tuple[ladder.Climb, ExitStack]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._worker.shutdown(cancel_futures=True)
        while self._climbs:
            self._climbs.popitem()[1][1].close()

    def routes(self) -> list[Route]:
        work = {
            "run": self._trial,
            "chart": self._chart,
            "climb": self._climb,
            "grant": self._grant,
        }
        return [
            Route("/lab", _guarded(self._page("trial"))),
            Route("/lab/ladder", _guarded(self._page("ladder"))),
            Route("/lab/static/{name}", _guarded(_static)),
            *(
                Route(f"/lab/api/{name}", _guarded(self._queued(each)), methods=["POST"])
                for name, each in work.items()
            ),
        ]

    def app(self) -> Starlette:
        return Starlette(routes=[*self.routes(), Route("/", RedirectResponse("/lab", 303))])

    def _page(self, name: str) -> Endpoint:
        async def page(request: Request) -> Response:
            text = _TEMPLATES.get_template(f"{name}.html").render(
                page=name,
                has_inbox=self._has_inbox,
                agent=self._agent.label,
                trial=trial,
                ladder=ladder,
            )
            return HTMLResponse(text)

        return page

    def _queued(self, work: Callable[[Fields], Any]) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            fields = documents.parse(await bounded_body(request))
            if not isinstance(fields, dict):
                raise InvalidInput("must be a JSON object.", field="body")
            if self._waiting >= _MOST_WAITING:
                raise Unavailable("The lab is busy. Try again in a moment.")
            self._waiting += 1
            try:
                return JSONResponse(await asyncio.wrap_future(self._worker.submit(work, fields)))
            finally:
                self._waiting -= 1

        return endpoint

    def _trial(self, fields: Fields) -> Fields:
        setup = _setup(fields)
        return {**self._run(setup), "files": trial.files_of(setup)}

    def _chart(self, fields: Fields) -> list[Fields]:
        return chart.points(_setup(fields), self._run)

    def _climb(self, fields: Fields) -> Fields:
        rung, ticket, code = _only(fields, "rung", "ticket", "code")
        with ExitStack() as stack:
            climbing = ladder.climbed(rung, *ladder.checked(ticket, code), self._agent)
            climb = stack.enter_context(climbing)
            report = climb.report()
            if rung == "server-grant":
                if len(self._climbs) >= _MOST_OPEN_CLIMBS:
                    self._climbs.pop(next(iter(self._climbs)))[1].close()
                report["climb"] = secrets.token_hex(16)
                self._climbs[report["climb"]] = climb, stack.pop_all()
            return report

    def _grant(self, fields: Fields) -> Fields:
        (id,) = _only(fields, "climb")
        if str(id) not in self._climbs:
            raise NotFound("That run has ended. Send the ticket again.")
        climb, stack = self._climbs.pop(id)
        with stack:
            climb.grant()
            return climb.report()


def _setup(fields: Fields) -> trial.Setup:
    return trial.setup_of(*_only(fields, "policy", "threshold", "approver", "injected"))


def _only(fields: Fields, *names: str) -> list[Any]:
    if fields.keys() != set(names):
        raise InvalidInput(f"must have exactly these fields: {', '.join(names)}.", field="body")
    return [fields[name] for name in names]


async def _static(request: Request) -> Response:
    if (name := request.path_params["name"]) not in _STATIC:
        raise NotFound("There is no such file.")
    package, media_type = _STATIC[name]
    return Response(
        (resources.files(package) / "static" / name).read_bytes(), 200, None, media_type
    )


def _guarded(answer: Endpoint) -> Endpoint:
    """No other site may set the lab to work: that could spend a live model's credit."""

    async def endpoint(request: Request) -> Response:
        try:
            if (address := addresses.of(request, None)) is None:
                raise Forbidden("The lab answers on loopback only.")
            if request.method == "POST" and request.headers.get("origin") != address.origin:
                raise Forbidden(f"This request was not sent from {address.origin}.")
            response = await answer(request)
        except ClientDisconnect:
            response = Response(status_code=400)
        except Exception as error:
            response = _failure(error)
        response.headers.update({**routing._HEADERS, "Cache-Control": "no-store"})
        return response

    return endpoint


def _failure(error: Exception) -> Response:
    if not isinstance(error, SaysoError):
        log.error("The lab failed: %s", whereabouts(error))
        error = SaysoError("The lab failed. Its log says where.")
    return JSONResponse({"message": error.message, "field": error.field}, error.status)
