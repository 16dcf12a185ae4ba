"""A foreign JSON Schema, in the one dialect that policy, forms and the CLI read."""

from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from sayso.connectors.declarative.replies import pointer_steps
from sayso.values import schemas, spelling
from sayso.values.documents import Document
from sayso.values.text import patterns

_ONE = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems", "items")
_TABLES = ("properties", "patternProperties", "dependentSchemas")
_ABOUT = ("title", "description", "default", "examples", "deprecated", "x-mcp-header")
_DEEPEST = 40


def validator(schema: Document) -> Any:
    """Raises ValueError. Nothing is fetched, and no pattern can take for ever."""
    try:
        bounded = jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000)
        return jsonschema_rs.validator_for(_respelt(schema), offline=True, pattern_options=bounded)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(str(error).partition("\n")[0][:200]) from None


def _respelt(node: Any) -> Any:
    """With its patterns as the validator reads them."""
    if isinstance(node, list):
        return [_respelt(each) for each in node]
    if not isinstance(node, dict):
        return node
    respelt: Document = {}
    for key, value in node.items():
        if key == "pattern" and isinstance(value, str):
            respelt[key] = patterns.portable(value)
        elif key in (*_TABLES, "$defs", "definitions") and isinstance(value, dict):
            name = patterns.portable if key == "patternProperties" else str
            respelt[key] = {name(each): _respelt(inner) for each, inner in value.items()}
        else:
            respelt[key] = value if key in ("const", "enum", *_ABOUT) else _respelt(value)
    return respelt


def tidy(schema: Document) -> Document:
    """The same meaning, with references into `$defs`, `anyOf` for a list of types, no `true` for
    a schema, and only defaults that fit. Its `properties` name every argument. Raises ValueError.
    """
    validator(schema)
    tidier = _Tidier(schema)
    top = tidier.node(schema, 0)
    definitions = tidier.definitions
    for each in (top, *definitions.values()):
        _check_ends(each, definitions, 0)
    shared = {"$defs": definitions} if definitions else {}
    dialect = {"$schema": schema["$schema"]} if "$schema" in schema else {}
    for node in tidier.with_defaults:
        if not validator(node | shared | dialect).is_valid(node["default"]):
            del node["default"]  # null, very often, for a string that may be left out
    if "$ref" in top:
        top = referent(top, definitions) | {k: v for k, v in top.items() if k != "$ref"}
    properties = dict(top.get("properties", {}))
    for branch in (*top.get("allOf", ()), *top.get("anyOf", ()), *top.get("oneOf", ())):
        for name in referent(branch, definitions).get("properties", ()):
            properties.setdefault(name, {})
    return top | {"type": "object", "properties": properties} | shared


def referent(node: Document, definitions: Document) -> Document:
    while "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]]
    return node


def with_defaults(value: Any, node: Document, definitions: Document, depth: int = 0) -> Any:
    node = referent(node, definitions)
    choices = [each for each in node.get("anyOf", ()) if each.get("type") != "null"]
    if depth > _DEEPEST:  # a default may hold an object with the same default
        return value
    if len(choices) == 1:
        value = with_defaults(value, choices[0], definitions, depth + 1)
    if isinstance(value, dict):
        known = node.get("properties", {})
        defaults = {n: e["default"] for n, e in known.items() if "default" in e and n not in value}
        return {
            name: with_defaults(each, known.get(name, {}), definitions, depth + 1)
            for name, each in (value | defaults).items()
        }
    items = node.get("items")
    if isinstance(value, list) and isinstance(items, dict) and "prefixItems" not in node:
        return [with_defaults(each, items, definitions, depth + 1) for each in value]
    return value


def in_one_spelling(value: Any, nodes: list[Document], root: Document) -> Any:
    """With one spelling for each moment. It is for comparing calls, and is never sent."""
    choices = schemas.choices(nodes, root)
    if isinstance(value, dict):
        return {n: in_one_spelling(v, schemas.of_key(choices, n), root) for n, v in value.items()}
    if isinstance(value, list):
        return [in_one_spelling(v, schemas.of_item(choices, i), root) for i, v in enumerate(value)]
    is_time = any(each.get("format") == "date-time" for each in choices)
    return spelling.exact(spelling.as_time(value) or value) if is_time else value


class _Tidier:
    def __init__(self, root: Document) -> None:
        self._root = root
        self._names: dict[str, str] = {}
        self.definitions: Document = {}
        self.with_defaults: list[Document] = []

    def node(self, given: Any, depth: int) -> Document:
        if depth > _DEEPEST:
            raise ValueError("it is nested too deeply")
        if not isinstance(given, dict):
            return {} if given else {"not": {}}
        node: Document = {}
        for key, value in given.items():
            if key in _TABLES and isinstance(value, dict):
                node[key] = {name: self.node(each, depth + 1) for name, each in value.items()}
            elif key in _LISTS and isinstance(value, list):
                node[key] = [self.node(each, depth + 1) for each in value]
            elif key in _ONE and isinstance(value, dict):
                node[key] = self.node(value, depth + 1)
            elif key == "$ref":
                node[key] = f"#/$defs/{self._define(value, depth)}"
            elif key not in ("$defs", "definitions", "$id") and (key, value) != _OUR_FORMAT:
                node[key] = value
        if isinstance(kinds := node.get("type"), list) and "anyOf" not in node:
            about = {key: node.pop(key) for key in _ABOUT if key in node}
            takes_null = None in node.get("enum", [None]) and "const" not in node
            choices = [node | {"type": kind} for kind in kinds if kind != "null"]
            node = about | {
                "anyOf": choices + [{"type": "null"}] * ("null" in kinds and takes_null)
            }
        if "default" in node:
            self.with_defaults.append(node)
        return node

    def _define(self, reference: str, depth: int) -> str:
        if reference not in self._names:
            last = "".join(c if c.isascii() and c.isalnum() else "_" for c in _steps(reference)[-1])
            name = last or "root"
            while name in self._names.values():
                name += "_"
            self._names[reference] = name
            self.definitions[name] = self.node(self._find(reference), depth + 1)
        return self._names[reference]

    def _find(self, reference: str) -> Any:
        first, *steps = _steps(reference)
        try:
            found: Any = self._root if first == "" else _anchored(self._root, first)
            for step in steps:
                found = found[int(step) if isinstance(found, list) else step]
        except (LookupError, ValueError, TypeError):
            found = None
        if found is None or not reference.startswith("#"):
            raise ValueError(f"it refers to {reference[:100]!r}, which is not a part of it")
        return found


# Only the owner says what is money.
_OUR_FORMAT = ("format", "amount")


def _steps(reference: str) -> list[str]:
    return pointer_steps(unquote(reference.removeprefix("#")))


def _anchored(node: Any, anchor: str) -> Any:
    if isinstance(node, dict) and node.get("$anchor") == anchor:
        return node
    inner = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return next(filter(None, (_anchored(each, anchor) for each in inner)), None)


def _check_ends(node: Document, definitions: Document, depth: int) -> None:
    if depth > _DEEPEST:
        raise ValueError("its references go round in a loop")
    inner = [*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("allOf", ())]
    if "$ref" in node:
        inner.append(definitions[node["$ref"].rpartition("/")[2]])
    for each in inner:
        _check_ends(each, definitions, depth + 1)
