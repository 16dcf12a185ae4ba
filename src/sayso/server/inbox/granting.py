"""Approve this call, and allow more like it, within bounds, for the rest of its run."""

import math
import re

from sayso.approvals import decide
from sayso.kernel.lifecycle import State
from sayso.queries.review.operation_page import OperationPage
from sayso.runs import granting
from sayso.server.inbox import forms, operation
from sayso.server.web.routing import REFUSALS
from sayso.server.web.visits import Visit
from sayso.values import amounts
from sayso.values.errors import Conflict, Forbidden, InvalidInput
from sayso.values.text import typed
from sayso.wire import requests, routes

_WAIT_SECONDS = 2


async def allow(visit: Visit) -> None:
    sheet = await forms.load(visit)
    op, digest, grounds = sheet.op, visit.field("digest"), visit.field("grounds")
    if op.state is not State.PENDING or not sheet.was_shown(digest, grounds):
        raise forms.stale()
    if sheet.is_outdated:
        raise Conflict("Its record has changed, so nothing was approved.", code="record_changed")
    bounds = _bounds(visit, sheet)
    # The approval goes first. Its transaction turns away a stale form or a second copy, and
    # no other call can use up the yes that was meant for this one.
    approval = operation.decision(op.id, "approve", digest, forms.typed(visit, "comment"), 0)
    await visit.use(decide.decide, approval, grounds)
    # Most writes end within the wait, so the page can say if there is nothing to grant on.
    await visit.ask(routes.OPERATION, id=op.id, wait=_WAIT_SECONDS)
    try:
        await visit.use(granting.mint, bounds, op.id)
    except REFUSALS as error:
        message = f"You approved this one, but no more were allowed. {forms.problem(error)}"
        raise Conflict(message, code=forms.PARTLY_DONE) from None


def _bounds(visit: Visit, sheet: OperationPage) -> requests.NewGrant:
    """All that was typed is checked here, so that a slip approves nothing."""
    op, run = sheet.op, sheet.review.run
    if run is None or "grant" not in sheet.offers:
        raise Forbidden("You cannot give a standing approval from this request.")
    ceilings, faults = {}, []
    for name in sheet.ceilings:
        try:
            most = typed.amount(visit.field(f"at_most.{name}"), op.currency)
            ceilings[name] = amounts.normalise(most, op.currency)
        except ValueError as error:
            faults.append(InvalidInput(f"{error}.", field=f"at_most.{name}"))
    if not re.fullmatch("[0-9]{1,4}", uses := visit.field("uses").strip()):
        faults.append(InvalidInput("must be a whole number, from 1 to 1000.", field="uses"))
    if faults:
        raise forms.FaultsError(faults)
    free = [name for name in sheet.may_vary if visit.field(f"bound.{name}") == "any"]
    free += [name for name in sheet.money.plain if op.arguments.get(name)]
    fixed = {name: value for name, value in op.arguments.items() if name not in free}
    seconds = max(math.ceil(run.expires_at.timestamp() - sheet.now), 1)
    bounds = {"arguments": fixed, "at_most": ceilings, "currency": op.currency, "uses": int(uses)}
    return routes.GRANT.parse({"id": run.id, "tool": op.tool, "valid_for": f"{seconds}s", **bounds})


async def revoke(visit: Visit) -> None:
    await visit.ask(routes.REVOKE_GRANT, id=visit.field("grant"))
