"""Read a project's files, and point at the line where one is wrong."""

import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from sayso.core.documents import MAX_BYTES, Document
from sayso.core.errors import ConfigError, SettingError, did_you_mean

_Model = TypeVar("_Model", bound=BaseModel)

_KEY = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
_DOTTED = rf"{_KEY}(?:\s*\.\s*{_KEY})*"
_LINE = re.compile(rf"\s*(?:(\[\[?)\s*({_DOTTED})\s*\]|({_DOTTED})\s*=)")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path.name}: is larger than {MAX_BYTES} bytes.")
    try:
        # Windows editors and shells save with a byte-order mark, some of them as UTF-16.
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path.name}:{line}: is not UTF-8. Save the file as UTF-8.") from None
    text = re.sub(r"\r\n?", "\n", text)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ConfigError(f"{path.name}:{line}: contains NUL. Save the file as UTF-8 text.")
    return text


def parse_toml(text: str, name: str, fraction: Callable[[str], object] = float) -> Document:
    try:
        return tomllib.loads(text, parse_float=fraction)
    except tomllib.TOMLDecodeError as error:
        problem, _, place = str(error).partition(" (at ")
        line = re.match(r"line (\d+)", place)
        number = line[1] if line else text.rstrip().count("\n") + 1
        raise ConfigError(f"{name}:{number}: {problem}.") from None
    except (RecursionError, ValueError):
        raise ConfigError(f"{name}: a value is too large or nested too deeply.") from None


def validated(model: type[_Model], values: Mapping[str, Any]) -> _Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False)
    # A misspelt name is also a missing one, and only the misspelling has a line.
    first = next((each for each in problems if each["type"] == "extra_forbidden"), problems[0])
    path = tuple(step for step in first["loc"] if step != "[key]")
    message = first["msg"].removeprefix("Value error, ") + "."
    if first["type"] == "extra_forbidden":
        message = "there is no such key." + did_you_mean(str(path[-1]), _keys(model))
    raise SettingError(path, "is missing." if first["type"] == "missing" else message)


def _keys(model: type[BaseModel]) -> set[str]:
    schema = model.model_json_schema()
    return {
        key
        for each in (schema, *schema.get("$defs", {}).values())
        for key in each.get("properties", ())
    }


def line_of(text: str, path: Sequence[str | int]) -> int:
    """The line of the TOML key or table that comes closest to the path."""
    wanted = [str(step) for step in path]
    table: list[str] = []
    arrays: dict[tuple[str, ...], int] = {}
    best, best_line = 0, 1
    for number, line in enumerate(text.split("\n"), start=1):
        if not (match := _LINE.match(line)):
            continue
        keys = [key.strip("\"'") for key in re.findall(_KEY, match[2] or match[3])]
        if match[1] == "[[":
            arrays[tuple(keys)] = arrays.get(tuple(keys), -1) + 1
            keys.append(str(arrays[tuple(keys)]))
        if match[1]:
            table, keys = keys, []
        here = table + keys
        shared = min(len(here), len(wanted))
        if shared > best and here[:shared] == wanted[:shared]:
            best, best_line = shared, number
    return best_line
