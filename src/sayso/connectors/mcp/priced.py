"""The places in a server's arguments that its owner has declared as money."""

from collections.abc import Callable, Sequence
from typing import Any

from sayso.connectors.mcp import schemas
from sayso.values import amounts
from sayso.values.documents import MAX_DEPTH, Document
from sayso.values.errors import did_you_mean
from sayso.values.money import Path

AMOUNT = {
    **amounts.Amount.__get_pydantic_json_schema__(None, None),
    "description": 'In whole units of the currency, such as "40.00". Never in cents.',
}


def marked(
    node: Document, steps: Sequence[str], definitions: Document, depth: int = 0
) -> tuple[Document, Document]:
    """A copy of a schema with an amount at these steps, and the server's own schema for it.

    A list takes no step. Raises ValueError.
    """
    node = schemas.referent(node, definitions)
    if not steps and not _is_list(node, definitions):
        return AMOUNT, node
    # Money in a default would be spent by the server, and the gate would not know how much.
    node = {key: value for key, value in node.items() if key != "default"}
    choices = [each for each in node.get("anyOf", ()) if each.get("type") != "null"]
    if len(choices) > 1 or {"oneOf", "allOf", "prefixItems"} & set(node) or depth > MAX_DEPTH:
        raise ValueError("it has more than one shape, so an amount in it could go unseen")
    if choices:
        inner, theirs = marked(choices[0], steps, definitions, depth + 1)
        others = [each for each in node["anyOf"] if each is not choices[0]]
        return node | {"anyOf": [inner, *others]}, theirs
    if isinstance(node.get("items"), dict):
        inner, theirs = marked(node["items"], steps, definitions, depth + 1)
        return node | {"items": inner}, theirs
    name, known = steps[0], node.get("properties", {})
    if name not in known:
        raise ValueError(f"it has no field {name}.{did_you_mean(name, known)}")
    inner, theirs = marked(known[name], steps[1:], definitions, depth + 1)
    required = list(dict.fromkeys([*node.get("required", ()), name]))
    return node | {"properties": known | {name: inner}, "required": required}, theirs


def _is_list(node: Document, definitions: Document) -> bool:
    choices = [each for each in node.get("anyOf", [node]) if each.get("type") != "null"]
    return len(choices) == 1 and isinstance(
        schemas.referent(choices[0], definitions).get("items"), dict
    )


def changed(
    value: Any, steps: Sequence[str], change: Callable[[Path, Any], Any], path: Path = ()
) -> Any:
    """A copy with `change` applied to each amount at these steps. One that is lacking is None."""
    if isinstance(value, list):
        return [changed(each, steps, change, (*path, at)) for at, each in enumerate(value)]
    if not steps:
        return change(path, value)
    if not isinstance(value, dict) or (len(steps) > 1 and steps[0] not in value):
        return value
    name = steps[0]
    return value | {name: changed(value.get(name), steps[1:], change, (*path, name))}
