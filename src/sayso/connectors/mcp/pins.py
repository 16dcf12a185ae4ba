"""What a server was when its owner reviewed it, and how it differs now."""

import difflib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError

from sayso.values.documents import Document
from sayso.values.errors import SettingError
from sayso.values.text import saved

# The parts of a definition that say what a tool does. Icons and `_meta` are not passed on.
PARTS = ("name", "title", "description", "inputSchema", "outputSchema", "annotations", "execution")
FAULT = "unusable"  # beside those, for a tool that cannot be called: why, in the gate's words


class Pin(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    launch: Document
    server: Document
    tools: dict[str, Document]


class Change(NamedTuple):
    tool: str | None  # None: it concerns them all
    part: str  # in the gate's own words
    before: Any
    after: Any

    def lines(self) -> list[str]:
        before, after = _lines(self.before), _lines(self.after)
        found = list(difflib.unified_diff(before, after, lineterm="", n=2))[2:]
        return [line for line in found if not line.startswith("@@")]


def path_of(folder: Path, name: str) -> Path:
    return folder / "upstreams" / f"{name}.json"


def read(folder: Path, name: str) -> Pin:
    path = path_of(folder, name)
    try:
        return Pin.model_validate_json(saved.decode(path.read_bytes()))
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
    except (ValidationError, saved.NotText):
        problem = "is damaged"
    message = f"upstreams/{path.name} {problem}. Restore it, or run: sayso upstream accept {name}"
    raise SettingError(("upstreams", name), message)


def write(folder: Path, name: str, pin: Pin) -> None:
    path = path_of(folder, name)
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(".new")
    # In ASCII, so that no invisible character gets past whoever reviews the file.
    draft.write_text(json.dumps(pin.model_dump(), indent=2) + "\n")
    draft.replace(path)


def changes(pinned: Pin, live: Pin, tools: Iterable[str]) -> Iterator[Change]:
    if pinned.launch != live.launch:
        yield Change(None, "launch command", pinned.launch, live.launch)
    if pinned.server != live.server:
        yield Change(None, "server version", pinned.server, live.server)
    for name in tools:
        before, after = pinned.tools.get(name), live.tools.get(name)
        if before and after:
            yield from (
                Change(name, part, before.get(part), after.get(part))
                for part in (*PARTS, FAULT)
                if _spelt(before.get(part)) != _spelt(after.get(part))  # Python takes 1 for true
            )
        elif before or after:
            yield Change(name, "removed" if before else "added", before, after)


def _spelt(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, sort_keys=True)


def _lines(value: Any) -> list[str]:
    if isinstance(value, str):
        return value.split("\n")
    return [] if value is None else _spelt(value, 2).split("\n")
