"""A person's own deputies, password, passkeys, sessions and API tokens."""

from typing import Any

from starlette.responses import Response

from sayso.identity import deputies, directory
from sayso.identity.sign_in import passkeys, passwords, sessions
from sayso.identity.sign_in.throttle import Throttled
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.server.auth import browsers, local
from sayso.server.web.visits import Visit
from sayso.values.errors import Conflict, Forbidden, InvalidInput, SaysoError, Unavailable
from sayso.wire import proofs, routes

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


async def show(visit: Visit, error: SaysoError | None = None, **more: Any) -> Response:
    values = {"issued": None, "failed": None, "done": _DONE.get(visit.field("done")), **more}
    return visit.page(
        "auth/account.html",
        status=error.status if error else 200,
        error=error,
        account=await visit.use(sessions.account),
        deputies=(await visit.ask(routes.DEPUTIES)).items,
        agents=await visit.use(directory.names_owned),
        may_appoint=await visit.use(_may_appoint),
        passkeys=await passkeys_of(visit, visit.who.caller),
        longest_label=passkeys.LONGEST_LABEL,
        lifetimes=_LIFETIMES,
        shortest=passwords.SHORTEST,
        **values,
    )


async def passkeys_of(visit: Visit, person: Principal) -> list[proofs.Passkey]:
    found = (await visit.ask(routes.PASSKEYS, tenant=person.tenant)).items
    return [each for each in found if each.person == person.name and each.state != "removed"]


async def _may_appoint(engine: Engine, identity: Identity) -> bool:
    return deputies.may_appoint(engine, identity.caller)


async def add_deputy(visit: Visit) -> Response:
    period = {name: visit.field(name) or None for name in ("starts", "until")}
    try:
        await visit.ask(routes.ADD_DEPUTY, deputy=visit.field("deputy").strip().lower(), **period)
    except (InvalidInput, Forbidden, Conflict) as error:
        return await show(visit, error, failed="deputy")
    return visit.redirect("account", done="deputy")


async def revoke_deputy(visit: Visit) -> Response:
    await visit.ask(routes.REVOKE_DEPUTY, id=visit.field("id"))
    return visit.redirect("account", done="no-deputy")


async def change_password(visit: Visit) -> Response:
    try:
        secret = await visit.use(
            passwords.change, browsers.of(visit), visit.field("current"), local.new_password(visit)
        )
    except (InvalidInput, Throttled, Unavailable) as error:
        return await show(visit, error, failed="password")
    return browsers.let_in(visit, secret, "/account?done=password")


async def end_session(visit: Visit) -> Response:
    await visit.ask(routes.REVOKE_TOKEN, id=visit.field("id"))
    return visit.redirect("account", done="ended")


async def issue_token(visit: Visit) -> Response:
    try:
        issued = await visit.ask(
            routes.ISSUE_TOKEN,
            name=visit.who.caller.name,
            label=visit.field("label").strip() or None,
            valid_for=visit.field("valid_for") or None,
        )
    except (InvalidInput, Forbidden) as error:
        return await show(visit, error, failed="token")
    return await show(visit, issued=issued)  # no redirect, which would put it in an address


async def revoke_token(visit: Visit) -> Response:
    await visit.ask(routes.REVOKE_TOKEN, id=visit.field("id"))
    return visit.redirect("account", done="revoked")
