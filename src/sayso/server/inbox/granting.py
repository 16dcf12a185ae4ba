"""Say yes to this call and to others like it, within bounds, for the rest of its run."""

import math
import re

from sayso.core.errors import Forbidden, InvalidInput
from sayso.core.lifecycle import State
from sayso.server.inbox import plain, sheets
from sayso.server.inbox.operation import form
from sayso.server.web.visits import Visit
from sayso.wire import routes, wording

_WAIT_SECONDS = 2


@form("grant")
async def grant(visit: Visit) -> None:
    sheet = await sheets.load(visit)
    op, run = sheet.op, sheet.review.run
    is_current = sheet.was_shown(visit.field("digest"), visit.field("grounds"))
    if op.state is not State.PENDING or not is_current:
        raise plain.stale()
    if run is None or "grant" not in sheet.dossier.offers:
        raise Forbidden("You cannot make a grant from this operation.")
    # A form that is sent twice must not grant twice.
    if visit.field("grants") != str(len((await visit.ask(routes.GRANTS, id=run.id)).items)):
        raise plain.stale()
    if not re.fullmatch("[0-9]{1,4}", uses := visit.field("uses").strip()):
        raise InvalidInput("must be a whole number, from 1 to 1000.", field="uses")
    fixed, ceilings = {}, {}
    for name, value in op.arguments.items():
        if wording.is_amount(sheet.review, name) and value is not None:
            ceilings[name] = visit.field(f"at_most.{name}").strip()
        elif wording.is_amount(sheet.review, name) or visit.field(f"bound.{name}") != "any":
            fixed[name] = value
    seconds = max(math.ceil(run.expires_at.timestamp() - sheet.dossier.now), 1)
    bounds = {"arguments": fixed, "at_most": ceilings, "currency": op.currency, "uses": int(uses)}
    await visit.ask(routes.GRANT, id=run.id, tool=op.tool, valid_for=f"{seconds}s", **bounds)
    await visit.ask(routes.OPERATION, id=op.id, wait=_WAIT_SECONDS)


@form("revoke")
async def revoke(visit: Visit) -> None:
    await visit.ask(routes.REVOKE_GRANT, id=visit.field("grant"))
