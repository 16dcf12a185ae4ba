"""The page of one operation, and the forms on it."""

from collections.abc import Awaitable, Callable
from typing import Any

from starlette.responses import PlainTextResponse, Response

from sayso.approvals import decide, edits, outdated
from sayso.kernel.lifecycle import UNSENT
from sayso.presentation import history
from sayso.queries import standing
from sayso.queries.review import operation_page
from sayso.server.inbox import forms
from sayso.server.inbox.forms import id_of
from sayso.server.web.visits import Visit
from sayso.values.errors import InvalidInput, NotFound, SaysoError
from sayso.wire import replies, requests, routes
from sayso.wire.routes import Route

Action = Callable[[Visit], Awaitable[None]]

_FINDINGS: dict[str, dict[str, Any]] = {
    "yes": {"applied": True},
    "agent": {"applied": False, "next_by": "agent"},
    "person": {"applied": False, "next_by": "person"},
    "no": {"applied": False},
}


async def show(visit: Visit, form: str = "", error: SaysoError | None = None) -> Response:
    """`form` is the one that was refused. It keeps what was typed."""
    sheet = await forms.load(visit)
    shown = visit.field("digest"), visit.field("grounds")
    # The form that comes back is bound to what is there now, so a change must not go unsaid.
    has_changed = all(shown) and sheet.op.state in UNSENT and not sheet.was_shown(*shown)
    if error and error.code != forms.PARTLY_DONE and has_changed:
        error = forms.stale()
    grants = await visit.use(standing.in_run, sheet.review.run.id) if sheet.review.run else []
    return await forms.long_page(
        *(visit, "operation", error),
        sheet=sheet,
        form=form,
        faults=forms.faults(error),
        grants=grants,
        timeline=history.timeline(sheet.review),
    )


async def progress(visit: Visit) -> Response:
    one = routes.REVIEW.parse({"id": id_of(visit)})
    return PlainTextResponse(await visit.use(operation_page.progress, one.id))


async def submit(form: str, act: Action, visit: Visit) -> Response:
    """Do what a form asks. If that is refused, the page comes back and says why."""
    try:
        await act(visit)
    except forms.REFUSALS as error:
        return await show(visit, form, error)
    try:
        await visit.ask(routes.OPERATION, id=id_of(visit))
    except NotFound:  # it worked, and now that the operation has ended they may not see it
        return visit.redirect()
    return visit.redirect("operations", id_of(visit))


def decision(
    operation_id: str, verdict: str, digest: str, comment: str, wait: float | None = None
) -> requests.Decision:
    if verdict == "reject" and not comment.strip():
        raise forms.no_reason()
    if not digest:
        raise forms.stale()
    fields = {"id": operation_id, "verdict": verdict, "digest": digest, "wait": wait}
    return routes.DECIDE.parse(fields | {"comment": comment.strip() or None})


async def give_verdict(verdict: str, visit: Visit) -> None:
    request = decision(id_of(visit), verdict, visit.field("digest"), forms.typed(visit, "comment"))
    await visit.use(decide.decide, request, visit.field("grounds"), visit.field("passkey"))


async def relay(route: Route[Any, replies.Operation], visit: Visit) -> None:
    """For a form that has at most a comment, and means the same as a route of the API."""
    comment = forms.typed(visit, "comment")
    await visit.ask(route, id=id_of(visit), **({"comment": comment} if comment else {}))


async def send_back(visit: Visit) -> None:
    closure = {"id": id_of(visit), "comment": forms.typed(visit, "comment").strip() or None}
    await visit.use(outdated.send_back, routes.CANCEL.parse(closure))


async def withdraw_edit(visit: Visit) -> Response:
    try:
        restored = await visit.use(edits.withdraw, routes.REVIEW.parse({"id": id_of(visit)}))
    except forms.REFUSALS as error:
        return await show(visit, "unedit", error)
    return visit.redirect("operations", restored.id)


async def undo(visit: Visit) -> Response:
    """It ends on the page of the undo, which may wait for approval like any write."""
    try:
        sheet = await forms.load(visit)
        if sheet.undo and sheet.undo_digest != visit.field("call"):
            raise forms.stale()
        new = await visit.ask(routes.UNDO, id=sheet.op.id)
    except forms.REFUSALS as error:
        return await show(visit, "undo", error)
    return visit.redirect("operations", new.id)


async def record_finding(visit: Visit) -> None:
    applied, evidence = visit.field("applied"), forms.typed(visit, "evidence")
    faults = []
    if applied not in _FINDINGS:
        message = "Choose whether the change was made and, if not, who makes it now."
        faults.append(InvalidInput(message, field="applied"))
    if not evidence.strip():
        faults.append(InvalidInput("Say what you saw, and where.", field="evidence"))
    if faults:
        raise forms.FaultsError(faults)
    await visit.ask(routes.FINDING, id=id_of(visit), evidence=evidence, **_FINDINGS[applied])
