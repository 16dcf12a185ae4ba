"""One request for a page, from a browser."""

import hashlib
import hmac
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from sayso import service
from sayso.kernel.principals import Identity
from sayso.node.runtime import Engine
from sayso.server.web import rendering
from sayso.server.web.addresses import Address
from sayso.server.web.site import Site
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

    @property
    def who(self) -> Identity:
        """For a page that is not public."""
        assert self.identity
        return self.identity

    @property
    def csrf_token(self) -> str:
        return csrf_token_for(self.secret)

    def field(self, name: str) -> str:
        """From the form of a POST, else from the query."""
        values = self.form if self.request.method == "POST" else self.request.query_params
        return str(values.get(name, ""))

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
            return await use_case(engine, self.who, *arguments)

        return await self.site.run(work)

    def page(self, template: str, /, *, status: int = 200, **values: Any) -> Response:
        shared: Mapping[str, Any] = {"visit": self, "url": self.url}
        return HTMLResponse(rendering.render(template, {**shared, **values}), status)

    def redirect(self, *steps: str, **query: object) -> Response:
        return RedirectResponse(self.url(*steps, **query), 303)
