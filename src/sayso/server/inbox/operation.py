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
from sayso.server.web.visits import Visit
from sayso.values.documents import Document
from sayso.values.errors import InvalidInput, NotFound
from sayso.wire import replies, requests, routes
from sayso.wire.routes import Route

Action = Callable[[Visit], Awaitable[None]]

_FINDINGS: dict[str, dict[str, Any]] = {
    "yes": {"applied": True},
    "agent": {"applied": False, "next_by": "agent"},
    "person": {"applied": False, "next_by": "person"},
    "no": {"applied": False},
}


async def show(visit: Visit) -> Response:
    sheet = await forms.load(visit)
    shown = visit.field("digest"), visit.field("grounds")
    # The form that comes back is bound to what is there now, so a change must not go unsaid.
    has_changed = all(shown) and sheet.op.state in UNSENT and not sheet.was_shown(*shown)
    if visit.error and visit.error.code != forms.PARTLY_DONE and has_changed:
        visit.error = forms.stale()
    grants = await visit.read(standing.in_run, sheet.review.run.id) if sheet.review.run else []
    values = {"form": visit.refused_form, "timeline": history.timeline(sheet.review)}
    return await forms.page(visit, "operation", sheet=sheet, grants=grants, **values)


async def progress(visit: Visit) -> Response:
    return PlainTextResponse(await visit.read(operation_page.progress, visit.id))


async def submit(act: Action, visit: Visit) -> Response:
    """Do what a form asks, and go back to the operation's page."""
    await act(visit)
    try:
        await visit.ask(routes.OPERATION, id=visit.id)
    except NotFound:  # it worked, and now that the operation has ended they may not see it
        return visit.redirect()
    return visit.redirect("operations", visit.id)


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
    request = decision(visit.id, verdict, visit.field("digest"), forms.typed(visit, "comment"))
    await visit.use(decide.decide, request, visit.field("grounds"), visit.field("passkey"))


async def relay(route: Route[Any, replies.Operation], visit: Visit) -> None:
    """For a form that has at most a comment, and means the same as a route of the API."""
    comment = forms.typed(visit, "comment")
    await visit.ask(route, id=visit.id, **({"comment": comment} if comment else {}))


async def challenge(visit: Visit) -> Document:
    """What a passkey signs."""
    fields = {"id": visit.id, "verdict": "approve", "digest": visit.field("digest")}
    return await visit.use(decide.challenge, routes.DECIDE.parse(fields))


async def send_back(visit: Visit) -> None:
    closure = routes.CANCEL.parse({"id": visit.id, "comment": forms.comment(visit)})
    await visit.use(outdated.send_back, closure)


async def withdraw_edit(visit: Visit) -> Response:
    restored = await visit.use(edits.withdraw, requests.One(id=visit.id))
    return visit.redirect("operations", restored.id)


async def undo(visit: Visit) -> Response:
    """It ends on the page of the undo, which may wait for approval like any write."""
    sheet = await forms.load(visit)
    if sheet.undo and sheet.undo_digest != visit.field("call"):
        raise forms.stale()
    return visit.redirect("operations", (await visit.ask(routes.UNDO, id=visit.id)).id)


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
    await visit.ask(routes.FINDING, id=visit.id, evidence=evidence, **_FINDINGS[applied])
