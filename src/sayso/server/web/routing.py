"""The guards that every page passes: Host, Origin, CSRF token and session."""

import hmac
import secrets
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Literal, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from sayso.core.errors import Forbidden, InvalidInput, SaysoError, Unauthenticated
from sayso.core.principals import Identity
from sayso.engine import credentials
from sayso.engine.runtime import log, whereabouts
from sayso.server.api.reading import bounded_body
from sayso.server.web.site import Site
from sayso.server.web.visits import Visit

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_MOST_FIELDS = 2_000
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self';"
    " img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none';"
    " frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Page(NamedTuple):
    method: Literal["GET", "POST"]  # a GET changes nothing
    path: str  # under /inbox
    answer: Callable[[Visit], Awaitable[Response]]
    is_public: bool = False


def routes(site: Site, pages: list[Page]) -> list[Route]:
    pages = [*pages, Page("GET", "/static/{name}", _static, is_public=True)]
    guarded = [Route(f"/inbox{p.path}", _guarded(site, p), methods=[p.method]) for p in pages]
    return [*guarded, Route("/", _guarded(site, Page("GET", "", _home, is_public=True)))]


def set_cookie(visit: Visit, response: Response, secret: str) -> None:
    response.set_cookie(
        _cookie_name(visit.request),
        secret,
        path=visit.url(),
        secure=(visit.site.public_url or "").startswith("https:"),
        httponly=True,
    )


def _cookie_name(request: Request) -> str:
    # Browsers share cookies between ports, and two gates may run on one machine.
    return f"sayso-{request.url.port or 0}"


def _guarded(site: Site, page: Page) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        if not _is_our_host(site, request):
            return PlainTextResponse("Unknown host. Set server.public_url to this address.", 400)
        cookie = request.cookies.get(_cookie_name(request))
        visit = Visit(site, request, cookie or secrets.token_hex(32), None, FormData())
        try:
            response = await _answer(visit, page)
        except Unauthenticated:
            here = request.url.path.removeprefix(visit.url()) if request.method == "GET" else ""
            response = visit.redirect("sign-in", next=here)
        except Exception as error:
            if not isinstance(error, SaysoError):
                log.error("%s %s failed: %s", page.method, page.path, whereabouts(error))
                error = SaysoError("The gate failed. Its log says where.")
            response = visit.page("web/error.html", status=error.status, error=error)
        if (
            not cookie
            and response.media_type == "text/html"
            and "set-cookie" not in response.headers
        ):
            set_cookie(visit, response, visit.secret)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return endpoint


async def _answer(visit: Visit, page: Page) -> Response:
    if page.answer is not _static:
        visit.identity = await _signed_in(visit)
    if visit.identity is None and not page.is_public:
        raise Unauthenticated("Sign in first.")
    if page.method == "POST":
        visit.form = await _form(visit.request)
        origin = visit.request.headers.get("origin")
        is_ours = origin is None or urlsplit(origin).netloc == visit.request.headers["host"]
        if not (
            is_ours and hmac.compare_digest(visit.field("csrf").encode(), visit.csrf_token.encode())
        ):
            raise Forbidden("This form did not come from this page. Load it again.")
    return await page.answer(visit)


def _is_our_host(site: Site, request: Request) -> bool:
    try:
        named = urlsplit(f"//{request.headers.get('host', '')}")
        _ = named.port
    except ValueError:
        return False
    public = urlsplit(site.public_url).hostname if site.public_url else None
    return named.hostname is not None and named.hostname in (*_LOOPBACK, public)


async def _signed_in(visit: Visit) -> Identity | None:
    try:
        return await visit.site.run(
            lambda engine: engine.store.read(
                lambda tx: credentials.authenticate(tx, visit.secret, "session")
            )
        )
    except Unauthenticated:
        return None


async def _form(request: Request) -> FormData:
    try:
        text = (await bounded_body(request)).decode()
        fields = parse_qsl(text, True, errors="strict", max_num_fields=_MOST_FIELDS)
    except ValueError:
        raise InvalidInput("The form could not be read.") from None
    return FormData([(name, value) for name, value in fields])


async def _home(visit: Visit) -> Response:
    return visit.redirect()


async def _static(visit: Visit) -> Response:
    name = visit.request.path_params["name"]
    for file in (resources.files("sayso.server.web") / "static").iterdir():
        if file.name == name:
            media_type = _MEDIA_TYPES[name.rpartition(".")[2]]
            return Response(file.read_bytes(), 200, {"Cache-Control": "no-cache"}, media_type)
    return PlainTextResponse("There is no such file.", 404)
