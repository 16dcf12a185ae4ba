"""The text of a document as JSON values, whether it is written in JSON or in YAML."""

import re
from collections.abc import Iterator
from typing import Any

import jiter
import yaml

from sayso.values.errors import InvalidInput
from sayso.values.text import saved

MOST_BYTES = 64 * 1024 * 1024
_DEEPEST = 200
_MOST_VALUES = 20_000_000  # with each alias counted as all that it stands for

# These are YAML 1.2's, as OpenAPI asks. So `on`, `no`, 2024-01-01 and 007 stay text.
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,40})(\.[0-9]{0,40})?([eE][-+]?[0-9]{1,2})?")
# What a line that cannot be read looks like, and what to do about it.
_HABITS = {
    r"```": "Remove the lines of backticks round the document.",
    r"\s*(//|/\*)": "JSON has no comments.",
    r" *\t\s*[\w/$-]": "Indent YAML with spaces, and not with tabs.",
}


def parse(data: bytes, name: str) -> Any:
    if len(data) > MOST_BYTES:
        raise InvalidInput(f"{name}: is larger than {MOST_BYTES // 2**20} MiB.")
    try:
        text = saved.decode(data)
    except saved.NotText as error:
        raise InvalidInput(f"{name}:{error.line}: {error}") from None
    if not re.match(r'\s*(//|/\*|\{\s*["/])', text):
        return _Yaml(text, name).read()
    try:
        return jiter.from_json(text.encode(), allow_inf_nan=False, catch_duplicate_keys=True)
    except ValueError as error:
        problem, _, place = str(error).rpartition(" at line ")
        raise _at(text, name, int(place.split()[0]), problem) from None


def _at(text: str, name: str, line: int, problem: str) -> InvalidInput:
    written = saved.line_at(text, line)[:500]
    habits = (f" {fix}" for habit, fix in _HABITS.items() if re.match(habit, written))
    return InvalidInput(f"{name}:{line}: {problem[:200]}.{next(habits, saved.slip(written))}")


class _Yaml:
    """Builds values from the parser's events. The library's own loader follows YAML 1.1, keeps the
    last of two equal keys, and has no limit on depth or on aliases."""

    def __init__(self, text: str, name: str) -> None:
        self._text, self._name = text, name
        self._events: Iterator[Any] = yaml.parse(text, Loader=yaml.CSafeLoader)
        self._anchors: dict[str, tuple[Any, int]] = {}  # each value, and its size
        self._size = 0

    def read(self) -> Any:
        try:
            starts = (each for each in self._events if isinstance(each, yaml.DocumentStartEvent))
            found = None
            for start in starts:
                if (value := self._value(next(self._events), 0)) and found:
                    raise self._error(start, "a second document begins here")
                found = found or value
            return found
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise _at(self._text, self._name, line, str(error.problem)) from None
        except yaml.reader.ReaderError as error:
            line = self._text.encode().count(b"\n", 0, error.position) + 1
            raise _at(self._text, self._name, line, error.reason) from None

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if depth > _DEEPEST:
            raise self._error(event, f"it is nested more than {_DEEPEST} deep")
        size_before, self._size = self._size, self._size + 1
        if isinstance(event, yaml.ScalarEvent):
            value = _plain(event.value) if event.implicit[0] else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(each, depth + 1) for each in self._until(yaml.SequenceEndEvent)]
        else:
            value = self._mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, f"the alias *{event.anchor} names nothing that ends before it")
        value, size = self._anchors[event.anchor]
        self._size += size
        if self._size > _MOST_VALUES:
            raise self._error(event, f"its aliases stand for more than {_MOST_VALUES:,} values")
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for event in self._until(yaml.MappingEndEvent):
            key = self._value(event, depth + 1)
            key = event.value if isinstance(event, yaml.ScalarEvent) else key  # 200 is "200"
            if not isinstance(key, str):
                raise self._error(event, "a key must be text. Put a value with braces in quotes")
            if key in own:
                raise self._error(event, f"the key {key!r} is there twice")
            own[key] = self._value(next(self._events), depth + 1)
        merged = own.pop("<<", [])
        for each in merged if isinstance(merged, list) else [merged]:
            own = each | own if isinstance(each, dict) else own
        return own

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _error(self, event: Any, problem: str) -> InvalidInput:
        return _at(self._text, self._name, event.start_mark.line + 1, problem)


def _plain(text: str) -> Any:
    if len(text) < 6 and text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] or number[2] else int(text)
    return text
