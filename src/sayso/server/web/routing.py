"""The guards that every page passes: Host, Origin, CSRF token and session. A form counts once."""

import hashlib
import secrets
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Literal, NamedTuple
from urllib.parse import parse_qsl

from starlette.datastructures import FormData
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from sayso.identity.sign_in import sessions
from sayso.server.api import problems
from sayso.server.api.reading import bounded_body
from sayso.server.web import addresses, kept, links, once
from sayso.server.web.site import Site
from sayso.server.web.visits import Visit
from sayso.values.errors import (
    ChangeWaits,
    Conflict,
    Forbidden,
    InvalidInput,
    NotFound,
    SaysoError,
    Unauthenticated,
)

# What a form can be told. Anything else is not about what was typed.
REFUSALS = (InvalidInput, Forbidden, NotFound, Conflict)

_MOST_FIELDS = 2_000
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self';"
    " img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none';"
    " frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


Answer = Callable[[Visit], Awaitable[Response]]


class Page(NamedTuple):
    method: Literal["GET", "POST"]  # a GET changes nothing
    path: str  # under /inbox
    answer: Answer
    is_public: bool = False
    is_repeatable: bool = False  # a form that only asks for something, and is answered afresh


def form(path: str, act: Answer, page: Answer, *others: type[SaysoError], **options: bool) -> Page:
    """If the gate says no, `page` comes back with the reason and with what was typed.

    `others` are further errors that this form is told of.
    """
    refusals: tuple[type[SaysoError], ...] = (*REFUSALS, *others)

    async def answer(visit: Visit) -> Response:
        try:
            return await act(visit)
        except ChangeWaits as error:
            response = visit.page("oversight/waits.html", waits=error)
            response.status_code = 202
            return response
        except refusals as error:
            visit.error, visit.refused_form = error, path.rpartition("/")[2]
            return await page(visit)

    return Page("POST", path, answer, **options)


def routes(site: Site, pages: list[Page]) -> list[Route]:
    static = Page("GET", "/static/{name}", _static, is_public=True)
    home = Page("GET", "/", _home, is_public=True)
    missing = _guarded(site, Page("GET", "/*", _missing, is_public=True))
    return [
        *(route(site, page) for page in (*pages, static, home)),
        Route("/inbox/{rest:path}", missing, methods=_METHODS),
        Route("/inbox", missing, methods=_METHODS),
        Route("/", _guarded(site, home)),
    ]


def route(site: Site, page: Page) -> Route:
    return Route(f"/inbox{page.path}", _guarded(site, page), methods=[page.method])


def _guarded(site: Site, page: Page) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        response = await _respond(site, page, request)
        response.headers.update(_HEADERS)
        response.headers["Cache-Control"] = "no-cache" if page.answer is _static else "no-store"
        return response

    return endpoint


async def _respond(site: Site, page: Page, request: Request) -> Response:
    address = addresses.of(request, site.public_url)
    if address is None:
        return PlainTextResponse("Unknown host. Set server.public_url to this address.", 400)
    cookie = request.cookies.get(address.cookie_name)
    visit = Visit(site, request, cookie or secrets.token_hex(32), None, FormData(), address)
    try:
        if cookie and page.answer is not _static:
            visit.identity, visit.areas = await visit.run(sessions.find, cookie)
        response = await links.fill_in(visit, await _answer(visit, page))
    except Unauthenticated:
        return visit.redirect("sign-in", next=visit.sent_from)
    except Exception as error:
        visit.error = problems.presentable(error, f"{page.method} /inbox{page.path}")
        return await links.fill_in(visit, visit.page("web/error.html"))
    # Not for a POST: one from another site comes without the cookie, and would replace it.
    is_page = page.method == "GET" and response.media_type == "text/html"
    if is_page and not cookie:
        visit.set_cookie(response, visit.secret)
    return response


async def _answer(visit: Visit, page: Page) -> Response:
    if page.method == "POST":
        return await _answer_form(visit, page)
    if page.is_public:
        return await page.answer(visit)
    if visit.identity is None:
        raise Unauthenticated("Sign in first.")
    return await kept.give_back(visit, await page.answer(visit))


async def _answer_form(visit: Visit, page: Page) -> Response:
    if visit.request.headers.get("origin") != visit.address.origin:
        raise Forbidden(
            f"This form was not sent from {visit.address.origin}, so nothing was done. If the"
            " inbox has another address, whoever runs it must set server.public_url."
        )
    visit.form = await _form(visit.request)
    if not (page.is_public or (visit.identity and visit.has_our_token)):
        first = await once.after_its_session(visit) if visit.has_our_token else None
        if response := first or await kept.keep(visit):
            return response
        if visit.identity is None:
            raise Unauthenticated("Sign in first.")
    if not visit.has_our_token:
        raise Forbidden("This page is out of date, so nothing was done. Load it again.")
    if not page.is_public:
        await kept.forget(visit)
    if page.is_repeatable:
        return await page.answer(visit)
    return await once.answer(visit, page.answer)


async def _form(request: Request) -> FormData:
    try:
        text = (await bounded_body(request)).decode()
        fields = parse_qsl(text, True, errors="strict", max_num_fields=_MOST_FIELDS)
    except (ValueError, ClientDisconnect):
        raise InvalidInput("The form could not be read.") from None
    return FormData([(name, value) for name, value in fields])


async def _home(visit: Visit) -> Response:
    return visit.redirect()


async def _missing(visit: Visit) -> Response:
    raise NotFound("There is no such page.")


async def _static(visit: Visit) -> Response:
    name = visit.request.path_params["name"]
    media_type = _MEDIA_TYPES.get(name.rpartition(".")[2])
    for file in (resources.files("sayso.server.web") / "static").iterdir():
        if file.name == name and media_type:
            content = file.read_bytes()
            tag = {"ETag": f'"{hashlib.sha256(content).hexdigest()[:32]}"'}
            if visit.request.headers.get("if-none-match") == tag["ETag"]:
                return Response(None, 304, tag)
            return Response(content, 200, tag, media_type)
    return PlainTextResponse("There is no such file.", 404)
