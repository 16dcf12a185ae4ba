"""Single sign-on: the code flow, with PKCE, state and nonce."""

import secrets

from starlette.responses import Response

from sayso.identity.sign_in import federation, throttle
from sayso.identity.sign_in.accounts_sql import Trip
from sayso.server.auth import accepted, browsers, local
from sayso.server.auth.settings import OidcSettings
from sayso.server.web import addresses
from sayso.server.web.visits import Visit
from sayso.values.errors import Conflict, Forbidden, NotFound, Unavailable


async def start(visit: Visit) -> Response:
    from sayso.server.auth import provider  # slow to import, and many gates have none

    oidc, browser = await _settings(visit), browsers.of(visit)
    state, nonce, verifier = (secrets.token_urlsafe(48) for _ in range(3))
    trip = Trip(nonce, verifier, addresses.own_page(visit.field("next")))
    try:
        await visit.run(throttle.count, browser.address)
        target = await provider.authorization_url(oidc, _callback_url(visit), state, trip)
    except (throttle.Throttled, Unavailable) as error:
        visit.error = error
        return await local.sign_in_page(visit)
    await visit.run(federation.depart, browser, state, trip)
    # A page that moves on: `form-action 'self'` would stop a redirect, and any that follow it.
    return visit.page("auth/leaving.html", target=target)


async def callback(visit: Visit) -> Response:
    """The one GET with an effect. It only finishes what a guarded POST began in this browser."""
    from sayso.server.auth import provider

    oidc, browser, state = await _settings(visit), browsers.of(visit), visit.field("state")
    if visit.request.method != "GET":
        raise NotFound("There is no such page.")
    try:
        trip = await visit.run(federation.come_back, browser, state)
        if not visit.field("code") or visit.field("iss") not in ("", oidc.issuer):
            raise Forbidden("Your provider did not sign you in. Try again.")
        vouched = await provider.redeem(oidc, _callback_url(visit), visit.field("code"), trip)
        secret = await visit.run(federation.sign_in, browser, vouched)
    except (Forbidden, Conflict, Unavailable) as error:
        visit.error = error
        return await local.sign_in_page(visit)
    return browsers.let_in(visit, secret, trip.next_page)


async def _settings(visit: Visit) -> OidcSettings:
    if (given := visit.site.sign_in.oidc) is None:
        raise NotFound("Single sign-on is not set up here.")
    if oidc := await visit.run(accepted.oidc, given):
        return oidc
    raise Forbidden("Single sign-on is off until an administrator accepts the changed rules.")


def _callback_url(visit: Visit) -> str:
    return visit.address.origin + visit.url("oidc", "callback")
