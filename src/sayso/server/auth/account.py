"""A person's own deputies, password, passkeys, sessions and API tokens."""

from typing import Any

from starlette.responses import Response

from sayso.identity.sign_in import passkeys, passwords, sessions
from sayso.kernel.model.principals import Principal
from sayso.server.auth import browsers, local
from sayso.server.web.visits import Visit
from sayso.wire import proofs, replies, routes
from sayso.wire.routes import Route

_LIFETIMES = {"1d": "1 day", "30d": "30 days", "90d": "90 days", "365d": "1 year"}
_DONE = {
    "joined": "Your password is set, and you are signed in.",
    "password": "Your password is changed. You are signed out everywhere else.",
    "ended": "That browser is signed out.",
    "revoked": "That token no longer works.",
    "passkey": "Your passkey is saved. See below whether it is in use yet.",
    "no-passkey": "That passkey no longer works.",
    "deputy": "Your deputy is named.",
    "no-deputy": "That deputy no longer decides.",
}


async def show(visit: Visit, issued: replies.IssuedToken | None = None) -> Response:
    return visit.page(
        "auth/account.html",
        issued=issued,
        done=_DONE.get(visit.field("done")),
        account=await visit.read(sessions.account),
        deputies=(await visit.ask(routes.DEPUTIES)).items,
        passkeys=await passkeys_of(visit, visit.who.caller),
        longest_label=passkeys.LONGEST_LABEL,
        lifetimes=_LIFETIMES,
        shortest=passwords.SHORTEST,
    )


async def passkeys_of(visit: Visit, person: Principal) -> list[proofs.Passkey]:
    found = (await visit.ask(routes.PASSKEYS, tenant=person.tenant)).items
    return [each for each in found if each.person == person.name and each.state != "removed"]


async def add_deputy(visit: Visit) -> Response:
    deputy = visit.field("deputy").strip().lower()
    await visit.ask(routes.ADD_DEPUTY, deputy=deputy, **visit.given("starts", "until"))
    return visit.redirect("account", done="deputy")


async def change_password(visit: Visit) -> Response:
    current, new = visit.field("current"), local.new_password(visit)
    secret = await visit.use(passwords.change, browsers.of(visit), current, new)
    return browsers.let_in(visit, secret, "/account?done=password")


async def issue_token(visit: Visit) -> Response:
    details = visit.given("label", "valid_for")
    issued = await visit.ask(routes.ISSUE_TOKEN, name=visit.who.caller.name, **details)
    return await show(visit, issued)  # no redirect, which would put it in an address


async def revoke(route: Route[Any, Any], done: str, visit: Visit) -> Response:
    await visit.ask(route, id=visit.field("id"))
    return visit.redirect("account", done=done)
