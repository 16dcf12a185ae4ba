"""Sign in with a passkey, add one, and remove one."""

from collections.abc import Awaitable, Callable

from starlette.responses import JSONResponse, Response

from sayso.identity.sign_in import passkeys
from sayso.identity.sign_in.throttle import Throttled
from sayso.server.auth import browsers
from sayso.server.web.routing import Page, form
from sayso.server.web.visits import Visit
from sayso.values.documents import Document
from sayso.values.errors import Unavailable
from sayso.wire import routes


def challenge(path: str, begin: Callable[[Visit], Awaitable[Document]], **options: bool) -> Page:
    """For the script, which passes the options to the browser or else shows the problem."""

    async def answer(visit: Visit) -> Response:
        return JSONResponse({"options": await begin(visit)})

    return form(
        f"{path}/challenge", answer, _problem, Throttled, Unavailable, is_repeatable=True, **options
    )


async def _problem(visit: Visit) -> Response:
    error = visit.error
    assert error
    is_stale = error.code == "stale_digest"
    message = "This changed after you opened it. Load it again." if is_stale else error.message
    return JSONResponse({"problem": message}, error.status)


async def begin_signing_in(visit: Visit) -> Document:
    return await visit.run(passkeys.begin_signing_in, browsers.of(visit))


async def sign_in(visit: Visit) -> Response:
    secret = await visit.run(passkeys.sign_in, browsers.of(visit), visit.field("passkey"))
    return browsers.let_in(visit, secret, visit.field("next"))


async def begin_adding(visit: Visit) -> Document:
    return await visit.use(passkeys.begin_adding, visit.field("device").strip())


async def add(visit: Visit) -> Response:
    await visit.use(passkeys.add, visit.field("device").strip(), visit.field("passkey"))
    return visit.redirect("account", done="passkey")


async def remove(visit: Visit) -> Response:
    """Also from the page on which an administrator sees another person."""
    removed, me = await visit.ask(routes.REMOVE_PASSKEY, id=visit.field("id")), visit.who.caller
    if (removed.tenant, removed.person) == (me.tenant, me.name):
        return visit.redirect("account", done="no-passkey")
    tenant = None if removed.tenant == me.tenant else removed.tenant
    return visit.redirect("people", removed.person, tenant=tenant)
