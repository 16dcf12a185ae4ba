"""The page of work that needs attention."""

from starlette.responses import Response

from sayso.controls import closing
from sayso.kernel.lifecycle import State
from sayso.outbox import losses, recipients
from sayso.queries import attention
from sayso.server.web.visits import Visit
from sayso.sweep import overview
from sayso.values.errors import InvalidInput
from sayso.wire import routes

_EACH, _ALONE = 10, 50
_RECENT = f"in the last {attention.RECENT_DAYS} days"

# Most urgent first.
_GROUPS = {
    State.MISMATCH: ("Does not match", "The other system does not show what was sent."),
    State.UNKNOWN: ("Outcome unknown", "It may have happened. Do not repeat it."),
    State.HELD: ("On hold", "Not sent. Sayso looks again when the cause clears."),
    State.FAILED: ("Failed", f"Tried {_RECENT}, and proven not to have happened."),
    State.REFUSED: ("Refused", f"Stopped {_RECENT}, and not sent unless it says otherwise."),
}


async def page(visit: Visit) -> Response:
    chosen, is_settled = visit.field("state"), visit.field("show") == "settled"
    if chosen and chosen not in _GROUPS:
        raise InvalidInput("There is no such list.")
    paging = (visit.field("cursor"), _ALONE) if chosen else ("", _EACH)
    found = {
        state: await visit.use(attention.listing, state, is_settled, *paging)
        for state in (closing.FINAL if is_settled else _GROUPS)
        if chosen in ("", state)
    }
    return visit.page(
        "oversight/attention.html",
        is_settled=is_settled,
        groups=_GROUPS,
        chosen=chosen,
        found={state: each for state, each in found.items() if each.items or each.next},
        sweeps=[] if chosen or is_settled else await visit.read(overview.of_all),
        backlog=await visit.read(recipients.backlog),
        losses=await visit.read(losses.recent),
    )


async def close(visit: Visit) -> Response:
    request = routes.CANCEL.parse({"id": visit.id, **visit.given("comment")})
    await visit.use(closing.close, request)
    return visit.redirect("attention", state=visit.field("state"), closed=1)
