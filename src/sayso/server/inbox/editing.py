"""Change some arguments. The engine makes that a new proposal, under policy."""

import json
import re
from typing import Any, NamedTuple

from starlette.responses import Response

from sayso.approvals import edits
from sayso.kernel.lifecycle import UNSENT
from sayso.queries.review.operation_page import OperationPage
from sayso.server.inbox import forms, operation
from sayso.server.web.routing import REFUSALS
from sayso.server.web.visits import Visit
from sayso.values import documents, schemas
from sayso.values.errors import InvalidInput
from sayso.values.money import Path
from sayso.values.text import typed
from sayso.wire import requests, routes

_ONE_LINE = 80
_LONGEST = 50_000  # characters. A form with more in its boxes may be too large to send.
_FLAGS = {"true": "Yes", "false": "No"}
_WANTED = {"integer": "a whole number", "number": "a number"}


class Input(NamedTuple):
    name: str
    text: str  # the current value, as its box holds it
    is_text: bool  # else the box holds JSON
    is_optional: bool
    wanted: str
    choices: dict[str, str]

    @property
    def is_long(self) -> bool:
        return len(self.text) > _ONE_LINE or "\n" in self.text

    @property
    def is_too_long(self) -> bool:
        return len(self.text) > _LONGEST


async def show(visit: Visit) -> Response:
    return await _page(visit, await forms.load(visit))


async def _page(
    visit: Visit, sheet: OperationPage, outlook: edits.Outlook | None = None, digest: str = ""
) -> Response:
    """`outlook` is for the changes that have this digest."""
    if "edit" not in sheet.offers:
        return await operation.show(visit)
    outlook = outlook or await visit.use(edits.foresee_unchanged, visit.id)
    values = {"inputs": _inputs(sheet), "outlook": outlook, "changes_digest": digest}
    return await forms.page(visit, "edit", sheet=sheet, **values)


async def edit(visit: Visit) -> Response:
    sheet = await forms.load(visit)
    request = _request(visit, sheet)
    if visit.field("seen") != _digest(request) or "check" in visit.form:
        outlook = await visit.use(edits.foresee, request)
        if "check" in visit.form or not outlook.is_possible:
            return await _page(visit, sheet, outlook, _digest(request))
    return visit.redirect("operations", (await visit.use(edits.edit, request)).id)


async def foresee(visit: Visit) -> Response:
    """For the page's script: who must approve what has been typed so far."""
    sheet = await forms.load(visit)
    try:
        request = _request(visit, sheet)
        outlook = await visit.use(edits.foresee, request)
    except REFUSALS as error:
        problem = " ".join(forms.faults(error).values()) or forms.problem(error)
        return visit.page("inbox/outlook.html", outlook=None, problem=problem)
    digest = _digest(request)
    return visit.page("inbox/outlook.html", op=sheet.op, outlook=outlook, changes_digest=digest)


def _request(visit: Visit, sheet: OperationPage) -> requests.Edit:
    digest = visit.field("digest")
    if sheet.op.state in UNSENT and not sheet.was_shown(digest, visit.field("grounds")):
        raise forms.stale()
    changes, faults = {}, []
    for box in (each for each in _inputs(sheet) if f"value.{each.name}" in visit.form):
        try:
            if (text := forms.typed(visit, f"value.{box.name}")) != box.text:
                changes[box.name] = _with_plain_amounts(sheet, box.name, _value(box, text))
        except ValueError as error:
            faults.append(InvalidInput(f"{error}.", field=f"arguments.{box.name}"))
    if faults:
        raise forms.FaultsError(faults)
    return routes.EDIT.parse({"id": sheet.op.id, "digest": digest, "arguments": changes})


def _with_plain_amounts(sheet: OperationPage, name: str, given: Any) -> Any:
    def plain(path: Path, amount: Any) -> Any:
        return typed.amount(amount, sheet.op.currency) if isinstance(amount, str) else amount

    return sheet.money.respelt({name: given}, plain)[name]


def _digest(request: requests.Edit) -> str:
    """The form names it once it has said who must approve exactly these values."""
    return documents.digest(repr(request.arguments).encode())


def _inputs(sheet: OperationPage) -> list[Input]:
    schema = sheet.review.tool.arguments if sheet.review.tool else {}
    return [
        _input(name, sheet.op.arguments.get(name), schemas.choices([described], schema))
        for name, described in schema.get("properties", {}).items()
        if (name in sheet.op.arguments or described.get("default", ...) is None)
        and name not in sheet.target_arguments
    ]


def _input(name: str, value: Any, kinds: list[documents.Document]) -> Input:
    types = [each.get("type") for each in kinds if each.get("type") != "null"]
    is_text = isinstance(value, str) or (value is None and "string" in types)
    is_optional = len(types) < len(kinds)

    def text_of(it: Any) -> str:
        if it is None:
            return ""
        # As a browser will send it back, so that a box which nobody touched changes nothing.
        return re.sub("\r\n?", "\n", it) if is_text else json.dumps(it, ensure_ascii=False)

    choices = dict(_FLAGS) if types == ["boolean"] else {}
    if len(types) == 1:
        listed = [each for kind in kinds for each in kind.get("enum", ())]
        choices |= {text_of(it): str(it) for it in listed if isinstance(it, str) == is_text}
    if choices and is_optional:
        choices[""] = "Not set"
    wanted = _WANTED.get(str(types[0]) if types else "", "written as JSON, as it is now")
    return Input(name, text_of(value), is_text, is_optional, wanted, choices)


def _value(box: Input, text: str) -> Any:
    if box.is_optional and not text:
        return None
    if box.is_text:
        return text
    try:
        return documents.parse(text.encode())
    except InvalidInput:
        raise ValueError(f"must be {box.wanted}") from None
