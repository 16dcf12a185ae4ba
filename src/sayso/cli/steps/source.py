"""A file of steps, and the way back from what the gate says of a step to its place in the file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sayso.cli import arguments
from sayso.cli.steps.sheet import Found, Sheet
from sayso.values.documents import Document
from sayso.values.errors import InvalidInput, SaysoError, did_you_mean

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_FIELDS = ("title", "steps", "on_failure")
_IN_A_STEP = re.compile(r"steps\.([0-9]+)\.?(.*)")
_ABOUT_A_STEP = re.compile(r"Step ([0-9]+): ")


@dataclass
class Source:
    name: str
    found: list[Found]
    settings: Document = field(default_factory=dict)  # `title` and `on_failure`, from JSON
    is_table: bool = False

    @property
    def steps(self) -> list[Document]:
        return [each.step for each in self.found]

    def placed(self, error: SaysoError) -> SaysoError:
        """The gate's error, with the row and the column where the file has them."""
        if self.is_table and (inside := _IN_A_STEP.fullmatch(error.field or "")):
            place = _place(self.found[int(inside[1])], inside[2])
        elif self.is_table and (about := _ABOUT_A_STEP.match(error.message)):
            place = self.found[int(about[1]) - 1].place
        else:
            return error
        return type(error)(error.message, code=error.code, field=f"{self.name}, {place}")


def _place(found: Found, path: str) -> str:
    """A blank cell has no place of its own, so it gets that of its line item or its step."""
    known = path
    while known and known not in found.places:
        known = known.rpartition(".")[0]
    rest = path.removeprefix(known).removeprefix("arguments").lstrip(".")
    return ", ".join(filter(None, (found.places.get(known, found.place), rest)))


def read(file: Path, tools: Mapping[str, Document], tool: str | None, sheet: Sheet) -> Source:
    name = arguments.name_of(file)
    if file.suffix.lower() in _WORKBOOKS:
        raise InvalidInput(f"{name}: is a workbook. Save its sheet as CSV UTF-8.")
    is_json = file.suffix.lower() == ".json"
    text = arguments.read(file, "" if is_json else ' In Excel, choose "CSV UTF-8", not "CSV".')
    if is_json or re.match(r"\s*(\{|\[\s*[\]{])", text):
        source = _of_json(name, arguments.parse(text, name), tool)
    else:
        try:
            source = Source(name, sheet.read(text), is_table=True)
        except InvalidInput as error:
            place = ", ".join(filter(None, (name, error.field)))
            raise InvalidInput(error.message, field=place) from None
    if not source.found:
        raise InvalidInput(f"{name}: has no steps.")
    for index, step in enumerate(source.steps):
        try:
            step["arguments"] = arguments.exact(tools.get(step["tool"], {}), step["arguments"])
        except InvalidInput as error:
            message, path = f"{error.message} This is step {index + 1}.", error.field
            raise source.placed(InvalidInput(message, field=f"steps.{index}.{path}")) from None
    return source


def _of_json(name: str, document: Any, tool: str | None) -> Source:
    """A list of steps, or the HTTP API's body. With a tool, a step may be just its arguments."""
    settings = dict(document) if isinstance(document, dict) else {"steps": document}
    if unknown := next((each for each in settings if each not in _FIELDS), None):
        hint = did_you_mean(unknown, _FIELDS) or f" It has: {', '.join(_FIELDS)}."
        raise InvalidInput(f"{name}: {unknown[:80]} is no field of a plan.{hint}")
    if not isinstance(steps := settings.pop("steps", None), list):
        raise InvalidInput(f"{name}: must hold a list of steps.")
    found = []
    for position, given in enumerate(steps, 1):
        step = given
        if isinstance(given, dict):
            is_bare = tool and not {"tool", "arguments"} <= given.keys()
            step = {"tool": tool, "arguments": given} if is_bare else {"arguments": {}} | given
        match step:
            case {"tool": str(named), "arguments": dict(), **rest} if tool in (None, named) and all(
                isinstance(each, str | None) for each in rest.values()
            ):
                found.append(Found(step, f"step {position}"))
            case _:
                shape = f'{{"tool": "{tool or "NAME"}", "arguments": {{...}}}}'
                raise InvalidInput(f"{name}: step {position} must look like {shape}.")
    return Source(name, found, settings)
