"""Read a project's files, and point at the line where one is wrong."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from sayso.values.documents import MAX_BYTES, Document
from sayso.values.errors import ConfigError, SettingError, did_you_mean
from sayso.values.text import saved

_Model = TypeVar("_Model", bound=BaseModel)
Steps = tuple[str | int, ...]

_KEY = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
_DOTTED = rf"{_KEY}(?:\s*\.\s*{_KEY})*"
_LINE = re.compile(rf"\s*(?:(\[\[?)\s*({_DOTTED})\s*\]|({_DOTTED})\s*=)")
_DEEPEST_KEY = 30

# What a line that is not TOML looks like, and what was probably meant.
_HABITS = {
    r"\s*(//|;)": "A comment starts with #.",
    r"\s*[\w.-]+\s*:": "Write = after a key, not a colon.",
    r"[^=\"']*[^\x00-\x7f]": "Put a key with accents in quotes.",
    r"[^=]*=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"[^=]*=[\s\[]*(?!true|false)([^\W\d]|[0-9]+ ?[dhms]\b)": "Put text in quotes.",
    r'[^=]*=[\s\[]*"[^"]*\\[^"]': "Write a path with /, or put it in single quotes.",
}
_FIXES = {
    "list_type": ' Put it in brackets, as in ["a"]; a table of a list has two, as in [[a]].',
    "string_type": " Put it in quotes.",
    "int_type": " Write a whole number, without quotes.",
    "bool_type": " Write true or false, without quotes.",
}


def read_text(path: Path, most_bytes: int = MAX_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}.") from None
    if len(data) > most_bytes:
        raise ConfigError(f"{path.name}: is larger than {most_bytes} bytes.")
    try:
        return saved.decode(data)
    except saved.NotText as error:
        raise ConfigError(f"{path.name}:{error.line}: {error}") from None


def is_there(path: Path) -> bool:
    """A file that was saved under nearly this name is an error: its rules would go unread."""
    # A link to nowhere is a file that went missing, not one that was never written.
    if path.exists() or path.is_symlink():
        return True
    with suppress(OSError):
        for other in sorted(path.parent.iterdir()):
            if other.name.strip().lower().removesuffix(".txt") == path.name:
                raise ConfigError(f"{other.name!r} is not read. Rename it to {path.name}.")
    return False


def parse_toml(text: str, name: str, fraction: Callable[[str], object] = float) -> Document:
    try:
        return tomllib.loads(text, parse_float=fraction)
    except tomllib.TOMLDecodeError as error:
        problem, _, place = str(error).partition(" (at ")
        given = re.match(r"line (\d+)", place)
        number = int(given[1]) if given else text.rstrip().count("\n") + 1
        raise ConfigError(f"{name}:{number}: {problem}.{_meant(text, number)}") from None
    except (RecursionError, ValueError):
        raise ConfigError(f"{name}: a value is too large or nested too deeply.") from None


def _meant(text: str, number: int) -> str:
    line = saved.line_at(text, number)[:500]
    habits = (f" {fix}" for habit, fix in _HABITS.items() if re.match(habit, line))
    return saved.slip(line) or next(habits, "")


@contextmanager
def placing(text: str, name: str, skip: int = 0) -> Iterator[None]:
    """An error in a setting leaves with its line, and without the first `skip` steps."""
    try:
        yield
    except SettingError as error:
        number = line_of(text, error.path)
        key = ".".join(map(str, error.path[skip:] or error.path[:1]))
        hint = saved.unseen(saved.line_at(text, number).partition("#")[0])
        raise ConfigError(f"{name}:{number}: {key}: {error.message}{hint}") from None


def validated(
    model: type[_Model],
    values: Mapping[str, Any],
    noun: str = "key",
    forms: Mapping[str, str] = {},
) -> _Model:
    """`forms` says, for a setting that takes several kinds of value, what they are."""
    try:
        return model.model_validate(dict(values))
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False)
    # A misspelt name is also a missing one, and only the misspelling has a line.
    first = next((each for each in problems if each["type"] == "extra_forbidden"), problems[0])
    path = tuple(step for step in first["loc"] if step != "[key]")
    for setting, form in forms.items():
        steps = tuple(setting.split("."))
        if path[: len(steps)] == steps:
            raise SettingError(steps, f"must be {form}.")
    if first["type"] == "extra_forbidden":
        raise SettingError(path, f"there is no such {noun}.{_instead(model, path)}")
    if first["type"] == "missing":
        raise SettingError(path, f"this {noun} is missing.")
    if len(problems) > 1 and re.fullmatch(r"str|dict\[.*", str(path[-1])):  # a union's branch
        raise SettingError(path[:-1], f"is not a kind of value that this {noun} takes.")
    message = first["msg"].removeprefix("Value error, ")
    raise SettingError(path, f"{message}.{_FIXES.get(first['type'], '')}")


def _instead(model: type[BaseModel], path: Steps) -> str:
    """Where a key of this name belongs, or else the closest key of its own table."""
    key, top = str(path[-1]), _fields(model)
    if key in top:
        return " It belongs at the top of the file, above the first [table]."
    here: list[Any] = [model]
    for step in path[:-1]:
        here = [inner for hint in here for inner in _below(hint, step)]
    if close := did_you_mean(key.lower(), {name for hint in here for name in _fields(hint)}):
        return close
    homes = [name for name, hint in top.items() if key in _fields(hint)]
    return f" It belongs under [{homes[0]}]." if homes else ""


def _fields(hint: Any) -> dict[str, Any]:
    if get_origin(hint) in (dict, list):
        return {}
    if isinstance(hint, type) and issubclass(hint, BaseModel):
        return {each.alias or name: each.annotation for name, each in hint.model_fields.items()}
    return {name: inner for each in get_args(hint) for name, inner in _fields(each).items()}


def _below(hint: Any, step: str | int) -> list[Any]:
    if get_origin(hint) in (dict, list):
        return [get_args(hint)[-1]]
    if get_args(hint):
        return [inner for each in get_args(hint) for inner in _below(each, step)]
    return [inner for name, inner in _fields(hint).items() if name == step]


def line_of(text: str, path: Sequence[str | int]) -> int:
    """The line of the TOML key or table that comes closest to the path."""
    return closest(text, path)[1]


def closest(text: str, path: Sequence[str | int]) -> tuple[int, int]:
    """How many steps of the path the text has, and the first line that has them."""
    lines, wanted = _first_lines(text), tuple(map(str, path))
    shared = next((n for n in range(len(wanted), 0, -1) if wanted[:n] in lines), 0)
    return shared, lines.get(wanted[:shared], 1)


@lru_cache(maxsize=16)  # each of a thousand tools asks for its line
def _first_lines(text: str) -> dict[tuple[str, ...], int]:
    table: list[str] = []
    arrays: dict[tuple[str, ...], int] = {}
    lines: dict[tuple[str, ...], int] = {}
    for number, line in enumerate(text.split("\n"), start=1):
        if not (match := _LINE.match(line)):
            continue
        keys = [key.strip("\"'") for key in re.findall(_KEY, match[2] or match[3])]
        if match[1] == "[[":
            arrays[tuple(keys)] = arrays.get(tuple(keys), -1) + 1
            keys.append(str(arrays[tuple(keys)]))
        if match[1]:
            table, keys = keys, []
        here = (*table, *keys)
        for length in range(min(len(here), _DEEPEST_KEY), 0, -1):
            if lines.setdefault(here[:length], number) != number:
                break
    return lines
