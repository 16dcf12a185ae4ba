"""People, agents and services; their roles and their tokens."""

from functools import partial
from typing import Any

from starlette.responses import Response

from sayso.identity import directory
from sayso.kernel.model.principals import Principal
from sayso.server.auth import account
from sayso.server.web.visits import Visit
from sayso.values.errors import NotFound
from sayso.wire import replies, requests, routes
from sayso.wire.routes import Route

_MOST_EXPIRED = 5


def _tenant(visit: Visit) -> str:
    return visit.request.query_params.get("tenant") or visit.who.caller.tenant


def _whom(visit: Visit) -> dict[str, str]:
    return {"tenant": _tenant(visit), "name": visit.request.path_params["name"]}


def _page(visit: Visit, name: str, **values: object) -> Response:
    link = partial(visit.url, "people", tenant=visit.request.query_params.get("tenant"))
    return visit.page(f"oversight/{name}.html", link=link, **values)


def _to_profile(visit: Visit, name: str) -> Response:
    return visit.redirect("people", name, tenant=visit.request.query_params.get("tenant"))


async def roster(visit: Visit) -> Response:
    tenant = _tenant(visit)
    found = await visit.ask(routes.PRINCIPALS, tenant=tenant, limit=100, **visit.given("cursor"))
    known = await visit.read(directory.show, tenant)
    return _page(visit, "people", found=found, directory=known)


async def profile(visit: Visit) -> Response:
    try:
        it, has_joined = await visit.read(directory.profile, routes.TOKENS.parse(_whom(visit)))
    except NotFound as error:
        visit.error, visit.refused_form = error, "missing"
        return await roster(visit)
    return _page(
        *(visit, "person"),
        it=it,
        has_joined=has_joined,
        is_me=(it.tenant, it.name) == (visit.who.caller.tenant, visit.who.caller.name),
        passkeys=await account.passkeys_of(visit, it),
        directory=await visit.read(directory.show, it.tenant),
        **await tokens_of(visit, it),
    )


async def tokens_of(visit: Visit, it: Principal) -> dict[str, Any]:
    held = (await visit.ask(routes.TOKENS, tenant=it.tenant, name=it.name)).items
    tokens, expired = [], []
    for token in (each for each in reversed(held) if not each.revoked_at):
        if not (token.expires_at and token.expires_at.timestamp() <= visit.who.checked_at):
            tokens.append(token)
        elif token.purpose == "access":  # a leak may be noticed only after the token has ended
            expired.append(token)
    return {"tokens": tokens, "expired": expired[:_MOST_EXPIRED]}


async def _add(visit: Visit, kind: str) -> replies.Principal:
    typed = visit.field("other_roles").replace(",", " ").split()
    return await visit.ask(
        routes.ADD_PRINCIPAL,
        tenant=_tenant(visit),
        name=visit.field("name").strip().lower(),  # a phone starts every field with a capital
        kind=kind,
        roles=sorted({*visit.fields("roles"), *typed}),
        **visit.given("owner"),
    )


async def add_person(visit: Visit) -> Response:
    added = await _add(visit, "person")
    return show_once(visit, await visit.ask(routes.INVITE, tenant=added.tenant, name=added.name))


async def add_agent(visit: Visit) -> Response:
    return _to_profile(visit, (await _add(visit, visit.field("kind"))).name)


async def invite(visit: Visit) -> Response:
    return show_once(visit, await visit.ask(routes.INVITE, **_whom(visit)))


async def issue_token(visit: Visit) -> Response:
    details = visit.given("label", "valid_for", "acts_for")
    return show_once(visit, await visit.ask(routes.ISSUE_TOKEN, **_whom(visit), **details))


def show_once(visit: Visit, issued: replies.IssuedToken, done: str = "") -> Response:
    """In the answer to the form itself, so that the secret is in no address and no history."""
    public = visit.site.public_url  # the administrator may have come by a tunnel to loopback
    here = visit.address.origin + visit.url("join")
    join = f"{public.rstrip('/')}/inbox/join" if public else here
    return _page(visit, "secret", issued=issued, join=join, done=done, tenant=_tenant(visit))


async def revoke_token(visit: Visit) -> Response:
    await visit.ask(routes.REVOKE_TOKEN, id=visit.field("token"))
    return _to_profile(visit, _whom(visit)["name"])


async def change_role(
    route: Route[requests.Membership, replies.Principal], visit: Visit
) -> Response:
    changed = await visit.ask(route, **_whom(visit), role=visit.field("role").strip())
    return _to_profile(visit, changed.name)


async def change_access(route: Route[requests.Who, replies.Principal], visit: Visit) -> Response:
    return _to_profile(visit, (await visit.ask(route, **_whom(visit))).name)
