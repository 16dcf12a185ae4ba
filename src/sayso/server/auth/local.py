"""Sign in with a password, join, and sign out."""

from starlette.responses import Response

from sayso.identity.sign_in import passwords, sessions
from sayso.server.auth import browsers
from sayso.server.web import addresses
from sayso.server.web.visits import Visit
from sayso.values.errors import InvalidInput


async def sign_in_page(visit: Visit, above: str = "") -> Response:
    next_page = addresses.own_page(visit.field("next"))
    return visit.page("auth/sign_in.html", above=above, next=next_page)


async def sign_in(visit: Visit) -> Response:
    tenant, name = (visit.field(each).strip().lower() for each in ("tenant", "name"))
    password = visit.field("password")
    secret = await visit.run(passwords.sign_in, browsers.of(visit), tenant, name, password)
    return browsers.let_in(visit, secret, visit.field("next"))


async def join_page(visit: Visit) -> Response:
    code = _code(visit) if visit.error else ""
    return visit.page("auth/join.html", code=code, shortest=passwords.SHORTEST)


async def join(visit: Visit) -> Response:
    secret = await visit.run(passwords.join, browsers.of(visit), _code(visit), new_password(visit))
    return browsers.let_in(visit, secret, "/account?done=joined")


def _code(visit: Visit) -> str:
    return "".join(visit.field("code").split())  # mail programs wrap long lines


def new_password(visit: Visit) -> str:
    if visit.field("password") != visit.field("again"):
        raise InvalidInput("The two passwords differ.", field="again")
    return visit.field("password")


async def sign_out(visit: Visit) -> Response:
    await visit.use(sessions.end)
    response = visit.redirect("sign-in")
    visit.set_cookie(response, "", 0)
    return response
