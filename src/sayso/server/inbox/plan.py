"""The page of a plan, or of the writes that wait in one run, and the form on it."""

from collections.abc import Mapping
from decimal import Decimal

from starlette.responses import JSONResponse, Response

from sayso.approvals import outdated
from sayso.kernel.lifecycle import UNSENT
from sayso.plans import decide
from sayso.plans.reading import is_run
from sayso.presentation import plan_sheet, vocabulary
from sayso.queries.review import plan_page
from sayso.queries.review.plan_page import PlanPage
from sayso.server.inbox import forms
from sayso.server.web.visits import Visit
from sayso.values import amounts
from sayso.values.documents import Document
from sayso.values.errors import NotFound
from sayso.wire import routes


async def show(visit: Visit) -> Response:
    """After a POST, it keeps what was ticked and typed."""
    ticked = set(_ticked(visit))
    try:
        sheet = await visit.use(plan_page.of, visit.id, ticked)
    except NotFound:
        if not is_run(visit.id):
            raise
        return await forms.page(visit, "run_is_done")
    # The form that comes back is bound to what is there now, so a change must not go unsaid.
    if sheet.offers and visit.field("digest") not in ("", sheet.plan.digest):
        visit.error = forms.stale()
    ticked = ticked | sheet.outdated if "approve" in sheet.offers else set()
    newest = visit.field("newest")
    added = {op.id for op in sheet.plan.steps if newest and op.id > newest}
    values = {"sheet": sheet, "ticked": ticked, "added": added, "totals": _totals(sheet, ticked)}
    return await forms.page(visit, "plan", **values)


def _totals(sheet: PlanPage, ticked: set[str]) -> Mapping[str, str]:
    if not ticked:
        return sheet.plan.totals
    kept: dict[str, list[Decimal]] = {currency: [] for currency in sheet.plan.totals}
    for it in sheet.steps:
        is_out = it.is_left_out or (it.op.id in ticked and it.is_unsent)
        if it.step.total and it.op.currency in kept and not is_out:
            kept[it.op.currency].append(Decimal(it.step.total))
    return {code: amounts.rounded_up(amounts.add(each), code) for code, each in kept.items()}


async def progress(visit: Visit) -> Response:
    """What the page's script needs in order to follow the plan without loading it again."""
    try:
        mark, plan = await visit.read(plan_page.progress, visit.id, visit.field("known"))
    except NotFound:  # nothing waits in the run any more
        return JSONResponse({"mark": "", "state": ""})
    if plan is None:
        return JSONResponse({"mark": mark})
    steps = [*plan.steps, *plan.undos]
    return JSONResponse(
        {
            "mark": mark,
            "state": plan.state,
            "account": plan_sheet.account_of(plan),
            "made": vocabulary.sums(plan.made),
            "done": sum(op.state not in (*UNSENT, "running") for op in steps),
            "steps": {op.id: [vocabulary.standing(op), vocabulary.tone(op)] for op in steps},
        }
    )


async def approve(visit: Visit) -> Response:
    return await _decide(visit, verdict="approve", without=_ticked(visit))


async def reject(visit: Visit) -> Response:
    if not forms.comment(visit):
        raise forms.no_reason()
    return await _decide(visit, verdict="reject")


async def _decide(visit: Visit, **fields: object) -> Response:
    if not (digest := visit.field("digest")):
        raise forms.stale()
    fields |= {"id": visit.id, "digest": digest, "comment": forms.comment(visit)}
    request = routes.DECIDE_PLAN.parse(fields)
    answer = visit.field("passkey") if request.verdict == "approve" else None
    plan = await visit.use(decide.decide, request, answer)
    return visit.redirect("plans", plan.id)  # the writes of a run have become a plan


async def challenge(visit: Visit) -> Document:
    """What a passkey signs."""
    fields = {"id": visit.id, "verdict": "approve", "digest": visit.field("digest")}
    request = routes.DECIDE_PLAN.parse({**fields, "without": visit.fields("without")})
    return await visit.use(decide.challenge, request)


async def withdraw(visit: Visit) -> Response:
    await visit.ask(routes.WITHDRAW_PLAN, id=visit.id)
    return visit.redirect("plans", visit.id)


async def cancel(visit: Visit) -> Response:
    await visit.ask(routes.CANCEL_PLAN, id=visit.id, comment=forms.comment(visit))
    return visit.redirect("plans", visit.id)


async def send_back(visit: Visit) -> Response:
    closure = routes.CANCEL_PLAN.parse({"id": visit.id, "comment": forms.comment(visit)})
    await visit.use(outdated.send_back_steps, closure)
    # The other steps may still wait, so their ticks go along.
    return visit.redirect("plans", visit.id, without=_ticked(visit) or None)


def _ticked(visit: Visit) -> list[str]:
    """Only the steps to leave out are posted, so the form stays small."""
    return forms.ids(visit, "without")
