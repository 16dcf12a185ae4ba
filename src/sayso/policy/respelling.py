"""Cedar compares text exactly, and a source may well take "kp " for "KP".

So where a match would stop a call, its rule is asked a second time, with each value that nearly
matches spelt as the rule has it. A match that lets a call through must still be exact.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from sayso.policy import schema
from sayso.policy.check.expressions import MATCHES, uses
from sayso.policy.rules import FactPath, Rule
from sayso.tools.declaration import Declaration
from sayso.values import schemas, spelling
from sayso.values.documents import Document
from sayso.values.text import texts


class Respelling:
    """For one rule and one tool. It is false if no spelling can matter."""

    def __init__(self, rule: Rule, tool: Declaration) -> None:
        kind, self._root = schema.resource_type(tool), tool.arguments.schema
        self._ids = {spelling.loose_target(f":{it}"): it for it in rule.ids_of(kind)}
        # A match that would open the opposite rule is one that stops a call under this one.
        effect = "permit" if rule.forbids else "forbid"
        opposite = replace(rule, tree={**rule.tree, "effect": effect})
        self._uses = [
            use
            for use in uses(opposite, {"action": tool.name, "resource": kind})
            if use.opens and use.test in MATCHES and use.path[:2] == ("context", "args")
            if use.texts or use.beside
        ]

    def __bool__(self) -> bool:
        return bool(self._ids or self._uses)

    def of(self, facts: Document) -> Document:
        """`facts` are the `principal`, `resource` and `context`, and the record's `id`."""
        for use in self._uses if "args" in facts["context"] else ():  # a readback has none
            beside = [reduce(_field, path, facts) for path in use.beside]
            known = [*use.texts, *texts.leaves(beside)]
            spell = partial(_as_one_of, set(known), {spelling.loose(it): it for it in known})
            if use.test == "like":
                spell = partial(_as_in_pattern, use.texts[-1])
            args = self._respelt(facts["context"]["args"], [self._root], use.path[2:], spell)
            facts = facts | {"context": facts["context"] | {"args": args}}
        return facts | {"id": self._ids.get(spelling.loose_target(f":{facts['id']}"), facts["id"])}

    def _respelt(
        self, value: Any, declared: list[Document], path: FactPath, spell: Callable[[str], str]
    ) -> Any:
        """All the free text under `path`. An amount or a `Literal` has only one spelling."""
        declared = schemas.choices(declared, self._root)
        if isinstance(value, dict):
            return value | {
                name: self._respelt(inner, schemas.of_key(declared, name), path[1:], spell)
                for name, inner in value.items()
                if path[:1] in ((), (name,))
            }
        if isinstance(value, list):
            return [self._respelt(it, schemas.of_item(declared, 0), path, spell) for it in value]
        is_fixed = any(schemas.allowed(it) or it.get("format") == "amount" for it in declared)
        return spell(value) if isinstance(value, str) and not is_fixed else value


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _as_one_of(exact: set[str], loose: dict[str, str], text: str) -> str:
    return text if text in exact else loose.get(spelling.loose(text), text)


def _as_in_pattern(pattern: str, text: str) -> str:
    """Single spaces are kept, or "for me" would be like "*rm*"."""
    plain = " ".join(spelling.plain(text).split())
    for part in filter(None, pattern.split("*")):
        plain = part.join(re.split(re.escape(part), plain, flags=re.IGNORECASE))
        if part not in plain:
            return text
    return plain
