"""Decide several operations on one page. Each decision is bound to what that page showed."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from starlette.responses import Response

from sayso.approvals import decide as deciding
from sayso.approvals import outdated
from sayso.kernel.lifecycle import State
from sayso.plans import batches
from sayso.queries.review import operation_page
from sayso.queries.review.operation_page import MOST_TOGETHER, OperationPage
from sayso.server.inbox import forms, operation, results
from sayso.server.web.routing import REFUSALS
from sayso.server.web.visits import Visit
from sayso.values.errors import InvalidInput, SaysoError, Unavailable
from sayso.wire import requests, routes

# The result page says what came of each, from the gate's own records.
_TURNED_AWAY = (*REFUSALS, Unavailable)


class Entry(NamedTuple):
    sheet: OperationPage
    verdict: str
    problem: str | None


class _Form(NamedTuple):
    verdicts: dict[str, str]  # by operation, as are the others
    decisions: dict[str, requests.Decision]
    sent_back: dict[str, requests.Closure]
    faults: dict[str, SaysoError]


async def show(visit: Visit, faults: Mapping[str, SaysoError] = {}, what: str = "") -> Response:
    """After a form that was refused, it keeps what was chosen and typed."""
    ids = [*forms.ids(visit, "id"), *forms.ids(visit, "next")]
    found = await visit.use(operation_page.several, ids)
    entries = [_entry(visit, sheet, faults.get(sheet.op.id)) for sheet in found.sheets]
    visit.error = InvalidInput(f"Nothing was decided. {what}") if what else None
    return await forms.page(visit, "batch", entries=entries, found=found)


def _entry(visit: Visit, sheet: OperationPage, fault: SaysoError | None) -> Entry:
    key = sheet.op.id
    verdict, shown = visit.field(f"verdict.{key}"), visit.field(f"digest.{key}")
    is_current = not shown or sheet.was_shown(shown, visit.field(f"grounds.{key}"))
    if sheet.op.state is State.PENDING and not is_current:
        verdict, fault = "later", forms.stale()  # a yes does not carry over to something else
    if verdict in ("", "approve") and not sheet.may_be_approved_with_others:
        verdict = "later"
    return Entry(sheet, verdict, forms.problem(fault) if fault else None)


async def decide(visit: Visit) -> Response:
    form = _read(visit)
    if form.faults:
        return await show(visit, form.faults, "Put this right, and confirm again:")
    if not (form.decisions or form.sent_back):
        return await show(visit, what="Choose Approve or Reject for at least one.")
    # Ids begin with their time, so this is the order of proposal.
    ticks = [
        batches.Tick(form.decisions[key], visit.field(f"grounds.{key}"))
        for key in sorted(form.decisions)
    ]
    gathered: dict[str, str] = {}
    with suppress(*_TURNED_AWAY):  # then none of it counted, and each is decided singly
        gathered = await visit.use(batches.approve, ticks)
    for decision, grounds in (each for each in ticks if each.decision.id not in gathered):
        with suppress(*_TURNED_AWAY):
            await visit.use(deciding.decide, decision, grounds)
    for closure in form.sent_back.values():
        with suppress(*_TURNED_AWAY):
            await visit.use(outdated.send_back, closure)
    return await results.after_deciding(visit, form.verdicts)


def _read(visit: Visit) -> _Form:
    """The whole form is checked before any of it is acted on."""
    form, ids = _Form({}, {}, {}, {}), forms.ids(visit, "id")
    if len(ids) > MOST_TOGETHER:
        raise InvalidInput(f"At most {MOST_TOGETHER} can be decided together.")
    is_for_the_rest = visit.field("rest") == "approve"
    for key in ids:
        verdict, comment = visit.field(f"verdict.{key}"), forms.typed(visit, f"comment.{key}")
        try:
            if not verdict and comment.strip():  # it may be the reason for a no
                raise InvalidInput("You wrote a comment. Choose Approve or Reject for it.")
            if not verdict and is_for_the_rest and f"digest.{key}" in visit.form:
                verdict = "approve"
            if verdict in ("approve", "reject"):
                digest = visit.field(f"digest.{key}")
                form.decisions[key] = operation.decision(key, verdict, digest, comment, wait=0)
            elif verdict == "send_back":
                closure = {"id": key, "comment": comment.strip() or None}
                form.sent_back[key] = routes.CANCEL.parse(closure)
            else:
                verdict = "later"
        except REFUSALS as error:
            form.faults[key] = error
        form.verdicts[key] = verdict
    return form
