"""Cedar compares text exactly, and a source may well take "kp " for "KP".

So where a match would stop a call, its rule is asked a second time, with each value that nearly
matches spelt as the rule has it. A match that lets a call through must still be exact.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any

from sayso.policy.check.expressions import MATCHES, Use, known_of, uses
from sayso.policy.rules import FactPath, Rule
from sayso.tools.declaration import Declaration
from sayso.values import schemas, spelling
from sayso.values.documents import Document
from sayso.values.text import texts


class Readings:
    """Of one call's texts. Each is read once, however many rules test it, since it may be long."""

    def __init__(self) -> None:
        self.loose, self.spaced = cache(_loose), cache(_spaced)


class Respelling:
    """For one rule and one tool. It is false if no spelling can matter."""

    def __init__(self, rule: Rule, tool: Declaration) -> None:
        known, self._root = known_of(tool), tool.arguments.schema
        self._ids = {spelling.loose_target(f":{it}"): it for it in rule.ids_of(known["resource"])}
        self._letting = _opening(rule, known)
        # A match that would open the opposite rule is one that stops a call under this one.
        effect = "permit" if rule.forbids else "forbid"
        stopping = _opening(replace(rule, tree={**rule.tree, "effect": effect}), known)
        self._stopping = {path: [*map(_Test, each)] for path, each in stopping.items()}

    def __bool__(self) -> bool:
        return bool(self._ids or self._stopping)

    def of(self, facts: Document, readings: Readings) -> Document:
        """`facts` are the `principal`, `resource` and `context`, and the record's `id`."""
        for path, tests in self._stopping.items():
            letting = self._letting.get(path, ())
            given = self._free_text([facts["context"].get("args")], [self._root], path[2:])
            # What lets the call through must do so still. So a value that the rule names for that
            # keeps its spelling, and a fact that it must equal is respelt along with it.
            named = {text for use in letting if use.test != "like" for text in use.texts}
            spelt = {it: it for it in given if it not in named}
            for spell in [test.speller(facts, readings) for test in tests]:
                spelt = {old: spell(new) for old, new in spelt.items()}
            if changed := {old: new for old, new in spelt.items() if old != new}:
                for each in {path, *(other for use in letting for other in use.beside)}:
                    facts = _replaced(facts, each, changed)
        return facts | {"id": self._ids.get(spelling.loose_target(f":{facts['id']}"), facts["id"])}

    def _free_text(self, values: list[Any], types: list[Document], path: FactPath) -> Iterator[str]:
        """All of it under `path` in these values. An amount or a `Literal` has one spelling."""
        types = schemas.choices(types, self._root)
        is_fixed = any(schemas.allowed(it) or it.get("format") == "amount" for it in types)
        for value in values:
            if isinstance(value, dict):
                for name in value.keys() & (path[:1] or value):
                    yield from self._free_text([value[name]], schemas.of_key(types, name), path[1:])
            elif isinstance(value, list):
                yield from self._free_text(value, schemas.of_item(types, 0), path)
            elif isinstance(value, str) and not is_fixed:
                yield value


class _Test:
    """One comparison that stops a call if it matches."""

    def __init__(self, use: Use) -> None:
        self._use, self._exact = use, set(use.texts)
        self._loose = {_loose(it): it for it in use.texts}

    def speller(self, facts: Document, readings: Readings) -> Callable[[str], str]:
        if self._use.test == "like":
            return partial(_as_in_pattern, self._use.texts[-1], readings)
        beside = [*texts.leaves([reduce(_field, path, facts) for path in self._use.beside])]
        exact, loose = self._exact.union(beside), {readings.loose(it): it for it in beside}
        loose = self._loose | loose
        return lambda text: text if text in exact else loose.get(readings.loose(text), text)


def _opening(rule: Rule, known: Mapping[str, str]) -> dict[FactPath, list[Use]]:
    """By argument, the comparisons whose match can let a call past this rule."""
    found: dict[FactPath, list[Use]] = {}
    for use in uses(rule, known):
        is_a_match = use.test in MATCHES and (use.texts or use.beside)
        if use.opens and is_a_match and use.path[:2] == ("context", "args"):
            found.setdefault(use.path, []).append(use)
    return found


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _replaced(value: Any, path: FactPath, changed: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        names = value.keys() & (path[:1] or value)
        return value | {name: _replaced(value[name], path[1:], changed) for name in names}
    if isinstance(value, list):
        return [_replaced(each, path, changed) for each in value]
    return changed.get(value, value) if isinstance(value, str) else value


def _loose(text: str) -> str:
    """The usual reading drops final punctuation, which would make "." and ".." one value."""
    return str(spelling.loose(text)) or "".join(spelling.plain(text).split())


def _spaced(text: str) -> str:
    """Single spaces are kept, or "for me" would be like "*rm*"."""
    return " ".join(spelling.plain(text).split())


def _as_in_pattern(pattern: str, readings: Readings, text: str) -> str:
    plain = readings.spaced(text)
    for part in filter(None, pattern.split("*")):
        plain = part.join(re.split(re.escape(part), plain, flags=re.IGNORECASE))
        if part not in plain:
            return text
    return plain
