"""One request for a page, from a browser."""

import hashlib
import hmac
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from sayso import service
from sayso.identity import credentials
from sayso.kernel.model.principals import Identity
from sayso.node.runtime import Engine
from sayso.server.web import addresses, rendering
from sayso.server.web.addresses import Address
from sayso.server.web.site import Site
from sayso.values.errors import SaysoError
from sayso.wire import routes
from sayso.wire.routes import Out, Route

T = TypeVar("T")


def csrf_token_for(cookie: str) -> str:
    return hmac.new(cookie.encode(), b"csrf", hashlib.sha256).hexdigest()


@dataclass(repr=False)
class Visit:
    site: Site
    request: Request
    secret: str  # the cookie: a session's token, or before sign-in only a random value
    identity: Identity | None
    form: FormData
    address: Address
    areas: frozenset[str] = frozenset()  # what the navigation offers this person
    error: SaysoError | None = None  # that the page must show. It gives the page its status.
    refused_form: str = ""  # by the last step of its address

    @property
    def who(self) -> Identity:
        """For a page that is not public."""
        assert self.identity
        return self.identity

    @property
    def csrf_token(self) -> str:
        """A new one for each form, by which its copies are known. It also names the session."""
        session = self.identity.token_id if self.identity else ""
        return f"{csrf_token_for(self.secret)}.{session}.{secrets.token_hex(16)}"

    @property
    def has_our_token(self) -> bool:
        given = self.field("csrf").partition(".")[0]
        return hmac.compare_digest(given.encode(), csrf_token_for(self.secret).encode())

    @property
    def path(self) -> str:
        """What was asked for, under the inbox and with its query."""
        scope = self.request.scope
        path = scope["path"].removeprefix(scope.get("root_path", "")).removeprefix("/inbox")
        query = scope["query_string"].decode("latin-1")
        return f"{quote(path)}?{query}" if query else quote(path)

    @property
    def sent_from(self) -> str:
        """The page to come back to. For a form, that is the page it was on."""
        if self.request.method != "POST":
            return addresses.own_page(credentials.TOKEN.sub("", self.path))
        referer = self.request.headers.get("referer", "")
        page = self.form.get("sent_from", referer.removeprefix(self.address.origin + self.url()))
        return addresses.own_page(str(page))

    @property
    def id(self) -> str:
        """In the page's address."""
        return routes.REVIEW.parse({"id": self.request.path_params["id"]}).id

    def error_of(self, form: str) -> SaysoError | None:
        return self.error if form == self.refused_form else None

    def fields(self, name: str) -> list[str]:
        """From the form of a POST, else from the query."""
        values = self.form if self.request.method == "POST" else self.request.query_params
        return [str(each) for each in values.getlist(name)]

    def field(self, name: str) -> str:
        return next(reversed(self.fields(name)), "")

    def given(self, *names: str) -> dict[str, str]:
        """The fields that were filled in."""
        return {name: value for name in names if (value := self.field(name).strip())}

    def url(self, *steps: str, **query: object) -> str:
        """A page of the inbox, under whatever prefix the gate is served."""
        path = "".join(f"/{quote(step, safe='')}" for step in steps)
        given = {name: value for name, value in query.items() if value not in (None, "")}
        search = f"?{urlencode(given, doseq=True)}" if given else ""
        return f"{self.address.prefix}/inbox{path}{search}"

    async def ask(self, route: Route[Any, Out], /, **fields: Any) -> Out:
        """What the API would answer this person, through the same use case."""
        reply: Out = await self.use(service.USE_CASES[route], route.parse(fields))
        return reply

    async def use(self, use_case: Callable[..., Awaitable[T]], /, *arguments: Any) -> T:
        """Call `use_case(engine, identity, *arguments)`, for one that has no route."""

        async def work(engine: Engine) -> T:
            engine.large.make_way()
            return await use_case(engine, self.who, *arguments)

        return await self.site.run(work)

    async def read(self, query: Callable[..., T], /, *arguments: Any) -> T:
        """Call `query(tx, engine, identity, *arguments)` in a transaction that only reads."""

        async def use_case(engine: Engine, who: Identity) -> T:
            return await engine.store.read(lambda tx: query(tx, engine, who, *arguments))

        return await self.use(use_case)

    async def run(self, use_case: Callable[..., Coroutine[Any, Any, T]], /, *arguments: Any) -> T:
        """Call `use_case(engine, *arguments)`, for someone who may not have signed in."""
        return await self.site.run(lambda engine: use_case(engine, *arguments))

    def page(self, template: str, /, **values: Any) -> Response:
        shared = {"visit": self, "url": self.url, "error": self.error}
        status = self.error.status if self.error else 200
        return HTMLResponse(rendering.render(template, {**shared, **values}), status)

    def redirect(self, *steps: str, **query: object) -> Response:
        return RedirectResponse(self.url(*steps, **query), 303)

    def back(self) -> Response:
        return RedirectResponse(self.url() + self.sent_from, 303)

    def set_cookie(
        self, response: Response, secret: str, seconds: int | None = None, *, name: str = ""
    ) -> None:
        response.set_cookie(
            name or self.address.cookie_name,
            secret,
            max_age=seconds,
            path=self.address.cookie_path,
            secure=self.address.is_secure,
            httponly=True,
            samesite="lax",  # not strict: people come by a link in a mail, or from the provider
        )
