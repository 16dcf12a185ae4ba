"""Every page of this package."""

from functools import partial

from sayso.identity.sign_in.throttle import Throttled
from sayso.server.auth import account, local, oidc, passkeys
from sayso.server.web.routing import Page, form
from sayso.values.errors import Unavailable
from sayso.wire import routes

_BUSY = (Throttled, Unavailable)

PAGES = [
    Page("GET", "/sign-in", local.sign_in_page, is_public=True),
    form("/sign-in", local.sign_in, local.sign_in_page, *_BUSY, is_public=True),
    passkeys.challenge("/sign-in/passkey", passkeys.begin_signing_in, is_public=True),
    form("/sign-in/passkey", passkeys.sign_in, local.sign_in_page, *_BUSY, is_public=True),
    Page("GET", "/join", local.join_page, is_public=True),
    form("/join", local.join, local.join_page, *_BUSY, is_public=True),
    Page("POST", "/oidc/start", oidc.start, is_public=True, is_repeatable=True),
    Page("GET", "/oidc/callback", oidc.callback, is_public=True),
    Page("POST", "/sign-out", local.sign_out),
    Page("GET", "/account", account.show),
    form("/account/password", account.change_password, account.show, *_BUSY),
    passkeys.challenge("/account/passkeys", passkeys.begin_adding),
    form("/account/passkeys", passkeys.add, account.show, *_BUSY),
    Page("POST", "/account/passkeys/remove", passkeys.remove),
    Page("POST", "/account/sessions/end", partial(account.revoke, routes.REVOKE_TOKEN, "ended")),
    form("/account/deputies", account.add_deputy, account.show),
    Page(
        "POST",
        "/account/deputies/revoke",
        partial(account.revoke, routes.REVOKE_DEPUTY, "no-deputy"),
    ),
    form("/account/tokens", account.issue_token, account.show),
    Page("POST", "/account/tokens/revoke", partial(account.revoke, routes.REVOKE_TOKEN, "revoked")),
]
