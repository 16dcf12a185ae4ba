"""Sign in as a sample person with one click. No setting gives a real gate these pages."""

from collections.abc import Mapping, Sequence

from markupsafe import Markup
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from sayso.db.base import Tx
from sayso.identity import credentials
from sayso.identity.sign_in import sessions
from sayso.project.gate import Gate
from sayso.server.auth import browsers, local
from sayso.server.web import routing
from sayso.server.web.routing import Page
from sayso.server.web.visits import Visit
from sayso.values.errors import Forbidden, NotFound, Unauthenticated

_PEOPLE = {
    "reviewer": "Approves or rejects. Start here.",
    "second-reviewer": "Gives the second yes to a large refund.",
    "clerk": "The agent works for them, so they cannot approve.",
    "admin": "Manages people and tools, and can halt them.",
    "investigator": "Reads everything, and decides nothing.",
}
_CHOICE = Markup('<button name="person" value="{0}" class="{2}">{0} <small>{1}</small></button>')
_FORM = Markup(
    '<p class="muted">This is the demo. Pick a sample person.</p>'
    '<form method="post" action="{}" class="choices">'
    '<input type="hidden" name="csrf" value="{}"><input type="hidden" name="next" value="{}">'
    "{}</form>"
)
_TO_THE_LAB = Markup(
    '<p class="small">Or try policies against an attack in <a href="/lab">the policy lab</a>.</p>'
)


def around(gate: Gate, tokens: Mapping[str, str], lab: Sequence[Route] = ()) -> ASGIApp:
    if gate._site.public_url:  # others can reach it, so it asks for passwords like any gate
        return gate.app
    link = _TO_THE_LAB if lab else Markup()

    async def enter(visit: Visit) -> Response:
        if (name := visit.field("person")) not in _PEOPLE:
            raise NotFound("There is no such sample person.")

        def body(tx: Tx) -> str:
            person = credentials.authenticate(tx, tokens[name], "access").caller
            return sessions.start(tx, person, browsers.of(visit), "demo")

        try:
            secret = await visit.site.run(lambda engine: engine.store.write(body))
        except Unauthenticated:
            visit.error = Forbidden(f"{name} is disabled, or their token was revoked.")
            return await choose(visit)
        return browsers.let_in(visit, secret, visit.field("next"))

    async def choose(visit: Visit) -> Response:
        return await local.sign_in_page(visit, above=_choices(visit) + link)

    pages = [
        Page("GET", "/sign-in", choose, is_public=True),
        Page("POST", "/demo", enter, is_public=True),
    ]
    routes = [routing.route(gate._site, page) for page in pages]

    async def inbox(scope: Scope, receive: Receive, send: Send) -> None:
        scope["has_lab"] = bool(lab)  # every page then links to it
        await gate.app(scope, receive, send)

    return Starlette(routes=[*routes, *lab, Mount("", inbox)])


def _choices(visit: Visit) -> Markup:
    buttons = Markup().join(
        _CHOICE.format(name, does, "primary" if name == "reviewer" else "")
        for name, does in _PEOPLE.items()
    )
    return _FORM.format(visit.url("demo"), visit.csrf_token, visit.field("next"), buttons)
