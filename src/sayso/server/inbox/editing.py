"""Change some arguments. The engine makes that a new proposal, under policy."""

import json
import re
from typing import Any, NamedTuple

from starlette.responses import Response

from sayso.kernel.lifecycle import UNSENT
from sayso.queries.operation_page import OperationPage
from sayso.server.inbox import forms, operation
from sayso.server.web.visits import Visit
from sayso.values import documents, schemas
from sayso.values.errors import InvalidInput, SaysoError
from sayso.wire import routes

_ONE_LINE = 80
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


async def show(visit: Visit) -> Response:
    return await _page(visit, await forms.load(visit), None)


async def edit(visit: Visit) -> Response:
    sheet, digest = await forms.load(visit), visit.field("digest")
    try:
        if sheet.op.state in UNSENT and not sheet.was_shown(digest, visit.field("grounds")):
            raise forms.stale()
        changes = {
            each.name: _value(each, text)
            for each in _inputs(sheet)
            if f"value.{each.name}" in visit.form
            and (text := forms.typed(visit, f"value.{each.name}")) != each.text
        }
        new = await visit.ask(routes.EDIT, id=sheet.op.id, digest=digest, arguments=changes)
    except forms.REFUSALS as error:
        return await _page(visit, await forms.load(visit), error)
    return visit.redirect("operations", new.id)


async def _page(visit: Visit, sheet: OperationPage, error: SaysoError | None) -> Response:
    if "edit" not in sheet.offers:
        return await operation.show(visit, "edit", error)
    return forms.page(visit, "edit", error, sheet=sheet, inputs=_inputs(sheet))


def _inputs(sheet: OperationPage) -> list[Input]:
    schema = sheet.review.tool.arguments if sheet.review.tool else {}
    return [
        _input(name, sheet.op.arguments[name], schemas.choices([described], schema))
        for name, described in schema.get("properties", {}).items()
        if name in sheet.op.arguments and name not in sheet.target_arguments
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
        raise InvalidInput(f"must be {box.wanted}.", field=f"arguments.{box.name}") from None
